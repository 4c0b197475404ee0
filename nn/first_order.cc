#include <topcell/optim/first_order.h>

#include "nn/limits.h"

namespace topcell::optim {
namespace {

using nn::require_at_least;
using Names = std::vector<std::string>;
using State = std::vector<Tensor>;

/// An optimizer's name, the state that its options need (which checks them), and its update: `apply` for a whole
/// gradient, and `apply_to_rows` for those that its `row_use` asks for as rows.
template <class Options>
struct Rule;

template <>
struct Rule<SGDOptions> {
  static constexpr const char* name = "SGD";

  static Names state_names(const SGDOptions& options) {
    require_at_least(0, options.momentum, "momentum");
    nn::require_fraction(options.dampening, "dampening");
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      op::fail("nesterov needs a momentum and no dampening");
    }
    return {options.momentum != 0 ? "momentum_buffer" : ""};
  }
  static void apply(Input weights, const Tensor& gradient, const State& state, int64_t step,
                    const SGDOptions& options) {
    sgd_update(weights, gradient, state[0], step, options);
  }
  static detail::RowUse row_use(const SGDOptions& options) {
    return options.momentum == 0 && options.weight_decay == 0 ? detail::RowUse::if_few : detail::RowUse::never;
  }
  static void apply_to_rows(Input weights, const Tensor& rows, const Tensor& gradient, const State& /*state*/,
                            int64_t /*step*/, const SGDOptions& options) {
    detail::sgd_update_rows(weights, rows, gradient, options.lr);
  }
};

template <class Options>
struct MomentState {
  static Names state_names(const Options& options) {
    for (const double beta : options.betas) nn::require_below_one(beta, "each of betas");
    require_at_least(0, options.eps, "eps");
    return {"exp_avg", "exp_avg_sq"};
  }
};

template <class Options, auto update>
struct MomentRule : MomentState<Options> {
  static void apply(Input weights, const Tensor& gradient, const State& state, int64_t step, const Options& options) {
    update(weights, gradient, state[0], state[1], step, options);
  }
};

template <>
struct Rule<AdamOptions> : MomentRule<AdamOptions, adam_update> {
  static constexpr const char* name = "Adam";
};

template <>
struct Rule<AdamWOptions> : MomentRule<AdamWOptions, adamw_update> {
  static constexpr const char* name = "AdamW";
};

template <>
struct Rule<SparseAdamOptions> : MomentState<SparseAdamOptions> {
  static constexpr const char* name = "SparseAdam";

  static detail::RowUse row_use(const SparseAdamOptions& /*options*/) { return detail::RowUse::always; }
  static void apply_to_rows(Input weights, const Tensor& rows, const Tensor& gradient, const State& state, int64_t step,
                            const SparseAdamOptions& options) {
    sparse_adam_update(weights, rows, gradient, state[0], state[1], step, options);
  }
};

template <>
struct Rule<RMSpropOptions> {
  static constexpr const char* name = "RMSprop";

  static Names state_names(const RMSpropOptions& options) {
    nn::require_fraction(options.alpha, "alpha");
    require_at_least(0, options.eps, "eps");
    require_at_least(0, options.momentum, "momentum");
    return {"square_avg", options.momentum != 0 ? "momentum_buffer" : "", options.centered ? "grad_avg" : ""};
  }
  static void apply(Input weights, const Tensor& gradient, const State& state, int64_t /*step*/,
                    const RMSpropOptions& options) {
    rmsprop_update(weights, gradient, state[0], state[1], state[2], options);
  }
};

}  // namespace

template <class Options>
FirstOrder<Options>::FirstOrder(const Tensors& parameters, const Options& options) : Optimizer(Rule<Options>::name) {
  start_group(parameters, options);
}

template <class Options>
void FirstOrder<Options>::add_group(const Tensors& parameters, const detail::GivenOptions<Options>& options) {
  const double rate = lr();
  Options inherited = options_[0];
  inherited.lr = rate;
  start_group(parameters, options.over(inherited));
}

template <class Options>
void FirstOrder<Options>::start_group(const Tensors& parameters, const Options& options) {
  const op::Call call(Rule<Options>::name, Location{});
  if constexpr (requires { options.weight_decay; }) require_at_least(0, options.weight_decay, "weight_decay");
  options_.resize(group_count() + 1);
  options_.back() = options;
  add_parameters(parameters, options.lr, Rule<Options>::state_names(options));
}

template <class Options>
void FirstOrder<Options>::update(const Update& update) {
  Options options = options_[update.group];
  options.lr = update.lr;
  if constexpr (requires { &Rule<Options>::apply_to_rows; }) {
    if (update.rows.defined()) {
      Rule<Options>::apply_to_rows(update.parameter, update.rows, update.gradient, update.state, update.step, options);
      return;
    }
  }
  if constexpr (requires { &Rule<Options>::apply; }) {
    Rule<Options>::apply(update.parameter, update.gradient, update.state, update.step, options);
  }
}

template <class Options>
detail::RowUse FirstOrder<Options>::row_use([[maybe_unused]] size_t group) const {
  if constexpr (requires { &Rule<Options>::row_use; }) return Rule<Options>::row_use(options_[group]);
  return detail::RowUse::never;
}

template class FirstOrder<SGDOptions>;
template class FirstOrder<AdamOptions>;
template class FirstOrder<AdamWOptions>;
template class FirstOrder<SparseAdamOptions>;
template class FirstOrder<RMSpropOptions>;

}  // namespace topcell::optim
