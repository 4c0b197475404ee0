#include "nn/fresh.h"

#include <topcell/creation.h>
#include <topcell/detail/unset.h>
#include <topcell/nn/init.h>
#include <topcell/op/call.h>

#include <cmath>

namespace topcell::nn {

Tensor Fresh::uniform(const Ints& shape, int64_t fan) const {
  const Tensor tensor = unset(shape);
  const double bound = fan > 0 ? 1 / std::sqrt(fan) : 0;
  init::uniform(tensor, -bound, bound, {generator_});
  return tensor;
}

Tensor Fresh::filled(const Ints& shape, double value) const {
  const op::Call call(layer_, Location{});
  return full(shape, value, {floating_dtype()});
}

Tensor Fresh::unset(const Ints& shape) const {
  const op::Call call(layer_, Location{});
  return detail::unset_tensor(floating_dtype(), shape);
}

DType Fresh::floating_dtype() const {
  if (!is_floating(dtype_)) op::fail("dtype must be floating, but is {}", dtype_);
  return dtype_;
}

}  // namespace topcell::nn
