#pragma once

// What the reader of ONNX models refuses. docs/limits.md explains each.

#include <cstdint>

namespace topcell::limits {

/// Protobuf's own.
inline constexpr uint64_t onnx_file_bytes = INT32_MAX;
/// The dots in an initializer's name that make a tree of modules, which is walked recursively.
inline constexpr int onnx_name_depth = 64;
/// The functions and subgraphs that lie within each other, which are walked recursively.
inline constexpr int onnx_nesting = 30;
/// The nodes that the calls of a model's functions stand for. Each level of calls could double them.
inline constexpr int64_t onnx_called_nodes = 1 << 20;

}  // namespace topcell::limits
