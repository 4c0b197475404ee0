#pragma once

#include <topcell/op/call.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/normalization.h>

namespace topcell::detail {

/// A function that is passed by its name has lost its default arguments. For an activation, this gives a function of
/// the input alone that supplies them. `dropout` is none, since it would go on dropping in eval mode.
template <class... Parameters>
auto with_default_arguments(Tensor (*function)(Input, Parameters...)) -> Tensor (*)(Input) {
  using Function = Tensor (*)(Input, Parameters...);
  const auto is = [function]<class Other>(Other* other) {
    if constexpr (std::same_as<Other*, Function>) return function == other;
    return false;
  };
  if (is(celu)) return [](Input input) { return celu(input); };
  if (is(elu)) return [](Input input) { return elu(input); };
  if (is(gelu)) return [](Input input) { return gelu(input); };
  if (is(glu)) return [](Input input) { return glu(input); };
  if (is(hardtanh)) return [](Input input) { return hardtanh(input); };
  if (is(leaky_relu)) return [](Input input) { return leaky_relu(input); };
  if (is(normalize)) return [](Input input) { return normalize(input); };
  if (is(softplus)) return [](Input input) { return softplus(input); };
  op::fail("Sequential: a function needs more than its input; pass its layer, or a lambda that gives the arguments");
}

/// What a `Sequential` takes as a step.
template <class T>
concept SequentialStep = std::invocable<T, const Tensor&> || requires(T step) { with_default_arguments(step); };

}  // namespace topcell::detail
