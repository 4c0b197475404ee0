#include "command/made_up_ops.h"

#include "command/output.h"
#include "runtime/dispatch/stored_names.h"
#include "runtime/shapes/attributes.h"
#include "runtime/shapes/size_emitter.h"

namespace topcell::command {
namespace {

Attribute::Value recorded_attribute(const std::string& name, const TraceOp::Argument& written) {
  if (const auto* number = std::get_if<Scalar>(&written)) return *number;
  if (const auto* list = std::get_if<std::vector<int64_t>>(&written)) return Ints(*list);
  if (const auto* text = std::get_if<std::string>(&written)) return dtype_named(*text);
  op::fail("attribute '{}' must be a number, a list or a dtype's name", name);
}

/// An integer that is computed from made-up elements could be no valid index or size.
bool can_stand(const Tensor& result, const Array& recorded) {
  return result.defined() && result.dtype() == recorded.dtype && same_sizes(sizes_of(result), recorded.shape) &&
         (is_floating(recorded.dtype) || recorded.dtype == boolean);
}

/// A gradient graph trusts that each node's results are what its shape rule gives.
void require_inferred(detail::Primitive primitive, op::Inputs inputs, std::span<const Array> recorded) {
  PoolVector<op::TensorType> types(recorded.size());
  primitive.definition->infer(primitive.attributes, op::ShapedList(inputs), types);
  for (size_t k = 0; k < types.size(); ++k) {
    const auto& [dtype, shape, data] = recorded[k];
    bool fits = types[k].dtype == dtype && types[k].shape.rank() == std::ssize(shape);
    for (int dim = 0; fits && dim < std::ssize(shape); ++dim) {
      const int64_t size = types[k].shape[dim].raw();
      fits = size == shape[dim] || size < 0;
    }
    if (!fits) op::fail("gives {}, but the trace says {}{}", types[k], dtype, Ints(shape));
  }
}

void show_to_tapes(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  for_recording_observers([&](Observer& observer) { observer.record(op, inputs, results); });
}

void give_zeros(detail::Attributes /*attributes*/, op::GradBuilder& g) {
  for (int i = 0; i < g.input_count(); ++i) g.give(g.input(i), Tensor());
}

}  // namespace

PoolVector<Tensor> play_primitive(const TraceOp& op, op::Inputs inputs) {
  const detail::Definition* definition = primitive_stored_as(op.name);
  if (!definition || definition->has_effect) op::fail("is no primitive that a replay can run");
  PoolVector<uint64_t> attributes(definition->attribute_words);
  for (const auto& [name, written] : op.arguments) {
    set_attribute(*definition, attributes, {name, recorded_attribute(name, written)});
  }
  if (!definition->signature.takes(inputs.size()) ||
      definition->result_count(attributes.data()) != std::ssize(op.results)) {
    op::fail("cannot take {} inputs and give {} results", inputs.size(), op.results.size());
  }
  const detail::Primitive primitive{definition, attributes.data()};
  require_inferred(primitive, inputs, op.results);
  PoolVector<Tensor> results(op.results.size());
  try {
    const Pause pause;
    detail::execute(primitive, inputs, results);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    // It did not refuse the real elements.
    std::ranges::fill(results, Tensor());
  }
  for (size_t k = 0; k < results.size(); ++k) {
    if (!can_stand(results[k], op.results[k])) results[k] = tensor_of(op.results[k]);
  }
  show_to_tapes(primitive, inputs, results);
  return results;
}

/// A size that the real rule derived never caused a miss, so here it is a symbol of which nothing is assumed.
void StandInOps::infer(detail::Attributes attributes, const op::ShapedList& inputs, std::span<op::TensorType> types) {
  const auto& [op, first_size] = *std::bit_cast<const Site*>(static_cast<uintptr_t>(attributes[0]));
  SizeEmitter* emitter = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int dim = 0; dim < inputs[i].rank() && !emitter; ++dim) emitter = inputs[i][dim].emitter();
  }
  int64_t position = first_size;
  for (size_t k = 0; k < types.size(); ++k) {
    types[k] = {op->results[k].dtype, {}};
    for (int64_t dim = 0; dim < std::ssize(op->results[k].shape); ++dim, ++position) {
      const bool is_derived = emitter && op->stand_in && std::ranges::count(op->stand_in->from_data[k], dim) == 0;
      types[k].shape.push_back(is_derived ? emitter->leaf(position) : op::from_data);
    }
  }
}

PoolVector<Tensor> StandInOps::play(const TraceOp& op, op::Inputs inputs, const Journal& journal) {
  const auto [entry, is_new] = definitions_.try_emplace(printable(op.name));
  detail::Definition& definition = entry->second;
  if (is_new) {
    definition.name = entry->first.c_str();
    definition.attribute_words = 1;
    definition.infer = op.results.empty() ? nullptr : infer;  // without results it is a marker
    definition.gradient = op.stand_in && op.stand_in->differentiable ? give_zeros : nullptr;
  }
  if (sites_used_ == sites_.size()) sites_.emplace_back();
  Site& site = sites_[sites_used_++] = {&op};
  const auto attribute = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(&site));
  PoolVector<Tensor> results;
  for (const Array& result : op.results) results.push_back(tensor_of(result));
  show_to_tapes({&definition, &attribute}, inputs, results);
  journal.require_whole();
  if (!results.empty()) site.first_size = journal.slots()[journal.entries().back().first_result].first_size;
  return results;
}

}  // namespace topcell::command
