#include "dynamic/functional/subgraphs.h"

#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>

#include <ranges>

#include "grad/backward_pass.h"
#include "grad/passes/passes.h"
#include "runtime/graph/graph_types.h"
#include "runtime/graph/run_as_ops.h"

namespace topcell {
namespace {

constinit std::atomic<int64_t> flows_made{0};

class SubgraphTracer final : public Tracer {
 public:
  SubgraphTracer(Tracer& around, bool is_recorded, Tensors& captured)
      : Tracer(around.emitter(), &around), around_(around), is_recorded_(is_recorded), captured_(captured) {}

  int64_t read_size(op::Size size) override { return around_.read_size(size); }
  void read_mode(const std::shared_ptr<const bool>& mode) override { around_.read_mode(mode); }
  void read_elements(const Tensor& real) override {
    if (!is_made_inside(real)) around_.read_elements(real);
  }
  void read_role(const Tensor& parameter) override { around_.read_role(parameter); }
  bool read_recording() override { return is_recorded_; }
  void write(const Tensor& /*target*/, const Tensor& /*source*/) override { refuse("writes to a tensor in"); }

  Graph run(const ListFunction& function, std::span<const op::TensorType> types) {
    Tensors parameters;
    for (const op::TensorType& type : types) parameters.push_back(parameter({type}));
    for (const Tensor& tensor : captured_) add_stand_in(tensor);
    Graph graph;
    try {
      graph = finish(all_resolved(function(parameters)));
    } catch (...) {
      report_needs();
      throw;
    }
    // The gradient runs the graph again, which must then give the same values and change nothing.
    if (graph.has_effects()) refuse("has a random draw, a closure or a summary in");
    if (graph.shares_a_constant()) refuse("keeps a tensor that it makes in");
    report_needs();
    return graph;
  }

 private:
  /// A jitted function is then called each time, and the error goes unseen.
  [[noreturn]] void refuse(std::string_view deed) {
    require_function("has a loop or a branch with an effect, such as a random draw");
    report_needs();
    op::fail("a graph cannot hold a function that {} a loop or a branch", deed);
  }

  void report_needs() {
    if (unrepeatable_deed()) around_.require_function(unrepeatable_deed());
    if (needs_identities()) around_.require_identities();
  }

  void add_stand_in(const Tensor& tensor) {
    const Inferred* known = around_.find(tensor);
    positions_.insert(tensor.id(), static_cast<int32_t>(stand_ins_.size()));
    stand_ins_.push_back(parameter(known ? *known : Inferred{around_.type_of(tensor)}));
  }

  Tensor capture(const Tensor& tensor, bool /*may_be_sizes*/) override {
    if (tensor.body().role == Role::plain && (is_made_inside(tensor) || tensor.numel() == 0)) return tensor;
    if (positions_.find(tensor.id()) == IdMap::absent) {
      add_stand_in(tensor);
      captured_.push_back(tensor);
    }
    return stand_ins_[positions_.find(tensor.id())];
  }

