#pragma once

// What the reader of ONNX models refuses. docs/limits.md explains each.

#include <cstdint>

namespace topcell::limits {

/// Protobuf's own.
inline constexpr uint64_t onnx_file_bytes = INT32_MAX;
/// The dots in an initializer's name that make a tree of modules, which is walked recursively.
inline constexpr int onnx_name_depth = 64;

}  // namespace topcell::limits
