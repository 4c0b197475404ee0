#include "runtime/ops/shape_checks.h"

#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

constexpr const char* operand_names[] = {"the input", "the target",       "the weight",           "pos_weight",
                                         "the bias",  "the running mean", "the running variance", "the mask"};

struct CheckShape {
  static constexpr const char* name = "check_shape";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{nothing};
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
};

}  // namespace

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

OpFamily shape_check_ops() { return {{}, primitives<op::CheckShape>()}; }

}  // namespace topcell
