#pragma once

// What an ONNX file says, free of protobuf.

#include <topcell/abstract.h>
#include <topcell/tensor.h>

#include <map>
#include <memory>
#include <set>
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

/// A type as the file has it, which is only ever written back.
struct StoredType {
  std::string bytes;
};

/// Inside a function, stands for the attribute of this name of the call.
struct AttributeReference {
  std::string name;
};

struct StoredGraph;
using Subgraph = std::shared_ptr<const StoredGraph>;
using Attribute = std::variant<Unsupported, int64_t, double, std::string, Ints, std::vector<double>,
                               std::vector<std::string>, Tensor, Subgraph, StoredType, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct StoredNode {
  std::string name;
  std::string op;                   // with its domain, unless that is ONNX's own
  std::vector<std::string> inputs;  // an empty name is one that is left out
  std::vector<std::string> outputs;
  Attributes attributes = {};
  /// How many of the last inputs are not in the file, but are the `captures` of its subgraphs.
  size_t captured = 0;
  /// The call that PyTorch's newer exporter made it from, which ends like `(args = (%relu, %p_head_weight), ...)`.
  std::string call = {};
  /// The modules that this call was inside, as a Python list.
  std::string modules = {};

  size_t own_inputs() const { return inputs.size() - captured; }
  /// `Conv node '/stem/Conv'`
  std::string label() const;
};

struct StoredGraph {
  std::string name;
  std::vector<std::pair<std::string, Supported<Spec>>> inputs = {};
  std::vector<std::pair<std::string, Supported<Tensor>>> initializers = {};
  std::vector<StoredNode> nodes = {};
  std::vector<std::string> outputs = {};
  /// Of the inputs and the outputs.
  std::map<std::string, StoredType> types = {};
  /// The values from outside that it, or another subgraph of its node, reads.
  std::vector<std::string> captures = {};
};

struct StoredFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<StoredNode> nodes = {};
  Attributes defaults = {};
};

struct File : StoredGraph {
  int64_t opset = 0;
  bool from_pytorch = false;
  /// Whether ONNX Runtime quantised it.
  bool from_quantizer = false;
  /// The model's other fields, such as its producer and its opsets, as the file has them.
  std::string header = {};
  /// By the `op` of the nodes that call them.
  std::map<std::string, StoredFunction> functions = {};
  /// The newer exporter's list of the module's tensors and the inputs, one on each line.
  std::string signature = {};
  /// For a value that it computed ahead, the names of all that went into it, as a Python list.
  std::map<std::string, std::string> folded_from = {};
  /// Of the floating initializers. How the nodes read one may lower it.
  std::map<std::string, Use> uses = {};
  /// For each other name of a tied weight, the initializer's.
  std::map<std::string, std::string> aliases = {};
};

/// Gives out names that differ from each other.
class UniqueNames {
 public:
  UniqueNames() = default;
  /// Those of the graph's values are taken.
  explicit UniqueNames(const StoredGraph& graph);

  /// `wanted`, with a number after it if it is taken.
  std::string take(const std::string& wanted);

 private:
  std::set<std::string> taken_;
  int64_t number_ = 0;
};

// A saved model's metadata has `uses` and `aliases`, with these before the names as keys.
inline constexpr std::string_view use_key = "topcell.use.";
inline constexpr std::string_view alias_key = "topcell.alias.";
inline constexpr std::string_view use_names[] = {"constant", "buffer", "fixed", "merged", "parameter"};

/// Reads a model with its external data.
File read_file(const std::string& path);

/// Of an input or an output.
Supported<Spec> declared_type(const StoredGraph& graph, const std::string& name);

/// The dtype that ONNX gives this number.
Supported<DType> dtype_numbered(int64_t number);
/// The reverse. Fails for a dtype that models cannot have.
int64_t number_of_dtype(DType dtype);

}  // namespace topcell::onnx
