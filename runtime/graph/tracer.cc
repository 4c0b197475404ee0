#include "runtime/graph/tracer.h"

#include <topcell/mode.h>

#include <map>

#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

[[noreturn]] void fail_for_stray() {
  op::fail("a tensor was made while another function was traced, and has no elements outside that trace");
}

/// The id of the parameter that a result of this dtype is a view of, as `viewed_parameter` would give it.
uint64_t parameter_behind(const detail::Definition& definition, op::Inputs inputs, DType dtype) {
  if (!definition.gives_view || !definition.gradient || inputs[0].dtype() != dtype) return 0;
  return inputs[0].is_parameter() ? inputs[0].id() : viewed_parameter(inputs[0].body());
}

}  // namespace

bool Mode::get() const {
  if (thread_state.tracer) thread_state.tracer->read_mode(value_);
  return *value_;
}

void fail_without_elements(const Tensor& tensor) {
  if (is_mapped(tensor)) fail_for_escaped(tensor);
  op::fail("a tensor was made while a function was traced, and has no elements");
}

Tracer& tracer_of(const Tensor& placeholder) {
  if (!thread_state.tracer || !thread_state.tracer->find(unmapped_stack(placeholder))) fail_for_stray();
  return *thread_state.tracer;
}

ValueId Tracer::add_value(const Tensor& tensor, Inferred inferred) {
  const auto value = static_cast<ValueId>(graph_.values.size());
  graph_.values.push_back({tensor.dtype(), 0, is_placeholder(tensor) ? Tensor() : tensor});
  inferred_.push_back(std::move(inferred));
  values_.insert(tensor.id(), value);
  for (Tracer* tracer = this; tracer && is_placeholder(tensor); tracer = tracer->outer_)
    tracer->note_placeholder(tensor);
  return value;
}

Tensor Tracer::parameter(Inferred inferred) {
  Tensor tensor = placeholder(inferred.type.dtype, inferred.type.shape.rank());
  graph_.parameters.push_back(add_value(tensor, std::move(inferred)));
  return tensor;
}

const Inferred* Tracer::find(const Tensor& tensor) const {
  const ValueId value = values_.find(tensor.id());
  if (value != IdMap::absent) return &inferred_[value];
  return outer_ ? outer_->find(tensor) : nullptr;
}

void Tracer::assume_type(const Tensor& placeholder, const op::TensorType& type) {
  inferred_[values_.find(placeholder.id())].type = type;
}

op::TensorType Tracer::type_of(const Tensor& tensor) const {
  if (!is_placeholder(tensor)) return {tensor.dtype(), shaped(tensor)};
  if (is_mapped(tensor)) {
    const op::Shape whole = type_of(mapping_of(tensor).stack).shape;
    return {tensor.dtype(), whole.list().part(1, whole.rank())};
  }
  const Inferred* inferred = find(tensor);
  if (!inferred) fail_for_stray();
  op::TensorType type = inferred->type;
  for (int dim = 0; dim < type.shape.rank(); ++dim) type.shape[dim] = emitter_.find(type.shape[dim]);
  return type;
}

bool Tracer::has_shape(const Tensor& tensor, const op::SizeList& shape) const {
  const op::TensorType type = type_of(tensor);
  bool proven = type.shape.rank() == shape.count();
  for (int dim = 0; proven && dim < shape.count(); ++dim) proven = emitter_.proves_same(type.shape[dim], shape[dim]);
  return proven;
}

SymbolicShape Tracer::key_of(const op::SizeList& shape) const {
  SymbolicShape key;
  for (int dim = 0; dim < shape.count(); ++dim) {
    const op::Size size = emitter_.find(shape[dim]);
    key.push_back(size.emitter() ? SizeOrSymbol::of_symbol(size.raw()) : SizeOrSymbol::of_size(size.raw()));
  }
  return key;
}

