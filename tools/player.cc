#include "tools/player.h"

#include <fmt/core.h>
#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/tape.h>

#include <chrono>

#include "kernels/copy.h"
#include "runtime/ir/literals.h"
#include "runtime/op_table.h"
#include "tools/output.h"

namespace topcell::tools {
namespace {

/// `grad` needs the step's tape, so only its signature is here.
constexpr OpEntry grad_entry = {"grad", "output, inputs", nullptr};

std::set<ValueId> differentiated_by(const Step& step) {
  std::set<ValueId> sources(step.wrt.begin(), step.wrt.end());
  for (const TraceCall& call : step.calls) {
    for (const auto& [name, argument] : call.arguments) {
      if (call.op != grad_entry.name || name != "inputs") continue;
      if (const auto* one = std::get_if<ValueId>(&argument)) sources.insert(*one);
      if (const auto* many = std::get_if<ValueIds>(&argument)) sources.insert(many->begin(), many->end());
    }
  }
  return sources;
}

std::string key_of(std::monostate /*left_out*/) { return ""; }
std::string key_of(ValueId id) { return "%" + op::to_text(static_cast<size_t>(id)); }
std::string key_of(const ValueIds& ids) {
  std::string key = "(";
  for (const ValueId id : ids) key += key_of(id);
  return key + ")";
}
std::string key_of(const auto& literal) { return ir::value_text(literal); }

/// Equal for the steps that one jitted function can serve.
std::string function_key(const Step& step) {
  std::string key = fmt::format("{} {} {}", key_of(step.cell), step.leaves.size(), key_of(step.outputs));
  for (const TraceCall& call : step.calls) {
    key += fmt::format(";{} {}", key_of(call.op), call.result_count);
    for (const auto& [name, argument] : call.arguments) {
      key += key_of(name) + std::visit([](const auto& x) { return key_of(x); }, argument);
    }
  }
  return key;
}

/// A tape sees nothing of the values inside a jitted function, so it cannot differentiate by one.
bool can_be_jitted(const Step& step) {
  return !step.recording && std::ranges::all_of(step.wrt, [&](ValueId id) { return id < ValueId{step.leaves.size()}; });
}

/// One step on its tape.
class StepRun {
 public:
  StepRun(const Step& step, Tape& tape, const Tensors& leaves)
      : step_(step), sources_(differentiated_by(step)), tape_(tape) {
    define(leaves);
  }

  /// Gives the outputs.
  Tensors run_ops() {
    for (const TraceCall& call : step_.calls) {
      const Tensors results = results_of(call);
      if (results.size() != call.result_count) {
        throw Error(fmt::format("{} gave {} results, but 'out' names {}", call.op, results.size(), call.result_count));
      }
      define(results);
    }
    return select(values_, step_.outputs);
  }

  StepResult finish(Tensors outputs) {
    StepResult result;
    result.outputs = std::move(outputs);
    if (step_.wrt.empty()) return result;
    result.gradients = gradients(result.outputs, step_.seeds, select(values_, step_.wrt), {});
    result.outcome = tape_.outcome();
    return result;
  }

 private:
  void define(const Tensors& tensors) {
    for (const Tensor& tensor : tensors) {
      const bool is_source = sources_.contains(ValueId{values_.size()});
      if (is_source && !tape_.tracks(tensor)) tape_.watch(tensor);
      values_.push_back(tensor);
    }
  }

  Argument argument_of(ValueId id) const { return values_[static_cast<size_t>(id)]; }
  Argument argument_of(const ValueIds& ids) const { return select(values_, ids); }
  Argument argument_of(const auto& literal) const { return literal; }

  Tensors results_of(const TraceCall& call) {
    const OpEntry* entry = call.op == grad_entry.name ? &grad_entry : find_op(call.op);
    if (!entry) throw Error(fmt::format("unknown op '{}'", call.op));
    std::vector<Argument> arguments(entry->parameter_names().size());
    for (const auto& [name, written] : call.arguments) {
      arguments[entry->position_of(name)] = std::visit([this](const auto& x) { return argument_of(x); }, written);
    }
    if (entry != &grad_entry) return entry->call(arguments);
    const Arguments grad(grad_entry, arguments);
    return gradients(grad.tensor(0), std::nullopt, grad.tensors(1), {.differentiable = true});
  }

