#pragma once

/// \file
/// The nonlinearities between layers, of each element `x`.

#include <topcell/tensor.h>

namespace topcell {

/// `max(x, 0)`. Its gradient at 0 is 0.
Tensor relu(Input input);
/// `x > 0 ? x : negative_slope * x`
Tensor leaky_relu(Input input, double negative_slope = 0.01);
/// `x > 0 ? x : alpha * expm1(x)`
Tensor elu(Input input, double alpha = 1);
/// `1 / (1 + exp(-x))`
Tensor sigmoid(Input input);
/// `x * sigmoid(x)`
Tensor silu(Input input);

/// How `gelu` is computed: from `erf`, or by a formula with `tanh`.
enum class Approximation : uint8_t { none, tanh };

/// For `gelu`.
struct GeluOptions {
  Approximation approximate = Approximation::none;  ///< Exact unless given.
};

/// `x` times the standard normal distribution function at `x`.
Tensor gelu(Input input, GeluOptions options = {});

/// For `softplus`.
struct SoftplusOptions {
  double beta = 1;        ///< The larger, the sharper the corner.
  double threshold = 20;  ///< Where it turns linear.
};

/// `beta * x > threshold ? x : log1p(exp(beta * x)) / beta`
Tensor softplus(Input input, SoftplusOptions options = {});

}  // namespace topcell
