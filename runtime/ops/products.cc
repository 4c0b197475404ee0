#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/products.h>
#include <topcell/ops/views.h>

#include "kernels/families/product.h"
#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// An operand as the kernel sees it.
class Factor {
 public:
  Factor(const Tensor& tensor, bool transposed) : layout_(tensor.body()), view_(view_of(tensor)) {
    if (!transposed) return;
    std::swap(layout_.sizes[layout_.rank - 2], layout_.sizes[layout_.rank - 1]);
    std::swap(layout_.strides[layout_.rank - 2], layout_.strides[layout_.rank - 1]);
  }

  /// Takes the leading dimensions of a contiguous tensor as rows.
  Factor& as_one_matrix() {
    for (int dim = 1; dim < layout_.rank - 1; ++dim) layout_.sizes[0] *= layout_.sizes[dim];
    layout_.strides[0] = layout_.sizes[1] = layout_.sizes[layout_.rank - 1];
    layout_.strides[1] = 1;
    layout_.rank = 2;
    return *this;
  }

  kernels::View view() const { return {view_.data, view_.dtype, layout_.rank, layout_.sizes, layout_.strides}; }

 private:
  Layout layout_;
  kernels::View view_;
};

/// [..., m, k] x [..., k, n] -> [..., m, n], plus a bias of shape [n] or, with `accumulate`, a whole result.
struct MatMul {
  static constexpr const char* name = "matmul";
  static constexpr std::array keeps{input(1), input(0), nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_half = true;
  static constexpr std::array<uint16_t, 2> linear_in{input(0) | input(2), input(1) | input(2)};
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;

  void attributes(Fields& f) { f("transpose_a", transpose_a)("transpose_b", transpose_b)("accumulate", accumulate); }
  TensorType infer(Shaped a, Shaped b, ShapedList bias) const {
    require_same(a.dtype, b.dtype, "the operands");
    require(ErrorKind::dtype, a.dtype != boolean, "is not defined for bool");
    require_same(a[transpose_a ? -2 : -1], b[transpose_b ? -1 : -2], "inner sizes");
    Shape shape = broadcast(a.part(0, a.rank() - 2), b.part(0, b.rank() - 2));
    shape.push_back(a[transpose_a ? -1 : -2]);
    shape.push_back(b[transpose_b ? -2 : -1]);
    require(bias.size() <= 1, "takes at most three inputs");
    if (accumulate) {
      require_same(a.dtype, bias[0].dtype, "the operands");
      require_same(shape, bias[0], "the shapes of the product and the accumulator");
    } else if (bias.size() != 0) {
      require_same(a.dtype, bias[0].dtype, "the input and the bias");
      require_broadcasts(bias[0], shape.list().part(shape.rank() - 1, shape.rank()), "the bias");
    }
    return {a.dtype, shape};
  }
  void compute(Tensor& out, Inputs in) const {
    kernels::ProductOptions options{.accumulate = accumulate};
    Tensor bias;
    if (accumulate) {
      if (in[2].body().data != out.body().data) kernels::copy(view_of(out), view_of(in[2]));
    } else if (in.size() > 2 && in[2].numel() == out.size(-1) && in[2].is_contiguous()) {
      options.bias = in[2].body().data;
    } else if (in.size() > 2) {
      bias = empty(out.dtype(), sizes_of(out).last(1));
      kernels::copy(view_of(bias), view_of(in[2]));
      options.bias = bias.body().data;
    }
    const Factor b(in[1], transpose_b);
    if (in[0].rank() == 2 || in[1].rank() > 2 || transpose_a) {
      return kernels::product(view_of(out), Factor(in[0], transpose_a).view(), b.view(), options);
    }
    const Tensor a = dense(in[0]);
    kernels::product(Factor(out, false).as_one_matrix().view(), Factor(a, false).as_one_matrix().view(), b.view(),
                     options);
  }
  void gradient(GradBuilder& g, const Tensor& dy) const {
    const Value a = g.input(0);
    const Value b = g.input(1);
    if (g.input_count() > 2) g.wrt(g.input(2), [&] { return dy; });
    g.wrt(a, [&] {
      return transpose_a ? call(MatMul{transpose_b, true}, b, dy) : call(MatMul{false, !transpose_b}, dy, b);
    });
    if (!g.wants(b)) return;
    if (b.rank() > 2 || transpose_a) {
      return g.give(b, transpose_b ? call(MatMul{true, transpose_a}, dy, a) : call(MatMul{!transpose_a, false}, a, dy));
    }
    const auto rows = [](const Tensor& x) { return x.rank() == 2 ? x : flatten(x, 0, -2); };
    Tensor left = rows(a);
    Tensor right = rows(dy);
    if (transpose_b) std::swap(left, right);
    g.give_product(b, std::move(left), std::move(right));
  }
  Batched batch(const Batch& b) const {
    if (accumulate) return {};
    const int rank = b.result_rank();
    const Tensor left = aligned(b, 0, rank);
    const Tensor right = aligned(b, 1, rank);
    if (b.size() > 2 && !b.is_mapped(2)) return call(*this, left, right, b[2]);
    // One matrix times many vectors is one product, if the vectors are taken as the rows of its left factor.
    const bool swaps = b.is_mapped(1) && !b.is_mapped(0) && rank == 2 && !transpose_b;
    const Tensor product = swaps ? contiguous(transpose(call(MatMul{false, !transpose_a}, transpose(right), left)))
                                 : call(*this, left, right);
    return b.size() > 2 ? product + b.stacked(2, rank) : product;
  }
};

/// A product of floating matrices in which a term with a factor of 0 adds nothing.
struct WeighedProduct {
  static constexpr const char* name = "weighed_product";
  static constexpr std::array keeps{input(1), input(0)};
  static constexpr bool takes_strided = true;
  static constexpr std::array linear_in{input(0), input(1)};

