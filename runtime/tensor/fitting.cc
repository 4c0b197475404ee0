#include "runtime/tensor/fitting.h"

#include <topcell/op/call.h>

#include <cmath>

#include "runtime/tensor/storage.h"

namespace topcell {

bool fits_in(Scalar number, DType dtype) {
  const auto value = number.as<double>();
  const auto stays_finite = [&](double rounds_to_infinity) {
    return std::abs(value) < rounds_to_infinity || !std::isfinite(value);
  };
  switch (dtype) {
    case uint8: return value > -1 && value < 0x1p8;
    case int32: return value > -0x1p31 - 1 && value < 0x1p31;
    case int64: return number.dtype() != float64 || (value >= -0x1p63 && value < 0x1p63);
    case float16: return stays_finite(0x1.ffep15);
    case bfloat16: return stays_finite(0x1.ffp127);
    case float32: return stays_finite(0x1.ffffffp127);
    default: return true;
  }
}

bool spans(DType wide, DType narrow) {
  if (wide == float16) return narrow <= uint8 || narrow == float16;
  return wide == boolean || wide >= narrow;
}

void require_fit(Scalar number, DType dtype) {
  if (!fits_in(number, dtype)) op::fail("{} does not fit in {}; use a wider dtype", number, dtype);
}

Tensor fitting_copy(const Tensor& tensor, DType dtype) {
  if (spans(dtype, tensor.dtype())) return dense_copy(tensor, dtype);
  const bool is_half = tensor.dtype() == float16 || tensor.dtype() == bfloat16;
  const Tensor source = is_half ? dense_copy(tensor, float32) : dense(tensor);
  kernels::with_type(source.dtype(), [&]<class T>() {
    for (const T element : std::span(view_of(source).as<const T>(), source.body().numel)) require_fit(element, dtype);
  });
  return dense_copy(source, dtype);
}

}  // namespace topcell
