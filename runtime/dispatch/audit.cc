#include "runtime/dispatch/audit.h"

#include "runtime/dispatch/op_table.h"
#include "runtime/graph/tracer.h"

namespace topcell {

// The backward closure of a custom gradient answers for all that its forward function does, so no outer audit need.
Audit::Audit(Subject subject, const Tensors& given, const Audit* forward)
    : subject_(subject),
      forward_(forward),
      outer_(subject == Subject::forward ? nullptr : thread_state.audit),
      value_count_(given.size()) {
  for (const Tensor& value : given) add_source(value);
}

Audit Audit::of_forward(const Tensors& inputs) { return {Subject::forward, inputs, nullptr}; }

Audit Audit::of_backward(const Tensors& given, const Audit* forward) { return {Subject::backward, given, forward}; }

Audit Audit::of_override() { return {Subject::override, {}, nullptr}; }

void Audit::set(const Tensor& tensor, Dependence dependence) {
  if (positions_.find(tensor.id()) == IdMap::absent) {
    entries_.emplace_back();
    positions_.insert(tensor.id(), static_cast<int32_t>(entries_.size()) - 1);
  }
  entries_[positions_.find(tensor.id())] = {dependence, version_of(tensor)};
}

std::optional<Audit::Dependence> Audit::find(const Tensor& tensor) const {
  const int32_t position = positions_.find(tensor.id());
  if (position == IdMap::absent) return std::nullopt;
  const auto& [dependence, version] = entries_[position];
  const bool may_be_written = version_of(tensor) != version || (lost_ != 0 && may_change_unseen(tensor));
  return may_be_written ? unseen(dependence.all | lost_) : dependence;
}

void Audit::add_source(const Tensor& tensor) {
  Dependence dependence = find(tensor).value_or(Dependence());
  dependence.all |= bit_of(sources_.size());
  sources_.push_back(tensor);
  set(tensor, dependence);
}

/// For a tensor that the forward function has left to its backward closure.
Audit::Sources Audit::inputs_behind(const Tensor& stashed) const {
  if (const std::optional<Dependence> known = find(stashed)) return known->all & values;
  const bool is_made_inside = stashed.id() >= first_id_ && stashed.id() < end_id_;
  return is_made_inside || may_change_unseen(stashed) ? lost_ & values : 0;
}

Audit::Dependence Audit::dependence_of(const Tensor& tensor) {
  // Integers and booleans are constant piece by piece.
  if (!is_floating(tensor.dtype())) return {};
  if (const std::optional<Dependence> known = find(tensor)) return *known;
  if (is_made_since(first_id_, tensor)) return {lost_ | host_numbers, lost_};
  const Sources stashed = forward_ ? forward_->inputs_behind(tensor) : 0;
  set(tensor, {bit_of(sources_.size()) | stashed, stashed});
  sources_.push_back(tensor);
  return dependence_of(tensor);
}

void Audit::record(const detail::Definition& definition, op::Inputs inputs, std::span<const Tensor> results) {
  if (outer_) outer_->record(definition, inputs, results);
  Dependence joined;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_number = inputs[i].rank() == 0 && is_made_since(first_id_, inputs[i]) && !find(inputs[i]);
    if (is_number && subject_ == Subject::override) continue;
    const Dependence input = dependence_of(inputs[i]);
    joined.all |= input.all;
    joined.unseen |= input.unseen;
  }
  if (&definition == &op::detach_definition()) {
    // It asks for a constant. In a backward closure it may also be the first step of a way to the host.
    joined = {subject_ == Subject::backward ? joined.all & ~host_numbers : 0, 0};
  } else if (!definition.gradient && is_built_in(definition)) {
    joined = {};
  } else if (!definition.gradient || thread_state.paused_up_to >= serial_) {
    joined.unseen = joined.all;
  }
  for (const Tensor& result : results) set(result, joined);
}

void Audit::lose_track_of(const Tensor& tensor) {
  if (outer_) outer_->lose_track_of(tensor);
  lost_ |= dependence_of(tensor).all;
}

void Audit::read_on_host(const Tensor& tensor) {
  lose_track_of(tensor);
  read_on_host_ |= dependence_of(tensor).all;
}

// The target is met before its version changes, so that the change shows.
void Audit::write(const Tensor& target, const Tensor& source) {
  // The backward closure may read the target, and a trace keeps no audit for it.
  if (subject_ == Subject::forward && thread_state.tracer)
    thread_state.tracer->require_function("writes a tensor inside a custom gradient");
  lose_track_of(source);
  lose_track_of(target);
}

Tensor Audit::guarded(const Tensor& value, const Tensor& result) {
  auto [all, hidden] = dependence_of(result);
  // If a gradient scales its seed by a number and reads neither inputs nor outputs, that number may come from them.
  const bool is_scaled_seed = (all & host_numbers) && all != host_numbers && !(all & values);
  if (forward_ && is_scaled_seed) hidden |= forward_->read_on_host_ & values;
  Tensors sources;
  for (size_t i = subject_ == Subject::forward ? value_count_ : 0; i < sources_.size(); ++i) {
    const Tensor& source = sources_.begin()[i];
    if (!(hidden & bit_of(i)) || !is_floating(source.dtype())) continue;
    // What a tape will track is not known in a trace.
    if (thread_state.tracer || is_tracked(source) || viewed_parameter(source.body())) sources.push_back(source);
  }
  if (sources.empty()) return value;
  const Unsubstituted already_resolved;
  return op::underivable(value, sources, subject_ == Subject::forward);
}

}  // namespace topcell
