#pragma once

#include <topcell/detail/definition.h>

#include <memory>

#include "runtime/shapes/size_or_symbol.h"
#include "runtime/tensor/storage.h"

namespace topcell {

using ValueId = int32_t;

struct Graph;

/// One primitive of a `Graph`, with its inputs and its results.
struct TypedNode {
  const detail::Definition* definition;
  PoolVector<uint64_t> attributes;
  PoolVector<ValueId> inputs;
  ValueId first_result;  // the others follow it
  int32_t result_count;
  bool paused = false;       // it was traced under a `Pause`, so no gradient flows through it
  uint16_t round = 0;        // nodes of two rounds are not merged, since the later one recomputes to save memory
  int32_t accumulator = -1;  // an input that the kernel can add its result to, in place
  std::shared_ptr<const Graph> callee = {};  // for a fused node: the same function of its inputs
  const char* call = nullptr;                // the op that the user called, for messages

  detail::Primitive primitive() const { return {definition, attributes.data()}; }
};

/// A function as the passes and the runner see it: a `FuncGraph` lowered to primitives, with a type for every value.
struct Graph {
  struct Value {
    DType dtype;
    int32_t shape;         // in `shapes`; two values with one entry have equal shapes at every run
    Tensor constant = {};  // defined for a value node
  };

  const SymbolicShape& shape_of(ValueId value) const { return shapes[values[value].shape]; }
  bool same_type(ValueId a, ValueId b) const {
    return values[a].dtype == values[b].dtype && values[a].shape == values[b].shape;
  }
  bool has_effects() const;
  /// Whether anything but the graph holds the elements of a constant, and so may change them.
  bool shares_a_constant() const;
  /// For each value, how many inputs and outputs it is.
  std::vector<int32_t> use_counts() const;
  size_t bytes() const;
  /// Throws unless each value is defined once, before its uses, and each node has the types that its rule gives.
  void verify() const;

  std::vector<SymbolicShape> shapes;  // the symbols are numbered as they appear, from the parameters on
  std::vector<Value> values;
  std::vector<ValueId> parameters;  // in rising order
  std::vector<TypedNode> nodes;
  std::vector<ValueId> outputs;
};

}  // namespace topcell