  /// Leaves out the outputs that the tape does not track; with none left, the gradients are zeros.
  Tensors gradients(const Tensors& outputs, const std::optional<std::vector<Array>>& seeds, const Tensors& wrt,
                    GradientOptions options) {
    Tensors floating, tracked, result;
    for (const Tensor& output : outputs) {
      if (is_floating(output.dtype())) floating.push_back(output);
    }
    if (seeds && seeds->size() != floating.size()) {
      throw Error(fmt::format("the step has {} floating outputs, but {} seeds", floating.size(), seeds->size()));
    }
    for (size_t i = 0; i < floating.size(); ++i) {
      const Tensor output = floating[i];
      if (!tape_.tracks(output)) continue;
      tracked.push_back(output);
      options.seeds.push_back(seeds ? tensor_of((*seeds)[i]) : output.rank() == 0 ? Tensor() : ones_like(output));
    }
    if (tracked.empty()) {
      for (const Tensor& source : wrt) result.push_back(zeros_like(source));
    } else {
      options.allow_unreached = true;
      const Gradients found = tape_.gradient(tracked, wrt, options);
      for (size_t i = 0; i < wrt.size(); ++i) result.push_back(found[i]);
    }
    return result;
  }

  const Step& step_;
  std::set<ValueId> sources_;
  Tape& tape_;
  Tensors values_;
};

}  // namespace

Tensors JittedOps::operator()(const Step& step, const Tensors& leaves) {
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
    return StepRun(step, tape, values).run_ops();
  });
}

StepResult Player::play(const Step& step, const std::function<void(const Record&)>& inspect) try {
  Cell& cell = cell_of(step);
  std::optional<RecordedSettings> settings;
  if (step.recording) settings.emplace(*step.recording, cell, given_cells_.contains(step.cell));
  const std::set<ValueId> sources = differentiated_by(step);
  Tensors leaves;
  for (const Leaf& leaf : step.leaves) {
    const Tensor tensor = tensor_for(step.cell, leaf);
    const bool is_trainable = step.recording ? !leaf.is_frozen : sources.contains(ValueId{leaves.size()});
    if (tensor.is_parameter()) tensor.set_trainable(is_trainable);
    leaves.push_back(tensor);
  }
  JittedOps* jitted = jit_ && can_be_jitted(step) ? &functions_[function_key(step)] : nullptr;

  const auto start = std::chrono::steady_clock::now();
  Tape tape(cell, select(leaves, step.inputs), Location{});
  auto& state = static_cast<detail::TapeState&>(*thread_state.observers);  // the latest opened comes first
  StepResult result;
  if (step.recording) {
    result.outcome = recordings_.play(step, *step.recording, state, leaves);
    result.is_made_up = true;
  } else {
    StepRun run(step, tape, leaves);
    result = run.finish(jitted ? (*jitted)(step, leaves) : run.run_ops());
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (inspect && result.outcome != Outcome::none) inspect(state);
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

Cell& Player::cell_of(const Step& step) {
  const auto [found, is_new] = cell_positions_.try_emplace(step.cell, cells_.size());
  if (is_new) cells_.emplace_back(printable(step.cell), step.recording ? step.recording->options : CellOptions());
  return cells_[found->second];
}

Tensor Player::tensor_for(const std::string& cell, const Leaf& leaf) {
  Tensor value = tensor_of(leaf.value);
  if (!leaf.is_parameter || !is_floating(value.dtype())) return value;
  Tensor& kept = parameters_[{cell, leaf.name}];
  if (kept.defined() && kept.dtype() == value.dtype() && kept.shape() == value.shape()) {
    kernels::copy(view_of(kept), view_of(value));  // by no op, which a profile would count
    kept.mark_written();
  } else {
    kept = parameter(value, printable(leaf.name));
  }
  return kept;
}

}  // namespace topcell::tools
