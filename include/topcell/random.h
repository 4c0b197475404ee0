#pragma once

/// \file
/// Random tensors. They depend on the seed and on the number of earlier calls, not on thread counts or instruction
/// sets. A tape takes them as constants; a traced graph draws anew at each run.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// A handle to a stream of random numbers: a copy draws from the same stream.
class Generator {
 public:
  /// A new stream.
  explicit Generator(uint64_t seed = 0);

  /// Starts again from `seed`.
  void manual_seed(uint64_t seed) const;
  /// A copy of the whole state, as `int64[2]`.
  Tensor get_state() const;
  /// Goes on from what `get_state` gave.
  void set_state(const Tensor& state) const;

  /// \private The buffer that a draw advances.
  const Tensor& state_buffer() const { return state_; }

 private:
  Tensor state_;
};

/// What this thread draws from when no generator is given. Each thread's and each MPI rank's numbers are its own.
Generator default_generator();
/// This thread's second stream, which is the same on all MPI ranks: for a split of the data, and for loaders' seeds.
Generator shared_generator();
/// Seeds this thread's two generators, which on the main thread start from seed 0. On the main thread it also seeds
/// each thread that has not seeded itself, in the order of their next draws. Until the main thread has called it,
/// another thread's call seeds those that have yet to draw.
void manual_seed(uint64_t seed);

namespace detail {

/// From now on, each draw from a default generator has this mixed in. Rank 0 changes nothing.
void set_rank(int rank);

}  // namespace detail

/// For the ops that draw a tensor.
struct RandomOptions {
  /// If left out: the default dtype for reals, `int64` for integers, and the input's dtype where there is an input.
  std::optional<DType> dtype = {};
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// Uniform in [0, 1).
Tensor rand(const Sizes& shape, const RandomOptions& options = {});
/// Normal, with mean 0 and variance 1.
Tensor randn(const Sizes& shape, const RandomOptions& options = {});
/// Uniform integers in [low, high).
Tensor randint(Integer low, Integer high, const Sizes& shape, const RandomOptions& options = {});
/// `rand`, with the shape of `input`.
Tensor rand_like(Input input, const RandomOptions& options = {});
/// The same for `randn`.
Tensor randn_like(Input input, const RandomOptions& options = {});
/// The same for `randint`.
Tensor randint_like(Input input, Integer low, Integer high, const RandomOptions& options = {});
/// The integers in [0, n), shuffled.
Tensor randperm(Integer n, const RandomOptions& options = {});
/// 1 with the probability that each element gives, and otherwise 0.
Tensor bernoulli(Input input, const RandomOptions& options = {});

///@{
/// The same with the dtype alone in place of the options: `randn({2, 3}, float64)`.
Tensor rand(const Sizes& shape, detail::BareDType auto dtype) { return rand(shape, {.dtype = dtype}); }
Tensor randn(const Sizes& shape, detail::BareDType auto dtype) { return randn(shape, {.dtype = dtype}); }
Tensor randint(Integer low, Integer high, const Sizes& shape, detail::BareDType auto dtype) {
  return randint(low, high, shape, {.dtype = dtype});
}
Tensor rand_like(Input input, detail::BareDType auto dtype) { return rand_like(input, {.dtype = dtype}); }
Tensor randn_like(Input input, detail::BareDType auto dtype) { return randn_like(input, {.dtype = dtype}); }
Tensor randint_like(Input input, Integer low, Integer high, detail::BareDType auto dtype) {
  return randint_like(input, low, high, {.dtype = dtype});
}
Tensor randperm(Integer n, detail::BareDType auto dtype) { return randperm(n, {.dtype = dtype}); }
Tensor bernoulli(Input input, detail::BareDType auto dtype) { return bernoulli(input, {.dtype = dtype}); }
///@}

/// For `multinomial`.
struct MultinomialOptions {
  bool replacement = false;                 ///< Whether a position may be drawn twice.
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// `int64` positions in a vector of weights, or in each row of a matrix, drawn in proportion to those weights.
Tensor multinomial(Input input, Integer num_samples, const MultinomialOptions& options = {});

/// For `dropout`.
struct DropoutOptions {
  /// If false, the result is the input.
  bool training = true;
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// Zeroes each element with probability `p`, and divides the others by 1 - p.
Tensor dropout(Input input, Operand p = 0.5, const DropoutOptions& options = {});

}  // namespace topcell
