#pragma once

// What PyTorch's newer exporter says of the module that a file was made from.

#include "interop/onnx/file.h"

namespace topcell::onnx {

using Names = std::set<std::string>;

/// The module's tensors. It is empty for a file of any other exporter.
struct ExportSignature {
  explicit ExportSignature(const File& file);

  /// For each argument of the exported function, the module's name of it, which is empty for an input.
  std::map<std::string, std::string> targets;
  Names parameters;
  Names buffers;
};

/// The items of a Python list of names.
std::vector<std::string> quoted_names(std::string_view list);
/// The values that a node's `call` was given, in order.
std::vector<std::string> call_arguments(std::string_view call);
/// An initializer's name, and those of the values that the exporter computed it from.
Names origins_of(const File& file, const std::string& name);

}  // namespace topcell::onnx
