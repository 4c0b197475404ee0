#include "tools/recording_player.h"

#include <topcell/creation.h>

#include "runtime/attributes.h"
#include "runtime/ir/calls.h"
#include "tools/output.h"

namespace topcell::tools {
namespace {

void set_switches(Recording::Switches switches) {
  set_cache_enabled(switches.cache);
  set_auto_dynamic(switches.auto_dynamic);
}

Attribute::Value recorded_attribute(const std::string& name, const TraceCall::Argument& written) {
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

PoolVector<Tensor> add_primitive(const RecordedOp& op, op::Inputs inputs, detail::TapeState& tape) {
  const bool is_prefixed = op.op.starts_with(ir::primitive_prefix);
  const detail::Definition* definition =
      is_prefixed ? find_primitive(op.op.substr(ir::primitive_prefix.size())) : nullptr;
  if (!definition || definition->has_effect) op::fail("is no primitive that a replay can run");
  PoolVector<uint64_t> attributes(definition->attribute_words);
  for (const auto& [name, written] : op.attributes) {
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
  tape.record(primitive, inputs, results);
  return results;
}

void give_zeros(detail::Attributes /*attributes*/, op::GradBuilder& g) {
  for (int i = 0; i < g.input_count(); ++i) g.give(g.input(i), Tensor());
}

}  // namespace

RecordedSettings::RecordedSettings(const Recording& recording, Cell& cell, bool keeps_policy) {
  for (const Recording::CellCall& call : recording.before) {
    if (const auto* specs = std::get_if<std::vector<Spec>>(&call); specs && !keeps_policy) cell.set_inputs(*specs);
    if (const auto* options = std::get_if<SealOptions>(&call)) cell.seal(*options);
    if (std::holds_alternative<Recording::Clear>(call)) cell.clear();
  }
  if (recording.switches && !keeps_policy) set_switches(*recording.switches);
}

RecordedSettings::~RecordedSettings() { set_switches(before_); }

/// A size that the real rule derived never caused a miss, so here it is a symbol of which nothing is assumed.
void RecordingPlayer::infer_stand_in(detail::Attributes attributes, const op::ShapedList& inputs,
                                     std::span<op::TensorType> types) {
  const auto& [op, first_size] = *std::bit_cast<const StandInSite*>(static_cast<uintptr_t>(attributes[0]));
  SizeEmitter* emitter = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int dim = 0; dim < inputs[i].rank() && !emitter; ++dim) emitter = inputs[i][dim].emitter();
  }
  int64_t place = first_size;
  for (size_t k = 0; k < types.size(); ++k) {
    types[k] = {op->results[k].dtype, {}};
    for (int64_t dim = 0; dim < std::ssize(op->results[k].shape); ++dim, ++place) {
      const bool is_derived = emitter && op->stand_in && std::ranges::count(op->stand_in->from_data[k], dim) == 0;
      types[k].shape.push_back(is_derived ? emitter->leaf(place) : op::from_data);
    }
  }
}

PoolVector<Tensor> RecordingPlayer::add_stand_in(const RecordedOp& op, bool differentiable, op::Inputs inputs,
                                                 detail::TapeState& tape) {
  const auto [entry, is_new] = stand_ins_.try_emplace(printable(op.op));
  detail::Definition& definition = entry->second;
  if (is_new) {
    definition.name = entry->first.c_str();
    definition.attribute_words = 1;
    definition.infer = op.results.empty() ? nullptr : infer_stand_in;  // without results it is a marker
    definition.gradient = differentiable ? give_zeros : nullptr;
  }
  if (sites_used_ == sites_.size()) sites_.emplace_back();
  StandInSite& site = sites_[sites_used_++] = {&op};
  const auto attribute = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(&site));
  PoolVector<Tensor> results;
  for (const Array& result : op.results) results.push_back(tensor_of(result));
  tape.record({&definition, &attribute}, inputs, results);
  tape.require_whole();
  if (!results.empty()) site.first_size = tape.slots()[tape.nodes().back().first_result].first_size;
  return results;
}

Outcome RecordingPlayer::play(const Step& step, const Recording& recording, detail::TapeState& tape,
                              const Tensors& leaves) {
  sites_used_ = 0;
  Tensors values = leaves;
  for (const RecordedOp& op : recording.ops) {
    const op::Call call(op.op.c_str(), Location{op.file.c_str(), op.line});
    const Tensors operands = select(values, op.inputs);
    PoolVector<const Tensor*> pointers;
    for (const Tensor& operand : operands) pointers.push_back(&operand);
    const op::Inputs inputs(pointers);
    PoolVector<Tensor> results;
    if (op.stand_in) {
      results = add_stand_in(op, op.stand_in->differentiable, inputs, tape);
    } else if (op.op == "watch" && op.results.empty()) {
      for (const Tensor& operand : operands) tape.watch(operand);
    } else if (op.op == "declare" && op.results.empty() && !op.specs.empty()) {
      check_arguments(op.specs, operands, step.cell);
      tape.declare(share(op.specs), operands);
    } else {
      results = add_primitive(op, inputs, tape);
    }
    for (Tensor& result : results) values.push_back(std::move(result));
  }

  const op::Call call("gradient", Location{});
  const Tensors outputs = select(values, step.outputs), wrt = select(values, step.wrt);
  values = {};
  GradientOptions options{.allow_unreached = true};
  for (size_t i = 0; i < outputs.size(); ++i) {
    options.seeds.push_back(recording.seeded[i] ? ones(outputs[i].shape(), {outputs[i].dtype()}) : Tensor());
  }
  Outcome alone = Outcome::none;
  Outcome& counted = recording.tape ? counted_[*recording.tape] : alone;
  tape.continue_step(counted);
  tape.gradient(outputs, wrt, options);
  counted = std::max(counted, tape.outcome());
  return tape.outcome();
}

}  // namespace topcell::tools
