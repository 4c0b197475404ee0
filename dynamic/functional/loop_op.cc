// A loop as one node. See Note [Control flow].

#include "dynamic/functional/loop_op.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/views.h>

#include "dynamic/functional/subgraphs.h"
#include "kernels/layout/copy.h"
#include "runtime/graph/graph_types.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace op {
namespace {

using FlowKind = ControlFlow::Kind;

/// `sequence[position]`, made without an op.
Tensor entry_at(const Tensor& sequence, int64_t position) {
  const Body& body = sequence.body();
  Layout layout;
  layout.offset = position * body.strides[0];
  for (int dim = 1; dim < body.rank; ++dim) layout.push_back(body.sizes[dim], body.strides[dim]);
  return view(sequence, layout);
}

/// `type` is that of the result. The sizes that it leaves to the data are 0 if there are no entries.
Tensor stacked_entries(std::span<const Tensor> entries, const TensorType& type) {
  PoolVector<int64_t> sizes{std::ssize(entries)};
  for (int dim = 1; dim < type.shape.rank(); ++dim) {
    sizes.push_back(entries.empty() ? std::max<int64_t>(type.shape[dim].raw(), 0) : entries[0].size(dim - 1));
  }
  Tensor whole = empty(type.dtype, sizes);
  for (int64_t position = 0; position < std::ssize(entries); ++position) {
    if (!same_sizes(sizes_of(entries[position]), sizes_of(entries[0]))) {
      fail(ErrorKind::shape, "an output must have one shape in all turns, but is {} and {}", entries[0],
           entries[position]);
    }
    kernels::copy(view_of(entry_at(whole, position)), view_of(entries[position]));
  }
  return whole;
}

/// Which of a loop's results a gradient reaches, and which of its inputs after the carrier get one.
struct LoopFlows {
  LoopFlows(const ControlFlow& loop, GradBuilder& g) {
    const Graph& body = loop.graphs[0];
    for (int k = 0; k < std::ssize(body.outputs); ++k) reached.push_back(g.is_reached(k));
    // A gradient that reaches the carry of one turn goes on to the turn before.
    for (bool has_spread = true; std::exchange(has_spread, false);) {
      wanted = parameters_reached(body, reached);
      for (size_t i = 0; i < loop.carry_count; ++i) {
        has_spread |= wanted[i] && !reached[i];
        reached[i] = wanted[i] = wanted[i] || reached[i];
      }
    }
    for (size_t i = loop.carry_count; i < wanted.size(); ++i) {
      wanted[i] = wanted[i] && g.wants(g.input(1 + static_cast<int>(i)));
    }
  }

  size_t wanted_before(size_t end) const { return std::count(wanted.begin(), wanted.begin() + end, true); }

  std::vector<bool> reached;
  std::vector<bool> wanted;
};

struct LoopOp : ControlFlowOp {
  static constexpr const char* name = "loop";

  const Graph& body() const { return flow().graphs[0]; }
  size_t first_captured() const { return flow().carry_count + flow().sequence_count; }
  bool is_sequence(size_t input) const { return input >= flow().carry_count && input < first_captured(); }

  int result_count() const { return static_cast<int>(body().outputs.size()); }

  void infer(std::span<TensorType> types, Unread /*carrier*/, ShapedList in) const {
    const size_t carried = flow().carry_count;
    const Size turns = flow().kind == FlowKind::while_loop ? Size(from_data) : in[carried][0];
    for (size_t i = carried + 1; i < first_captured(); ++i) require_same(turns, in[i][0], "the sequences' lengths");
    const SizeVector symbols =
        symbols_of(body(), [&](size_t i) { return in[i].part(is_sequence(i) ? 1 : 0, in[i].rank()); });
    for (size_t k = 0; k < carried; ++k) types[k] = {in[k].dtype, in[k]};
    for (size_t k = carried; k < types.size(); ++k) {
      const TensorType entry = type_of(body(), body().outputs[k], symbols);
      types[k] = {entry.dtype, {turns}};
      types[k].shape.append(entry.shape);
    }
  }

