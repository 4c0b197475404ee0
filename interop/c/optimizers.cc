#include <topcell/optim/first_order.h>
#include <topcell/optim/lbfgs.h>

#include "interop/c/callbacks.h"
#include "interop/c/gradients.h"
#include "interop/c/json.h"

using namespace topcell;
using namespace topcell::detail::c;

/// It has either `rule` and `add_group`, or `lbfgs` and `parameters`.
struct topcell_optimizer {
  std::unique_ptr<optim::Optimizer> rule = {};
  std::function<void(const Tensors& parameters, const topcell_argument* options, size_t count)> add_group = {};
  std::unique_ptr<optim::LBFGS> lbfgs = {};
  Tensors parameters = {};
};

namespace {

void read_rule(SGDOptions& o, const topcell_argument* given, size_t count) {
  read_options("sgd", "lr, momentum, dampening, weight_decay, nesterov", given, count,
               {&o.lr, &o.momentum, &o.dampening, &o.weight_decay, &o.nesterov});
}

void read_rule(RMSpropOptions& o, const topcell_argument* given, size_t count) {
  read_options("rmsprop", "lr, alpha, eps, weight_decay, momentum, centered", given, count,
               {&o.lr, &o.alpha, &o.eps, &o.weight_decay, &o.momentum, &o.centered});
}

void read_rule(SparseAdamOptions& o, const topcell_argument* given, size_t count) {
  read_options("sparse_adam", "lr, beta1, beta2, eps", given, count, {&o.lr, &o.betas[0], &o.betas[1], &o.eps});
}

template <class Moments>
void read_rule(Moments& o, const topcell_argument* given, size_t count) {
  read_options(std::same_as<Moments, AdamOptions> ? "adam" : "adamw", "lr, beta1, beta2, eps, weight_decay", given,
               count, {&o.lr, &o.betas[0], &o.betas[1], &o.eps, &o.weight_decay});
}

template <class Options>
topcell_optimizer* new_optimizer(const Tensors& parameters, const topcell_argument* options, size_t count) {
  Options first;
  read_rule(first, options, count);
  auto owned = std::make_unique<optim::FirstOrder<Options>>(parameters, first);
  const auto add_group = [first, rule = owned.get()](const Tensors& more, const topcell_argument* given, size_t size) {
    Options group = first;
    group.lr = rule->lr();
    read_rule(group, given, size);
    rule->add_group(more, group);
  };
  return new topcell_optimizer{.rule = std::move(owned), .add_group = add_group};
}

topcell_optimizer* new_lbfgs(const Tensors& parameters, const topcell_argument* options, size_t count) {
  optim::LBFGSOptions o;
  read_options("lbfgs", "lr, max_iter, max_eval, tolerance_grad, tolerance_change, history_size", options, count,
               {&o.lr, &o.max_iter, &o.max_eval, &o.tolerance_grad, &o.tolerance_change, &o.history_size});
  return new topcell_optimizer{.lbfgs = std::make_unique<optim::LBFGS>(parameters, o), .parameters = parameters};
}

optim::Optimizer& rule_of(topcell_optimizer* optimizer) {
  if (checked(optimizer, "optimizer")->lbfgs) {
    reject("lbfgs has no groups, and takes its steps by topcell_optimizer_minimize");
  }
  return *optimizer->rule;
}

NamedTensors state_of(topcell_optimizer* optimizer) {
  return checked(optimizer, "optimizer")->lbfgs ? optimizer->lbfgs->state() : optimizer->rule->state();
}

ValueAndGradients loss_and_gradients(const Tensors& results, const Tensors& parameters) {
  if (results.size() != parameters.size() + 1 || !results[0].defined()) {
    reject("the objective must give a loss and " + op::to_text(parameters.size()) + " gradients, but gave " +
           op::to_text(results));
  }
  return {results[0], Gradients(parameters, std::span(results).subspan(1))};
}

}  // namespace

