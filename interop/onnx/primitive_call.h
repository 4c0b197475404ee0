#pragma once

// What the translation of a primitive works with. It knows the model's values by their names.

#include <topcell/graph.h>

#include <functional>
#include <optional>

#include "interop/onnx/file.h"

namespace topcell::onnx {

using Name = std::string;
using NameList = std::vector<Name>;

/// Adds nodes to a graph.
class NodeWriter {
 public:
  NodeWriter(StoredGraph& graph, UniqueNames& names) : graph_(graph), names_(names) {}

  /// Gives the node's first output.
  Name operator()(const std::string& op, NameList inputs, Attributes attributes = {}) const;
  NameList several(size_t outputs, const std::string& op, NameList inputs, Attributes attributes = {}) const;
  /// Makes a subgraph of this many inputs, whose outputs `write` gives.
  Subgraph subgraph(size_t inputs, const std::function<NameList(const NodeWriter&, const NameList&)>& write) const;

  Name constant(const Tensor& value) const { return (*this)("Constant", {}, {{"value", value}}); }
  Name number(Scalar value, DType dtype = int64) const;
  Name ints(const Ints& values) const;
  Name cast(const Name& x, DType dtype) const { return (*this)("Cast", {x}, {{"to", number_of_dtype(dtype)}}); }
  Name joined(NameList parts, int64_t axis = 0) const { return (*this)("Concat", std::move(parts), {{"axis", axis}}); }
  /// The sizes in [begin, end), as a list.
  Name sizes(const Name& x, int64_t begin = 0, int64_t end = max_rank) const;
  /// One size, as a number.
  Name size(const Name& x, int64_t dim) const { return (*this)("Gather", {sizes(x), number(dim)}); }
  /// The integers below a number.
  Name counting(const Name& end) const { return (*this)("Range", {number(0), end, number(1)}); }
  /// These three leave `x` as it is if there are no `dims`.
  Name reduced(const std::string& op, const Name& x, const Ints& dims, bool keepdim = true) const;
  Name squeezed(const Name& x, const Ints& dims) const;
  Name unsqueezed(const Name& x, const Ints& dims) const;

 private:
  StoredGraph& graph_;
  UniqueNames& names_;
};

/// One node of a traced graph. It knows which attributes were read, so that none is ignored.
class PrimitiveCall {
 public:
  struct Operand {
    Name name;
    Spec type;
    /// Defined if it is the same at every call.
    Tensor constant;
  };

  PrimitiveCall(const NodeWriter& write, std::vector<Operand> operands,
                std::map<std::string, FuncGraph::Value> attributes, std::optional<Spec> result)
      : write(write), operands_(std::move(operands)), attributes_(std::move(attributes)), result_(std::move(result)) {}

  size_t size() const { return operands_.size(); }
  const Name& operator[](size_t i) const { return operands_.at(i).name; }
  NameList all() const;
  DType dtype(size_t i) const { return operands_.at(i).type.dtype(); }
  int rank(size_t i) const { return static_cast<int>(operands_.at(i).type.dims().size()); }
  /// Fails for a size that is a symbol.
  int64_t fixed_size(size_t i, int dim) const;
  /// Fails for an operand that is computed.
  const Tensor& constant(size_t i) const;
  /// The operand in a dtype.
  Name as(size_t i, DType wanted) const { return dtype(i) == wanted ? (*this)[i] : write.cast((*this)[i], wanted); }
  /// For an operand of sizes, which may also be one number: how many there are, their list, and one of them.
  int64_t count(size_t i) const { return rank(i) == 0 ? 1 : fixed_size(i, 0); }
  Name list(size_t i) const { return rank(i) == 0 ? write.unsqueezed((*this)[i], 0) : (*this)[i]; }
  Name entry(size_t i, int64_t k) const { return picked(i, write.number(k)); }
  Name entries(size_t i, const Ints& positions) const { return picked(i, write.ints(positions)); }
  /// Of a primitive with one result.
  DType result_dtype() const { return result_ ? result_->dtype() : dtype(0); }

  bool flag(const std::string& name) { return attributes_.erase(name) != 0; }
  int64_t integer(const std::string& name) { return take<Scalar>(name).as<int64_t>(); }
  Ints ints(const std::string& name) { return take<Ints>(name); }
  /// Those that the first operand has.
  Ints dims(const std::string& name = "dims");
  void skip(std::initializer_list<const char*> names);
  void require_all_read() const;

  const NodeWriter& write;

 private:
  template <class T>
  T take(const std::string& name) {
    const T value = std::get<T>(attributes_.at(name));
    attributes_.erase(name);
    return value;
  }
  Name picked(size_t i, const Name& positions) const { return write("Gather", {list(i), positions}); }

  std::vector<Operand> operands_;
  std::map<std::string, FuncGraph::Value> attributes_;
  std::optional<Spec> result_;
};

/// Gives the results, of which it may leave out those that only the gradient reads. It fails for a form that ONNX
/// lacks, with words that can follow the primitive's name.
using Translation = NameList (*)(PrimitiveCall&);
using Translations = std::map<std::string_view, Translation>;

/// By the names that stored graphs have for the primitives.
Translations elementwise_translations();
Translations layer_translations();
Translations layout_translations();

}  // namespace topcell::onnx
