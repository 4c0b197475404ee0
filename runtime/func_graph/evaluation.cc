#include "runtime/func_graph/evaluation.h"

#include <topcell/scopes.h>

#include "runtime/func_graph/literals.h"
#include "runtime/graph/control_flow.h"
#include "runtime/graph/tracer.h"
#include "runtime/io/limits.h"

namespace topcell::ir {
namespace {

const Tensor& as_tensor(const Argument& value, std::string_view what) {
  const auto* list = std::get_if<Tensors>(&value);
  if (list && list->size() == 1) return *list->begin();
  if (list) op::fail("{} must be one tensor, but is a tuple of {}", what, list->size());
  if (!std::holds_alternative<Tensor>(value)) op::fail("{} must be a tensor, such as float32[]{{1.0}}", what);
  return std::get<Tensor>(value);
}

Tensors as_tensors(const Argument& value, std::string_view what) {
  const auto* list = std::get_if<Tensors>(&value);
  return list ? *list : as_tensor(value, what);
}

}  // namespace

op::TensorType type_of(const Tensor& tensor) {
  return is_placeholder(tensor) ? tracer_of(tensor).type_of(tensor) : op::TensorType{tensor.dtype(), shaped(tensor)};
}

Evaluation::Evaluation(FuncGraph graph, bool infers, int depth)
    : graph_(std::move(graph)), infers_(infers), depth_(depth), values_(graph_.body().nodes.size()) {
  if (depth > limits::call_depth) op::fail("calls nest more than {} deep", limits::call_depth);
}

Tensors Evaluation::run(const Tensors& arguments) {
  if (const size_t count = graph_.parameters().size(); arguments.size() != count) {
    op::fail("@{} takes {} arguments, but is given {}", name_text(graph_.name()), count, arguments.size());
  }
  return run_on({arguments.begin(), arguments.end()});
}

Tensors Evaluation::run_on(std::vector<Argument> arguments) {
  // A value is freed after its last use. Inference reads the values afterwards, so it counts as one more use of each.
  std::vector<int32_t> uses(values_.size(), infers_ ? 1 : 0);
  ++uses[index_of(graph_.output())];
  for (const NodeId id : graph_.nodes()) {
    for (const FuncGraph::Argument& argument : graph_.node(id).arguments) ++uses[index_of(argument.node)];
  }
  for (size_t i = 0; i < arguments.size(); ++i) values_[index_of(graph_.parameters()[i])] = std::move(arguments[i]);
  for (const NodeId id : graph_.nodes()) {
    const Node& node = graph_.node(id);
    locating(graph_, id, [this, id] {
      values_[index_of(id)] = evaluate(id);
      if (const std::optional<Spec>& type = graph_.node(id).type) check_type(*type, value(id));
    });
    for (const FuncGraph::Argument& argument : node.arguments) {
      const size_t used = index_of(argument.node);
      --uses[used];
      if (uses[used] == 0) values_[used] = {};
    }
  }
  Tensors results;
  locating(graph_, graph_.output(), [&] { results = as_tensors(value(graph_.output()), "what a function returns"); });
  return results;
}

Argument Evaluation::evaluate(NodeId id) const {
  const Node& node = graph_.node(id);
  switch (node.kind) {
    case Kind::parameter: return value(id);
    case Kind::value: return std::visit([](const auto& held) { return Argument(held); }, node.value);
    case Kind::call: {
      Tensors results = call(node);
      if (results.size() == 1) return results[0];
      return results;
    }
    case Kind::item: {
      const Argument& tuple = value(node.arguments[0].node);
      const auto index = std::get<Scalar>(node.value).as<size_t>();
      const auto* items = std::get_if<Tensors>(&tuple);
      return items ? (*items)[index] : as_tensors(tuple, "what has items")[index];
    }
    case Kind::function: return {};
    case Kind::tuple: break;
  }
  Tensors tuple;
  for (const FuncGraph::Argument& item : node.arguments) tuple.push_back(as_tensor(value(item.node), "an item"));
  return tuple;
}

std::vector<Argument> Evaluation::values_for(const Binding& binding) const {
  std::vector<Argument> arguments;
  for (const std::optional<NodeId>& id : binding) arguments.push_back(id ? value(*id) : Argument());
  return arguments;
}

Tensors Evaluation::call(const Node& node) const {
  if (node.callee) {
    Evaluation inner(*node.callee, /*infers=*/false, depth_ + 1);
    return inner.run_on(values_for(ir::bind(node, *node.callee)));
  }
  if (node.op.starts_with(primitive_prefix)) return call_primitive(node);
  if (is_control_flow(node.op)) return call_control_flow(node);
  const OpEntry& op = op_named(node.op);
  const DefaultDType as_in_every_program(float32);
  return op.call(values_for(ir::bind(node, op)));
}

Tensors Evaluation::call_primitive(const Node& node) const {
  const PrimitiveCall bound = bind_primitive(graph_, node);
  if (!bound.definition) {
    op::fail("{} works on a closure or a buffer of the program that recorded it, so it can be neither run nor inferred",
             node.op);
  }
  PoolVector<const Tensor*> inputs;
  for (const NodeId input : bound.inputs) inputs.push_back(&as_tensor(value(input), "a primitive's input"));
  PoolVector<Tensor> results(bound.result_count);
  detail::execute({bound.definition, bound.attributes.data()}, op::Inputs(inputs), results);
  return Tensors(std::move(results));
}

Tensors Evaluation::apply(std::optional<NodeId> function, const Tensors& arguments) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `bind_control_flow` has checked both
  return Evaluation(*graph_.node(*function).callee, /*infers=*/false, depth_ + 1).run(arguments);
}