  Tracer& around_;
  bool is_recorded_;
  Tensors& captured_;
  Tensors stand_ins_;
  IdMap positions_;
};

/// A trace must not take the graph's constants for tensors from outside, which may change. So it gets copies.
Tensors replay(const Graph& graph, const Tensors& inputs) {
  const std::span arguments(inputs.begin(), graph.parameters.size());
  if (!thread_state.tracer) return run_as_ops(graph, arguments);
  Graph copy = graph;
  for (Graph::Value& value : copy.values) {
    if (value.constant.defined() && value.constant.numel() != 0) value.constant = dense_copy(value.constant);
  }
  return run_as_ops(copy, arguments);
}

void require_boolean(const Tensor& predicate) {
  if (predicate.dtype() != boolean)
    op::fail(ErrorKind::dtype, "a condition must be bool, not {}; compare it with 0", predicate);
}

}  // namespace

Graph trace_subgraph(const ListFunction& function, std::span<const op::TensorType> types, Tensors& captured) {
  Tracer& around = *thread_state.tracer;
  // The function may never run, so what its ops require of sizes is no fact.
  const ScopedValue<bool> assumes_nothing(around.emitter().learns, false);
  return SubgraphTracer(around, may_be_differentiated(), captured).run(function, types);
}

std::vector<bool> parameters_reached(const Graph& graph, const std::vector<bool>& reached) {
  std::vector<bool> is_reached(graph.values.size());
  for (size_t k = 0; k < reached.size(); ++k) {
    if (reached[k]) is_reached[graph.outputs[k]] = true;
  }
  for (const TypedNode& node : std::views::reverse(graph.nodes)) {
    const auto results = is_reached.begin() + node.first_result;
    if (node.paused || !node.definition->gradient || std::count(results, results + node.result_count, true) == 0) {
      continue;
    }
    for (const ValueId input : node.inputs) is_reached[input] = is_differentiable(graph.values[input].dtype);
  }
  std::vector<bool> by_parameter;
  by_parameter.reserve(graph.parameters.size());
  for (const ValueId parameter : graph.parameters) by_parameter.push_back(is_reached[parameter]);
  return by_parameter;
}

ListFunction as_ops(const Graph& graph) {
  return [&graph](const Tensors& inputs) { return replay(graph, inputs); };
}

Tensors as_variables(const Tensors& inputs) {
  Tensors variables;
  for (const Tensor& input : inputs)
    variables.push_back(is_differentiable(input.dtype()) ? to(input, input.dtype()) : input);
  return variables;
}

// A `Tape` would compare the seeds' sizes as numbers, which symbols are not.
Tensors pull_back_through(const ListFunction& function, const Tensors& inputs, const std::vector<bool>& wanted,
                          const Tensors& seeds) {
  const op::Call call("gradient", Location{});
  // Views, so that one tensor given twice is a variable of its own in each position.
  Tensors arguments;
  Tensors variables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments.push_back(wanted[i] ? to(inputs[i], inputs[i].dtype()) : inputs[i]);
    if (wanted[i]) variables.push_back(arguments[i]);
  }
  Journal journal(variables);
  Request request;
  for (const Tensor& variable : variables) {
    journal.watch(variable);
    request.wrt.push_back(journal.find(variable));
  }
  journal.open();
  const Tensors outputs = function(arguments);
  journal.close();

  PoolVector<Tensor> given;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const int32_t slot = outputs[k].defined() ? journal.find_tracked(outputs[k]) : IdMap::absent;
    if (!seeds[k].defined() || slot == IdMap::absent) continue;
    request.outputs.push_back({slot, true});
    given.push_back(seeds[k]);
  }
  PoolVector<Tensor> gradients = interpret(journal, request, given, may_be_differentiated(), true);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(variables[i]);
  }
  return Tensors(std::move(gradients));
}

void give_gradients(op::GradBuilder& g, int first, const std::vector<bool>& wanted, const Tensors& gradients) {
  const Tensor* next = gradients.begin();
  for (int i = 0; i < std::ssize(wanted); ++i) {
    if (wanted[i]) {
      g.give(g.input(first + i), *next++);
    } else {
      g.leave_unreached(g.input(first + i));
    }
  }
}

bool is_true(const Tensor& predicate) {
  require_boolean(predicate);
  if (predicate.numel() != 1) op::fail("a condition must have one element, but is {}; use any or all", predicate);
  return predicate.item<bool>();
}

Tensor as_flag(const Tensor& predicate) {
  require_boolean(predicate);
  return reshape(predicate, Ints());
}

Tensors all_resolved(const Tensors& tensors) {
  Tensors read;
  for (const Tensor& tensor : tensors) read.push_back(resolved(tensor));
  return read;
}

RunnableFlow::RunnableFlow(ControlFlow flow) : ControlFlow(std::move(flow)), serial(++flows_made) {
  for (Graph optimised : graphs) {
    passes::optimise(optimised);
    runners.emplace_back(optimised);
  }
}

const RunnableFlow& ControlFlowOp::flow() const { return op::object_at<RunnableFlow>(address); }

void ControlFlowOp::begin_run(const Tensor& carrier) {
  // A cell runs the node's shape rule later, even if no gradient passes through it.
  for_recording_tapes([&](Journal& journal) { journal.hold(carrier); });
}

void ControlFlowOp::end_run(std::span<Tensor> results) {
  for (Tensor& result : results) {
    if (!is_sole_holder(result)) result = dense_copy(result);
  }
}

const ControlFlow* control_flow_of(const Graph& graph, const TypedNode& node) {
  if (node.definition != &loop_definition() && node.definition != &branch_definition()) return nullptr;
  const Tensor& carrier = graph.values[node.inputs[0]].constant;
  return carrier.defined() ? &carried<ControlFlow>(carrier) : nullptr;
}

}  // namespace topcell
