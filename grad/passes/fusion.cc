#include <map>

#include "grad/passes/fused_node.h"
#include "grad/passes/passes.h"

namespace topcell::passes {
namespace {

// A waiting group keeps its inputs alive, so it may wait on only so many values that the graph computes.
constexpr size_t most_computed_inputs = 8;

/// Holds elementwise nodes back, in one group for each shape, until some other node needs one of their results.
class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), uses_(graph.use_counts()), values_(graph.values.size()), nodes_(std::exchange(graph.nodes, {})) {
    for (ValueId value = 0; value < std::ssize(values_); ++value) values_[value].current = value;
  }

  void run() {
    for (TypedNode& node : nodes_) schedule(std::move(node));
    flush_all();
    for (ValueId& output : graph_.outputs) output = values_[output].current;
  }

 private:
  static constexpr int32_t none = -1;

  struct Value {
    ValueId current;       // its number in the new graph
    int32_t group = none;  // the shape of the waiting group that makes it
    bool is_sum = false;
    bool is_computed = false;
    ValueId in_body = none;
  };

  struct Group {
    std::vector<TypedNode> nodes;
    std::vector<int32_t> after;  // the waiting groups whose sums it reads
    size_t computed_inputs = 0;
  };

  void schedule(TypedNode node) {
    if (node.definition->has_effect) flush_all();
    const bool is_sum = is_fusable_sum(graph_, node);
    if (is_sum && node.inputs.size() > 1) flush(values_[node.inputs[1]].group);
    const bool ends_group = is_sum && values_[node.inputs[0]].group != none && !values_[node.inputs[0]].is_sum;
    int32_t group = none;
    if (node.definition->elementwise) {
      group = graph_.values[node.first_result].shape;
    } else if (ends_group) {
      group = values_[node.inputs[0]].group;
    }
    for (const ValueId input : node.inputs) {
      const Value& value = values_[input];
      if (value.group == none || (value.group == group && !value.is_sum)) continue;
      // An elementwise op on another group's sum can wait with that group, which may then grow further. The other
      // group must itself wait on none, so that no cycle forms.
      const bool can_wait =
          value.is_sum && node.definition->elementwise && value.group != group && groups_[value.group].after.empty();
      if (!can_wait) flush(value.group);
    }
    for (int32_t k = 0; k < node.result_count; ++k) values_[node.first_result + k].is_computed = true;
    if (group == none) return emit(std::move(node));

    Group& waiting = groups_[group];
    for (const ValueId input : node.inputs) {
      const Value& value = values_[input];
      waiting.computed_inputs += value.is_computed && value.group != group;
      if (value.group != none && value.group != group) waiting.after.push_back(value.group);
    }
    values_[node.first_result].group = group;
    values_[node.first_result].is_sum = ends_group;
    waiting.nodes.push_back(std::move(node));
    if (waiting.computed_inputs >= most_computed_inputs) flush(group);
  }

  void emit(TypedNode node) {
    for (ValueId& input : node.inputs) input = values_[input].current;
    graph_.nodes.push_back(std::move(node));
  }

  void flush_all() {
    while (!groups_.empty()) flush(groups_.begin()->first);
  }

  void flush(int32_t group) {
    const auto waiting = groups_.extract(group);
    if (waiting.empty()) return;
    for (const int32_t earlier : waiting.mapped().after) flush(earlier);
    std::vector<TypedNode> members = std::move(waiting.mapped().nodes);
    PoolVector<ValueId> inputs;
    for (const TypedNode& node : members) {
      for (const ValueId input : node.inputs) {
        if (values_[input].group == group) {
          --uses_[input];
        } else if (values_[input].in_body == none) {
          values_[input].in_body = static_cast<ValueId>(inputs.size());
          inputs.push_back(input);
        }
      }
    }
    for (const TypedNode& node : members) values_[node.first_result].group = none;
    if (members.size() == 1) {
      emit(std::move(members[0]));
    } else {
      emit_fused(std::move(members), inputs);
    }
    for (const ValueId input : inputs) values_[input].in_body = none;
  }

  void emit_fused(std::vector<TypedNode> members, const PoolVector<ValueId>& inputs) {
    Graph body;
    std::map<int32_t, int32_t> shapes;
    const auto add_to_body = [&](ValueId value) {
      const auto [entry, is_new] = shapes.try_emplace(graph_.values[value].shape, shapes.size());
      if (is_new) body.shapes.push_back(graph_.shape_of(value));
      body.values.push_back({graph_.values[value].dtype, entry->second});
      values_[value].in_body = static_cast<ValueId>(body.values.size()) - 1;
      return values_[value].in_body;
    };
    for (const ValueId input : inputs) body.parameters.push_back(add_to_body(input));
    const auto first_result = static_cast<ValueId>(graph_.values.size());
    std::vector<ValueId> results;
    for (TypedNode& member : members) {
      const ValueId result = results.emplace_back(member.first_result);
      for (ValueId& input : member.inputs) input = values_[input].in_body;
      member.first_result = add_to_body(result);
      if (uses_[result] == 0 && !values_[result].is_sum) continue;
      body.outputs.push_back(member.first_result);
      values_[result].current = static_cast<ValueId>(graph_.values.size());
      graph_.values.push_back({graph_.values[result].dtype, graph_.values[result].shape});
    }
    for (const ValueId result : results) values_[result].in_body = none;
    body.nodes = std::move(members);
    TypedNode node = node_for(std::move(body));
    node.inputs = inputs;
    node.first_result = first_result;
    node.result_count = static_cast<int32_t>(graph_.values.size()) - first_result;
    emit(std::move(node));
  }

  /// The turns of a loop have equal bodies. They share one, which saves memory and keeps it in the cache.
  TypedNode node_for(Graph body) {
    std::vector<uint64_t> words{body.parameters.size(), body.values.size(), body.outputs.size()};
    words.insert(words.end(), body.outputs.begin(), body.outputs.end());
    for (const Graph::Value& value : body.values) {
      words.insert(words.end(), {static_cast<uint64_t>(value.dtype), static_cast<uint64_t>(value.shape)});
    }
    for (const TypedNode& member : body.nodes) {
      words.push_back(reinterpret_cast<uintptr_t>(member.definition));
      words.insert(words.end(), member.attributes.begin(), member.attributes.end());
      words.insert(words.end(), member.inputs.begin(), member.inputs.end());
    }
    const auto [entry, is_new] = bodies_.try_emplace({std::move(words), body.shapes});
    if (is_new) entry->second = fused_node(std::move(body));
    return entry->second;
  }

  Graph& graph_;
  std::map<std::pair<std::vector<uint64_t>, std::vector<SymbolicShape>>, TypedNode> bodies_;
  std::vector<int32_t> uses_;  // outside the value's own group
  std::vector<Value> values_;
  std::vector<TypedNode> nodes_;
  std::map<int32_t, Group> groups_;
};

}  // namespace

void fuse_elementwise(Graph& graph) { Fuser(graph).run(); }

}  // namespace topcell::passes
