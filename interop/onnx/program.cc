#include "interop/onnx/program.h"

#include <topcell/op/call.h>
#include <topcell/ops/copies.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <ranges>

#include <topcell/detail/messages.h>
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// Of several uses, the greatest decides.
Use use_of(const File::StoredNode& node, size_t input) {
  if (node.op == "BatchNormalization" && input >= 3) return Use::buffer;
  return (node.op == "Resize" || node.op == "Dropout") && input >= 1 ? Use::constant : Use::parameter;
}

bool takes_halves(std::string_view op) {
  return op == "Cast" || op == "CastLike" || op == "Identity" || op == "Shape" || op == "Size";
}

void require_inputs(const File::StoredNode& node, const OperatorEntry& entry) {
  const size_t count = node.inputs.size();
  if (count > entry.most_inputs) op::fail("takes at most {} inputs, but has {}", entry.most_inputs, count);
  const size_t needed = std::max(entry.least_inputs, entry.most_inputs == OperatorEntry::many ? count : 0);
  for (size_t i = 0; i < needed; ++i) {
    if (i >= count || node.inputs[i].empty()) op::fail("input {} is missing", i);
  }
  if (node.outputs.empty()) op::fail("has no output");
}

}  // namespace

class Program::Builder {
 public:
  Builder(Program& program, const File& file) : program_(program), file_(file) {
    for (const std::string& output : file.outputs) uses_[output] = Use::parameter;
    for (const File::StoredNode& node : file.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        Use& use = uses_[node.inputs[i]];
        use = std::max(use, use_of(node, i));
      }
    }
  }

  void build() {
    if (file_.opset > newest_opset) lacks_.insert("opset " + op::to_text(file_.opset));
    for (const auto& [name, type] : file_.inputs) {
      if (const Spec* spec = supported(type)) add_input(name, *spec);
    }
    for (const auto& [name, value] : file_.initializers) {
      if (const Tensor* tensor = supported(value)) add_initializer(name, *tensor);
    }
    for (const File::StoredNode& node : file_.nodes) {
      try {
        add_node(node);
      } catch (const OutOfMemory& shortage) {
        detail::rethrow_at(node.label(), shortage);
      } catch (const Error& error) {
        faults_.push_back(node.label() + ": " + error.what());
      }
    }
    report();
    for (const std::string& output : file_.outputs) program_.outputs_.push_back(number_of(output));
    plan_lifetimes();
  }

 private:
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
    dtypes_[name] = spec.dtype();
  }

  void add_initializer(const std::string& name, const Tensor& value) {
    Use use = uses_.contains(name) ? uses_[name] : Use::parameter;
    if (file_.uses.contains(name)) use = std::min(use, file_.uses.at(name));
    const ValueNumber position = number_of(name);
    dtypes_[name] = value.dtype();
    if (!is_floating(value.dtype()) || use == Use::constant) {
      program_.constants_[position] = value;
    } else {
      program_.weights.push_back({name, value, use});
      program_.arguments_.push_back(position);
    }
  }

  void add_node(const File::StoredNode& source) {
    const OperatorEntry* entry = find_operator(source.op);
    if (!entry || file_.opset < entry->since) {
      lacks_.insert(source.op + (entry ? " at opset " + op::to_text(file_.opset) : ""));
      return;
    }
    require_inputs(source, *entry);
    Instruction instruction{source.label(), {}};
    std::vector<Tensor> constants;
    std::vector<bool> wanted;
    for (const std::string& name : source.inputs) {
      instruction.inputs.push_back(number_of(name));
      constants.push_back(program_.constants_[instruction.inputs.back()]);
    }
    for (const std::string& name : source.outputs) {
      instruction.outputs.push_back(uses_.contains(name) ? number_of(name) : absent);
      wanted.push_back(instruction.outputs.back() != absent);
    }
    NodeReader node(file_, source, std::move(constants), std::move(wanted), lacks_);
    instruction.apply = entry->bind(node);
    node.lack_unread_attributes();
    for (size_t k = entry->most_outputs; k < node.output_count(); ++k) {
      if (node.wants(k)) node.lack("output " + op::to_text(k));
    }
    follow_halves(source, node);

    const auto varies = [&](ValueNumber input) { return input != absent && !program_.constants_[input].defined(); };
    if (lacks_.empty() && !node.reads_mode && std::ranges::none_of(instruction.inputs, varies)) {
      instruction.run(program_.constants_, false);
    } else {
      program_.instructions_.push_back(std::move(instruction));
    }
  }

  /// The 16-bit floats are stored and cast only, so this follows them from where they enter to any other op.
  void follow_halves(const File::StoredNode& source, NodeReader& node) {
    const auto dtype_of = [&](const std::string& name) { return dtypes_.contains(name) ? dtypes_[name] : float32; };
    for (const std::string& name : source.inputs) {
      if (is_half(dtype_of(name)) && !takes_halves(source.op)) node.lack("dtype " + op::to_text(dtype_of(name)));
    }
    const std::string& output = source.outputs[0];
    if (output.empty()) return;
    if (source.op == "Identity" || source.op == "CastLike") {
      dtypes_[output] = dtype_of(source.inputs.back());
    } else if (source.op == "Cast") {
      const Supported<DType> target = dtype_numbered(node.required<int64_t>("to"));
      if (const auto* dtype = std::get_if<DType>(&target)) dtypes_[output] = *dtype;
    } else if (const auto* value = node.find<Tensor>("value")) {
      dtypes_[output] = value->dtype();
    }
  }

  void report() const {
    std::string text;
    for (const std::string& lack : lacks_) text += (text.empty() ? "it uses what Topcell lacks: " : ", ") + lack;
    for (const std::string& fault : faults_) text += (text.empty() ? "" : "; ") + fault;
    if (!text.empty()) throw Error(text);
  }

  /// Each value is freed after its last use.
  void plan_lifetimes() {
    std::vector<bool> is_needed(program_.names_.size());
    for (const ValueNumber output : program_.outputs_) is_needed[output] = true;
    for (Instruction& instruction : std::views::reverse(program_.instructions_)) {
      for (const ValueNumber input : instruction.inputs) {
        if (!is_needed[input]) instruction.dying.push_back(input);
        is_needed[input] = true;
      }
    }
    for (ValueNumber position = 0; position < is_needed.size(); ++position) {
      if (!is_needed[position]) program_.constants_[position] = {};
    }
  }

  Program& program_;
  const File& file_;
  std::map<std::string, Use> uses_;  // of each value that is read
  std::map<std::string, ValueNumber> numbers_{{"", absent}};
  std::map<std::string, DType> dtypes_;  // where they are known without inference
  Lacks lacks_;
  std::vector<std::string> faults_;
};

