#pragma once

#include "tools/player.h"

namespace topcell::tools {

/// An object with `dtype`, `shape` and `data`.
std::string tensor_json(const Tensor& tensor);
/// A step's result as one JSON line.
std::string answer_line(const StepResult& result);

}  // namespace topcell::tools
