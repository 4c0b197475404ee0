#pragma once

/// \file
/// The nonlinearities between layers, of each element `x`.

#include <topcell/tensor.h>

namespace topcell {
namespace detail {
Tensor softsign(Input input);
}

/// `max(x, 0)`. Its gradient at 0 is 0.
Tensor relu(Input input);
/// `hardtanh(x, 0, 6)`
Tensor relu6(Input input);
/// `clamp(x, min_val, max_val)`, but its gradient at either limit is 0.
Tensor hardtanh(Input input, Scalar min_val = -1, Scalar max_val = 1);
/// `x > 0 ? x : negative_slope * x`
Tensor leaky_relu(Input input, double negative_slope = 0.01);
/// `leaky_relu` with slopes that are learnt: one, or one for each entry of dimension 1.
Tensor prelu(Input input, const Tensor& weight);
/// `x > 0 ? x : alpha * expm1(x)`
Tensor elu(Input input, double alpha = 1);
/// `x > 0 ? x : alpha * expm1(x / alpha)`
Tensor celu(Input input, double alpha = 1);
/// `1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1.
Tensor selu(Input input);
/// `1 / (1 + exp(-x))`
Tensor sigmoid(Input input);
/// `log(sigmoid(x))`, without underflow.
Tensor logsigmoid(Input input);
/// `relu6(x + 3) / 6`
Tensor hardsigmoid(Input input);
/// `x * sigmoid(x)`
Tensor silu(Input input);
/// `x * hardsigmoid(x)`
Tensor hardswish(Input input);
/// `x * tanh(log1p(exp(x)))`
Tensor mish(Input input);
/// The first half along `dim`, times the `sigmoid` of the second.
Tensor glu(Input input, int64_t dim = -1);
/// `x / (1 + abs(x))`. As a reference to a function, it never competes with a program's own `softsign(x)`.
inline constexpr Tensor (&softsign)(Input input) = detail::softsign;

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
