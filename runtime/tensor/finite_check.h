#pragma once

#include <topcell/tensor.h>

#include <atomic>

namespace topcell {

/// False once the switch is known to be off, so that an op asks nothing more.
extern constinit std::atomic<bool> may_check_finite;

/// `NaN` or `an infinity` if the tensor has one, and otherwise empty.
std::string_view first_non_finite(const Tensor& tensor);

}  // namespace topcell
