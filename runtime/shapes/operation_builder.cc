#include "runtime/shapes/operation_builder.h"

#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

bool may_hold_sizes(const op::TensorType& type) { return type.dtype == int64 && type.shape.rank() <= 1; }

}  // namespace

Inferred Inferred::of(const Tensor& tensor) {
  Inferred inferred{{tensor.dtype(), shaped(tensor)}};
  if (may_hold_sizes(inferred.type) && !lacks_elements(tensor) && tensor.numel() <= OperationBuilder::most_values) {
    values_of(tensor).append_to(inferred.values.emplace());
  }
  return inferred;
}

bool OperationBuilder::give_values(Inferred& input, int64_t most) {
  if (input.values) return true;
  if (!may_hold_sizes(input.type)) return false;
  const op::Size count = emitter_.find(input.type.shape.list().product());
  if (count.emitter() || count.raw() > most) return false;
  op::SizeVector& values = input.values.emplace();
  for (int64_t i = 0; i < count.raw(); ++i) values.push_back(emitter_.opaque({}));
  return true;
}

op::ShapedList OperationBuilder::list(std::span<Inferred* const> inputs) {
  symbolic_.clear();
  for (Inferred* input : inputs) {
    op::Shape& shape = input->type.shape;
    for (int dim = 0; dim < shape.rank(); ++dim) shape[dim] = emitter_.find(shape[dim]);
    symbolic_.push_back({{shape.list(), input->type.dtype}, {}});
    if (input->values) symbolic_.back().values = {std::span<const op::Size>(*input->values)};
  }
  return op::ShapedList(symbolic_);
}

void OperationBuilder::infer(detail::Primitive op, std::span<Inferred* const> inputs, std::span<op::TensorType> types) {
  const detail::Definition& definition = *op.definition;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (definition.signature.of(i) == op::Dependence::value && !give_values(*inputs[i], limits::results)) {
      op::fail("sizes and bounds must be a known number of int64 values, at most {}, not {}", limits::results,
               inputs[i]->type);
    }
  }
  definition.infer(op.attributes, list(inputs), types);
}

void OperationBuilder::build(detail::Primitive op, std::span<Inferred* const> inputs, std::span<Inferred> results) {
  const detail::Definition& definition = *op.definition;
  types_.resize(results.size());
  infer(op, inputs, types_);
  for (size_t k = 0; k < results.size(); ++k) {
    results[k] = {types_[k]};
    op::Shape& shape = results[k].type.shape;
    for (int dim = 0; dim < shape.rank(); ++dim) {
      if (!shape[dim].emitter() && shape[dim].raw() < 0) shape[dim] = emitter_.opaque({0, INT64_MAX});
    }
  }

  if (!definition.values || !may_hold_sizes(results[0].type)) return;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (definition.value_signature.of(i) == op::Dependence::value && !give_values(*inputs[i], most_values)) return;
  }
  op::SizeVector values;
  try {
    definition.values(op.attributes, list(inputs), values);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    // Integers that overflow wrap around when the op runs: they are data, not sizes.
    return;
  }
  if (emitter_.proves_same(results[0].type.shape.list().product(), values.size())) {
    results[0].values = std::move(values);
  }
}

}  // namespace topcell
