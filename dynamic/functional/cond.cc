// See Note [Control flow].

#include "dynamic/functional/mapped_branches.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/graph/graph_types.h"
#include "runtime/modes/observer.h"
#include "runtime/ops/batching.h"

namespace topcell {
namespace op {
namespace {

struct BranchOp : ControlFlowOp {
  static constexpr const char* name = "branch";
  static constexpr std::array<uint16_t, 1> keeps{everything & ~result};
  static constexpr int first_captured = 2;

  int result_count() const { return static_cast<int>(flow().graphs[0].outputs.size()); }

  void infer(std::span<TensorType> types, Unread /*carrier*/, Shaped /*predicate*/, ShapedList captured) const {
    const auto sizes_at = [&](size_t i) { return captured[i]; };
    const Graph &first = flow().graphs[0], &second = flow().graphs[1];
    const SizeVector first_symbols = symbols_of(first, sizes_at), second_symbols = symbols_of(second, sizes_at);
    for (size_t k = 0; k < types.size(); ++k) {
      types[k] = type_of(first, first.outputs[k], first_symbols);
      const Shape other = type_of(second, second.outputs[k], second_symbols).shape;
      for (int dim = 0; dim < other.rank(); ++dim) {
        Size& size = types[k].shape[dim];
        if (size.emitter() != other[dim].emitter() || size.raw() != other[dim].raw()) size = from_data;
      }
    }
  }

  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, Inputs in) const {
    begin_run(in[0]);
    const Pause pause;
    const size_t taken = *static_cast<const bool*>(in[1].body().data) ? 0 : 1;
    PoolVector<Tensor> arguments;
    for (size_t i = 0; i < flow().graphs[taken].parameters.size(); ++i) arguments.push_back(in[first_captured + i]);
    std::ranges::move(flow().runners[taken].run(std::move(arguments)), results.begin());
    end_run(results);
  }

  void gradient(GradBuilder& g) const {
    const Unaudited is_no_users_rule;
    std::vector<bool> reached;
    Tensors seeds;
    for (int k = 0; k < result_count(); ++k) {
      reached.push_back(g.is_reached(k));
      seeds.push_back(reached[k] ? g.seed(k) : Tensor());
    }
    const std::vector<bool> in_first = parameters_reached(flow().graphs[0], reached);
    std::vector<bool> wanted = parameters_reached(flow().graphs[1], reached);
    Tensors captured;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Value input = g.input(first_captured + static_cast<int>(i));
      wanted[i] = (wanted[i] || (i < in_first.size() && in_first[i])) && g.wants(input);
      captured.push_back(input);
    }
    const auto through = [&](const Graph& graph) {
      return [&](const Tensors& inputs) { return pull_back_through(as_ops(graph), inputs, wanted, seeds); };
    };
    const Tensors gradients = cond(g.input(1), through(flow().graphs[0]), through(flow().graphs[1]), captured);
    give_gradients(g, first_captured, wanted, gradients);
  }

  /// If the elements may take different branches, the loop runs for each only its own.
  Batched batch(const Batch& b) const {
    if (b.is_mapped(1)) return {};
    Tensors captured;
    std::vector<bool> stacks;
    for (size_t i = first_captured; i < b.size(); ++i) {
      captured.push_back(b[i]);
      stacks.push_back(b.is_mapped(i));
    }
    const auto mapping = [&](const Graph& graph) {
      return [&](const Tensors& inputs) { return call_mapped(b.level(), as_ops(graph), inputs, stacks); };
    };
    return cond(b[1], mapping(flow().graphs[0]), mapping(flow().graphs[1]), captured);
  }
};

void require_alike(const Graph& first, const Graph& second) {
  if (first.outputs.size() != second.outputs.size()) {
    fail("the functions must give as many tensors, but give {} and {}", first.outputs.size(), second.outputs.size());
  }
  for (size_t k = 0; k < first.outputs.size(); ++k) {
    const TensorType a = type_of(first, first.outputs[k], {}), b = type_of(second, second.outputs[k], {});
    if (a.dtype == b.dtype && a.shape.rank() == b.shape.rank()) continue;
    fail("result {} of the functions must have one dtype and one rank, but is {} of rank {} and {} of rank {}", k,
         a.dtype, a.shape.rank(), b.dtype, b.shape.rank());
  }
}

}  // namespace
}  // namespace op

const detail::Definition& branch_definition() { return detail::definition<op::BranchOp>; }

Tensors cond(const Tensor& predicate, const ListFunction& if_true, const ListFunction& if_false,
             const Tensors& operands, Location at) {
  const op::Call call("cond", at, predicate);
  if (!thread_state.tracer && is_mapped(resolved(predicate))) {
    return mapped_cond(as_flag(predicate), if_true, if_false, operands);
  }
  if (!thread_state.tracer) return call_users(is_true(predicate) ? if_true : if_false, operands);

  const Tensor flag = as_flag(predicate);
  ControlFlow flow{ControlFlow::Kind::cond, {}};
  Tensors captured;
  for (const ListFunction* function : {&if_true, &if_false}) {
    const auto on_operands = [&](const Tensors& /*none*/) { return call_users(*function, operands); };
    flow.graphs.push_back(trace_subgraph(on_operands, {}, captured));
  }
  op::require_alike(flow.graphs[0], flow.graphs[1]);
  return call_flow<op::BranchOp>(std::move(flow), join(flag, captured));
}

}  // namespace topcell
