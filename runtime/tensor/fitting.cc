#include "runtime/tensor/fitting.h"

#include <topcell/op/call.h>

#include <cmath>
#include <utility>

#include "runtime/tensor/storage.h"

namespace topcell {

bool fits_in(Scalar number, DType dtype) {
  const auto value = number.as<double>();
  const auto stays_finite = [&](double rounds_to_infinity) {
    return std::abs(value) < rounds_to_infinity || !std::isfinite(value);
  };
  switch (detail::part_of(dtype)) {
    case uint8: return value > -1 && value < 0x1p8;
    case int8: return value > -0x1p7 - 1 && value < 0x1p7;
    case int16: return value > -0x1p15 - 1 && value < 0x1p15;
    case int32: return value > -0x1p31 - 1 && value < 0x1p31;
    case int64: return number.dtype() != float64 || (value >= -0x1p63 && value < 0x1p63);
    case float16: return stays_finite(0x1.ffep15);
    case bfloat16: return stays_finite(0x1.ffp127);
    case float32: return stays_finite(0x1.ffffffp127);
    default: return true;
  }
}

bool spans(DType wide, DType narrow) {
  if (wide == boolean) return true;
  const detail::DTypeTraits &to = detail::traits_of(wide), &from = detail::traits_of(narrow);
  if (from.is_signed && !to.is_signed) return false;
  if (is_differentiable(narrow) && !is_differentiable(wide)) return false;
  return std::pair(to.range, to.digits) >= std::pair(from.range, from.digits);
}

void require_fit(Scalar number, DType dtype) {
  if (!fits_in(number, dtype)) op::fail(ErrorKind::value, "{} does not fit in {}; use a wider dtype", number, dtype);
}

Tensor fitting_copy(const Tensor& tensor, DType dtype) {
  if (spans(dtype, tensor.dtype())) return dense_copy(tensor, dtype);
  const Tensor source = dense_copy(tensor, detail::computed_as(tensor.dtype()));
  const DType part = detail::part_of(source.dtype());
  const int64_t count = source.body().numel * (is_complex(source.dtype()) ? 2 : 1);
  kernels::with_type(part, [&]<class T>() {
    for (const T element : std::span(view_of(source).as<const T>(), count)) require_fit(element, dtype);
  });
  return dense_copy(source, dtype);
}

}  // namespace topcell
