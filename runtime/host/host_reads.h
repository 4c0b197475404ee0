#pragma once

#include <topcell/tensor.h>

namespace topcell {

/// Call before elements go anywhere but into an op, and take them from the tensor that this gives. What the host makes
/// of them has no link to their source, so a trace or an audit must be told, and a trace may refuse.
const Tensor& read_on_host(const Tensor& tensor);

}  // namespace topcell
