#pragma once

#include <topcell/state.h>

#include <functional>

namespace topcell::command {

/// What `run` needs of a file.
struct Runnable {
  /// The names of the arguments.
  std::vector<std::string> inputs;
  std::function<NamedTensors(const Tensors&)> call;
  /// The parameters and buffers that the file holds itself.
  NamedTensors state = {};
};

}  // namespace topcell::command
