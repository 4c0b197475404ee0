#pragma once

#include <topcell/onnx.h>

#include "interop/onnx/node.h"

namespace topcell::onnx {

/// A model's nodes, bound to the library's ops. Those that depend on constants alone have already run.
class Program {
 public:
  /// An initializer that is not a constant.
  struct Weight {
    std::string name;
    Tensor value;
    Use use;
  };

  /// The file's nodes are sorted. Fails with a list of all that it uses and the library lacks.
  explicit Program(const File& file);

  /// Takes the inputs and then the weights, and gives the outputs. `named` gets each value that a node gives.
  Tensors run(const Tensors& arguments, bool training, NamedTensors* named = nullptr) const;

  std::vector<NamedSpec> inputs;
  std::vector<Weight> weights;

 private:
  class Builder;
  /// A value's position, or `absent`.
  using ValueNumber = size_t;
  static constexpr ValueNumber absent = 0;

  struct Instruction {
    std::string label;
    Operator apply;
    std::vector<ValueNumber> inputs = {};
    std::vector<ValueNumber> outputs = {};
    std::vector<ValueNumber> dying = {};

    void run(std::vector<Tensor>& values, bool training) const;
  };

  std::vector<std::string> names_{""};
  std::vector<Tensor> constants_{Tensor()};
  std::vector<ValueNumber> arguments_;
  std::vector<Instruction> instructions_;
  std::vector<ValueNumber> outputs_;
};

}  // namespace topcell::onnx
