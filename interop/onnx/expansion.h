#pragma once

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// Leaves a model with one set of names, and no functions. Each call gives way to its function's nodes, the
/// initializers of subgraphs join the model's, and what a subgraph reads from outside becomes inputs of its node.
/// The nodes of subgraphs are sorted.
void expand_scopes(File& file);

}  // namespace topcell::onnx
