#include <topcell/optim/first_order.h>

#include "interop/c/arguments.h"

using namespace topcell;
using namespace topcell::c;

struct topcell_optimizer {
  std::unique_ptr<optim::Optimizer> rule;
  std::function<void(const Tensors& parameters, const topcell_argument* options, size_t count)> add_group;
};

namespace {

void read_options(SGDOptions& o, const topcell_argument* given, size_t count) {
  NamedOptions("sgd", "lr, momentum, dampening, weight_decay, nesterov", given, count)
      .read(o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov);
}

void read_options(RMSpropOptions& o, const topcell_argument* given, size_t count) {
  NamedOptions("rmsprop", "lr, alpha, eps, weight_decay, momentum, centered", given, count)
      .read(o.lr, o.alpha, o.eps, o.weight_decay, o.momentum, o.centered);
}

template <class Moments>
void read_options(Moments& o, const topcell_argument* given, size_t count) {
  NamedOptions(std::same_as<Moments, AdamOptions> ? "adam" : "adamw", "lr, beta1, beta2, eps, weight_decay", given,
               count)
      .read(o.lr, o.betas[0], o.betas[1], o.eps, o.weight_decay);
}

template <class Options>
topcell_optimizer* new_optimizer(const Tensors& parameters, const topcell_argument* options, size_t count) {
  Options first;
  read_options(first, options, count);
  auto owned = std::make_unique<optim::FirstOrder<Options>>(parameters, first);
  const auto add_group = [first, rule = owned.get()](const Tensors& more, const topcell_argument* given, size_t size) {
    Options group = first;
    group.lr = rule->lr();
    read_options(group, given, size);
    rule->add_group(more, group);
  };
  return new topcell_optimizer{std::move(owned), add_group};
}

optim::Optimizer& rule_of(topcell_optimizer* optimizer) { return *checked(optimizer, "optimizer")->rule; }

}  // namespace

topcell_status topcell_optimizer_create(const char* rule, topcell_tensor* const* parameters, size_t count,
                                        const topcell_argument* options, size_t option_count,
                                        topcell_optimizer** result) {
  return guarded([&] {
    const std::string name = checked(rule, "rule");
    const auto make = name == "sgd"       ? new_optimizer<SGDOptions>
                      : name == "adam"    ? new_optimizer<AdamOptions>
                      : name == "adamw"   ? new_optimizer<AdamWOptions>
                      : name == "rmsprop" ? new_optimizer<RMSpropOptions>
                                          : nullptr;
    if (!make) reject("the rule must be sgd, adam, adamw or rmsprop, not '" + name + "'");
    checked(result, "result");
    *result = make(tensors_from(parameters, count, "parameters"), options, option_count);
  });
}

void topcell_optimizer_release(topcell_optimizer* optimizer) { delete optimizer; }

topcell_status topcell_optimizer_add_group(topcell_optimizer* optimizer, topcell_tensor* const* parameters,
                                           size_t count, const topcell_argument* options, size_t option_count) {
  return guarded([&] {
    checked(optimizer, "optimizer")->add_group(tensors_from(parameters, count, "parameters"), options, option_count);
  });
}

topcell_status topcell_optimizer_step(topcell_optimizer* optimizer, topcell_tensor* const* wrt,
                                      topcell_tensor* const* gradients, size_t count) {
  return guarded([&] {
    rule_of(optimizer).step({tensors_from(wrt, count, "wrt"), optional_tensors_from(gradients, count, "gradients")});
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
    for (const auto& [name, tensor] : rule_of(optimizer).state()) visit(context, name.c_str(), lend(tensor));
  });
}
