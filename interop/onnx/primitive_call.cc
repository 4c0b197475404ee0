#include "interop/onnx/primitive_call.h"

#include <topcell/creation.h>
#include <topcell/op/call.h>
#include <topcell/op/size.h>

namespace topcell::onnx {

Name NodeWriter::operator()(const std::string& op, NameList inputs, Attributes attributes) const {
  return several(1, op, std::move(inputs), std::move(attributes))[0];
}

NameList NodeWriter::several(size_t outputs, const std::string& op, NameList inputs, Attributes attributes) const {
  StoredNode node{"", op, std::move(inputs), {}, std::move(attributes)};
  while (node.outputs.size() < outputs) node.outputs.push_back(names_.take(op));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

Subgraph NodeWriter::subgraph(size_t inputs,
                              const std::function<NameList(const NodeWriter&, const NameList&)>& write) const {
  StoredGraph graph{names_.take("body")};
  NameList names;
  while (names.size() < inputs) graph.inputs.emplace_back(names.emplace_back(names_.take("turn")), Unsupported());
  const NodeWriter inner(graph, names_);
  for (const Name& output : write(inner, names)) graph.outputs.push_back(inner("Identity", {output}));
  return std::make_shared<const StoredGraph>(std::move(graph));
}

Name NodeWriter::number(Scalar value, DType dtype) const { return constant(scalar(value, {dtype})); }

Name NodeWriter::ints(const Ints& values) const { return constant(tensor(values)); }

Name NodeWriter::sizes(const Name& x, int64_t begin, int64_t end) const {
  return (*this)("Shape", {x}, {{"start", begin}, {"end", end}});
}

Name NodeWriter::reduced(const std::string& op, const Name& x, const Ints& dims, bool keepdim) const {
  if (dims.empty()) return x;
  if (op == "ReduceSum") return (*this)(op, {x, ints(dims)}, {{"keepdims", int64_t{keepdim}}});
  return (*this)(op, {x}, {{"axes", dims}, {"keepdims", int64_t{keepdim}}});
}

Name NodeWriter::squeezed(const Name& x, const Ints& dims) const {
  return dims.empty() ? x : (*this)("Squeeze", {x, ints(dims)});
}

Name NodeWriter::unsqueezed(const Name& x, const Ints& dims) const {
  return dims.empty() ? x : (*this)("Unsqueeze", {x, ints(dims)});
}

NameList PrimitiveCall::all() const {
  NameList names;
  for (const Operand& operand : operands_) names.push_back(operand.name);
  return names;
}

int64_t PrimitiveCall::fixed_size(size_t i, int dim) const {
  const int64_t size = operands_.at(i).type.dims().at(dim < 0 ? dim + rank(i) : dim).size;
  op::require(size != unknown, "of a size that is not fixed");
  return size;
}

const Tensor& PrimitiveCall::constant(size_t i) const {
  op::require(operands_.at(i).constant.defined(), "with a setting that is computed");
  return operands_[i].constant;
}

Ints PrimitiveCall::dims(const std::string& name) {
  Ints existing;
  for (const int64_t dim : ints(name)) {
    if (dim < rank(0)) existing.push_back(dim);
  }
  return existing;
}

void PrimitiveCall::skip(std::initializer_list<const char*> names) {
  for (const char* name : names) attributes_.erase(name);
}

void PrimitiveCall::require_all_read() const {
  if (!attributes_.empty()) op::fail("with {}", attributes_.begin()->first);
}

}  // namespace topcell::onnx
