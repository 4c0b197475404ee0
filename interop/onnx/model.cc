#include <topcell/cell.h>
#include <topcell/custom_gradient.h>
#include <topcell/detail/messages.h>
#include <topcell/detail/packed_weights.h>
#include <topcell/detail/thread_state.h>
#include <topcell/detail/tracing.h>
#include <topcell/onnx.h>
#include <topcell/ops/copies.h>
#include <topcell/scopes.h>

#include "interop/onnx/expansion.h"
#include "interop/onnx/limits.h"
#include "interop/onnx/program.h"
#include "interop/onnx/ties.h"
#include "interop/onnx/training.h"
#include "interop/onnx/translation.h"
#include "interop/onnx/wiring.h"
#include "interop/onnx/writing.h"

namespace topcell::onnx {
namespace {

/// Puts the file's name before any error.
template <class Action>
auto naming(const std::string& path, const Action& action) try {
  return action();
} catch (const Error& error) {
  detail::rethrow_at(path, error);
}

/// Whatever is wrong here is the file's fault.
File understood(const std::string& path) try {
  File file = read_file(path);
  expand_scopes(file);
  sort_nodes(file);
  restore_ties(file);
  return file;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  throw Error(error.what(), ErrorKind::file);
}

File prepared(const std::string& path, const ModelOptions& options) {
  File file = understood(path);
  classify_initializers(file);
  for (const std::string& name : options.trained) file.uses[name] = Use::parameter;
  if (!options.outputs.empty()) cut_at(file, options.outputs);
  if (file.outputs.empty()) op::fail("the model has no output");
  if (options.without_head) cut_at(file, {head_input(file)});
  return file;
}

Program program_of(File file) {
  bypass_sequences(file);
  return Program(file);
}

/// The same values, whose gradient is an error.
Tensor without_gradient(const Tensor& merged, const std::string& path, const std::string& name) {
  return hook(merged, [path, name](const Tensor& /*gradient*/) -> Tensor {
    throw Error(path + ": the exporter merged '" + name +
                "' with another tensor of equal values, so they cannot train apart; export the model with "
                "optimize=False, or freeze that tensor");
  });
}

/// A function of the inputs, which checks their types when it is called.
FuncGraph signature_of(const std::string& name, const std::vector<NamedSpec>& inputs) {
  FuncGraph signature(name.empty() ? "main" : name);
  for (const auto& [input, spec] : inputs) signature.parameter(input, spec.has_rank() ? spec : std::optional<Spec>());
  signature.set_output(signature.tuple({}));
  return signature;
}

}  // namespace

struct Model::State {
  State(std::string path, File source)
      : path(std::move(path)),
        file(std::move(source)),
        program(program_of(file)),
        signature(signature_of(file.name, program.inputs)) {
    std::vector<Spec> specs;
    specs.reserve(program.inputs.size());
    for (const NamedSpec& input : program.inputs) specs.push_back(input.spec);
    declaration.set_inputs(std::move(specs));
  }

  /// Each dot leads to a child. A name that cannot stand in such a tree stands at its root, with `_` for each dot.
  void add_weights(nn::Module& root) {
    std::set<std::string> names;
    for (const Program::Weight& weight : program.weights) names.insert(weight.name);
    parts[""] = &root;
    std::vector<std::pair<nn::Module*, std::string>> homes;
    homes.reserve(program.weights.size());
    for (const Program::Weight& weight : program.weights) {
      homes.push_back(fits_tree(weight.name, names) ? home_of(weight.name) : std::pair(&root, weight.name));
    }
    for (size_t i = 0; i < homes.size(); ++i) {
      auto& [module, leaf] = homes[i];
      if (leaf.find('.') != std::string::npos) {
        std::ranges::replace(leaf, '.', '_');
        while (parts.contains(leaf) || !names.insert(leaf).second) leaf += '_';
      }
      const Tensor value = std::move(program.weights[i].value);
      const Use use = program.weights[i].use;
      dtypes.push_back(value.dtype());
      weights.push_back(use == Use::buffer ? &module->add_buffer(leaf, value) : &module->add_parameter(leaf, value));
      if (use == Use::fixed) weights.back()->set_trainable(false);
    }
    add_aliases(names);
  }

