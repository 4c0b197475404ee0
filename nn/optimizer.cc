#include <topcell/creation.h>
#include <topcell/op/call.h>
#include <topcell/ops/copies.h>
#include <topcell/optim/optimizer.h>
#include <topcell/scopes.h>
#include <topcell/updates.h>

#include <cmath>

#include "nn/labels.h"

namespace topcell::optim {
namespace {

void require_lr(double lr) {
  if (!(lr >= 0) || std::isinf(lr)) op::fail("lr must be finite and at least 0, but is {}", lr);
}

std::string label(const Tensor& parameter, size_t index) {
  return parameter.name().empty() ? op::to_text(index) : std::string(parameter.name());
}

}  // namespace

void Optimizer::add_parameters(const Tensors& parameters, double lr, std::vector<std::string> state_names) {
  const op::Call call(name_, Location{});
  require_lr(lr);
  if (parameters.empty()) op::fail("the list of parameters is empty");
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor parameter = parameters[i];
    if (!parameter.defined() || !parameter.is_parameter()) {
      op::fail("entry {}, {}, is not a parameter; make one with parameter()", i, parameter);
    }
    if (const auto known = group_of_.find(parameter.id()); known != group_of_.end()) {
      op::fail("parameter {} is already in group {}", label(parameter, i), known->second);
    }
  }
  const size_t earlier = members_.size();
  try {
    for (const Tensor& parameter : parameters) {
      if (group_of_.contains(parameter.id())) continue;
      members_.push_back({parameter, groups_.size(), scalar(0), {}, parameter.dtype()});
      group_of_.emplace(parameter.id(), groups_.size());
    }
    groups_.push_back({scalar(lr, {float64}), std::move(state_names)});
  } catch (...) {
    for (; members_.size() > earlier; members_.pop_back()) group_of_.erase(members_.back().parameter.id());
    throw;
  }
}

void Optimizer::prepare_state(const Member& member) const {
  const std::vector<std::string>& names = groups_[member.group].state_names;
  const DType dtype = member.parameter.dtype();
  if (member.state.size() == names.size() && member.state_dtype == dtype) return;
  std::vector<Tensor> state(names.size());
  for (size_t k = 0; k < names.size(); ++k) {
    if (names[k].empty()) continue;
    state[k] = member.state.empty() ? zeros(member.parameter.shape(), {dtype}) : to(member.state[k], dtype);
  }
  member.state = std::move(state);
  member.state_dtype = dtype;
}

detail::GradientRows Optimizer::checked_gradient(size_t member, const Gradients& gradients, size_t& cursor) const {
  const Tensor& parameter = members_[member].parameter;
  if (!parameter.is_trainable()) return {};
  // The two lists are nearly always in one order.
  const bool is_next = cursor < gradients.size() && gradients.sources().begin()[cursor].id() == parameter.id();
  const size_t position = is_next ? cursor : gradients.find(parameter).value_or(gradients.size());
  if (position == gradients.size()) {
    const op::Call call(name_, Location{});
    op::fail("the gradient of parameter {}, {}, was not asked for; ask for it, or freeze it with set_trainable(false)",
             label(parameter, member), parameter);
  }
  cursor = position + 1;
  if (!gradients.reached(position)) return {};
  detail::GradientRows gradient = [&] {
    const op::Call call(name_, Location{}, parameter);
    return gradients.for_update(position, row_use(members_[member].group));
  }();
  const op::Call call(name_, Location{}, parameter, gradient.values);
  detail::check_update(parameter, gradient.values, gradient.positions);
  const int64_t steps = *members_[member].step.data<int64_t>();
  if (steps < 0 || steps == INT64_MAX) op::fail("the state counts {} steps, which cannot be", steps);
  prepare_state(members_[member]);
  return gradient;
}

void Optimizer::step(const Gradients& gradients) {
  const Pause pause;
  const detail::Internal internal;
  detail::PoolVector<detail::GradientRows> matched(members_.size());
  size_t cursor = 0;
  for (size_t i = 0; i < members_.size(); ++i) matched[i] = checked_gradient(i, gradients, cursor);
  for (size_t i = 0; i < members_.size(); ++i) {
    const auto& [gradient, rows] = matched[i];
    if (!gradient.defined()) continue;
    const Member& member = members_[i];
    const int64_t step = *member.step.data<int64_t>() + 1;
    const double rate = *groups_[member.group].lr.data<double>();
    update({member.parameter, gradient, member.state, member.group, rate, step, rows});
    member.step.write<int64_t>()[0] = step;
  }
}

Tensors Optimizer::parameters() const {
  Tensors parameters;
  for (const Member& member : members_) parameters.push_back(member.parameter);
  return parameters;
}

const Optimizer::Group& Optimizer::group_at(size_t group) const {
  const op::Call call(name_, Location{});
  if (group >= groups_.size()) op::fail(ErrorKind::index, "there is no group {} among {}", group, groups_.size());
  return groups_[group];
}

double Optimizer::lr(size_t group) const { return *group_at(group).lr.data<double>(); }

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < groups_.size(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(detail::AnyInt group, double lr) { change_lr(group, lr, nullptr); }

void Optimizer::change_lr(size_t group, double lr, const RateListener* author) {
  const op::Call call("set_lr", Location{});
  require_lr(lr);
  group_at(group).lr.write<double>()[0] = lr;
  for (const auto& known : listeners_) {
    if (const auto listener = known.lock(); listener && listener.get() != author) (*listener)(group, lr);
  }
}

/// A group goes by the least of its parameters' names, which no order changes. A lone group needs none.
Labels Optimizer::group_labels() const {
  if (groups_.size() == 1) return {"0"};
  const std::vector<std::string> names = unique_names(parameters());
  std::vector<std::string> least_names(groups_.size());
  for (size_t i = 0; i < members_.size(); ++i) {
    std::string& least = least_names[members_[i].group];
    if (!names[i].empty() && (least.empty() || names[i] < least)) least = names[i];
  }
  return labels_for(least_names);
}

NamedTensors Optimizer::state() const {
  const Pause pause;
  const detail::Internal internal;
  NamedTensors state;
  const Labels groups = group_labels();
  for (size_t group = 0; group < groups_.size(); ++group) state.push_back({"lr." + groups[group], groups_[group].lr});
  const Labels labels = labels_for(unique_names(parameters()));
  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    prepare_state(member);
    const std::string prefix = labels[i] + '.';
    state.push_back({prefix + "step", member.step});
    for (size_t k = 0; k < member.state.size(); ++k) {
      if (member.state[k].defined()) state.push_back({prefix + groups_[member.group].state_names[k], member.state[k]});
    }
  }
  return state;
}

}  // namespace topcell::optim
