#pragma once

/// \file
/// SGD, Adam, AdamW, SparseAdam and RMSprop.

#include <topcell/optim/optimizer.h>
#include <topcell/updates.h>

#include <optional>

namespace topcell::detail {

/// An optional pair that, unlike `std::optional`, takes `{0.9, 0.99}`.
struct GivenBetas {
  GivenBetas() = default;
  GivenBetas(double first, double second) : pair({first, second}) {}
  GivenBetas(const std::array<double, 2>& both) : pair(both) {}

  std::optional<std::array<double, 2>> pair;
};

/// The fields of `Options`, each of which may be left out. This form serves Adam and AdamW.
template <class Options>
struct GivenOptions {
  std::optional<double> lr = {};
  GivenBetas betas = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};

  Options over(const Options& base) const {
    return {lr.value_or(base.lr), betas.pair.value_or(base.betas), eps.value_or(base.eps),
            weight_decay.value_or(base.weight_decay)};
  }
};

template <>
struct GivenOptions<SGDOptions> {
  std::optional<double> lr = {};
  std::optional<double> momentum = {};
  std::optional<double> dampening = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> nesterov = {};

  SGDOptions over(const SGDOptions& base) const {
    return {lr.value_or(base.lr), momentum.value_or(base.momentum), dampening.value_or(base.dampening),
            weight_decay.value_or(base.weight_decay), nesterov.value_or(base.nesterov)};
  }
};

template <>
struct GivenOptions<SparseAdamOptions> {
  std::optional<double> lr = {};
  GivenBetas betas = {};
  std::optional<double> eps = {};

  SparseAdamOptions over(const SparseAdamOptions& base) const {
    return {lr.value_or(base.lr), betas.pair.value_or(base.betas), eps.value_or(base.eps)};
  }
};

template <>
struct GivenOptions<RMSpropOptions> {
  std::optional<double> lr = {};
  std::optional<double> alpha = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<double> momentum = {};
  std::optional<bool> centered = {};

  RMSpropOptions over(const RMSpropOptions& base) const {
    return {lr.value_or(base.lr),
            alpha.value_or(base.alpha),
            eps.value_or(base.eps),
            weight_decay.value_or(base.weight_decay),
            momentum.value_or(base.momentum),
            centered.value_or(base.centered)};
  }
};

}  // namespace topcell::detail

namespace topcell::optim {

/// The optimizer that applies the update of `updates.h` which takes these options.
template <class Options>
class FirstOrder final : public Optimizer {
 public:
  /// The parameters are group 0.
  explicit FirstOrder(const Tensors& parameters, const Options& options = {});
  /// Adds a group. An option that the braces leave out, as in `{.weight_decay = 0}`, is what group 0 has now.
  void add_group(const Tensors& parameters, const detail::GivenOptions<Options>& options = {});
  /// The same with an `Options` object, which has a value for every option and so inherits none.
  template <std::convertible_to<Options> Whole>
  void add_group(const Tensors& parameters, const Whole& options) {
    start_group(parameters, options);
  }

 private:
  void start_group(const Tensors& parameters, const Options& options);
  void update(const Update& update) override;
  detail::RowUse row_use(size_t group) const override;

  std::vector<Options> options_;
};

extern template class FirstOrder<SGDOptions>;
extern template class FirstOrder<AdamOptions>;
extern template class FirstOrder<AdamWOptions>;
extern template class FirstOrder<SparseAdamOptions>;
extern template class FirstOrder<RMSpropOptions>;

/// Stochastic gradient descent, with momentum if asked for.
using SGD = FirstOrder<SGDOptions>;
/// Adam, whose weight decay is added to the gradient.
using Adam = FirstOrder<AdamOptions>;
/// Adam, whose weight decay shrinks the weights.
using AdamW = FirstOrder<AdamWOptions>;
/// Adam for the weights of embeddings. It moves only the rows that a step has used, and only their state.
using SparseAdam = FirstOrder<SparseAdamOptions>;
/// Divides by a running root mean square of the gradient.
using RMSprop = FirstOrder<RMSpropOptions>;

}  // namespace topcell::optim