Tensors Evaluation::call_control_flow(const Node& node) const {
  const Binding given = bind_control_flow(graph_, node);
  const std::vector<Argument> values = values_for(given);
  const auto list = [&](size_t i, std::string_view what) { return given[i] ? as_tensors(values[i], what) : Tensors(); };
  const Tensors shared = list(3, "what the functions share");
  if (node.op == "cond") {
    const auto branch = [&](size_t i) { return [&, i](const Tensors& operands) { return apply(given[i], operands); }; };
    return cond(as_tensor(values[0], "the predicate"), branch(1), branch(2), shared, {});
  }

  const bool is_scan = node.op == "scan";
  const auto turn = [&](const Tensors& carry, const Tensors& entries) {
    const Tensors results = apply(given[is_scan ? 0 : 1], join(carry, entries, shared));
    const size_t carried = std::min(carry.size(), results.size());
    return Scanned{part_of(results, 0, carried), part_of(results, carried)};
  };
  Scanned last;
  if (is_scan) {
    const auto* reverse = std::get_if<Scalar>(&values[4]);
    if (given[4] && (!reverse || reverse->dtype() != boolean)) op::fail("reverse must be true or false");
    last = scan(turn, list(1, "init"), list(2, "a sequence"), {.reverse = reverse && reverse->as<bool>()}, {});
  } else {
    const auto condition = [&](const Tensors& carry) -> Tensor {
      const Argument flag = apply(given[0], join(carry, shared));
      return as_tensor(flag, "a condition");
    };
    last = while_loop_with_outputs(condition, turn, list(2, "init"));
  }
  return join(last.carry, last.outputs);
}

/// Fails if the value is known to differ from its declared type. Only inference takes a declared size as a fact. Any
/// other trace makes a graph that would not check the size, so it must not rely on it.
void Evaluation::check_type(const Spec& type, const Argument& value) {
  const op::TensorType actual = type_of(as_tensor(value, "what has a type"));
  const bool has_dtype_and_rank = actual.dtype == type.dtype() && actual.shape.rank() == std::ssize(type.dims());
  if (!has_dtype_and_rank) op::fail("the tensor is declared as {}, but is {}", type_text(type), actual);
  for (int dim = 0; dim < actual.shape.rank(); ++dim) {
    const Spec::Dim& declared = type.dims()[dim];
    const op::Size size = actual.shape[dim];
    const bool is_named = !declared.symbol.empty();
    if (!is_named && declared.size == unknown) continue;
    // A symbol stands for the first size that it is matched with.
    op::Size wanted = declared.size;
    if (is_named) wanted = symbols_.try_emplace(declared.symbol, size).first->second;
    const op::Size equal = same(wanted, size).bit;
    if (SizeEmitter* emitter = equal.emitter()) {
      // The answer is itself a symbol, so the sizes may be equal.
      if (infers_ && emitter->is_opaque(size)) emitter->assume_same(size, wanted);
      continue;
    }
    if (equal.raw() != 0) continue;
    const std::string where = is_named ? ", where " + name_text(declared.symbol) + " is " + op::to_text(wanted) : "";
    op::fail("the tensor is declared as {}{}, but is {}", type_text(type), where, actual);
  }
}

}  // namespace topcell::ir

namespace topcell {

Tensors FuncGraph::operator()(const Tensors& arguments) const { return ir::Evaluation(*this).run(arguments); }

}  // namespace topcell
