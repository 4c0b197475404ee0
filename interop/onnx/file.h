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

/// What a floating initializer becomes, from the least trained to the most.
enum class Use : uint8_t {
  constant,
  buffer,
  /// A frozen parameter that no gradient reaches. As a buffer it would shift the positions of the others, by which a
  /// stored optimizer finds them.
  fixed,
  /// A parameter that stands for other tensors too, so that its gradient is none of the exported model's.
  merged,
  parameter,
};

struct File {
  /// A list of reals is a tensor.
  using Attribute = std::variant<Unsupported, int64_t, double, std::string, Ints, std::vector<std::string>, Tensor>;

  struct StoredNode {
    std::string name;
    std::string op;                   // with its domain, unless that is ONNX's own
    std::vector<std::string> inputs;  // an empty name is one that is left out
    std::vector<std::string> outputs;
    std::map<std::string, Attribute, std::less<>> attributes = {};
    /// The call that PyTorch's newer exporter made it from, which ends like `(args = (%relu, %p_head_weight), ...)`.
    std::string call = {};

    /// `Conv node '/stem/Conv'`
    std::string label() const;
  };

  std::string name;
  int64_t opset = 0;
  bool from_pytorch = false;
  std::vector<std::pair<std::string, Supported<Spec>>> inputs = {};
  std::vector<std::pair<std::string, Supported<Tensor>>> initializers = {};
  std::vector<StoredNode> nodes = {};
  std::vector<std::string> outputs = {};
  /// That exporter's list of the module's tensors and the inputs, one on each line.
  std::string signature = {};
  /// For a value that it computed ahead, the names of all that went into it, as a Python list.
  std::map<std::string, std::string> folded_from = {};
  /// Of the floating initializers. How the nodes read one may lower it.
  std::map<std::string, Use> uses = {};
};

/// Reads a model with its external data.
File read_file(const std::string& path);

/// The dtype that ONNX gives this number.
Supported<DType> dtype_numbered(int64_t number);

}  // namespace topcell::onnx
