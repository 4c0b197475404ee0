// `scan` and `while_loop`. Without a tracer they are loops of the host, which a cell folds like any other.

#include <topcell/creation.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/slices.h>

#include "dynamic/functional/loop_op.h"
#include "dynamic/functional/mapped_branches.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/graph/tracer.h"
#include "runtime/modes/transform.h"

namespace topcell {
namespace {

Scanned take_turn(const ScanFunction& turn, const Tensors& carry, const Tensors& entries) {
  Scanned given = call_users(turn, carry, entries);
  require_same_carry(carry, given.carry);
  return given;
}

/// The outputs of the turns so far.
class TurnOutputs {
 public:
  void add(const Tensors& outputs) {
    if (turns_++ == 0) lists_.resize(outputs.size());
    if (outputs.size() != lists_.size()) {
      op::fail("each turn must give as many outputs, but they give {} and {}", lists_.size(), outputs.size());
    }
    for (size_t k = 0; k < outputs.size(); ++k) lists_[k].push_back(outputs[k]);
  }

  bool has_turns() const { return turns_ != 0; }

  Tensors stacked(bool reverse) {
    Tensors all;
    for (PoolVector<Tensor>& list : lists_) {
      if (reverse) std::ranges::reverse(list);
      all.push_back(stack(Tensors(std::move(list))));
    }
    return all;
  }

 private:
  PoolVector<PoolVector<Tensor>> lists_;
  int64_t turns_ = 0;
};

/// A loop of no turns has empty outputs. Tracing a turn gives their dtypes and shapes, and runs nothing.
Tensors outputs_of_no_turns(const ScanFunction& turn, const Tensors& carry, const Tensors& sequences) {
  SizeEmitter emitter;
  Tracer tracer(emitter);
  Tensors entries;
  for (const Tensor& sequence : sequences) {
    entries.push_back(tracer.parameter({{sequence.dtype(), shaped(sequence).part(1, sequence.rank())}}));
  }
  Tensors outputs;
  for (const Tensor& output : take_turn(turn, carry, entries).outputs) {
    const op::Shape shape = tracer.type_of(output).shape;
    PoolVector<int64_t> sizes{0};
    for (int dim = 0; dim < shape.rank(); ++dim) sizes.push_back(shape[dim].emitter() ? 0 : shape[dim].raw());
    outputs.push_back(empty(output.dtype(), sizes));
  }
  return outputs;
}

Scanned scan_on_host(const ScanFunction& turn, Tensors carry, const Tensors& sequences, bool reverse) {
  const int64_t length = sequences[0].size(0);
  PoolVector<Tensors> unbound;
  for (const Tensor& sequence : sequences) {
    op::require_same(op::Size(length), op::Size(sequence.size(0)), "the sequences' lengths");
    if (length != 0) unbound.push_back(unbind(sequence));
  }
  if (length == 0) return {carry, outputs_of_no_turns(turn, carry, sequences)};
  TurnOutputs outputs;
  for (int64_t done = 0; done < length; ++done) {
    Tensors entries;
    for (const Tensors& all : unbound) entries.push_back(all[reverse ? length - 1 - done : done]);
    Scanned given = take_turn(turn, carry, entries);
    carry = std::move(given.carry);
    outputs.add(given.outputs);
  }
  return {std::move(carry), outputs.stacked(reverse)};
}

/// Goes on for as long as any element of a `vmap` does. One that has stopped keeps its carry.
Tensors repeat_mapped(const std::function<Tensor(const Tensors&)>& condition, const ScanFunction& body, Tensors carry,
                      Tensor goes_on) {
  const auto turn = [&](const Tensors& state) { return take_turn(body, state, {}).carry; };
  const auto stay = [](const Tensors& state) { return state; };
  while (is_true_for_any(goes_on)) {
    carry = mapped_cond(goes_on, turn, stay, carry);
    goes_on = logical_and(goes_on, as_flag(call_users(condition, carry)));
  }
  return carry;
}

Scanned repeat_while(const std::function<Tensor(const Tensors&)>& condition, const ScanFunction& body, Tensors carry,
                     bool may_give_outputs) {
  if (thread_state.tracer) {
    if (is_mapping() && may_be_differentiated()) {
      // The gradient needs each turn's carry, and no stack holds a different number of them for each element.
      thread_state.tracer->require_function("differentiates a while_loop inside vmap");
    }
    const auto with_condition = [&](const Tensors& state) {
      return join(as_flag(call_users(condition, state)), state);
    };
    const auto turn = [&](const Tensors& flag_and_carry, const Tensors& none) {
      const Scanned given = take_turn(body, part_of(flag_and_carry, 1), none);
      return Scanned{with_condition(given.carry), given.outputs};
    };
    const Scanned last = trace_loop(ControlFlow::Kind::while_loop, turn, with_condition(carry), {});
    return {part_of(last.carry, 1), last.outputs};
  }
  TurnOutputs outputs;
  while (true) {
    const Tensor predicate = call_users(condition, carry);
    if (is_mapped(resolved(predicate)) && !may_give_outputs) {
      return {repeat_mapped(condition, body, std::move(carry), as_flag(predicate))};
    }
    if (!is_true(predicate)) break;
    Scanned given = take_turn(body, carry, {});
    carry = std::move(given.carry);
    outputs.add(given.outputs);
  }
  if (may_give_outputs && !outputs.has_turns()) return {carry, outputs_of_no_turns(body, carry, {})};
  return {std::move(carry), outputs.stacked(false)};
}

}  // namespace

Scanned scan(const ScanFunction& turn, const Tensors& init, const Tensors& sequences, ScanOptions options,
             Location at) {
  const op::Call call("scan", at, init, sequences);
  if (sequences.empty()) op::fail("needs a sequence; to repeat something n times, scan arange(n)");
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0) op::fail(ErrorKind::shape, "a sequence needs at least one dimension");
  }
  if (!thread_state.tracer) return scan_on_host(turn, init, sequences, options.reverse);
  const auto checked = [&](const Tensors& carry, const Tensors& entries) { return take_turn(turn, carry, entries); };
  using enum ControlFlow::Kind;
  return trace_loop(options.reverse ? reverse_scan : scan, checked, init, sequences);
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition, const ListFunction& body,
                   const Tensors& init, Location at) {
  const op::Call call("while_loop", at, init);
  const auto turn = [&](const Tensors& carry, const Tensors& /*none*/) { return Scanned{call_users(body, carry)}; };
  return repeat_while(condition, turn, init, false).carry;
}

Scanned while_loop_with_outputs(const std::function<Tensor(const Tensors&)>& condition, const ScanFunction& body,
                                const Tensors& init) {
  const op::Call call("while_loop", Location{}, init);
  return repeat_while(condition, body, init, true);
}

}  // namespace topcell
