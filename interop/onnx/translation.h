#pragma once

// From a traced graph of primitives to the nodes of a model.

#include <topcell/graph.h>

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// Fails with a list of all the primitives that have no translation.
File translated(const FuncGraph& graph, const std::vector<std::string>& outputs);

/// Gives the outputs that have no type that of the graph's result in their position.
void add_output_types(File& file, const FuncGraph& graph);

}  // namespace topcell::onnx
