// Branches and loops, which the host runs. A tape sees only the ops of the turns that were taken.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/program.h"

namespace topcell::onnx {
namespace {

/// A subgraph of a node, which is given what it captures at each run.
class NodeBody {
 public:
  NodeBody(NodeReader& node, std::string_view name, size_t inputs, size_t outputs)
      : program_(node.body(name)), first_captured_(node.input_count()) {
    const StoredGraph& graph = *node.required<Subgraph>(name);
    op::require(graph.inputs.size() == inputs && graph.outputs.size() == outputs,
                "{} needs {} inputs and {} outputs, but has {} and {}", name, inputs, outputs, graph.inputs.size(),
                graph.outputs.size());
    for (const std::string& output : graph.outputs) types_.push_back(declared_type(graph, output));
  }

  Values operator()(Values arguments, const Operands& in) const {
    arguments.insert(arguments.end(), in.values.begin() + first_captured_, in.values.end());
    return program_->run(std::move(arguments), in.training);
  }

  /// What output `k` was at each turn, along a new dimension. After no turn, only the file can tell its type.
  Tensor stacked(const std::vector<Tensor>& turns, size_t k, int64_t axis) const {
    if (!turns.empty()) return stack(turns, axis);
    const auto* type = std::get_if<Spec>(&types_[k]);
    op::require(type != nullptr, "it made no turn, and its body does not declare the type of output {}", k);
    std::vector<int64_t> shape;
    for (const Spec::Dim& dim : type->dims()) {
      if (type->has_rank()) shape.push_back(std::max<int64_t>(dim.size, 0));
    }
    shape.insert(shape.begin() + op::wrap_dim(axis, static_cast<int>(shape.size()) + 1), 0);
    return zeros(shape, {type->dtype()});
  }

 private:
  std::shared_ptr<const Program> program_;
  std::ptrdiff_t first_captured_;
  std::vector<Supported<Spec>> types_;
};

bool is_true(const Tensor& condition) { return setting(condition, "a condition").item<bool>(); }

/// Takes the last of a turn's results off it, one for each list.
void collect_turn(Values& results, std::vector<std::vector<Tensor>>& lists) {
  const size_t first = results.size() - lists.size();
  for (size_t k = 0; k < lists.size(); ++k) lists[k].push_back(results[first + k].tensor);
  results.resize(first);
}

/// One number for each of `count`, which are 0 if it is left out.
Ints list_or_zeros(NodeReader& node, std::string_view name, size_t count) {
  Ints list = node.get(name, Ints(std::vector<int64_t>(count)));
  op::require(list.size() == count, "{} needs {} numbers, not {}", name, count, list);
  return list;
}

}  // namespace

Operator bind_if(NodeReader& node) {
  const NodeBody yes(node, "then_branch", 0, node.output_count());
  const NodeBody no(node, "else_branch", 0, node.output_count());
  return [=](const Operands& in) { return (is_true(in[0]) ? yes : no)({}, in); };
}

// The body takes the turn's number, the condition and the state. It gives the next two, and then what is stacked.
Operator bind_loop(NodeReader& node) {
  op::require(node.has_input(0) || node.has_input(1), "needs a count or a condition, or it never ends");
  const size_t states = std::max<size_t>(node.input_count(), 2) - 2;
  op::require(node.output_count() >= states, "needs an output for each of its {} states", states);
  const NodeBody body(node, "body", 2 + states, 1 + node.output_count());
  return [=, stacks = node.output_count() - states, has_condition = node.has_input(1)](const Operands& in) {
    const int64_t count = in.has(0) ? setting(in[0], "the count of turns").item<int64_t>() : INT64_MAX;
    Values state = Value{has_condition ? in[1] : scalar(true)};
    for (size_t i = 0; i < states; ++i) state.push_back(std::move(in.values[2 + i]));
    std::vector<std::vector<Tensor>> turns(stacks);
    for (int64_t turn = 0; turn < count && (!has_condition || is_true(state[0].tensor)); ++turn) {
      state.insert(state.begin(), {scalar(turn)});
      state = body(std::move(state), in);
      collect_turn(state, turns);
    }
    state.erase(state.begin());
    for (size_t k = 0; k < stacks; ++k) state.push_back({body.stacked(turns[k], 1 + states + k, 0)});
    return state;
  };
}

// The body takes the state and one entry of each scanned input. It gives the next state, and then what is stacked.
Operator bind_scan(NodeReader& node) {
  const auto scanned = static_cast<size_t>(node.required<int64_t>("num_scan_inputs"));
  op::require(scanned >= 1 && scanned <= node.input_count(), "num_scan_inputs must be from 1 to its number of inputs");
  const size_t states = node.input_count() - scanned;
  op::require(node.output_count() >= states, "needs an output for each of its {} states", states);
  const size_t stacks = node.output_count() - states;
  const NodeBody body(node, "body", node.input_count(), node.output_count());
  const Ints input_axes = list_or_zeros(node, "scan_input_axes", scanned);
  const Ints reads_backwards = list_or_zeros(node, "scan_input_directions", scanned);
  const Ints output_axes = list_or_zeros(node, "scan_output_axes", stacks);
  const Ints writes_backwards = list_or_zeros(node, "scan_output_directions", stacks);
  return [=](const Operands& in) {
    std::vector<Tensors> entries;
    for (size_t i = 0; i < scanned; ++i) {
      entries.push_back(unbind(in[states + i], input_axes[i]));
      op::require_same(entries[i].size(), entries[0].size(), "the lengths of the scanned inputs");
    }
    Values state;
    for (size_t i = 0; i < states; ++i) state.push_back({in[i]});
    std::vector<std::vector<Tensor>> turns(stacks);
    for (size_t turn = 0, count = entries[0].size(); turn < count; ++turn) {
      for (size_t i = 0; i < scanned; ++i) state.push_back({entries[i][reads_backwards[i] ? count - 1 - turn : turn]});
      state = body(std::move(state), in);
      collect_turn(state, turns);
    }
    for (size_t k = 0; k < stacks; ++k) {
      if (writes_backwards[k]) std::ranges::reverse(turns[k]);
      state.push_back({body.stacked(turns[k], states + k, output_axes[k])});
    }
    return state;
  };
}

// The body takes one entry of each sequence, and each tensor whole.
Operator bind_sequence_map(NodeReader& node) {
  const NodeBody body(node, "body", node.input_count(), node.output_count());
  return [body, inputs = node.input_count(), outputs = node.output_count()](const Operands& in) {
    const size_t count = in.sequence(0)->size();
    std::vector<std::vector<Tensor>> turns(outputs);
    for (size_t turn = 0; turn < count; ++turn) {
      Values arguments;
      for (size_t i = 0; i < inputs; ++i) {
        const Sequence& sequence = in.values[i].sequence;
        if (sequence) op::require_same(sequence->size(), count, "the lengths of the sequences");
        arguments.push_back({sequence ? (*sequence)[turn] : in[i]});
      }
      Values results = body(std::move(arguments), in);
      collect_turn(results, turns);
    }
    Values sequences;
    for (const std::vector<Tensor>& list : turns) sequences.push_back(sequence_of(list));
    return sequences;
  };
}

}  // namespace topcell::onnx
