#include "interop/onnx/program.h"

#include <topcell/op/call.h>
#include <topcell/ops/copies.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include <topcell/detail/messages.h>
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// Of several uses, the greatest decides.
Use use_of(const StoredNode& node, size_t input) {
  if (input >= node.own_inputs()) return Use::constant;  // the subgraph's nodes decide
  if (node.op == "BatchNormalization" && input >= 3) return Use::buffer;
  // From these inputs on, an op takes settings.
  static const std::map<std::string, size_t> first_settings{
      {"DequantizeLinear", 1}, {"Dropout", 1},     {"NonMaxSuppression", 2},
      {"OneHot", 1},           {"QLinearConv", 1}, {"QLinearMatMul", 1},
      {"QuantizeLinear", 1},   {"Resize", 1},      {"Upsample", 1}};
  const auto first = first_settings.find(node.op);
  return first != first_settings.end() && input >= first->second ? Use::constant : Use::parameter;
}

/// Of each value that the graph or a subgraph reads.
void note_uses(const StoredGraph& graph, std::map<std::string, Use>& uses) {
  for (const std::string& output : graph.outputs) uses[output] = Use::parameter;
  for (const StoredNode& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Use& use = uses[node.inputs[i]];
      use = std::max(use, use_of(node, i));
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) note_uses(**subgraph, uses);
    }
  }
}

void require_inputs(const StoredNode& node, const OperatorEntry& entry) {
  const size_t count = node.own_inputs();
  if (count > entry.most_inputs) op::fail("takes at most {} inputs, but has {}", entry.most_inputs, count);
  for (size_t i = 0; i < entry.least_inputs; ++i) {
    if (i >= count || node.inputs[i].empty()) op::fail("input {} is missing", i);
  }
  if (node.outputs.empty()) op::fail("has no output");
}

}  // namespace

class Program::Builder {
 public:
  Builder(Program& program, const File& file, const StoredGraph& graph, Lacks& lacks)
      : program_(program), file_(file), graph_(graph), lacks_(lacks) {
    note_uses(graph, uses_);
  }

  void build_model() {
    if (file_.opset > newest_opset) lacks_.insert("opset " + op::to_text(file_.opset));
    for (const auto& [name, type] : file_.inputs) {
      if (const Spec* spec = supported(type)) add_input(name, *spec);
    }
    for (const auto& [name, value] : file_.initializers) {
      if (const Tensor* tensor = supported(value)) add_initializer(name, *tensor);
    }
    add_nodes();
    report(lacks_);
  }

  void build_subgraph(std::span<const Value> constants) {
    for (const auto& [name, type] : graph_.inputs) program_.arguments_.push_back(number_of(name));
    for (size_t i = 0; i < constants.size(); ++i) {
      program_.arguments_.push_back(number_of(graph_.captures[i]));
      program_.constants_[program_.arguments_.back()] = constants[i];
    }
    add_nodes();
    report({});
  }

 private:
  void add_nodes() {
    for (const StoredNode& node : graph_.nodes) {
      try {
        add_node(node);
      } catch (const OutOfMemory& shortage) {
        detail::rethrow_at(node.label(), shortage);
      } catch (const Error& error) {
        faults_.push_back(node.label() + ": " + error.what());
      }
    }
    for (const std::string& output : graph_.outputs) program_.outputs_.push_back(number_of(output));
    plan_lifetimes();
  }

  template <class T>
  const T* supported(const Supported<T>& value) {
    if (const auto* unsupported = std::get_if<Unsupported>(&value)) lacks_.insert(unsupported->what);
    return std::get_if<T>(&value);
  }

