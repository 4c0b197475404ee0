#include <topcell/detail/packed_weights.h>
#include <topcell/jit.h>
#include <topcell/ops/copies.h>
#include <topcell/switches.h>

#include "dynamic/cell/tape_state.h"
#include "dynamic/jit/graph_node.h"
#include "dynamic/jit/saved_phases.h"
#include "runtime/graph/run_as_ops.h"
#include "runtime/host/writes.h"
#include "runtime/io/log.h"
#include "runtime/modes/profile_span.h"
#include "runtime/modes/transform.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

bool is_in_checkpoint() {
  bool is_inside = false;
  for_recording_tapes([&](const Journal& journal) { is_inside |= journal.segments().is_open(); });
  return is_inside;
}

/// As one node, the graph would keep all that its gradient reads, and a checkpoint could drop none of it. Nor
/// could a transform see its ops.
Tensors run_op_by_op(const Graph& graph, const Tensors& inputs) {
  const auto check_writes = [](const TypedNode& node, std::span<Tensor> values) {
    if (node.definition == &op::write_definition()) require_untracked_source(values[node.inputs[1]]);
    return false;
  };
  Tensors outputs;
  for (const Tensor& output : run_as_ops(graph, inputs, check_writes)) {
    outputs.push_back(is_sole_holder(output) ? output : clone(output));
  }
  return outputs;
}

}  // namespace

/// What a `Jit` holds. One mutex guards it; graphs are immutable, and run outside the lock.
class detail::JitState {
 public:
  JitState(std::string_view name, JitOptions options) : name(name), options(options) {}

  Tensors run(const Tensors& arguments, const Ints& grouping, const Jit::Function& function) {
    for (const Tensor& argument : arguments) {
      if (is_placeholder(argument)) tracer_of(argument);  // it fails, since the trace has ended
      if (is_mapped(argument) && !is_mapping()) fail_for_escaped(argument);
    }
    const SavedPhases::Query query{function, arguments, {arguments, grouping}, all_sizes(arguments)};
    std::optional<Miss> miss;
    std::unique_lock lock(mutex);
    const Specs declared = specs;
    if (declared) check_arguments(*declared, arguments, name);
    const Choice choice = choose(query, miss);
    count(choice, miss);
    lock.unlock();

    if (miss && logs_retraces()) log_line(miss_text(*miss));
    if (declared && !is_mapping()) declare_to_open_tapes(declared, arguments);
    if (choice.variant && !is_recording()) return call_with_packed_weights(choice, arguments.size());
    if (choice.variant) return call_variant(choice.variant, choice.inputs);
    if (choice.graph) return run_op_by_op(*choice.graph, choice.inputs);
    const op::Call::Suspension suspension;
    return function(arguments);
  }

  void forget_phases() {
    phases = {};
    packed_weights_.keep_only({});
    needs_function = false;
    last_reason_.clear();
  }

  const std::string name;
  const JitOptions options;
  std::mutex mutex;
  Specs specs;
  SavedPhases phases;
  bool needs_function = false;  // at every call
  int64_t traces = 0;
  CellStats counts;
  MissLog misses;

 private:
  /// How one call is run: as one node, op by op, or with neither of the two by calling the function.
  struct Choice {
    std::shared_ptr<const Variant> variant;
    std::shared_ptr<const Graph> graph;
    Tensors inputs;
  };

  /// The weights are what the function captures, and the parameters and buffers among its arguments.
  Tensors call_with_packed_weights(const Choice& choice, size_t argument_count) const {
    PoolVector<Tensor> weights(choice.inputs.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      const Tensor& input = resolved(choice.inputs.begin()[i]);
      if (i >= argument_count || input.body().role >= Role::buffer) weights[i] = input;
    }
    packed_weights_.keep_only(weights);
    Tensors results;
    packed_weights_.keep_during(weights, [&] { results = call_variant(choice.variant, choice.inputs); });
    return results;
  }

  static Choice call_function(std::optional<Miss>& miss, const std::string& reason) {
    miss.emplace();
    miss->outcome = Outcome::interpreted;
    miss->cause = Miss::Cause::needs_function;
    miss->is = reason;
    return {};
  }

