#include "command/evaluator.h"

#include <fmt/core.h>
#include <topcell/creation.h>

#include "dynamic/cell/tape_state.h"
#include "runtime/dispatch/op_table.h"

namespace topcell::command {
namespace {

/// `grad` needs the step's tape, so only its signature is here.
constexpr OpEntry grad_entry = {"grad", "output, inputs", nullptr};

Argument argument_of(const Tensors& values, ValueId id) { return values[static_cast<size_t>(id)]; }
Argument argument_of(const Tensors& values, const ValueIds& ids) { return select(values, ids); }
Argument argument_of(const Tensors& /*values*/, const auto& literal) { return literal; }

/// The seed that makes a gradient that of the sum of `output`.
Tensor seed_of_sum(const Tensor& output) {
  const bool needs_seed = is_complex(output.dtype()) || (is_floating(output.dtype()) && output.rank() != 0);
  return needs_seed ? ones_like(output) : Tensor();
}

}  // namespace

std::set<ValueId> sources_of(const TraceLine& line) {
  if (line.recording) return {};
  std::set<ValueId> sources(line.wrt.begin(), line.wrt.end());
  for (const TraceOp& op : line.ops) {
    for (const auto& [name, argument] : op.arguments) {
      if (op.name != grad_entry.name || name != "inputs") continue;
      if (const auto* one = std::get_if<ValueId>(&argument)) sources.insert(*one);
      if (const auto* many = std::get_if<ValueIds>(&argument)) sources.insert(many->begin(), many->end());
    }
  }
  return sources;
}

Evaluator::Evaluator(const TraceLine& line, Tape& tape, const Tensors& leaves, StandInOps& stand_ins, Filter filter)
    : line_(line), sources_(sources_of(line)), tape_(tape), stand_ins_(stand_ins), filter_(std::move(filter)) {
  stand_ins.begin_step();
  define(leaves);
}

void Evaluator::define(const Tensors& tensors) {
  for (const Tensor& given : tensors) {
    const ValueId id{values_.size()};
    const Tensor tensor = filter_ ? filter_(id, given) : given;
    const bool is_source = sources_.contains(id);
    if (is_source && !tape_.tracks(tensor)) tape_.watch(tensor);
    values_.push_back(tensor);
  }
}

Tensors Evaluator::run_ops() {
  for (const TraceOp& op : line_.ops) {
    const Tensors results = line_.recording ? play_recorded_op(op) : call_public_op(op);
    if (results.size() != op.result_count) {
      throw Error(fmt::format("{} gave {} results, but 'out' names {}", op.name, results.size(), op.result_count));
    }
    define(results);
  }
  return select(values_, line_.outputs);
}

Tensors Evaluator::call_public_op(const TraceOp& op) {
  const OpEntry* entry = op.name == grad_entry.name ? &grad_entry : find_op(op.name);
  if (!entry) throw Error(fmt::format("unknown op '{}'", op.name));
  std::vector<Argument> arguments(entry->parameter_names().size());
  for (const auto& [name, written] : op.arguments) {
    arguments[entry->position_of(name)] = std::visit([&](const auto& x) { return argument_of(values_, x); }, written);
  }
  if (entry != &grad_entry) return entry->call(arguments);
  const Arguments grad(grad_entry, arguments);
  const Tensor& output = grad.tensor(0);
  return differentiate(output, seed_of_sum(output), grad.tensors(1), true);
}

Tensors Evaluator::play_recorded_op(const TraceOp& op) {
  const op::Call call(op.name.c_str(), Location{op.file.c_str(), op.line});
  const Tensors operands = select(values_, op.inputs);
  const bool is_marker = !op.stand_in && op.results.empty();
  if (is_marker && op.name == "watch") {
    tape_.watch(operands);
    return {};
  }
  if (is_marker && op.name == "declare" && !op.specs.empty()) {
    check_arguments(op.specs, operands, line_.cell);
    tape_.state().declare(share(op.specs), operands);
    return {};
  }
  PoolVector<const Tensor*> pointers;
  for (const Tensor& operand : operands) pointers.push_back(&operand);
  const op::Inputs inputs(pointers);
  return Tensors(op.stand_in ? stand_ins_.play(op, inputs, tape_.state()) : play_primitive(op, inputs));
}

Tensors Evaluator::seeds_for(const Tensors& outputs) const {
  const size_t floating = std::ranges::count_if(outputs, is_differentiable, &Tensor::dtype);
  if (line_.seeds && line_.seeds->size() != floating) {
    throw Error(fmt::format("the step has {} floating outputs, but {} seeds", floating, line_.seeds->size()));
  }
  Tensors seeds;
  size_t next_given = 0;
  for (const Tensor& output : outputs) {
    if (line_.recording) {
      seeds.push_back(line_.recording->seeded[seeds.size()] ? ones(output.shape(), {output.dtype()}) : Tensor());
    } else if (line_.seeds && is_differentiable(output.dtype())) {
      seeds.push_back(tensor_of((*line_.seeds)[next_given++]));
    } else {
      seeds.push_back(seed_of_sum(output));
    }
  }
  return seeds;
}

Tensors Evaluator::gradients(const Tensors& outputs) {
  const Tensors wrt = select(std::exchange(values_, {}), line_.wrt);
  return differentiate(outputs, seeds_for(outputs), wrt, false);
}

/// Version 1 leaves out the outputs that the tape does not track; with none left, the gradients are zeros.
Tensors Evaluator::differentiate(const Tensors& outputs, const Tensors& seeds, const Tensors& wrt,
                                 bool differentiable) {
  GradientOptions options{.differentiable = differentiable, .allow_unreached = true};
  Tensors tracked;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!line_.recording && !tape_.tracks(outputs[i])) continue;
    tracked.push_back(outputs[i]);
    options.seeds.push_back(seeds[i]);
  }
  if (line_.recording) {
    // Only the outcome is wanted, since the elements are made up.
    tape_.gradient(tracked, wrt, options);
    return {};
  }
  if (!tracked.empty()) return tape_.gradient(tracked, wrt, options).values();
  Tensors zeros;
  for (const Tensor& source : wrt) zeros.push_back(zeros_like(source));
  return zeros;
}

}  // namespace topcell::command
