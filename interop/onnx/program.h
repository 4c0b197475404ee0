#pragma once

#include <topcell/onnx.h>

#include <span>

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
  /// Of a subgraph, which has `constants` for those of its captures that are known. It adds to the model's `lacks`.
  Program(const File& file, const StoredGraph& graph, std::span<const Value> constants, Lacks& lacks);

  /// Takes the inputs and then the weights, or the captures, and gives the outputs. `named` gets each tensor that a
  /// node gives.
  Values run(Values arguments, bool training, NamedTensors* named = nullptr) const;

  /// A subgraph's are not listed.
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
    /// For each input, whether nothing reads it later.
    std::vector<bool> is_last_use = {};

    void run(Values& values, bool training) const;
  };

  std::vector<std::string> names_{""};
  Values constants_{Value()};
  std::vector<ValueNumber> arguments_;
  std::vector<Instruction> instructions_;
  std::vector<ValueNumber> outputs_;
};

}  // namespace topcell::onnx
