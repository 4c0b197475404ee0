#include <cmath>

#include "grad/passes/passes.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/shapes/attributes.h"

namespace topcell::passes {
namespace {

class Simplifier {
 public:
  explicit Simplifier(Graph& graph) : graph_(graph), makers_(makers_in(graph)), may_write_(graph.has_effects()) {}

  /// Gives the value that the node's result equals.
  ValueId operator()(TypedNode& node) const {
    if (node.result_count != 1 || node.inputs.empty()) return node.first_result;
    if (node.definition->elementwise) skip_expansions(node);
    if (node.definition == reshape_ && made_by(node.inputs[0], reshape_) && !may_write_) {
      node.inputs[0] = makers_[node.inputs[0]]->inputs[0];
    }
    if (node.definition == permute_ && made_by(node.inputs[0], permute_)) join_permutations(node);
    const ValueId same = equal_input(node);
    return graph_.same_type(same, node.first_result) ? same : node.first_result;
  }

 private:
  bool made_by(ValueId value, const detail::Definition* definition) const {
    return makers_[value] && makers_[value]->definition == definition;
  }

  /// Whether every element of a floating constant is `number`, with its sign.
  bool is_all(ValueId value, double number) const {
    const Tensor& constant = graph_.values[value].constant;
    if (!constant.defined() || !is_floating(constant.dtype()) || constant.numel() > 64) return false;
    return std::ranges::all_of(constant.to_vector<double>(), [&](double element) {
      return element == number && std::signbit(element) == std::signbit(number);
    });
  }

  static Ints order_of(const TypedNode& permute) { return std::get<Ints>(attribute_of(permute.primitive(), "order")); }

  void join_permutations(TypedNode& second) const {
    const TypedNode& first = *makers_[second.inputs[0]];
    const Ints first_order = order_of(first);
    Ints order = order_of(second);
    for (size_t dim = 0; dim < graph_.shape_of(second.first_result).size(); ++dim) order[dim] = first_order[order[dim]];
    set_attribute(*permute_, second.attributes, {"order", order});
    second.inputs[0] = first.inputs[0];
  }

  /// An elementwise op broadcasts by itself, so long as another input gives the result its shape.
  void skip_expansions(TypedNode& node) const {
    const int32_t shape = graph_.values[node.first_result].shape;
    for (ValueId& input : node.inputs) {
      const auto gives_shape = [&](const ValueId& other) {
        return &other != &input && graph_.values[other].shape == shape;
      };
      if (made_by(input, expand_) && std::ranges::any_of(node.inputs, gives_shape)) input = makers_[input]->inputs[0];
    }
  }

  /// An input that the result equals, if their types turn out to be the same.
  ValueId equal_input(const TypedNode& node) const {
    const detail::Definition* op = node.definition;
    const ValueId first = node.inputs.front();
    const ValueId last = node.inputs.back();
    if (op == reshape_ || op == expand_ || op == flatten_ || op == sum_to_ || op == cast_) return first;
    if (op == permute_ && std::ranges::is_sorted(order_of(node))) return first;
    // The rest make a copy, which a later write would tell from its source.
    if (may_write_) return node.first_result;
    // A kernel's result is contiguous and its own already.
    if (op == clone_ && makers_[first] && !makers_[first]->definition->produce) return first;
    if (op == neg_ && made_by(first, neg_)) return makers_[first]->inputs[0];
    // x + 0 is not x for x = -0.
    if (((op == mul_ || op == div_) && is_all(last, 1)) || (op == add_ && is_all(last, -0.0)) ||
        (op == sub_ && is_all(last, 0))) {
      return first;
    }
    return (op == mul_ && is_all(first, 1)) || (op == add_ && is_all(first, -0.0)) ? last : node.first_result;
  }

  Graph& graph_;
  std::vector<const TypedNode*> makers_;
  bool may_write_;
  const detail::Definition* add_ = find_primitive("add");
  const detail::Definition* sub_ = find_primitive("sub");
  const detail::Definition* mul_ = find_primitive("mul");
  const detail::Definition* div_ = find_primitive("div");
  const detail::Definition* neg_ = find_primitive("neg");
  const detail::Definition* clone_ = find_primitive("clone");
  const detail::Definition* cast_ = find_primitive("to");
  const detail::Definition* reshape_ = find_primitive("reshape");
  const detail::Definition* flatten_ = find_primitive("flatten");
  const detail::Definition* expand_ = find_primitive("expand");
  const detail::Definition* permute_ = find_primitive("permute");
  const detail::Definition* sum_to_ = find_primitive("sum_to_size");
};

}  // namespace

void simplify_algebra(Graph& graph) { rewrite(graph, Simplifier(graph)); }

}  // namespace topcell::passes
