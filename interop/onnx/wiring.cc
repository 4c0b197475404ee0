#include "interop/onnx/wiring.h"

#include <topcell/op/call.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace topcell::onnx {
namespace {

constexpr size_t no_node = SIZE_MAX;

/// The node that gives each value, if it is no input or initializer.
class Producers {
 public:
  explicit Producers(const StoredGraph& graph) {
    for (const auto& [name, type] : graph.inputs) define(name, no_node);
    for (const auto& [name, value] : graph.initializers) define(name, no_node);
    for (const std::string& name : graph.captures) define(name, no_node);
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      for (const std::string& name : graph.nodes[node].outputs) {
        if (!name.empty()) define(name, node);
      }
    }
  }

  size_t operator[](const std::string& name) const {
    if (!nodes_.contains(name)) op::fail("the model has no value named '{}'", name);
    return nodes_.at(name);
  }

 private:
  void define(const std::string& name, size_t node) {
    if (name.empty()) op::fail("an input or an initializer has no name");
    if (!nodes_.emplace(name, node).second) op::fail("'{}' is defined twice", name);
  }

  std::map<std::string, size_t> nodes_;
};

/// The values that these are made from, themselves included.
std::set<std::string> sources_of(const File& file, const std::vector<std::string>& values) {
  std::set<std::string> sources(values.begin(), values.end());
  for (const StoredNode& node : std::views::reverse(file.nodes)) {
    const auto is_source = [&](const std::string& name) { return !name.empty() && sources.contains(name); };
    if (std::ranges::any_of(node.outputs, is_source)) sources.insert(node.inputs.begin(), node.inputs.end());
  }
  sources.erase("");
  return sources;
}

bool gives_any(const StoredNode& node, const std::set<std::string>& values) {
  return std::ranges::any_of(node.outputs, [&](const std::string& name) { return values.contains(name); });
}

}  // namespace

void sort_nodes(StoredGraph& graph) {
  const Producers producers(graph);
  for (const std::string& output : graph.outputs) producers[output];
  enum class Visit : uint8_t { ahead, open, done };
  std::vector<Visit> visits(graph.nodes.size(), Visit::ahead);
  std::vector<StoredNode> sorted;
  std::vector<std::pair<size_t, size_t>> trail;  // open nodes, each with its next input
  const auto open = [&](size_t node) {
    if (node == no_node || visits[node] == Visit::done) return;
    if (visits[node] == Visit::open) op::fail("a cycle: {} reads its own result", graph.nodes[node].label());
    visits[node] = Visit::open;
    trail.emplace_back(node, 0);
  };
  for (size_t first = 0; first < visits.size(); ++first) {
    for (open(first); !trail.empty();) {
      auto& [node, next] = trail.back();
      if (next == graph.nodes[node].inputs.size()) {
        visits[node] = Visit::done;
        sorted.push_back(std::move(graph.nodes[node]));
        trail.pop_back();
      } else if (const std::string& input = graph.nodes[node].inputs[next++]; !input.empty()) {
        open(producers[input]);
      }
    }
  }
  graph.nodes = std::move(sorted);
}

void bypass_sequences(File& file) {
  const auto is_split = [](const StoredNode& node) { return node.op == "SplitToSequence" && node.inputs.size() == 2; };
  const Producers producers(file);
  std::set<std::string> read(file.outputs.begin(), file.outputs.end());
  for (StoredNode& node : file.nodes) {
    const bool picks = node.op == "SequenceAt" && node.inputs.size() == 2 && !node.inputs[0].empty();
    if (const size_t source = picks ? producers[node.inputs[0]] : no_node;
        source != no_node && is_split(file.nodes[source])) {
      const StoredNode& split = file.nodes[source];
      node.op = "SequenceAt of SplitToSequence";
      node.inputs = {split.inputs[0], split.inputs[1], node.inputs[1]};
      node.attributes.insert(split.attributes.begin(), split.attributes.end());
    }
    read.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(file.nodes, [&](const StoredNode& node) { return is_split(node) && !gives_any(node, read); });
}

std::string head_input(const File& file) {
  const std::set<std::string> sources = sources_of(file, {file.outputs.begin(), file.outputs.begin() + 1});
  std::set<std::string> from_inputs;
  for (const auto& [name, type] : file.inputs) from_inputs.insert(name);
  const auto varies = [&](const std::string& name) { return !name.empty() && from_inputs.contains(name); };
  std::string last;
  for (const StoredNode& node : file.nodes) {
    if (std::ranges::any_of(node.inputs, varies)) from_inputs.insert(node.outputs.begin(), node.outputs.end());
    const bool is_layer = (node.op == "Gemm" || node.op == "MatMul" || node.op == "Conv") && node.inputs.size() > 1 &&
                          varies(node.inputs[0]) && !varies(node.inputs[1]);
    if (is_layer && gives_any(node, sources)) last = node.inputs[0];
  }
  if (last.empty()) op::fail("the model has no dense layer or convolution to take as its head");
  return last;
}

void cut_at(File& file, const std::vector<std::string>& outputs) {
  const Producers producers(file);
  for (const std::string& output : outputs) producers[output];
  const std::set<std::string> sources = sources_of(file, outputs);
  std::erase_if(file.nodes, [&](const StoredNode& node) { return !gives_any(node, sources); });
  std::erase_if(file.initializers, [&](const auto& initializer) { return !sources.contains(initializer.first); });
  std::erase_if(file.aliases, [&](const auto& alias) { return !sources.contains(alias.second); });
  file.outputs = outputs;
}

}  // namespace topcell::onnx
