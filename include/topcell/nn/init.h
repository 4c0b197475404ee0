#pragma once

/// \file
/// Initialisers.
/// Each overwrites a floating tensor, as its namesake in `torch.nn.init` does. For a constant, use `copy_from`.
/// The fans of a tensor of shape [out, in, ...] are `in` and `out`, times the other sizes.

#include <topcell/random.h>

#include <concepts>

namespace topcell::detail {

/// For a scope, the initialisers write nothing on this thread.
class SkippedInitialisers {
 public:
  SkippedInitialisers() noexcept;
  SkippedInitialisers(const SkippedInitialisers&) = delete;
  SkippedInitialisers& operator=(const SkippedInitialisers&) = delete;
  ~SkippedInitialisers();

 private:
  bool before_;
};

}  // namespace topcell::detail

namespace topcell::nn {

/// Gives `make()`, during which no layer and no initialiser draws: `Net net = skip_init([] { return Net(); });`.
/// The weights that would have been drawn hold arbitrary bits until they are loaded.
template <std::invocable Make>
auto skip_init(Make make) {
  const detail::SkippedInitialisers skipped;
  return make();
}

}  // namespace topcell::nn

namespace topcell::nn::init {

/// What follows a layer, which decides its gain.
enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu };
/// Which fan sets the variance: `in` keeps that of values, and `out` that of gradients.
enum class Fan : uint8_t { in, out };

/// For `uniform` and `normal`.
struct DrawOptions {
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// For `xavier_uniform`, `xavier_normal` and `orthogonal`.
struct GainOptions {
  double gain = 1;                          ///< Such as `calculate_gain` gives.
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// For `kaiming_uniform` and `kaiming_normal`.
struct KaimingOptions {
  /// The negative slope of `leaky_relu`.
  double a = 0;
  /// The fan to divide by.
  Fan mode = Fan::in;
  /// It decides the gain.
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// The factor that keeps the variance through a nonlinearity.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// Uniform between `low` and `high`.
void uniform(Input tensor, double low = 0, double high = 1, const DrawOptions& options = {});
/// Normal.
void normal(Input tensor, double mean = 0, double stddev = 1, const DrawOptions& options = {});
/// Uniform, with variance `gain² · 2 / (fan_in + fan_out)`.
void xavier_uniform(Input tensor, const GainOptions& options = {});
/// Normal, with that variance.
void xavier_normal(Input tensor, const GainOptions& options = {});
/// Uniform, with variance `gain² / fan`.
void kaiming_uniform(Input tensor, const KaimingOptions& options = {});
/// Normal, with that variance.
void kaiming_normal(Input tensor, const KaimingOptions& options = {});
/// As a matrix of shape [out, the rest], it gets orthogonal rows or columns, whichever are fewer, of length `gain`.
void orthogonal(Input tensor, const GainOptions& options = {});

}  // namespace topcell::nn::init