  /// An alias that clashes with another name is left out.
  void add_aliases(std::set<std::string>& names) {
    const std::map<std::string, size_t> positions = weight_positions();
    for (const auto& [alias, name] : file.aliases) {
      const auto found = positions.find(name);
      if (found == positions.end() || !weights[found->second]->is_parameter()) continue;
      if (parts.contains(alias) || !fits_tree(alias, names) || !names.insert(alias).second) continue;
      const auto [module, leaf] = home_of(alias);
      module->add_parameter(leaf, *weights[found->second]);
    }
  }

  std::map<std::string, size_t> weight_positions() const {
    std::map<std::string, size_t> positions;
    for (const Program::Weight& weight : program.weights) positions.emplace(weight.name, positions.size());
    return positions;
  }

  /// Gives each weight's initializer in `target` the value that `value_of` has for its position.
  template <class ValueOf>
  void set_initializers(File& target, const ValueOf& value_of) const {
    const std::map<std::string, size_t> positions = weight_positions();
    for (auto& [name, value] : target.initializers) {
      if (positions.contains(name)) value = value_of(positions.at(name));
    }
  }

  Tensors run(const Tensors& arguments, bool training, NamedTensors* named = nullptr) const {
    const DefaultDType as_in_onnx(float32);
    Tensors results;
    for (const Value& result : program.run(arguments, training, named)) {
      if (!result.tensor.defined()) op::fail("output '{}' is no tensor", file.outputs[results.size()]);
      results.push_back(result.tensor);
    }
    return results;
  }

  Tensors run_with_packed_weights(const Tensors& arguments, bool training) const {
    Tensors own;
    for (const Tensor* weight : weights) own.push_back(*weight);
    packed_weights.keep_only(own);
    Tensors results;
    packed_weights.keep_during(own, [&] { results = run(arguments, training); });
    return results;
  }

  static bool fits_tree(const std::string& name, const std::set<std::string>& names) {
    if (std::ranges::count(name, '.') > limits::onnx_name_depth) return false;
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      if (dot == 0 || dot + 1 == name.size() || name[dot + 1] == '.' || names.contains(name.substr(0, dot)))
        return false;
    }
    return true;
  }

  std::pair<nn::Module*, std::string> home_of(const std::string& name) {
    nn::Module* module = parts[""];
    size_t begin = 0;
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', begin = dot + 1)) {
      nn::Module*& child = parts[name.substr(0, dot)];
      module = child ? child : child = &module->add(name.substr(begin, dot - begin), nn::Module());
    }
    return {module, name.substr(begin)};
  }

  std::string path;
  File file;  // for `save`; the module holds its weights
  Program program;
  FuncGraph signature;
  Cell declaration{"model"};
  detail::PackedWeights packed_weights;
  std::vector<const Tensor*> weights;  // the module's own handles, which `tie` may rebind
  std::vector<DType> dtypes;           // which the file gives them
  std::map<std::string, nn::Module*, std::less<>> parts;
};

Model::Model(const std::string& path, const ModelOptions& options)
    : state_(naming(path, [&] {
        const DefaultDType as_in_onnx(float32);
        return std::make_unique<State>(path, prepared(path, options));
      })) {
  state_->add_weights(*this);
  state_->set_initializers(state_->file, [](size_t /*position*/) { return Tensor(); });
  state_->parts.erase("");  // the root may move
  for (const std::string& name : options.trained) {
    const auto weight = std::ranges::find(state_->program.weights, name, &Program::Weight::name);
    if (weight == state_->program.weights.end() || weight->use != Use::parameter) {
      op::fail("{}: '{}' is no floating initializer that can be trained; remove it from .trained", path, name);
    }
  }
}

Model::Model(Model&&) noexcept = default;
Model::~Model() = default;

