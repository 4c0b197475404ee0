#include "command/player.h"

#include <fmt/core.h>
#include <topcell/creation.h>
#include <topcell/tape.h>

#include "command/output.h"
#include "command/transformed_steps.h"
#include "dynamic/cell/tape_state.h"
#include "kernels/layout/copy.h"
#include "runtime/func_graph/literals.h"
#include "runtime/graph/control_flow.h"

namespace topcell::command {
namespace {

void set_switches(Recording::Switches switches) {
  set_cache_enabled(switches.cache);
  set_auto_dynamic(switches.auto_dynamic);
}

/// Makes the calls on a cell that came before a recorded step, and sets the step's switches for a scope.
class RecordedSettings {
 public:
  /// With `keeps_policy`, the cell's declared inputs and the switches stay as they are.
  RecordedSettings(const Recording& recording, Cell& cell, bool keeps_policy) {
    for (const Recording::CellCall& call : recording.before) {
      if (const auto* specs = std::get_if<std::vector<Spec>>(&call); specs && !keeps_policy) cell.set_inputs(*specs);
      if (const auto* options = std::get_if<SealOptions>(&call)) cell.seal(*options);
      if (std::holds_alternative<Recording::Clear>(call)) cell.clear();
    }
    if (recording.switches && !keeps_policy) set_switches(*recording.switches);
  }
  RecordedSettings(const RecordedSettings&) = delete;
  RecordedSettings& operator=(const RecordedSettings&) = delete;
  ~RecordedSettings() { set_switches(before_); }

 private:
  Recording::Switches before_{cache_enabled(), auto_dynamic()};
};

std::string key_of(std::monostate /*left_out*/) { return ""; }
std::string key_of(ValueId id) { return "%" + op::to_text(static_cast<size_t>(id)); }
std::string key_of(const ValueIds& ids) {
  std::string key = "(";
  for (const ValueId id : ids) key += key_of(id);
  return key + ")";
}
std::string key_of(const auto& literal) { return ir::value_text(literal); }

/// Equal for the steps that one jitted function can serve.
std::string function_key(const TraceLine& step) {
  std::string key = fmt::format("{} {} {}", key_of(step.cell), step.leaves.size(), key_of(step.outputs));
  for (const TraceOp& call : step.ops) {
    key += fmt::format(";{} {}", key_of(call.name), call.result_count);
    for (const auto& [name, argument] : call.arguments) {
      key += key_of(name) + std::visit([](const auto& x) { return key_of(x); }, argument);
    }
  }
  return key;
}

/// A tape sees nothing of the values inside a jitted function, so it cannot differentiate by one.
bool can_be_jitted(const TraceLine& step) {
  return !step.recording && std::ranges::all_of(step.wrt, [&](ValueId id) { return id < ValueId{step.leaves.size()}; });
}

StepResult play_under_vmap(const TraceLine& step, StandInOps& stand_ins) {
  const Stopwatch stopwatch;
  const Tensors all = play_mapped(step, stand_ins);
  StepResult result;
  result.outputs = part_of(all, 0, step.outputs.size());
  result.gradients = part_of(all, step.outputs.size());
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace

Tensors JittedOps::operator()(const TraceLine& step, const Tensors& leaves, StandInOps& stand_ins) {
  Tensors arguments;
  std::vector<uint64_t> captured;
  for (const Tensor& leaf : leaves) {
    captured.push_back(leaf.is_parameter() ? leaf.id() : 0);
    if (!leaf.is_parameter()) arguments.push_back(leaf);
  }
  if (std::exchange(captured_, captured) != captured) clear();
  return run(arguments, {}, [&](const Tensors& traced) {
    Tensors values;
    const Tensor* next = traced.begin();
    for (const Tensor& leaf : leaves) values.push_back(leaf.is_parameter() ? leaf : *next++);
    Tape tape;
    return Evaluator(step, tape, values, stand_ins).run_ops();
  });
}

StepResult Player::play(const TraceLine& step, const std::function<void(const Journal&)>& inspect) try {
  if (way_ == Way::vmap && !step.recording && !has_sizes_from_data(step)) return play_under_vmap(step, stand_ins_);
  Cell& cell = cell_of(step);
  std::optional<RecordedSettings> settings;
  if (step.recording) settings.emplace(*step.recording, cell, given_cells_.contains(step.cell));
  const std::set<ValueId> sources = sources_of(step);
  Tensors leaves;
  for (const Leaf& leaf : step.leaves) {
    const Tensor tensor = tensor_for(step.cell, leaf);
    const bool is_trainable = step.recording ? !leaf.is_frozen : sources.contains(ValueId{leaves.size()});
    if (tensor.is_parameter()) tensor.set_trainable(is_trainable);
    leaves.push_back(tensor);
  }
  JittedOps* jitted = way_ == Way::jit && can_be_jitted(step) ? &functions_[function_key(step)] : nullptr;

  const Stopwatch stopwatch;
  Tape tape(cell, select(leaves, step.inputs), Location{});
  Evaluator evaluator(step, tape, leaves, stand_ins_);
  StepResult result;
  result.outputs = jitted ? (*jitted)(step, leaves, stand_ins_) : evaluator.run_ops();
  Outcome alone = Outcome::none;
  Outcome& counted = step.recording && step.recording->tape ? counted_[*step.recording->tape] : alone;
  tape.state().continue_step(counted);
  if (step.recording || !step.wrt.empty()) result.gradients = evaluator.gradients(result.outputs);
  result.outcome = tape.outcome();
  counted = std::max(counted, result.outcome);
  result.is_made_up = step.recording.has_value();
  if (result.is_made_up) result.outputs = {};
  result.seconds = stopwatch.seconds();
  if (way_ == Way::forward && !result.gradients.empty()) {
    tape.finish();
    result.gradients = forward_gradients(step, result.gradients, stand_ins_);
  }
  if (inspect && result.outcome != Outcome::none) inspect(tape.state());
  return result;
} catch (const std::exception& error) {
  StepResult result;
  result.error = error.what();
  return result;
}

void Player::use_cell(const std::string& name, Cell cell) {
  given_cells_.insert(name);
  cell_positions_[name] = cells_.size();
  cells_.push_back(std::move(cell));
}

Cell& Player::cell_of(const TraceLine& step) {
  const auto [found, is_new] = cell_positions_.try_emplace(step.cell, cells_.size());
  if (is_new) cells_.emplace_back(printable(step.cell), step.recording ? step.recording->options : CellOptions());
  return cells_[found->second];
}

Tensor Player::tensor_for(const std::string& cell, const Leaf& leaf) {
  Tensor value = tensor_of(leaf.value);
  if (!leaf.is_parameter || !is_differentiable(value.dtype())) return value;
  Tensor& kept = parameters_[{cell, leaf.name}];
  if (kept.defined() && kept.dtype() == value.dtype() && kept.shape() == value.shape()) {
    kernels::copy(view_of(kept), view_of(value));  // by no op, which a profile would count
    kept.mark_written();
  } else {
    kept = parameter(value, printable(leaf.name));
  }
  return kept;
}

}  // namespace topcell::command
