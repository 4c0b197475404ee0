#include "command/onnx_file.h"

#include <topcell/onnx.h>

namespace topcell::command {

#ifdef TOPCELL_WITH_ONNX

FuncGraph load_onnx_graph(const std::string& path) { return onnx::Model(path).graph(); }

Runnable load_onnx_runnable(const std::string& path) {
  const auto model = std::make_shared<const onnx::Model>(path);
  const auto call = [model](const Tensors& inputs) {
    NamedTensors named;
    for (const Tensor& result : (*model)(inputs)) named.push_back({model->outputs()[named.size()], result});
    return named;
  };
  Runnable runnable{{}, call, model->initializers()};
  for (const onnx::NamedSpec& input : model->inputs()) runnable.inputs.push_back(input.name);
  return runnable;
}

#else

constexpr const char* without_onnx = ": this command was built without ONNX; configure it with -DTOPCELL_ONNX=ON";

FuncGraph load_onnx_graph(const std::string& path) { throw Error(path + without_onnx); }

Runnable load_onnx_runnable(const std::string& path) { throw Error(path + without_onnx); }

#endif

}  // namespace topcell::command
