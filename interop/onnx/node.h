#pragma once

#include <functional>
#include <optional>
#include <set>

#include "interop/onnx/file.h"

namespace topcell::onnx {

class Program;

/// Whoever holds it alone may change it.
using Sequence = std::shared_ptr<std::vector<Tensor>>;

/// A tensor, a sequence, or neither: an input that is left out, or an empty optional.
struct Value {
  Tensor tensor = {};
  Sequence sequence = {};

  bool defined() const { return tensor.defined() || sequence; }
};

/// What a node or a graph takes or gives.
struct Values : detail::PoolVector<Value> {
  Values() = default;
  Values(Value value) { push_back(std::move(value)); }
  Values(const Tensors& tensors) {
    for (const Tensor& tensor : tensors) push_back({tensor});
  }
};

/// A node's inputs at one call.
struct Operands {
  /// The node may move from them.
  Values& values;
  /// The module's mode.
  bool training;

  size_t size() const { return values.size(); }
  bool has(size_t i) const { return i < size() && values[i].defined(); }
  /// Undefined if it is left out. Fails for a sequence.
  const Tensor& operator[](size_t i) const;
  /// All of them.
  Tensors tensors() const;
  /// Fails for anything else.
  Sequence& sequence(size_t i) const;
};

/// What a node does, with its attributes bound. It may leave out last outputs that nothing reads.
using Operator = std::function<Values(const Operands&)>;

/// A list of integers that is an attribute in older opsets, and an input in newer ones.
struct ListOperand {
  Tensor attribute;
  size_t input;

  /// Undefined if it is left out.
  Tensor operator()(const Operands& in) const { return attribute.defined() ? attribute : in[input]; }
};

/// What a model uses and the library lacks, each once.
using Lacks = std::set<std::string>;

/// A node while it is loaded. It knows which attributes were read, so that none is ignored.
class NodeReader {
 public:
  NodeReader(const File& file, const StoredNode& node, Values constants, std::vector<bool> wanted, Lacks& lacks)
      : opset(file.opset),
        from_pytorch(file.from_pytorch),
        from_quantizer(file.from_quantizer),
        file_(file),
        node_(node),
        constants_(std::move(constants)),
        wanted_(std::move(wanted)),
        lacks_(lacks) {}

  /// Null if the attribute is left out. Fails if it has another type.
  template <class T>
  const T* find(std::string_view name) {
    const Attribute* attribute = read(name);
    if (attribute && !std::holds_alternative<T>(*attribute)) fail_for_type(name);
    return std::get_if<T>(attribute);
  }
  template <class T>
  T get(std::string_view name, const T& fallback) {
    const T* found = find<T>(name);
    return found ? *found : fallback;
  }
  template <class T>
  const T& required(std::string_view name) {
    const T* found = find<T>(name);
    if (!found) fail_for_absence(name);
    return *found;
  }
  int64_t integer(std::string_view name, int64_t fallback) { return get(name, fallback); }
  double real(std::string_view name, double fallback) { return get(name, fallback); }
  Ints ints(std::string_view name) { return get(name, Ints()); }
  bool flag(std::string_view name, bool fallback = false);
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// For an attribute of which the library has one value alone.
  void accept_only(std::string_view name, int64_t value);
  /// None if the attribute is left out or is 0.
  std::optional<DType> dtype(std::string_view name);
  DType required_dtype(std::string_view name);
  /// A subgraph, which takes its own inputs and then those of the node from `input_count()` on.
  std::shared_ptr<const Program> body(std::string_view name);
  ListOperand list(std::string_view name, size_t input, int64_t input_since_opset);

  /// The op's name; for one of ONNX Runtime's on quantised tensors, that of the op which it stands for.
  std::string_view standard_op() const;
  /// Without what its subgraphs capture.
  size_t input_count() const { return node_.own_inputs(); }
  bool has_input(size_t i) const { return i < input_count() && !node_.inputs[i].empty(); }
  /// Undefined unless the input is the same at every call.
  Tensor constant(size_t i) const { return i < constants_.size() ? constants_[i].tensor : Tensor(); }
  size_t output_count() const { return wanted_.size(); }
  /// Whether anything reads this output.
  bool wants(size_t k) const { return k < wanted_.size() && wanted_[k]; }

  /// Notes that the library lacks this op "with" `what`.
  void lack(const std::string& what) { lacks_.insert(node_.op + " with " + what); }
  void lack_unread_attributes();

  const int64_t opset;
  const bool from_pytorch;
  const bool from_quantizer;
  /// Cleared if the results depend on more than the inputs, or may take any time, so that it cannot run at loading.
  bool folds = true;

 private:
  const Attribute* read(std::string_view name);
  [[noreturn]] static void fail_for_type(std::string_view name);
  [[noreturn]] static void fail_for_absence(std::string_view name);

  const File& file_;
  const StoredNode& node_;
  Values constants_;
  std::vector<bool> wanted_;
  Lacks& lacks_;
  std::set<std::string_view> read_;
};

}  // namespace topcell::onnx
