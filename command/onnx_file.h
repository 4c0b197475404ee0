#pragma once

// ONNX models for the command. If it is built without that component, loading one is an error that says so.

#include <topcell/graph.h>

#include "command/runnable.h"

namespace topcell::command {

inline bool is_onnx_file(const std::string& path) { return path.ends_with(".onnx") || path.ends_with(".ONNX"); }

FuncGraph load_onnx_graph(const std::string& path);
Runnable load_onnx_runnable(const std::string& path);

}  // namespace topcell::command