  TensorType infer(Shaped a, Shaped b) const {
    require_floating(a.dtype);
    return MatMul().infer(a, b, ShapedList(std::span<const detail::SymbolicInput>()));
  }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    kernels::careful_product(view_of(out), view_of(a), view_of(b));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return call(*this, dy, transpose(b)); });
    g.wrt(b, [&] { return call(*this, transpose(a), dy); });
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

void require_multipliable(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) fail(ErrorKind::shape, "the operands need at least one dimension each");
  require_same(a.dtype(), b.dtype(), "the operands");
}

/// (p + iq)(r + is) = pr - qs + i(ps + qr)
Tensor complex_matmul(const Tensor& a, const Tensor& b) {
  const Tensor p = real(a), q = imag(a), r = real(b), s = imag(b);
  const Tensor pr = matmul(p, r), qs = matmul(q, s), ps = matmul(p, s), qr = matmul(q, r);
  const Tensor real_part = pr - qs;
  return complex(real_part, ps + qr);
}

void require_vectors(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || b.rank() != 1) fail(ErrorKind::shape, "the operands must have one dimension each");
}

/// Drops the dimension that is `back` from the end.
Tensor drop(const Tensor& tensor, int back) { return squeeze_dims(tensor, {1U << (tensor.rank() - back)}); }

}  // namespace

const detail::Definition& matmul_definition() { return detail::definition<MatMul>; }

Tensor weighed_product(const Tensor& left, const Tensor& right) { return call(WeighedProduct{}, left, right); }

Tensor transposed_product(const Tensor& left, const Tensor& right) { return call(MatMul{true, false}, left, right); }

}  // namespace op

using namespace op;

Tensor matmul(Input input, const Tensor& other) {
  return public_op("matmul", input, other).run([&] {
    require_multipliable(input, other);
    if (is_complex(other.dtype())) return complex_matmul(input, other);
    if (other.rank() == 1) return drop(matmul(input, unsqueeze(other, 1)), 1);
    if (input->rank() == 1) return drop(matmul(unsqueeze(input, 0), other), 2);
    return call(MatMul{}, *input, other);
  });
}

Tensor linear(Input input, const Tensor& weight, const Tensor& bias) {
  return public_op("linear", input, weight).with(bias).run([&] {
    require_multipliable(input, weight);
    if (weight.rank() > 2) fail(ErrorKind::shape, "the weight must have one or two dimensions");
    const bool is_one_product = weight.rank() == 2 && !is_complex(weight.dtype());
    if (bias.defined() && (bias.rank() != 1 || !is_one_product)) return linear(input, weight) + bias;
    if (!is_one_product) return matmul(input, weight.rank() == 1 ? weight : transpose(weight));
    if (input->rank() == 1) return drop(linear(unsqueeze(input, 0), weight, bias), 2);
    const MatMul op{.transpose_b = true};
    return bias.defined() ? call(op, *input, weight, bias) : call(op, *input, weight);
  });
}

Tensor dot(Input input, const Tensor& tensor) {
  return public_op("dot", input, tensor).run([&] {
    require_vectors(input, tensor);
    return matmul(input, tensor);
  });
}

// With a second `Input` it is the worse match beside a program's own `outer`, such as the manual defines.
Tensor outer(Input input, Input vec2) {
  return public_op("outer", input, vec2).run([&] {
    require_vectors(input, vec2);
    return mul(unsqueeze(input, 1), *vec2);
  });
}

OpFamily product_ops() {
  using A = const Arguments&;
  return {{{"matmul", "input, other", [](A a) -> Tensors { return matmul(a.tensor(0), a.tensor(1)); }},
           {"dot", "input, tensor", [](A a) -> Tensors { return dot(a.tensor(0), a.tensor(1)); }},
           {"outer", "input, vec2", [](A a) -> Tensors { return outer(a.tensor(0), a.tensor(1)); }},
           {"linear", "input, weight, bias",
            [](A a) -> Tensors { return linear(a.tensor(0), a.tensor(1), a.optional_tensor(2)); }}},
          primitives<MatMul, WeighedProduct>()};
}

}  // namespace topcell
