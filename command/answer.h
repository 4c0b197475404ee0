#pragma once

#include "command/player.h"

namespace topcell::command {

/// An object with `dtype`, `shape` and `data`.
std::string tensor_json(const Tensor& tensor);
/// A step's result as one JSON line.
std::string answer_line(const StepResult& result);

}  // namespace topcell::command