  /// A cause that holds for all later calls is reported only once.
  Choice choose(const SavedPhases::Query& query, std::optional<Miss>& miss) try {
    if (needs_function) return {};
    // A graph from before an override would hide it, and one traced under it would keep it.
    if (thread_state.overrides) return call_function(miss, "an override is open");
    // A phase would keep the mapped tensors that the function captures.
    if (is_mapping()) return call_function(miss, "it is called inside vmap; jit the mapped function instead");
    Phase* phase = phases.find(query);
    if (phase && !phase->graph()) return {};
    if (!phase) phase = &trace(query, miss.emplace());

    Choice choice;
    if (const char* reason = phase->reason_for_function(query.arguments)) {
      choice = call_function(miss, reason);
    } else if (is_in_checkpoint() || thread_state.transform) {
      choice.inputs = phase->inputs(query.arguments);
      choice.graph = phase->graph();
    } else {
      choice.inputs = phase->inputs(query.arguments);
      choice.variant = phase->variant_for(choice.inputs);
    }
    phases.fit_into(options.budget, counts);
    if (!phase->graph()) {
      miss.emplace();
      miss->outcome = Outcome::interpreted;
      miss->cause = Miss::Cause::over_budget;
      miss->subject = "the function";
    }
    return choice;
  } catch (const Phase::NeedsFunction& found) {
    needs_function = true;
    return call_function(miss, std::string("it ") + found.deed + "; so it will be at every call");
  }

  Phase& trace(const SavedPhases::Query& query, Miss& miss) {
    const ProfileSpan span(ProfileSpan::Part::cache, "trace", name.c_str());
    const Stopwatch stopwatch;
    miss.subject = "the function";
    phases.describe(query, miss);
    Phase& phase = phases.add(query, specs, miss);
    ++traces;
    miss.build_seconds = stopwatch.seconds();
    counts.build_seconds += miss.build_seconds;
    return phase;
  }

  void count(const Choice& choice, std::optional<Miss>& miss) {
    const Outcome without_miss = choice.variant || choice.graph ? Outcome::reused : Outcome::interpreted;
    ++counter_of(counts, miss ? miss->outcome : without_miss);
    ++counts.steps;
    // A run of calls that need the function for one reason is reported once.
    const bool needs_it = miss && miss->cause == Miss::Cause::needs_function;
    const std::string reason = needs_it ? miss->is : "";
    if (needs_it && reason == last_reason_) miss.reset();
    last_reason_ = reason;
    if (!miss) return;
    miss->cell = name;
    miss->step = counts.steps;
    misses.add(*miss);
  }

  detail::PackedWeights packed_weights_;
  std::string last_reason_;  // for which the previous call needed the function
};

Jit::Jit(std::string_view name, JitOptions options) : state_(std::make_unique<detail::JitState>(name, options)) {
  const op::Call call("jit", Location{}, name);
  if (options.budget < 0) op::fail("the budget must not be negative, but is {}", options.budget);
}

Jit::Jit(Jit&&) noexcept = default;
Jit& Jit::operator=(Jit&&) noexcept = default;
Jit::~Jit() = default;

detail::JitState& Jit::state() const {
  if (!state_) op::fail("this jitted function was moved from");
  return *state_;
}

void Jit::set_inputs(std::vector<Spec> inputs) {
  const std::lock_guard lock(state().mutex);
  state_->specs = share(std::move(inputs));
  state_->forget_phases();
}

int64_t Jit::traces() const {
  const std::lock_guard lock(state().mutex);
  return state_->traces;
}

CellStats Jit::stats() const {
  const std::lock_guard lock(state().mutex);
  state_->phases.fit_into(state_->options.budget, state_->counts);
  CellStats stats = state_->counts;
  stats.name = state_->name;
  return stats;
}

Explanation Jit::explain() const {
  const std::lock_guard lock(state().mutex);
  return state_->misses.explanation();
}

void Jit::clear() {
  const std::lock_guard lock(state().mutex);
  state_->forget_phases();
  state_->counts = {};
  state_->misses = {};
}

Tensors Jit::run(const Tensors& arguments, const Ints& grouping, const Function& function) const {
  // Inside another trace, the function becomes part of that graph.
  if (thread_state.tracer) return function(arguments);
  const op::Call call("jit", Location{}, state().name, arguments);
  return state_->run(arguments, grouping, function);
}

}  // namespace topcell
