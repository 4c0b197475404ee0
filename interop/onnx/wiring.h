#pragma once

// Changes to a model that need only how its nodes are connected.

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// Puts each node after those that it reads. Fails for a cycle, and for a name that is not defined exactly once.
void sort_nodes(StoredGraph& graph);

/// A `SequenceAt` of a `SplitToSequence` with sizes becomes one node, of the tensor, the sizes and the position. That
/// is how PyTorch's newer exporter writes `split`, and it needs no count of the pieces, which may depend on a symbol.
/// The nodes are sorted.
void bypass_sequences(File& file);

/// The value that enters the last dense layer or convolution on the way to the first output. The nodes are sorted.
std::string head_input(const File& file);

/// Makes these the outputs, and drops the nodes and initializers that they do not need. The nodes are sorted.
void cut_at(File& file, const std::vector<std::string>& outputs);

}  // namespace topcell::onnx
