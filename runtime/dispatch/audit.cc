#include "runtime/dispatch/audit.h"

#include "runtime/dispatch/op_table.h"
#include "runtime/graph/tracer.h"
#include "runtime/tensor/mapped.h"

namespace topcell {

// The forward function of a custom gradient is hidden from any outer audit, since the backward closure gives the
// derivative of all that it does.
Audit::Audit(Subject subject, const Tensors& given, const Audit* forward)
    : subject_(subject),
      forward_(forward),
      outer_(subject == Subject::forward ? nullptr : thread_state.audit),
      given_count_(given.size()) {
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
  // If the elements were overwritten since, they may now hold anything that the audit has lost track of.
  const bool may_be_written = version_of(tensor) != version || (lost_ != 0 && may_change_unseen(tensor));
  return may_be_written ? unseen(dependence.all | lost_) : dependence;
}

void Audit::add_source(const Tensor& tensor) {
  Dependence dependence = find(tensor).value_or(Dependence());
  dependence.all |= bit_of(sources_.size());
  sources_.push_back(tensor);
  set(tensor, dependence);
}

/// Which of the forward function's inputs a tensor may depend on, if that function left it to its backward closure.
Audit::Sources Audit::inputs_behind(const Tensor& stashed) const {
  if (const std::optional<Dependence> known = find(stashed)) return known->all & given_sources;
  const bool is_made_inside = stashed.id() >= first_id_ && stashed.id() < end_id_;
  if (is_made_inside || may_change_unseen(stashed)) return lost_ & given_sources;
  return 0;
}

Audit::Dependence Audit::dependence_of(const Tensor& tensor) {
  // Integers and booleans are piecewise constant, so their derivative really is zero.
  if (!is_differentiable(tensor.dtype())) return {};
  if (const std::optional<Dependence> known = find(tensor)) return *known;
  // A new tensor that is not known yet was made without an op, so from the host's numbers.
  if (is_made_since(first_id_, tensor)) return {lost_ | host_numbers, lost_};
  // Any other was captured, and becomes a source. If the forward function made it, no tape saw how.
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
    // `detach` asks for a constant, so nothing is unseen. A backward closure may also detach a tensor only to read it
    // on the host, so there the result keeps its sources.
    joined = {subject_ == Subject::backward ? joined.all & ~host_numbers : 0, 0};
  } else if (!definition.gradient && is_built_in(definition)) {
    // A built-in op without a gradient rule gives a constant on purpose.
    joined = {};
  } else if (!definition.gradient || thread_state.paused_up_to >= serial_) {
    // No gradient flows through a user's op without a rule, nor through an op that the code has run under a `Pause`.
    joined.unseen = joined.all;
  }
  for (const Tensor& result : results) set(result, joined);
}

void Audit::note_origin(const Tensor& made, const Tensors& origins) {
  if (!thread_state.audit) return;
  PoolVector<const Tensor*> inputs;
  for (const Tensor& origin : origins) inputs.push_back(&origin);
  thread_state.audit->record(op::clone_definition(), op::Inputs(inputs), {&made, 1});
}

void Audit::lose_track_of(const Tensor& tensor) {
  if (outer_) outer_->lose_track_of(tensor);
  lost_ |= dependence_of(tensor).all;
}

void Audit::read_on_host(const Tensor& tensor) {
  lose_track_of(tensor);
  read_on_host_ |= dependence_of(tensor).all;
}

// This runs before the write, so the target's entry has the old version, and `find` later sees that it has changed.
void Audit::write(const Tensor& target, const Tensor& source) {
  // The backward closure may read the target, and a trace keeps no audit for it.
  if (subject_ == Subject::forward && thread_state.tracer) {
    thread_state.tracer->require_function("writes a tensor inside a custom gradient");
  }
  lose_track_of(source);
  lose_track_of(target);
}

Tensor Audit::guarded(const Tensor& value, const Tensor& result) {
  auto [all, hidden] = dependence_of(result);
  // A backward closure may scale its seed by a host number, and use neither inputs nor outputs. That number may then
  // come from the inputs that the forward function has read on the host.
  const bool is_scaled_seed = (all & host_numbers) && all != host_numbers && !(all & given_sources);
  if (forward_ && is_scaled_seed) hidden |= forward_->read_on_host_ & given_sources;
  Tensors sources;
  // The backward closure gives the gradients of a forward function's inputs, so only what it has captured is at risk.
  const size_t first_source = subject_ == Subject::forward ? given_count_ : 0;
  for (size_t i = first_source; i < sources_.size(); ++i) {
    const Tensor& source = sources_.begin()[i];
    if (!(hidden & bit_of(i)) || !is_differentiable(source.dtype())) continue;
    // Only a source whose gradient may be asked for matters. That is not known yet in a trace, or of a mapped tensor.
    const bool may_be_tracked = thread_state.tracer || is_mapped(source) || is_tracked(source);
    if (may_be_tracked || viewed_parameter(source.body())) sources.push_back(source);
  }
  if (sources.empty()) return value;
  const Unsubstituted already_resolved;
  return op::underivable(value, sources, subject_ == Subject::forward);
}

}  // namespace topcell
