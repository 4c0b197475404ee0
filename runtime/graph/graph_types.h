#pragma once

// For an op that runs a graph.

#include <bit>

#include "runtime/graph/graph.h"

namespace topcell::op {

/// An attribute that points to an object, which one of the node's inputs keeps alive.
template <class T>
const T& object_at(int64_t address) {
  return *std::bit_cast<const T*>(static_cast<intptr_t>(address));
}

/// What the graph's symbols are when parameter i has the sizes `sizes_at(i)`. Those of its parameters are numbered
/// first, as they appear.
template <class SizesAt>
SizeVector symbols_of(const Graph& graph, const SizesAt& sizes_at) {
  SizeVector symbols;
  for (size_t i = 0; i < graph.parameters.size(); ++i) {
    const SymbolicShape& shape = graph.shape_of(graph.parameters[i]);
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      if (shape[dim].is_symbol() && shape[dim].symbol() == std::ssize(symbols)) symbols.push_back(sizes_at(i)[dim]);
    }
  }
  return symbols;
}

/// A size is known if it is a number in the graph, or among `symbols`.
inline TensorType type_of(const Graph& graph, ValueId value, const SizeVector& symbols) {
  TensorType type{graph.values[value].dtype, {}};
  for (const SizeOrSymbol dim : graph.shape_of(value)) {
    if (!dim.is_symbol()) {
      type.shape.push_back(dim.size());
    } else {
      type.shape.push_back(dim.symbol() < std::ssize(symbols) ? symbols[dim.symbol()] : from_data);
    }
  }
  return type;
}

}  // namespace topcell::op
