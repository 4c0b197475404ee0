#pragma once

// Which initializers are trained. ONNX has no word for that, so it follows from what an exporter leaves behind.

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// Fills in what `file.uses` lacks. It needs the whole model, before anything is cut off.
void classify_initializers(File& file);

}  // namespace topcell::onnx