Tensors Model::operator()(const Tensors& inputs) const {
  return naming(state_->path, [&] {
    state_->signature(inputs);
    // A declaration reads the sizes, which would tie a trace to them.
    if (!detail::is_tracing()) state_->declaration([](const Tensors&) {}, inputs);
    Tensors arguments = inputs;
    for (size_t i = 0; i < state_->weights.size(); ++i) {
      const Tensor& tensor = *state_->weights[i];
      const Program::Weight& weight = state_->program.weights[i];
      arguments.push_back(weight.use == Use::merged ? without_gradient(tensor, state_->path, weight.name) : tensor);
    }
    const bool has_tape = detail::thread_state.observers != nullptr;
    if (has_tape || detail::is_tracing()) return state_->run(arguments, is_training());
    return state_->run_with_packed_weights(arguments, is_training());
  });
}

Tensor Model::only_output(const Tensors& results) const {
  if (results.size() != 1) op::fail("{}: it has {} outputs, so call it with a list", state_->path, results.size());
  return results[0];
}

const std::vector<NamedSpec>& Model::inputs() const { return state_->program.inputs; }

const std::vector<std::string>& Model::outputs() const { return state_->file.outputs; }

NamedTensors Model::initializers() const {
  NamedTensors named;
  for (const Tensor* weight : state_->weights) named.push_back({state_->program.weights[named.size()].name, *weight});
  return named;
}

nn::Module& Model::part(std::string_view prefix) {
  const auto found = state_->parts.find(prefix);
  if (found == state_->parts.end()) op::fail("{}: no tensor's name starts with '{}.'", state_->path, prefix);
  return *found->second;
}

FuncGraph Model::graph() const {
  return naming(state_->path, [&] {
    std::vector<NamedSpec> parameters = inputs();
    for (const auto& [name, tensor] : initializers())
      parameters.push_back({name, Spec(tensor.dtype(), tensor.shape())});
    const FuncGraph signature = signature_of(state_->signature.name(), parameters);
    return detail::trace(signature, [&](const Tensors& arguments, NamedTensors& others) {
      NamedTensors results;
      for (const Tensor& result : state_->run(arguments, is_training(), &others)) {
        results.push_back({outputs()[results.size()], result});
      }
      return results;
    });
  });
}

void save(const std::string& path, const Model& model, const SaveOptions& options) {
  naming(path, [&] {
    op::require(options.outputs.empty(), "a loaded model's outputs keep their names, so leave out .outputs");
    const Pause pause;
    const Model::State& state = *model.state_;
    File file = state.file;
    state.set_initializers(file, [&](size_t position) { return to(*state.weights[position], state.dtypes[position]); });
    // The file has no type for a value at which the model was cut.
    const auto has_type = [&](const std::string& output) { return file.types.contains(output); };
    if (!std::ranges::all_of(file.outputs, has_type)) add_output_types(file, model.graph());
    write_file(path, file, options.external_data);
  });
}

}  // namespace topcell::onnx

namespace topcell::detail {

void save_traced(const std::string& path, const Jit::Function& function, const std::vector<onnx::NamedSpec>& inputs,
                 const onnx::SaveOptions& options) {
  onnx::naming(path, [&] {
    const Pause pause;
    std::vector<std::string> outputs = options.outputs;
    const FuncGraph graph = trace(onnx::signature_of("main", inputs), [&](const Tensors& arguments, NamedTensors&) {
      const Tensors results = function(arguments);
      op::require(!results.empty(), "the function has no result");
      for (size_t k = 0; options.outputs.empty() && k < results.size(); ++k) {
        outputs.push_back(results.size() == 1 ? "output" : "output_" + op::to_text(k));
      }
      op::require_same(outputs.size(), results.size(), "the numbers of .outputs and of the function's results");
      std::set<std::string> names;
      for (const onnx::NamedSpec& input : inputs) names.insert(input.name);
      NamedTensors named;
      for (const std::string& name : outputs) {
        op::require(!name.empty() && names.insert(name).second, "an output needs a name of its own, not '{}'", name);
        named.push_back({name, results[named.size()]});
      }
      return named;
    });
    onnx::write_file(path, onnx::translated(graph, outputs), options.external_data);
  });
}

}  // namespace topcell::detail