ValueId Tracer::value_of(const Tensor& tensor, bool may_be_sizes) {
  if (is_placeholder(tensor) && !find(unmapped_stack(tensor))) fail_for_stray();
  const Tensor captured = values_.find(tensor.id()) != IdMap::absent ? tensor : capture(tensor, may_be_sizes);
  const ValueId value = values_.find(captured.id());
  if (value != IdMap::absent) return value;
  if (is_placeholder(captured)) fail_without_elements(captured);
  return add_value(captured, Inferred::of(captured));
}

/// Sizes that turn out to be known are a constant, and need no node.
bool Tracer::fold(std::span<Tensor> results) {
  if (results.size() != 1) return false;
  const auto& values = results_[0].values;
  if (!values) return false;
  PoolVector<int64_t> numbers;
  for (const op::Size size : *values) {
    if (emitter_.find(size).emitter()) return false;
    numbers.push_back(emitter_.find(size).raw());
  }
  const Tensor list = sizes_tensor(numbers);
  results[0] = results_[0].type.shape.rank() == 1 ? list : view(list, Layout());
  add_value(results[0], Inferred::of(results[0]));
  return true;
}

void Tracer::emit(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  TypedNode node{op.definition, {op.attributes, op.attributes + op.definition->attribute_words}, {}, 0, 0};
  PoolVector<Inferred*> known;
  node.inputs.reserve(inputs.size());
  known.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool may_be_sizes = op.definition->signature.of(i) == op::Dependence::value || op.definition->values;
    node.inputs.push_back(value_of(inputs[i], may_be_sizes));
    known.push_back(&inferred_[node.inputs.back()]);
  }
  results_.resize(results.size());
  builder_.build(op, known, results_);
  if (fold(results)) return;

  node.first_result = static_cast<ValueId>(graph_.values.size());
  node.call = op::Call::outermost()->name();
  node.paused = is_paused();
  node.round = round_;
  node.result_count = static_cast<int32_t>(results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    const auto& [dtype, shape] = results_[k].type;
    results[k] = placeholder(dtype, shape.rank(), parameter_behind(*op.definition, inputs, dtype));
    add_value(results[k], std::move(results_[k]));
  }
  note_node(node, inputs);
  graph_.nodes.push_back(std::move(node));
  effect_count_ += op.definition->has_effect;
}

void Tracer::infer(detail::Primitive op, op::Inputs inputs, std::span<op::TensorType> types) {
  PoolVector<Inferred> copies(inputs.size());
  PoolVector<Inferred*> known;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Inferred* found = find(inputs[i])) {
      copies[i] = *found;
    } else {
      copies[i] = is_placeholder(inputs[i]) ? Inferred{type_of(inputs[i])} : Inferred::of(inputs[i]);
    }
    known.push_back(&copies[i]);
  }
  const ScopedValue<bool> learns_nothing(emitter_.learns, false);
  builder_.infer(op, known, types);
}

Graph Tracer::finish(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs) graph_.outputs.push_back(value_of(output));
  SymbolNumbering symbols;
  std::map<SymbolicShape, int32_t> shapes;
  SymbolicShape sizes;
  const auto number_shape = [&](ValueId value) {
    const op::Shape& shape = inferred_[value].type.shape;
    sizes.clear();
    for (int dim = 0; dim < shape.rank(); ++dim) sizes.push_back(symbols.number(emitter_.find(shape[dim])));
    const auto [entry, is_new] = shapes.try_emplace(sizes, shapes.size());
    if (is_new) graph_.shapes.emplace_back(sizes);
    graph_.values[value].shape = entry->second;
  };
  for (const ValueId parameter : graph_.parameters) number_shape(parameter);
  for (ValueId value = 0; value < std::ssize(graph_.values); ++value) number_shape(value);
  return std::move(graph_);
}

int64_t Tracer::read_size(op::Size size) {
  if (!size.emitter()) return size.raw();
  op::fail("a graph is being built, so a size cannot be read as a number; use size_of or shape_of");
}

void Tracer::write(const Tensor& /*target*/, const Tensor& /*source*/) {
  op::fail("a graph is being built, so nothing can be written");
}

}  // namespace topcell