  void produce(std::span<Tensor> results, std::span<const TensorType> types, Inputs carrier_and_inputs) const {
    begin_run(carrier_and_inputs[0]);
    const Pause pause;
    const Inputs in = carrier_and_inputs.from(1);
    const FlowKind kind = flow().kind;
    const std::span carry = results.first(flow().carry_count);
    PoolVector<Tensor> init;
    for (size_t i = 0; i < carry.size(); ++i) carry[i] = init.emplace_back(in[i]);
    PoolVector<PoolVector<Tensor>> outputs(results.size() - carry.size());

    const int64_t length = kind == FlowKind::while_loop ? 0 : in[carry.size()].size(0);
    const auto goes_on = [&](int64_t turn) {
      return kind == FlowKind::while_loop ? *static_cast<const bool*>(carry[0].body().data) : turn < length;
    };
    for (int64_t turn = 0; goes_on(turn); ++turn) {
      const int64_t position = kind == FlowKind::reverse_scan ? length - 1 - turn : turn;
      PoolVector<Tensor> arguments(in.size());
      std::ranges::move(carry, arguments.begin());
      for (size_t i = carry.size(); i < in.size(); ++i)
        arguments[i] = is_sequence(i) ? entry_at(in[i], position) : in[i];
      PoolVector<Tensor> given = flow().runners[0].run(std::move(arguments));
      std::move(given.begin(), given.begin() + std::ssize(carry), carry.begin());
      // The user's carry of a `while_loop` follows its condition.
      const size_t hidden = kind == FlowKind::while_loop ? 1 : 0;
      require_same_carry(std::span(init).subspan(hidden), carry.subspan(hidden));
      for (size_t k = 0; k < outputs.size(); ++k) outputs[k].push_back(std::move(given[carry.size() + k]));
    }

    for (size_t k = 0; k < outputs.size(); ++k) {
      if (kind == FlowKind::reverse_scan) std::ranges::reverse(outputs[k]);
      results[carry.size() + k] = stacked_entries(std::exchange(outputs[k], {}), types[carry.size() + k]);
    }
    end_run(carry);
  }

  /// A scan the other way. It carries the gradients of the carry, and the sums so far for what the body captures. It
  /// goes over the carry that each turn started from, the sequences, and the gradients of the outputs.
  void gradient(GradBuilder& g) const {
    if (!flow().has_history) fail("a loop that was traced without a tape has no gradient");
    const Unaudited is_no_users_rule;
    const LoopFlows flows(flow(), g);
    const int carried = static_cast<int>(flow().carry_count), entered = static_cast<int>(first_captured());
    Tensors init, sequences, captured;
    for (int k = 0; k < carried; ++k) {
      if (flows.reached[k]) init.push_back(g.seed(k));
      sequences.push_back(g.result(result_count() - carried + k));
    }
    for (int i = carried; i < std::ssize(flows.wanted); ++i) {
      const Value input = g.input(1 + i);
      (i < entered ? sequences : captured).push_back(input);
      if (i >= entered && flows.wanted[i]) init.push_back(expanded_zeros(input.dtype(), shape_of(input)));
    }
    for (int k = carried; k < result_count(); ++k) {
      if (flows.reached[k]) sequences.push_back(g.seed(k));
    }

    const auto turn = [&](const Tensors& carry, const Tensors& entries) {
      return turn_back(flows, carry, entries, captured);
    };
    const auto [sums, by_sequences] = scan(turn, init, sequences, {.reverse = flow().kind != FlowKind::reverse_scan});
    const size_t by_carry = flows.wanted_before(carried);
    give_gradients(g, 1, flows.wanted, join(part_of(sums, 0, by_carry), by_sequences, part_of(sums, by_carry)));
  }