  ValueNumber number_of(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, program_.names_.size());
    if (is_new) {
      program_.names_.push_back(name);
      program_.constants_.emplace_back();
    }
    return entry->second;
  }

  void add_input(const std::string& name, const Spec& spec) {
    program_.inputs.push_back({name, spec});
    program_.arguments_.push_back(number_of(name));
  }

  void add_initializer(const std::string& name, const Tensor& value) {
    Use use = uses_.contains(name) ? uses_[name] : Use::parameter;
    if (file_.uses.contains(name)) use = std::min(use, file_.uses.at(name));
    const ValueNumber position = number_of(name);
    if (!is_floating(value.dtype()) || use == Use::constant) {
      program_.constants_[position] = {value};
    } else {
      program_.weights.push_back({name, value, use});
      program_.arguments_.push_back(position);
    }
  }

  void add_node(const StoredNode& source) {
    const OperatorEntry* entry = find_operator(source.op);
    if (!entry || file_.opset < entry->since) {
      lacks_.insert(source.op + (entry ? " at opset " + op::to_text(file_.opset) : ""));
      return;
    }
    require_inputs(source, *entry);
    Instruction instruction{source.label(), {}};
    Values constants;
    std::vector<bool> wanted;
    for (const std::string& name : source.inputs) {
      instruction.inputs.push_back(number_of(name));
      constants.push_back(program_.constants_[instruction.inputs.back()]);
    }
    for (const std::string& name : source.outputs) {
      instruction.outputs.push_back(uses_.contains(name) ? number_of(name) : absent);
      wanted.push_back(instruction.outputs.back() != absent);
    }
    instruction.is_last_use.resize(source.inputs.size());
    NodeReader node(file_, source, std::move(constants), std::move(wanted), lacks_);
    instruction.apply = entry->bind(node);
    node.lack_unread_attributes();
    for (size_t k = entry->most_outputs; k < node.output_count(); ++k) {
      if (node.wants(k)) node.lack("output " + op::to_text(k));
    }

    const auto varies = [&](ValueNumber input) { return input != absent && !program_.constants_[input].defined(); };
    const bool is_constant = lacks_.empty() && node.folds && std::ranges::none_of(instruction.inputs, varies);
    if (!is_constant || !fold(instruction)) program_.instructions_.push_back(std::move(instruction));
  }

  /// In a subgraph, a node that fails is an error only if it is reached.
  bool fold(const Instruction& instruction) try {
    instruction.run(program_.constants_, false);
    return true;
  } catch (const Error&) {
    if (&graph_ == &file_) throw;
    return false;
  }

  void report(const Lacks& lacks) const {
    std::string text;
    for (const std::string& lack : lacks) text += (text.empty() ? "it uses what Topcell lacks: " : ", ") + lack;
    for (const std::string& fault : faults_) text += (text.empty() ? "" : "; ") + fault;
    if (!text.empty()) throw Error(text);
  }

  /// Each value is freed after its last use.
  void plan_lifetimes() {
    std::vector<bool> is_needed(program_.names_.size());
    for (const ValueNumber output : program_.outputs_) is_needed[output] = true;
    for (Instruction& instruction : std::views::reverse(program_.instructions_)) {
      for (size_t i = instruction.inputs.size(); i-- > 0;) {
        instruction.is_last_use[i] = !is_needed[instruction.inputs[i]];
        is_needed[instruction.inputs[i]] = true;
      }
    }
    for (ValueNumber position = 0; position < is_needed.size(); ++position) {
      if (!is_needed[position]) program_.constants_[position] = {};
    }
  }

  Program& program_;
  const File& file_;
  const StoredGraph& graph_;
  Lacks& lacks_;
  std::map<std::string, Use> uses_;  // of each value that is read
  std::map<std::string, ValueNumber> numbers_{{"", absent}};
  std::vector<std::string> faults_;
};

Program::Program(const File& file) {
  const Pause pause;
  Lacks lacks;
  Builder(*this, file, file, lacks).build_model();
}

Program::Program(const File& file, const StoredGraph& graph, std::span<const Value> constants, Lacks& lacks) {
  Builder(*this, file, graph, lacks).build_subgraph(constants);
}

void Program::Instruction::run(Values& values, bool training) const {
  Values operands;
  operands.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& value = values[inputs[i]];
    operands.push_back(is_last_use[i] ? std::exchange(value, {}) : value);
  }
  Values results = apply({operands, training});
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (outputs[k] == absent) continue;
    op::require(k < results.size(), "has no output {}", k);
    values[outputs[k]] = std::move(results[k]);
  }
}

Values Program::run(Values arguments, bool training, NamedTensors* named) const {
  Values values = constants_;
  for (size_t i = 0; i < arguments_.size(); ++i) values[arguments_[i]] = std::move(arguments[i]);
  for (size_t i = 0; i < weights.size(); ++i) {
    // Thawing a whole model must not make it train its tables.
    Tensor& weight = values[arguments_[inputs.size() + i]].tensor;
    if (weights[i].use == Use::fixed) weight = detach(weight);
  }
  for (const Instruction& instruction : instructions_) {
    try {
      instruction.run(values, training);
    } catch (const Error& error) {
      detail::rethrow_at(instruction.label, error);
    }
    for (const ValueNumber output : instruction.outputs) {
      if (named && values[output].tensor.defined()) named->push_back({names_[output], values[output].tensor});
    }
  }
  Values results;
  for (const ValueNumber output : outputs_) results.push_back(values[output]);
  return results;
}

}  // namespace topcell::onnx