Program::Program(const File& file) {
  const Pause pause;
  Builder(*this, file).build();
}

void Program::Instruction::run(std::vector<Tensor>& values, bool training) const {
  std::vector<Tensor> operands;
  operands.reserve(inputs.size());
  for (const ValueNumber input : inputs) operands.push_back(values[input]);
  const Tensors results = apply({operands, training});
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (outputs[k] != absent) values[outputs[k]] = results[k];
  }
  for (const ValueNumber input : dying) values[input] = {};
}

Tensors Program::run(const Tensors& arguments, bool training, NamedTensors* named) const {
  std::vector<Tensor> values = constants_;
  for (size_t i = 0; i < arguments_.size(); ++i) values[arguments_[i]] = arguments[i];
  for (size_t i = 0; i < weights.size(); ++i) {
    // Thawing a whole model must not make it train its tables.
    Tensor& weight = values[arguments_[inputs.size() + i]];
    if (weights[i].use == Use::fixed) weight = detach(weight);
  }
  for (const Instruction& instruction : instructions_) {
    try {
      instruction.run(values, training);
    } catch (const Error& error) {
      detail::rethrow_at(instruction.label, error);
    }
    for (const ValueNumber output : instruction.outputs) {
      if (named && output != absent) named->push_back({names_[output], values[output]});
    }
  }
  Tensors results;
  for (const ValueNumber output : outputs_) results.push_back(values[output]);
  return results;
}

}  // namespace topcell::onnx
