#pragma once

/// \file
/// What every distribution has.

#include <topcell/random.h>

#include <optional>

namespace topcell::detail {

/// A rule on a distribution's parameters. `holds` broadcasts to the batch, and `value` is what an error shows.
struct Constraint {
  const char* rule;
  Tensor holds;
  Tensor value = holds;
};

using Constraints = PoolVector<Constraint>;

}  // namespace topcell::detail

namespace topcell::distributions {

/// For a distribution's constructor.
struct DistributionOptions {
  /// Whether a parameter outside its domain is an error. If not, `is_valid` tells.
  bool validate = true;
  /// Of the results. If left out: what an op on the parameters would give as reals, and at least `float32`.
  std::optional<DType> dtype = {};
};

/// For `sample` and `rsample`.
struct SampleOptions {
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// A batch of distributions, one for each element of the parameters, which broadcast. It keeps handles to them and
/// computes nothing ahead, so each call reads their present elements, and gives them gradients on the open tapes.
class Distribution {
 public:
  virtual ~Distribution() = default;

  /// Draws of shape [sample_shape..., batch..., event...], which are constants.
  Tensor sample(const Sizes& sample_shape = {}, const SampleOptions& options = {}) const;
  /// The same draws, as a differentiable function of the parameters.
  Tensor rsample(const Sizes& sample_shape = {}, const SampleOptions& options = {}) const;
  /// The logarithm of the density or the probability. Outside the support it is -infinity, with a gradient of 0.
  Tensor log_prob(Operand value) const;

  /// Of shape [batch..., event...].
  Tensor mean() const;
  /// Of each element, in the same shape.
  Tensor variance() const;
  /// The square root of `variance`.
  Tensor stddev() const;
  /// In nats, for each member of the batch.
  Tensor entropy() const;
  /// True for each member of the batch whose parameters are in their domains. The others' results mean nothing.
  Tensor is_valid() const;

  /// The shape of the batch, as `shape_of` gives one.
  Tensor batch_shape() const;
  /// The shape of one draw of one member, in the same form.
  Tensor event_shape() const;
  /// The number of sizes in `event_shape`.
  int event_rank() const { return traits_.event_rank; }
  /// Whether `rsample` works, as it does for all but discrete distributions and mixtures.
  bool has_rsample() const { return traits_.has_rsample; }
  /// Of the results. `log_prob` gives a wider one for a wider value.
  DType dtype() const { return traits_.dtype; }
  /// \private
  const char* name() const { return traits_.name; }

 protected:
  /// \cond
  struct Traits {
    const char* name;
    DType dtype;
    int event_rank = 0;
    bool has_rsample = true;
  };

  explicit Distribution(const Traits& traits) : traits_(traits) {}
  /// The last step of a constructor.
  void validate(const DistributionOptions& options) const;
  /// `draw` of another distribution, in its dtype.
  static Tensor draw_from(const Distribution& other, const Tensor& shape, const SampleOptions& options);
  /// \endcond

 private:
  virtual Tensor batch() const = 0;
  virtual Tensor event() const;
  virtual detail::Constraints constraints() const = 0;
  /// Independent draws of shape [shape..., event...], where the batch broadcasts to `shape`.
  virtual Tensor draw(const Tensor& shape, const SampleOptions& options) const = 0;
  // These may give any floating dtype, and the last three any shape that broadcasts to the right one.
  virtual Tensor find_log_prob(const Tensor& value) const = 0;
  virtual Tensor find_mean() const = 0;
  virtual Tensor find_variance() const = 0;
  virtual Tensor find_entropy() const;

  Traits traits_;
};

/// The mean under `p` of `p.log_prob(x) - q.log_prob(x)`, for the pairs that PyTorch has a formula for.
Tensor kl_divergence(const Distribution& p, const Distribution& q);

}  // namespace topcell::distributions
