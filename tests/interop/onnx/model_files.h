#pragma once

#include <topcell/state.h>

#include <map>

namespace topcell::testing {

struct ModelFile {
  /// A graph in ONNX's own syntax, in whose names `__` stands for a dot.
  std::string text;
  NamedTensors initializers = {};
  int64_t opset = 17;
  std::string producer = {};
  /// If not empty, the file that is said to hold the initializers, one after the other.
  std::string data_file = {};
  /// If not empty, the list of the module's tensors that PyTorch's newer exporter adds to the graph's metadata.
  std::string signature = {};
  /// What it notes of an initializer that it computed.
  std::map<std::string, std::string> folded_from = {};
  /// What it notes of a node, by the node's first output.
  std::map<std::string, std::string> calls = {};
  /// The same for the modules that the node's call was inside.
  std::map<std::string, std::string> modules = {};
  /// Functions of the domain `own`, in ONNX's own syntax.
  std::vector<std::string> functions = {};
  /// Names for nodes, by their first outputs.
  std::map<std::string, std::string> node_names = {};
};

/// A node that is given no name is named after its op and its number, as in `Relu_0`.
std::string model_bytes(const ModelFile& file);
std::string tensor_bytes(const Tensor& tensor);

}  // namespace topcell::testing
