#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/math.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// A view whose elements have another dtype. `layout` counts in those, from the first of `base`.
Tensor view_as(DType dtype, const Tensor& base, const Layout& layout) {
  Tensor result = view(base, layout);
  result.body().dtype = dtype;
  return result;
}

/// The layout of the real parts of a complex tensor.
Layout layout_of_real_parts(const Tensor& z) {
  Layout layout(z.body());
  for (int dim = 0; dim < layout.rank; ++dim) layout.strides[dim] *= 2;
  return layout;
}

DType part_of_complex(DType dtype) {
  require(is_complex(dtype), "needs complex64 or complex128, not {}", dtype);
  return detail::part_of(dtype);
}

struct ComplexPart {
  static constexpr const char* name = "complex_part";
  static constexpr std::array keeps{nothing};
  static constexpr bool gives_view = true;
  bool imaginary = false;

  void attributes(Fields& f) { f("imaginary", imaginary); }
  TensorType infer(Shaped z) const { return {part_of_complex(z.dtype), z}; }
  Tensor produce(const TensorType& type, const Tensor& z) const {
    Tensor reals = view_as(type.dtype, z, layout_of_real_parts(z));
    if (!imaginary) return reals;
    Layout next(reals.body());
    next.offset = 1;
    return view(reals, next);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value z) const {
    const Tensor zero = scalar(0, {dy.dtype()});
    g.give(z, imaginary ? complex(zero, dy) : complex(dy, zero));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct ViewAsReal {
  static constexpr const char* name = "view_as_real";
  static constexpr std::array keeps{nothing};
  static constexpr bool gives_view = true;

  TensorType infer(Shaped z) const {
    Shape shape = z;
    shape.push_back(2);
    return {part_of_complex(z.dtype), shape};
  }
  Tensor produce(const TensorType& type, const Tensor& z) const {
    Layout layout = layout_of_real_parts(z);
    layout.push_back(2, 1);
    return view_as(type.dtype, z, layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value z) const { g.give(z, view_as_complex(dy)); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// Its result is contiguous whether it is a view or a copy, so no plan depends on an address.
struct ViewAsComplex {
  static constexpr const char* name = "view_as_complex";
  static constexpr std::array keeps{nothing};
  static constexpr bool gives_view = true;

  TensorType infer(Shaped x) const {
    require_floating(x.dtype);
    require(x.rank() > 0 ? same(x[-1], 2) : Condition(false), "the last dimension must have size 2");
    return {promote_types(x.dtype, complex64), x.part(0, x.rank() - 1)};
  }
  Tensor produce(const TensorType& type, const Tensor& x) const {
    const bool is_aligned = reinterpret_cast<uintptr_t>(x.body().data) % alignof(uint64_t) == 0;
    const Tensor pairs = is_aligned ? dense(x) : dense_copy(x);
    Layout layout(pairs.body());
    --layout.rank;
    for (int64_t dim = layout.rank, stride = 1; dim-- > 0; stride *= layout.sizes[dim]) layout.strides[dim] = stride;
    return view_as(type.dtype, pairs, layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, view_as_real(dy)); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct FromParts {
  static constexpr const char* name = "complex";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr std::array linear_in{first_two};

  TensorType infer(Shaped x, Shaped y) const {
    require_floating(x.dtype);
    return {promote_types(x.dtype, complex64), Binary().infer(x, y).shape};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& y) const {
    const Layout layout = layout_of_real_parts(out);
    kernels::View parts{out.body().data, x.dtype(), layout.rank, layout.sizes, layout.strides};
    kernels::copy(parts, view_of(x));
    parts.data = parts.as<char>() + item_size(x.dtype());
    kernels::copy(parts, view_of(y));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value y) const {
    g.wrt(x, [&] { return real(dy); });
    g.wrt(y, [&] { return imag(dy); });
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

struct Conjugate : Unary {
  static constexpr const char* name = "conj";
  static constexpr std::array keeps{nothing};

  void gradient(GradBuilder& g, const Tensor& dy, Value z) const { g.give(z, conj(dy)); }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor view_as_real(Input input) {
  return public_op("view_as_real", input).run([&] { return call(ViewAsReal{}, *input); });
}

Tensor view_as_complex(Input input) {
  return public_op("view_as_complex", input).run([&] { return call(ViewAsComplex{}, *input); });
}

Tensor complex(Input real, const Tensor& imag) {
  return public_op("complex", real, imag).run([&] { return call(FromParts{}, *real, imag); });
}

Tensor real(Input input) {
  return public_op("real", input).run([&] {
    return is_complex(input->dtype()) ? call(ComplexPart{false}, *input) : *input;
  });
}

Tensor imag(Input input) {
  return public_op("imag", input).run([&] { return call(ComplexPart{true}, *input); });
}

Tensor conj(Input input) {
  return public_op("conj", input).run([&] { return is_complex(input->dtype()) ? call(Conjugate{}, *input) : *input; });
}

Tensor angle(Input input) {
  return public_op("angle", input).run([&] {
    // The sum turns -0, whose angle would be π, into 0.
    if (!is_complex(input->dtype())) return atan2(0, promoted(*input, as_floating(input->dtype())) + 0.0);
    const Tensor y = imag(input);
    return atan2(y, real(input));
  });
}

OpFamily complex_ops() {
  return {{unary_entry<view_as_real>("view_as_real"),
           unary_entry<view_as_complex>("view_as_complex"),
           {"complex", "real, imag", [](const Arguments& a) -> Tensors { return complex(a.tensor(0), a.tensor(1)); }},
           unary_entry<real>("real"),
           unary_entry<imag>("imag"),
           unary_entry<conj>("conj"),
           unary_entry<angle>("angle")},
          primitives<ComplexPart, ViewAsReal, ViewAsComplex, FromParts, Conjugate>()};
}

}  // namespace topcell
