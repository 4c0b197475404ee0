#include "dynamic/functional/forward_rules.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/views.h>

#include "dynamic/functional/mapper.h"
#include "dynamic/functional/subgraphs.h"
#include "grad/backward_pass.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace {

Tensor plus(const Tensor& total, const Tensor& term) { return total.defined() ? total + term : term; }

/// As a set of `op::input(i)`.
uint16_t inputs_that_change(const Tensors& tangents) {
  uint16_t set = op::nothing;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (tangents.begin()[i].defined()) set |= op::input(i);
  }
  return set;
}

Tensors by_linearity(detail::Primitive op, op::Inputs inputs, size_t result_count, const Tensors& tangents) {
  PoolVector<Tensor> totals(result_count);
  uint16_t waiting = inputs_that_change(tangents);
  for (const uint16_t set : op.definition->linear_in) {
    if (!(set & waiting)) continue;
    Tensors operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!(set & op::input(i))) {
        operands.push_back(inputs[i]);
      } else if ((waiting & op::input(i)) && tangents[i].defined()) {
        operands.push_back(tangents[i]);
      } else {
        operands.push_back(op::expanded_zeros(inputs[i].dtype(), shape_of(inputs[i])));
      }
    }
    waiting &= ~set;
    const Tensors terms = execute_on(op, operands, result_count);
    for (size_t k = 0; k < result_count; ++k) totals[k] = plus(totals[k], terms[k]);
  }
  return Tensors(std::move(totals));
}

/// Asks the gradient rule of an elementwise op for one input alone.
class OneSlope final : public op::GradBuilder {
 public:
  OneSlope(detail::Primitive op, op::Inputs inputs, const Tensor& result, int asked, const Tensor& tangent)
      : inputs_(inputs), result_(result), asked_(asked), tangent_(tangent) {
    op.definition->gradient(op.attributes, *this);
  }

  /// Empty if the input has no rule, and undefined if its slope is 0.
  std::optional<Tensor> given;

 private:
  bool wants(Value input) const override { return input.position() == asked_; }
  void give(Value input, Tensor gradient) override {
    if (wants(input)) given = std::move(gradient);
  }
  void give_product(Value /*input*/, Tensor /*left*/, Tensor /*right*/) override {}
  Tensor take_total(Value /*input*/) override { return {}; }
  int input_count() const override { return static_cast<int>(inputs_.size()); }
  const Tensor& seed(int /*k*/) override { return tangent_; }
  bool is_reached(int /*k*/) const override { return true; }
  void leave_unreached(Value input) override { give(input, {}); }
  bool is_recorded() const override { return true; }
  const Tensor& tensor_at(int position) override { return at(position); }
  Tensor shape_at(int position) override { return shape_of(at(position)); }
  DType dtype_at(int position) const override { return at(position).dtype(); }
  int rank_at(int position) const override { return at(position).rank(); }

  const Tensor& at(int position) const { return position < input_count() ? inputs_[position] : result_; }

  op::Inputs inputs_;
  const Tensor& result_;
  int asked_;
  const Tensor& tangent_;
};

/// Empty if an input that changes has no rule.
std::optional<Tensor> by_slopes(detail::Primitive op, op::Inputs inputs, const Tensor& result,
                                const Tensors& tangents) {
  Tensor total;
  bool may_be_smaller = false;  // an input that adds no term may have broadcast the result
  for (int i = 0; i < std::ssize(tangents); ++i) {
    const Tensor& tangent = tangents.begin()[i];
    const std::optional<Tensor> term = tangent.defined() ? OneSlope(op, inputs, result, i, tangent).given : Tensor();
    if (!term) return {};
    if (term->defined()) total = plus(total, *term);
    may_be_smaller |= !term->defined() && inputs[i].rank() != 0;
  }
  return total.defined() && may_be_smaller ? expand(total, shape_of(result)) : total;
}

/// Any seed would do for a rule that is linear in it. But a user's code may stop early, or skip its work, on zeros,
/// and may clip a seed that is not small. A seed's fourth power is still a normal `float32`, for a norm's derivatives.
Tensor probe_for(const detail::Definition& definition, const Tensor& result) {
  const Pause pause;
  const bool is_users = definition.has_effect || !is_built_in(definition);
  const double small = result.dtype() == float16 ? 0x1p-14 : 0x1p-30;
  return expand(scalar(is_users ? small : 0, {result.dtype()}), shape_of(result));
}

Tensors by_transposition(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results,
                         const Tensors& tangents) {
  Journal journal({});
  Request request;
  Tensors directions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // One tensor may be two inputs.
    if (!tangents[i].defined() || journal.find(inputs[i]) != IdMap::absent) continue;
    journal.watch(inputs[i]);
    request.wrt.push_back(journal.find(inputs[i]));
    directions.push_back(tangents[i]);
  }
  journal.record(op, inputs, results);
  Tensors probes;
  for (const Tensor& result : results) {
    if (!is_differentiable(result.dtype())) continue;
    request.outputs.push_back({journal.find(result), true});
    probes.push_back(probe_for(*op.definition, result));
  }

  const auto gradient_rule = [&](const Tensors& seeds) {
    PoolVector<Tensor> given(seeds.begin(), seeds.end());
    return Tensors(interpret(journal, request, given, true, true));
  };
  const OverrideScope true_rules(nullptr);
  const Tensors changes = pull_back_through(gradient_rule, probes, std::vector<bool>(probes.size(), true), directions);
  Tensors by_result;
  const Tensor* next = changes.begin();
  for (const Tensor& result : results) by_result.push_back(is_differentiable(result.dtype()) ? *next++ : Tensor());
  return by_result;
}

}  // namespace

Tensors push_forward(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results,
                     const Tensors& tangents) {
  const auto [first_set, second_set] = op.definition->linear_in;
  if (!(inputs_that_change(tangents) & ~(first_set | second_set))) {
    return by_linearity(op, inputs, results.size(), tangents);
  }
  if (op.definition->elementwise && is_floating(inputs[inputs.size() - 1].dtype())) {
    if (const std::optional<Tensor> tangent = by_slopes(op, inputs, results[0], tangents)) return *tangent;
  }
  return by_transposition(op, inputs, results, tangents);
}

}  // namespace topcell
