#pragma once

/// \file
/// Closures in the backward pass. Each is an operand of its step: a cached graph calls this step's closure.
/// A second derivative goes through the closure's ops. It is an error where the closure's result depends on its
/// arguments in another way, as through numbers on the host.

#include <topcell/tensor.h>

#include <functional>

namespace topcell {

/// The same values as `input`. In the backward pass its gradient goes through `change`, which may return it as it is.
Tensor hook(Input input, std::function<Tensor(const Tensor& gradient)> change);

/// What a custom gradient is given.
struct BackwardArguments {
  Tensors inputs = {};   ///< What `forward` got.
  Tensors outputs = {};  ///< What it gave.
  Tensors seeds = {};    ///< The gradient of each output.
};

/// Calls `forward(inputs)` unrecorded. Its gradient is `backward`, which gives a tensor for each input (an undefined
/// one means zeros). A gradient by a tensor that `forward` captures is an error: pass it as an input, or detach it.
Tensors custom_gradient(const Tensors& inputs, const std::function<Tensors(const Tensors& inputs)>& forward,
                        std::function<Tensors(const BackwardArguments&)> backward, Location at = Location::here());

}  // namespace topcell
