#include "runtime/dispatch/overrides.h"

#include "runtime/dispatch/audit.h"
#include "runtime/dispatch/dtype_rules.h"
#include "runtime/graph/tracer.h"

namespace topcell {

using detail::OverrideLink;

namespace {

/// Under `call_with`, an override that reads elements must get those that ops read. Ops resolve what they are given, so
/// a tensor whose substitute has a substitute stays as it is.
Tensor as_ops_read_it(const Tensor& tensor) {
  const Tensor& substitute = resolved(tensor);
  return resolved(substitute).id() == substitute.id() ? substitute : tensor;
}

}  // namespace

OpOverride::OpOverride(std::string_view op, Function function) {
  const op::Call call("OpOverride", Location{}, op);
  const OpEntry* entry = find_op(op);
  if (!entry) op::fail("no op has this name");
  if (!function) op::fail("the function is empty");
  link_ = std::make_unique<OverrideLink>(
      OverrideLink{entry, std::make_shared<const Function>(std::move(function)), thread_state.overrides});
  thread_state.overrides = link_.get();
}

OpOverride::~OpOverride() { OverrideScope::unlink(*link_); }

// A container may end its overrides in any order.
void OverrideScope::unlink(const OverrideLink& link) {
  const auto unlink_from = [&](OverrideLink** next) {
    while (*next && *next != &link) next = &(*next)->outer;
    if (*next) *next = link.outer;
  };
  unlink_from(&thread_state.overrides);
  for (OverrideScope* scope = thread_state.override_scope; scope; scope = scope->outer_) unlink_from(&scope->hidden_);
}

const OverrideLink* find_override(std::string_view op) {
  const OverrideLink* link = thread_state.overrides;
  while (link && link->op->name != op) link = link->outer;
  return link;
}

void Redirection::add(const Argument& argument) { arguments_.push_back(argument); }
void Redirection::add(const Operand& operand) {
  if (operand.tensor()) return add(*operand.tensor());
  add(operand.number());
}
void Redirection::add(const Integer& integer) {
  if (integer.tensor()) return add(*integer.tensor());
  add(integer.number());
}
void Redirection::add(const Ints& ints) { arguments_.emplace_back(ints); }
void Redirection::add(Scalar number) { arguments_.emplace_back(number); }
void Redirection::add(std::string_view text) { arguments_.emplace_back(std::string(text)); }

void Redirection::add(const Tensor& tensor) {
  Argument& argument = arguments_.emplace_back();
  if (tensor.defined()) argument = is_overridden(scope_) ? as_ops_read_it(tensor) : tensor;
}

void Redirection::add(const Tensors& tensors) {
  Tensors read;
  for (const Tensor& tensor : tensors) read.push_back(is_overridden(scope_) ? as_ops_read_it(tensor) : tensor);
  arguments_.emplace_back(std::move(read));
}

Tensors Redirection::results() {
  return is_overridden(scope_) ? results_of_override() : call_widened(*find_op(scope_.name()), arguments_, unlisted_);
}

Tensors Redirection::results_of_override() const {
  const OverrideLink link = *find_override(scope_.name());
  const auto call = std::make_shared<const detail::OpCallState>(detail::OpCallState{
      link.op, op::Call::outermost()->location(), {arguments_.begin(), arguments_.end()}, unlisted_});
  Audit audit = Audit::of_override();
  Tensors given;
  const auto run = [&] {
    const OverrideScope only_earlier(link.outer);
    const op::Call::Suspension suspension;
    given = (*link.function)(OpCall(call));
  };
  if (may_be_differentiated()) {
    audit.follow(run);
  } else {
    run();
  }
  if (!std::ranges::all_of(given, &Tensor::defined)) op::fail("the override of {} gave {}", scope_.name(), given);
  // A tape would take a result that the host computed without ops for a constant, and give zero gradients before it.
  Tensors guarded;
  for (const Tensor& result : given) guarded.push_back(audit.guarded(result, result));
  return guarded;
}

Tensor Redirection::only_result() {
  const Tensors given = results();
  if (given.size() != 1) op::fail("the override of {} must give one tensor, but gave {}", scope_.name(), given);
  return given[0];
}

ValuesAndIndices Redirection::values_and_indices() {
  const Tensors given = results();
  if (given.size() != 2) op::fail("its override must give values and indices, but gave {}", given);
  return {given[0], given[1]};
}

}  // namespace topcell
