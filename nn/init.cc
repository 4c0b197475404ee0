#include <topcell/nn/init.h>
#include <topcell/ops.h>
#include <topcell/scopes.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "nn/limits.h"

namespace topcell {
namespace {

constinit thread_local bool skips_initialisers = false;

}  // namespace

detail::SkippedInitialisers::SkippedInitialisers() noexcept : before_(std::exchange(skips_initialisers, true)) {}

detail::SkippedInitialisers::~SkippedInitialisers() { skips_initialisers = before_; }

}  // namespace topcell

namespace topcell::nn::init {
namespace {

RandomOptions draws_for(const Tensor& tensor, const std::optional<Generator>& generator) {
  if (!is_floating(tensor.dtype())) op::fail("needs a floating dtype, not {}", tensor.dtype());
  return {tensor.dtype() == float64 ? float64 : float32, generator};
}

/// At least 1, so that an empty tensor divides nothing by 0.
double fan_of(const Tensor& tensor, Fan fan) {
  if (tensor.rank() < 2) op::fail("needs a tensor with at least two dimensions");
  return tensor.numel() == 0 ? 1 : static_cast<double>(tensor.numel()) / tensor.size(fan == Fan::in ? 0 : 1);
}

double xavier_stddev(const Tensor& tensor, const GainOptions& options) {
  require_at_least(0, options.gain, "gain");
  return options.gain * std::sqrt(2 / (fan_of(tensor, Fan::in) + fan_of(tensor, Fan::out)));
}

double kaiming_stddev(const Tensor& tensor, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(fan_of(tensor, options.mode));
}

void uniform_with_stddev(Input tensor, double stddev, const std::optional<Generator>& generator) {
  uniform(tensor, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev, {generator});
}

/// Gram-Schmidt. A second projection removes what rounding left of the first.
void orthonormalize_rows(const Tensor& matrix) {
  for (int64_t i = 0; i < matrix.size(0); ++i) {
    const Tensor done = narrow(matrix, 0, 0, i);
    Tensor row = select(matrix, 0, i);
    for (int pass = 0; pass < 2; ++pass) row -= matmul(matmul(done, row), done);
    select(matrix, 0, i).copy_from(row / vector_norm(row));
  }
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    default: return 1;
  }
}

void uniform(Input tensor, double low, double high, const DrawOptions& options) {
  const op::Call call("uniform", tensor, low, high);
  require_at_least(low, high, "high");
  const RandomOptions draws = draws_for(tensor, options.generator);
  if (skips_initialisers) return;
  const Pause pause;
  tensor->copy_from(rand(tensor->shape(), draws) * (high - low) + low);
}

void normal(Input tensor, double mean, double stddev, const DrawOptions& options) {
  const op::Call call("normal", tensor, mean, stddev);
  require_at_least(0, stddev, "stddev");
  const RandomOptions draws = draws_for(tensor, options.generator);
  if (skips_initialisers) return;
  const Pause pause;
  tensor->copy_from(randn(tensor->shape(), draws) * stddev + mean);
}

void xavier_uniform(Input tensor, const GainOptions& options) {
  const op::Call call("xavier_uniform", tensor);
  uniform_with_stddev(tensor, xavier_stddev(tensor, options), options.generator);
}

void xavier_normal(Input tensor, const GainOptions& options) {
  const op::Call call("xavier_normal", tensor);
  normal(tensor, 0, xavier_stddev(tensor, options), {options.generator});
}

void kaiming_uniform(Input tensor, const KaimingOptions& options) {
  const op::Call call("kaiming_uniform", tensor);
  uniform_with_stddev(tensor, kaiming_stddev(tensor, options), options.generator);
}

void kaiming_normal(Input tensor, const KaimingOptions& options) {
  const op::Call call("kaiming_normal", tensor);
  normal(tensor, 0, kaiming_stddev(tensor, options), {options.generator});
}

void orthogonal(Input tensor, const GainOptions& options) {
  const op::Call call("orthogonal", tensor);
  RandomOptions draws = draws_for(tensor, options.generator);
  draws.dtype = float64;
  const auto columns = static_cast<int64_t>(fan_of(tensor, Fan::in));
  const int64_t rows = tensor->size(0);
  if (tensor->numel() == 0 || skips_initialisers) return;
  const Pause pause;
  const Tensor wide = randn({std::min(rows, columns), std::max(rows, columns)}, draws);
  orthonormalize_rows(wide);
  tensor->copy_from(reshape(rows > columns ? transpose(wide) : wide, tensor->shape()) * options.gain);
}

}  // namespace topcell::nn::init
