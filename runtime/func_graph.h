#pragma once

#include <topcell/op/definition.h>

#include "runtime/storage.h"

namespace topcell {

using ValueId = int32_t;

/// A function in A-normal form: parameters, constants, calls of ops on earlier values, and one return.
struct FuncGraph {
  struct Value {
    DType dtype;
    int32_t shape;         // in `shapes`; two values with one entry have equal shapes at every run
    Tensor constant = {};  // defined for a value node
  };

  struct Node {
    const op::Definition* definition;
    PoolVector<uint64_t> attributes;
    PoolVector<ValueId> inputs;
    ValueId first_result;  // the others follow it
    int32_t result_count;

    op::Primitive primitive() const { return {definition, attributes.data()}; }
  };

  const Ints& shape_of(ValueId value) const { return shapes[values[value].shape]; }
  size_t bytes() const;

  std::vector<Ints> shapes;  // a negative size n is symbol number -1 - n
  std::vector<Value> values;
  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<ValueId> outputs;
};

/// `dim=1, keepdim=true`; empty for an op that does not name its attributes.
std::string attribute_text(op::Primitive op);

}  // namespace topcell
