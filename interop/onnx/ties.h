#pragma once

// PyTorch's exporters store equal tensors once, give a tied weight one name, and fold its transpose into a tensor of
// its own. None of that changes a result, but each would change what training does.

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// Makes one initializer of each tensor of the exported module, as far as the file tells them apart, and fills
/// `file.aliases`. The nodes are sorted, and stay so.
void restore_ties(File& file);

}  // namespace topcell::onnx
