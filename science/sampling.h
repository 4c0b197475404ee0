#pragma once

// The primitives that distributions are made of.

#include <topcell/random.h>

#include <string_view>

namespace topcell::op {

/// The logarithms of `float64` draws from the gamma distribution of rate 1, for a `concentration` that broadcasts to
/// `shape`. A gradient moves each draw so that its quantile stays.
Tensor log_gamma_draws(const Tensor& concentration, const Tensor& shape, const std::optional<Generator>& generator);
/// `float64` counts, in the same way.
Tensor poisson_draws(const Tensor& rate, const Tensor& shape, const std::optional<Generator>& generator);
Tensor binomial_draws(const Tensor& trials, const Tensor& chance, const Tensor& shape,
                      const std::optional<Generator>& generator);

/// Fails where `holds` is false, with `subject`, `rule`, the index and the element there of `value`, which has its
/// shape and is not shown if it is a mask too. A graph checks it at each run.
void require_everywhere(const Tensor& holds, const Tensor& value, std::string_view subject, std::string_view rule);

}  // namespace topcell::op