topcell_status topcell_optimizer_create(const char* rule, topcell_tensor* const* parameters, size_t count,
                                        const topcell_argument* options, size_t option_count,
                                        topcell_optimizer** result) {
  return guarded([&] {
    const std::string name = checked(rule, "rule");
    const auto make = name == "sgd"           ? new_optimizer<SGDOptions>
                      : name == "adam"        ? new_optimizer<AdamOptions>
                      : name == "adamw"       ? new_optimizer<AdamWOptions>
                      : name == "rmsprop"     ? new_optimizer<RMSpropOptions>
                      : name == "sparse_adam" ? new_optimizer<SparseAdamOptions>
                      : name == "lbfgs"       ? new_lbfgs
                                              : nullptr;
    if (!make) reject("the rule must be sgd, adam, adamw, rmsprop, sparse_adam or lbfgs, not '" + name + "'");
    checked(result, "result");
    *result = make(tensors_from(parameters, count, "parameters"), options, option_count);
  });
}

void topcell_optimizer_release(topcell_optimizer* optimizer) { delete optimizer; }

topcell_status topcell_optimizer_add_group(topcell_optimizer* optimizer, topcell_tensor* const* parameters,
                                           size_t count, const topcell_argument* options, size_t option_count) {
  return guarded([&] {
    rule_of(optimizer);  // or it has no groups
    optimizer->add_group(tensors_from(parameters, count, "parameters"), options, option_count);
  });
}

topcell_status topcell_optimizer_step(topcell_optimizer* optimizer, topcell_tensor* const* wrt,
                                      topcell_tensor* const* gradients, size_t count) {
  return guarded([&] {
    rule_of(optimizer).step({tensors_from(wrt, count, "wrt"), optional_tensors_from(gradients, count, "gradients")});
  });
}

topcell_status topcell_optimizer_apply(topcell_optimizer* optimizer, topcell_gradients* gradients) {
  return guarded([&] { rule_of(optimizer).step(*checked(gradients, "gradients")); });
}

topcell_status topcell_optimizer_minimize(topcell_optimizer* optimizer, topcell_function* objective, char** result) {
  return guarded([&] {
    if (!checked(optimizer, "optimizer")->lbfgs) reject("only lbfgs minimises; give the others gradients");
    const std::shared_ptr<const ListFunction> evaluate = checked(objective, "objective")->call;
    checked(result, "result");
    const Tensors& parameters = optimizer->parameters;
    const auto [loss, iterations, evaluations, stop] =
        optimizer->lbfgs->step([&] { return loss_and_gradients((*evaluate)(parameters), parameters); });
    constexpr std::array stops{"small_gradient", "small_change", "max_iter", "max_eval", "no_descent", "not_finite"};
    static_assert(stops.size() == size_t(optim::Stop::not_finite) + 1);
    const char* reason = stops.at(static_cast<size_t>(stop));
    give_json({{"loss", loss}, {"iterations", iterations}, {"evaluations", evaluations}, {"stop", reason}}, result);
  });
}

topcell_status topcell_optimizer_lr(topcell_optimizer* optimizer, size_t group, double* result) {
  return guarded([&] { *checked(result, "result") = rule_of(optimizer).lr(group); });
}

topcell_status topcell_optimizer_set_lr(topcell_optimizer* optimizer, size_t group, double lr) {
  return guarded([&] { rule_of(optimizer).set_lr(group, lr); });
}

topcell_status topcell_optimizer_state(topcell_optimizer* optimizer, topcell_state_function visit, void* context) {
  return guarded([&] {
    checked(visit, "visit");
    for (const auto& [name, tensor] : state_of(optimizer)) {
      const CallbackScope scope;
      visit(context, name.c_str(), lend(tensor));
    }
  });
}

topcell_status topcell_optimizer_state_list(topcell_optimizer* optimizer, topcell_list** result) {
  return listing(result, [&] { return named_list_of(state_of(optimizer)); });
}
