#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/families/moments.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// Adds the sums of narrow integers to `totals`. They are widened in pieces, since all of them could take eight times
/// the input's memory.
void add_widened(std::span<int64_t> totals, const Tensor& x, DimSet dims) {
  constexpr int64_t largest_piece = 1 << 18;
  if (x.numel() <= largest_piece) {
    const Tensor sums = empty(int64, std::array{std::ssize(totals)});
    kernels::reduce(kernels::Reduction::sum, sums.body().data, view_of(dense_copy(x, int64)), dims.bits);
    std::ranges::transform(totals, std::span(sums.data<int64_t>(), totals.size()), totals.begin(),
                           std::plus<uint64_t>());
    return;
  }
  Layout half(x.body());
  const auto dim =
      static_cast<int>(std::ranges::find_if(half.sizes, [](int64_t size) { return size > 1; }) - half.sizes);
  const int64_t size = half.sizes[dim];
  const size_t cut = totals.size() / size * (size / 2);
  half.sizes[dim] = size / 2;
  add_widened(dims.has(dim) ? totals : totals.first(cut), view(x, half), dims);
  half.sizes[dim] = size - size / 2;
  half.offset = size / 2 * half.strides[dim];
  add_widened(dims.has(dim) ? totals : totals.subspan(cut), view(x, half), dims);
}

struct Sum {
  static constexpr const char* name = "sum";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_complex = true;
  static constexpr std::array linear_in{input(0)};
  DimSet dims;
  bool keepdim = false;

  void attributes(Fields& f) { f("dims", dims)("keepdim", keepdim); }
  TensorType infer(Shaped x) const {
    return {is_differentiable(x.dtype) ? x.dtype : int64, reduced_shape(x, dims, keepdim)};
  }
  void compute(Tensor& out, const Tensor& x) const {
    const DimSet summed{dims.bits & DimSet::all(x.rank()).bits};
    if (x.dtype() == out.dtype()) return kernels::careful_sum(out.body().data, view_of(x), summed.bits);
    clear(out);
    add_widened(std::span(mutable_data<int64_t>(out), out.numel()), x, summed);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, expand(keepdim || dy.rank() == 0 ? dy : unsqueeze_dims(dy, dims), shape_of(x)));
  }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

struct DividedSum : Sum {
  static constexpr const char* name = "divided_sum";
  static constexpr std::array keeps{input(1), nothing};

  TensorType infer(Shaped x, Shaped divisor) const {
    require_floating(x.dtype);
    require(divisor.rank() == 0, "the divisor must be one number");
    return Sum::infer(x);
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& divisor) const {
    kernels::mean(out.body().data, view_of(x), dims.bits & DimSet::all(x.rank()).bits, divisor.item<double>());
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value divisor) const { Sum::gradient(g, dy / divisor, x); }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

/// Decides at run time what a broadcast did. If it did nothing, the result is a view.
struct SumTo {
  static constexpr const char* name = "sum_to_size";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_complex = true;
  static constexpr std::array linear_in{input(0)};
  bool only_check = false;

  void attributes(Fields& f) { f("only_check", only_check); }
  TensorType infer(Shaped x, Values sizes) const {
    if (only_check) require_same(x, sizes, "the shapes of a gradient and its input");
    require_broadcasts(sizes, x, "the result");
    return {x.dtype, sizes};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*sizes*/) const {
    int64_t sizes[max_rank];
    for (int dim = 0; dim < type.shape.rank(); ++dim) sizes[dim] = type.shape[dim].raw();
    const unsigned dims = broadcast_dims(sizes_of(x), {sizes, size_t(type.shape.rank())}).bits;
    if (dims == 0) return alias(x);
    Tensor out = empty(type);
    if (out.numel() != 0) kernels::careful_sum(out.body().data, view_of(x), dims);
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const {
    g.give(x, expand(dy, shape_of(x)));
  }
  Batched batch(const Batch& b) const {
    const int dropped = b.rank(0) - b.result_rank();
    return without_leading(call(*this, b[0], stack_shape(b, b[1], dropped)), dropped);
  }
};

}  // namespace

Tensor divided_sum(const Tensor& input, DimSet dims, bool keepdim, const Tensor& divisor) {
  return call(DividedSum{{dims, keepdim}}, input, divisor);
}

Tensor fit_gradient(const Tensor& gradient, const Tensor& shape, bool may_broadcast) {
  return call(SumTo{!may_broadcast}, gradient, shape);
}

}  // namespace op

using namespace op;

Tensor sum(Input input, const Ints& dims, bool keepdim) {
  return public_op("sum", input, dims).with(keepdim).run([&] {
    return call(Sum{reduced_dims(dims, input->rank()), keepdim}, *input);
  });
}

Tensor mean(Input input, const Ints& dims, bool keepdim) {
  return public_op("mean", input, dims).with(keepdim).run([&] {
    if (is_complex(input->dtype())) {
      const Tensor real_means = mean(real(input), dims, keepdim);
      return complex(real_means, mean(imag(input), dims, keepdim));
    }
    require_floating(input->dtype());
    return divided_sum(input, reduced_dims(dims, input->rank()), keepdim, size_of(input, dims));
  });
}

Tensor sum_to_size(Input input, const Sizes& shape) {
  return public_op("sum_to_size", input, shape).run([&] {
    return call(SumTo{}, promoted(*input, is_differentiable(input->dtype()) ? input->dtype() : int64), shape.tensor());
  });
}

OpFamily sum_ops() {
  return {{reduction_entry<sum>("sum"),
           reduction_entry<mean>("mean"),
           {"sum_to_size", "input, shape",
            [](const Arguments& a) -> Tensors { return sum_to_size(a.tensor(0), a.sizes(1)); }}},
          primitives<Sum, DividedSum, SumTo>()};
}

}  // namespace topcell
