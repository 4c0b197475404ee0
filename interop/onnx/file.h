#pragma once

// What an ONNX file says, free of protobuf.

#include <topcell/abstract.h>
#include <topcell/tensor.h>

#include <map>
#include <variant>

namespace topcell::onnx {

/// Stands for what the library cannot hold, which matters only if the model goes on to use it.
struct Unsupported {
  std::string what;
};

template <class T>
using Supported = std::variant<Unsupported, T>;

/// What a floating initializer becomes.
enum class Use : uint8_t { constant, buffer, parameter };

struct File {
  /// A list of reals is a tensor.
  using Attribute = std::variant<Unsupported, int64_t, double, std::string, Ints, std::vector<std::string>, Tensor>;

  struct Node {
    std::string name;
    std::string op;                   // with its domain, unless that is ONNX's own
    std::vector<std::string> inputs;  // an empty name is one that is left out
    std::vector<std::string> outputs;
    std::map<std::string, Attribute, std::less<>> attributes = {};

    /// `Conv node '/stem/Conv'`
    std::string label() const;
  };

  std::string name;
  int64_t opset = 0;
  bool from_pytorch = false;
  std::vector<std::pair<std::string, Supported<Spec>>> inputs = {};
  std::vector<std::pair<std::string, Supported<Tensor>>> initializers = {};
  std::vector<Node> nodes = {};
  std::vector<std::string> outputs = {};
  /// Of the initializers that the file itself says are not trained.
  std::map<std::string, Use> untrained = {};
};

/// Reads a model with its external data.
File read_file(const std::string& path);

/// The dtype that ONNX gives this number.
Supported<DType> dtype_numbered(int64_t number);

}  // namespace topcell::onnx
