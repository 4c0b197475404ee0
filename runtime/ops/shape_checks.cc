#include "runtime/ops/shape_checks.h"

#include <topcell/ops/views.h>

#include "kernels/families/gather.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

constexpr const char* operand_names[] = {
    "the input",        "the target",           "the weight", "pos_weight", "the bias",
    "the running mean", "the running variance", "the mask",   "the source", "the variance",
    "repeats",          "a list of lengths"};

constexpr const char* demand_rules[] = {
    "the input and the target must lie between 0 and 1",
    "the variance must not be negative",
    "repeats must not be negative",
    "the input and minlength must not be negative",
    "output_size must not be negative",
    "q must lie between 0 and 1",
    "needs at least one element along each dimension that it works on",
    "needs more than one value for each channel of a sample",
    "the source must have an element for each true one of the mask",
    "the index and the source must have one rank",
    "both operands must have size 3 along dim",
    "the input's channels and those that the weight takes must match",
    "the padding leaves nothing of the result",
    "the channels must be divisible by the square of the factor",
    "the height and the width must be divisible by the factor",
    "the grid must have the input's batch size, and a last size of 2 for images or 3 for volumes",
    "each input length must lie between 0 and the number of frames",
    "the target lengths must not be negative, and must fit the rows of the targets or add up to their number",
    "each target and the blank must be one of the classes",
};
static_assert(std::ssize(demand_rules) == static_cast<int>(Demand::class_labels) + 1);

struct CheckShape {
  static constexpr const char* name = "check_shape";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};
  int operand = 0;
  bool may_lead = false;
  bool may_broadcast = false;

  void attributes(Fields& f) { f("operand", operand)("may_lead", may_lead)("may_broadcast", may_broadcast); }
  TensorType infer(Shaped x, Values sizes) const {
    require(operand >= 0 && operand < std::ssize(operand_names), "there is no operand {}", operand);
    const char* what = operand_names[operand];
    if (may_broadcast) {
      require_broadcasts(x, sizes, what);
      return {x.dtype, x};
    }
    const std::string_view rule =
        may_lead ? "{}, of shape {}, must end with {}" : "{}, of shape {}, must have shape {}";
    require(may_lead ? x.rank() >= sizes.count() : x.rank() == sizes.count(), rule, what, x, sizes);
    for (int64_t back = 1; back <= sizes.count(); ++back) require(same(x[-back], sizes[-back]), rule, what, x, sizes);
    return {x.dtype, x};
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& /*sizes*/) const { return alias(x); }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const { g.give(x, dy); }
  Batched batch(const Batch& b) const {
    if (may_lead) return stacking(*this, b);
    const int added = static_cast<int>(b[1].numel()) - b.rank(0);
    return without_leading(call(*this, b.stacked(0, b.rank(0) + added), stack_shape(b, b[1])), added);
  }
};

struct CheckElements {
  static constexpr const char* name = "check_elements";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};
  int rule = 0;

  void attributes(Fields& f) { f("rule", rule); }
  TensorType infer(Shaped x, Shaped holds) const {
    require(rule >= 0 && rule < std::ssize(demand_rules), "there is no rule {}", rule);
    require(holds.dtype == boolean, "the condition must be bool, not {}", holds.dtype);
    return {x.dtype, x};
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& holds) const {
    require(ErrorKind::shape, kernels::count_true(dense(holds).data<bool>(), holds.numel()) == holds.numel(),
            demand_rules[rule]);
    return alias(x);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*holds*/) const { g.give(x, dy); }
  Batched batch(const Batch& b) const { return call(*this, b.stacked(0), b[1]); }
};

}  // namespace

Tensor provided(const Tensor& operand, const Tensor& holds, Demand demand) {
  return call(CheckElements{static_cast<int>(demand)}, operand, holds);
}

Tensor with_shape(const Tensor& operand, const Sizes& shape, Checked what) {
  return call(CheckShape{.operand = static_cast<int>(what)}, operand, shape.tensor());
}

Tensor ending_with(const Tensor& operand, const Sizes& sizes, Checked what) {
  return call(CheckShape{.operand = static_cast<int>(what), .may_lead = true}, operand, sizes.tensor());
}

Tensor broadcasting_to(const Tensor& operand, const Sizes& shape, Checked what) {
  return call(CheckShape{.operand = static_cast<int>(what), .may_broadcast = true}, operand, shape.tensor());
}

Tensor along_dim(const Tensor& operand, const Tensor& input, int dim, Checked what) {
  require(operand.dtype() == input.dtype(), "{} must be {} as the input is, not {}; convert it with to()",
          operand_names[static_cast<int>(what)], input.dtype(), operand.dtype());
  const Tensor line = with_shape(operand, {size_of(input, dim)}, what);
  return unsqueeze_dims(line, {DimSet::all(input.rank()).bits ^ 1U << dim});
}

}  // namespace op

OpFamily shape_check_ops() { return {{}, primitives<op::CheckShape, op::CheckElements>()}; }

}  // namespace topcell
