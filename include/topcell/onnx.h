#pragma once

/// \file
/// Models in the ONNX format. Link `topcell::onnx`; see docs/onnx.md.

#include <topcell/graph.h>
#include <topcell/jit.h>
#include <topcell/nn/module.h>

namespace topcell::onnx {

/// For `Model`.
struct ModelOptions {
  /// Values of the model to give in place of its outputs. What they do not need is left out.
  std::vector<std::string> outputs = {};
  /// Gives what enters the last dense layer or convolution on the way to the first output, and leaves out the rest.
  bool without_head = false;
  /// Floating initializers to train, even if the model would take them for tables, buffers or numbers.
  std::vector<std::string> trained = {};
};

/// An input of a model.
struct NamedSpec {
  std::string name;  ///< As in the file.
  Spec spec;         ///< Its dtype and sizes.
};

/// For `save`.
struct SaveOptions {
  /// The names of a function's results. If left out: `output`, or for several `output_0`, `output_1` and so on.
  std::vector<std::string> outputs = {};
  /// Puts the large tensors into a second file, named as the model with `.data` after it. Beyond 1.5 GiB they always go
  /// there.
  bool external_data = false;
};

class Model;

/// Writes a loaded model with its present weights, in its file's opset and dtypes. What `outputs` or `without_head` has
/// cut off stays out.
void save(const std::string& path, const Model& model, const SaveOptions& options = {});

/// A module whose calls run the model's nodes as ordinary ops. The dots in its initializers' names make its tree.
/// A table or a folded constant is a frozen parameter, which gets no gradient even if it is thawed.
class Model : public nn::Module {
 public:
  /// Throws one error that lists all that the model uses and the library lacks.
  explicit Model(const std::string& path, const ModelOptions& options = {});
  /// Takes over the other's tree.
  Model(Model&&) noexcept;
  ~Model() override;

  /// Checks the inputs against their types, which the open tapes take over as a declaration.
  Tensors operator()(const Tensors& inputs) const;
  /// The same for a model of one input and one output.
  template <std::same_as<Tensor> T>
  Tensor operator()(const T& input) const {
    return only_output((*this)(Tensors(input)));
  }

  /// What a call takes, in order.
  const std::vector<NamedSpec>& inputs() const;
  /// The names of what it gives.
  const std::vector<std::string>& outputs() const;
  /// The parameters and buffers, under the file's names and in its order.
  NamedTensors initializers() const;
  /// The child that holds the tensors whose names start with `prefix` and a dot.
  nn::Module& part(std::string_view prefix);

  /// The model in its present mode, as a function of its inputs and then its `initializers()`.
  FuncGraph graph() const;

 private:
  friend void save(const std::string& path, const Model& model, const SaveOptions& options);
  struct State;

  Tensor only_output(const Tensors& results) const;

  std::unique_ptr<State> state_;
};

}  // namespace topcell::onnx

namespace topcell::detail {

void save_traced(const std::string& path, const Jit::Function& function, const std::vector<onnx::NamedSpec>& inputs,
                 const onnx::SaveOptions& options);

/// Gives `function` the inputs as it takes them: in one list, or one by one.
template <class F, class... Taken>
Tensors call_spread(const Jitted<F>& function, const Tensors& inputs, const Taken&... taken) {
  if constexpr (requires(F& plain, Tensor one) { plain({one, one, one}); }) {
    return flattened(function(inputs));
  } else if constexpr (std::invocable<F&, const Taken&...>) {
    if (inputs.size() != sizeof...(Taken)) throw Error("there are more inputs than the function takes");
    return flattened(function(taken...));
  } else {
    static_assert(sizeof...(Taken) < 32, "the function must take tensors, or one list of them");
    if (inputs.size() == sizeof...(Taken)) throw Error("there are fewer inputs than the function takes");
    if constexpr (sizeof...(Taken) < 32) return call_spread(function, inputs, taken..., inputs[sizeof...(Taken)]);
  }
}

}  // namespace topcell::detail

namespace topcell::onnx {

/// Traces a function of tensors, or of one list of them, on inputs of these types, and writes it as a model. A `Symbol`
/// stays a named size, and the parameters and buffers that the function uses become initializers. Throws one error
/// that lists all the ops which cannot be written.
template <class F>
void save(const std::string& path, const Jitted<F>& function, const std::vector<NamedSpec>& inputs,
          const SaveOptions& options = {}) {
  const auto call = [&](const Tensors& arguments) { return detail::call_spread(function, arguments); };
  detail::save_traced(path, call, inputs, options);
}

}  // namespace topcell::onnx