  /// A scan whose turn is the mapped body. The elements of a `while_loop` may stop at different turns.
  Batched batch(const Batch& b) const {
    if (flow().kind == FlowKind::while_loop) return {};
    Tensors init, sequences, captured;
    std::vector<bool> stacks;
    for (size_t i = 0; i + 1 < b.size(); ++i) {
      stacks.push_back(i < flow().carry_count || b.is_mapped(1 + i));
      if (i < flow().carry_count) {
        init.push_back(b.stacked(1 + i));
      } else if (is_sequence(i)) {
        sequences.push_back(stacks[i] ? transpose(b[1 + i], 0, 1) : b[1 + i]);
      } else {
        captured.push_back(b[1 + i]);
      }
    }
    const auto turn = [&](const Tensors& carry, const Tensors& entries) {
      const Tensors given = call_mapped(b.level(), as_ops(body()), join(carry, entries, captured), stacks);
      return Scanned{part_of(given, 0, carry.size()), part_of(given, carry.size())};
    };
    auto [results, outputs] = scan(turn, init, sequences, {.reverse = flow().kind == FlowKind::reverse_scan});
    for (const Tensor& output : outputs) results.push_back(op::with_batch_from(output, 1));
    return results;
  }

  Scanned turn_back(const LoopFlows& flows, const Tensors& carry, const Tensors& entries,
                    const Tensors& captured) const {
    const Tensor* next_carried = carry.begin();
    const Tensor* next_entry = entries.begin() + first_captured();
    Tensors seeds;
    for (size_t k = 0; k < flows.reached.size(); ++k) {
      const Tensor*& next = k < flow().carry_count ? next_carried : next_entry;
      seeds.push_back(flows.reached[k] ? *next++ : Tensor());
    }
    const Tensors inputs = join(part_of(entries, 0, first_captured()), captured);
    const Tensors gradients = pull_back_through(as_ops(body()), inputs, flows.wanted, seeds);
    const size_t by_carry = flows.wanted_before(flow().carry_count), by_entries = flows.wanted_before(first_captured());
    Scanned given{part_of(gradients, 0, by_carry), part_of(gradients, by_carry, by_entries - by_carry)};
    for (const Tensor& gradient : part_of(gradients, by_entries)) given.carry.push_back(*next_carried++ + gradient);
    return given;
  }
};

}  // namespace
}  // namespace op

const detail::Definition& loop_definition() { return detail::definition<op::LoopOp>; }

void require_same_carry(std::span<const Tensor> before, std::span<const Tensor> after) {
  if (before.size() != after.size()) {
    op::fail("the carry has {} tensors, but a turn gives {}", before.size(), after.size());
  }
  for (size_t i = 0; i < before.size(); ++i) {
    const Tensor &was = before[i], &is = after[i];
    const bool is_traced = is_placeholder(was) || is_placeholder(is);
    const bool has_shape = is_traced ? was.rank() == is.rank() : same_sizes(sizes_of(was), sizes_of(is));
    if (was.dtype() == is.dtype() && has_shape) continue;
    op::fail(ErrorKind::shape,
             "entry {} of the carry must keep its dtype and its shape, but starts as {} and becomes {}", i, was, is);
  }
}

Scanned trace_loop(ControlFlow::Kind kind, const ScanFunction& turn, const Tensors& init, const Tensors& sequences) {
  const Tensors inputs = all_resolved(join(init, sequences));
  PoolVector<op::TensorType> types;
  for (const Tensor& input : inputs) {
    const op::TensorType type = thread_state.tracer->type_of(input);
    types.push_back({type.dtype, type.shape.list().part(types.size() < init.size() ? 0 : 1, type.shape.rank())});
  }
  ControlFlow flow{kind, {}, init.size(), sequences.size(), may_be_differentiated()};
  const auto body = [&](const Tensors& parameters) {
    const Tensors carry = part_of(parameters, 0, init.size());
    const Scanned given = turn(carry, part_of(parameters, init.size()));
    return join(given.carry, given.outputs, flow.has_history ? carry : Tensors());
  };
  Tensors captured;
  flow.graphs.push_back(trace_subgraph(body, types, captured));
  const size_t output_count = flow.graphs[0].outputs.size() - (flow.has_history ? 2 : 1) * init.size();
  const Tensors results = call_flow<op::LoopOp>(std::move(flow), join(inputs, captured));
  return {part_of(results, 0, init.size()), part_of(results, init.size(), output_count)};
}

}  // namespace topcell
