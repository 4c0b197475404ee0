#pragma once

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// The opset of a model that has no header of its own. ONNX 1.12 can check it.
inline constexpr int64_t written_opset = 17;

StoredType stored_type(const Spec& spec);

/// Writes a model that has no functions. With `external_data`, or if they are too large for protobuf, its initializers
/// go into a second file. Neither replaces an older file until both are whole.
void write_file(const std::string& path, const File& file, bool external_data);

}  // namespace topcell::onnx
