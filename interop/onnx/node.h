#pragma once

#include <functional>
#include <optional>
#include <set>

#include "interop/onnx/file.h"

namespace topcell::onnx {

/// A node's inputs at one call.
struct Operands {
  const std::vector<Tensor>& tensors;
  /// The module's mode.
  bool training;

  /// Undefined if it is left out.
  Tensor operator[](size_t i) const { return i < tensors.size() ? tensors[i] : Tensor(); }
  bool has(size_t i) const { return i < tensors.size() && tensors[i].defined(); }
};

/// What a node does, with its attributes bound. It may leave out last outputs that nothing reads.
using Operator = std::function<Tensors(const Operands&)>;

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
  NodeReader(const File& file, const File::StoredNode& node, std::vector<Tensor> constants, std::vector<bool> wanted,
             Lacks& lacks)
      : opset(file.opset),
        from_pytorch(file.from_pytorch),
        node_(node),
        constants_(std::move(constants)),
        wanted_(std::move(wanted)),
        lacks_(lacks) {}

  /// Null if the attribute is left out. Fails if it has another type.
  template <class T>
  const T* find(std::string_view name) {
    const File::Attribute* attribute = read(name);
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
  void accept_only(std::string_view name, int64_t value, std::optional<int64_t> fallback = {});
  ListOperand list(std::string_view name, size_t input, int64_t input_since_opset);

  bool has_input(size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].empty(); }
  /// Undefined unless the input is the same at every call.
  Tensor constant(size_t i) const { return i < constants_.size() ? constants_[i] : Tensor(); }
  size_t output_count() const { return wanted_.size(); }
  /// Whether anything reads this output.
  bool wants(size_t k) const { return k < wanted_.size() && wanted_[k]; }

  /// Notes that the library lacks this op "with" `what`.
  void lack(const std::string& what) { lacks_.insert(node_.op + " with " + what); }
  void lack_unread_attributes();

  const int64_t opset;
  const bool from_pytorch;
  /// Set if the results depend on more than the inputs.
  bool reads_mode = false;

 private:
  const File::Attribute* read(std::string_view name);
  [[noreturn]] static void fail_for_type(std::string_view name);
  [[noreturn]] static void fail_for_absence(std::string_view name);

  const File::StoredNode& node_;
  std::vector<Tensor> constants_;
  std::vector<bool> wanted_;
  Lacks& lacks_;
  std::set<std::string_view> read_;
};

}  // namespace topcell::onnx
