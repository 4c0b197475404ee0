#pragma once

/// \file
/// Models in the ONNX format. Link `topcell::onnx`; see docs/onnx.md.

#include <topcell/graph.h>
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
  struct State;

  Tensor only_output(const Tensors& results) const;

  std::unique_ptr<State> state_;
};

}  // namespace topcell::onnx
