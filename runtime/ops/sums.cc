#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/op_table.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/overrides.h"
#include "runtime/storage.h"

namespace topcell {
namespace op {
namespace {

struct Sum {
  static constexpr const char* name = "sum";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  DimSet dims;
  bool keepdim = false;

  void attributes(Fields& f) { f("dims", dims)("keepdim", keepdim); }
  TensorType infer(Shaped x) const { return {x.dtype, reduced_shape(x, dims, keepdim)}; }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::reduce(kernels::Reduction::sum, out.body().data, view_of(x), dims.bits & DimSet::all(x.rank()).bits);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, expand(keepdim || dy.rank() == 0 ? dy : unsqueeze_dims(dy, dims), shape_of(x)));
  }
};

/// Decides at run time what a broadcast did. If it did nothing, the result is a view.
struct SumTo {
  static constexpr const char* name = "sum_to_size";
  static constexpr std::array keeps{nothing};
  bool only_check = false;

  void attributes(Fields& f) { f("only_check", only_check); }
  TensorType infer(Shaped x, Values sizes) const {
    if (only_check) require_same(x, sizes, "the shapes of a gradient and its input");
    require_broadcasts(sizes, x, "the result");
    return {x.dtype, sizes};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*sizes*/) const {
    int64_t sizes[max_rank];
    for (int dim = 0; dim < type.shape.rank(); ++dim) sizes[dim] = type.shape[dim].raw();
    const unsigned dims = broadcast_dims(sizes_of(x), {sizes, size_t(type.shape.rank())}).bits;
    if (dims == 0) return alias(x);
    if (x.dtype() == float16 || x.dtype() == bfloat16) fail("{} is stored and cast only", x.dtype());
    Tensor out = empty(type);
    if (out.numel() != 0) kernels::reduce(kernels::Reduction::sum, out.body().data, view_of(x), dims);
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const {
    g.give(x, expand(dy, shape_of(x)));
  }
};

}  // namespace

Tensor fit_gradient(const Tensor& gradient, const Tensor& shape, bool may_broadcast) {
  return call(SumTo{!may_broadcast}, gradient, shape);
}

DimSet broadcast_dims(std::span<const int64_t> to, std::span<const int64_t> from) {
  const size_t added = to.size() - from.size();
  DimSet dims;
  for (size_t dim = 0; dim < to.size(); ++dim) {
    if (dim < added || from[dim - added] != to[dim]) dims.bits |= 1U << dim;
  }
  return dims;
}

Shape reduced_shape(const Shaped& input, DimSet dims, bool keepdim) {
  Shape shape;
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (keepdim || !dims.has(dim)) shape.push_back(dims.has(dim) ? 1 : input[dim]);
  }
  return shape;
}

kernels::Lines lines_of(const Tensor& tensor, int dim) {
  kernels::Lines lines{tensor.dtype(), 1, 1, 1};
  for (int d = 0; d < tensor.rank(); ++d) {
    (d < dim ? lines.outer : d == dim ? lines.length : lines.inner) *= tensor.body().sizes[d];
  }
  return lines;
}

}  // namespace op

using namespace op;

Tensor sum(Input input, const Ints& dims, bool keepdim) {
  const Call scope("sum", input, dims);
  if (is_overridden(scope)) return redirect(scope, input, dims, keepdim);
  const Sum op{reduced_dims(dims, input->rank()), keepdim};
  return is_floating(input->dtype()) ? call(op, *input) : call(op, promoted(*input, int64));
}

Tensor mean(Input input, const Ints& dims, bool keepdim) {
  const Call scope("mean", input, dims);
  if (is_overridden(scope)) return redirect(scope, input, dims, keepdim);
  require_floating(input->dtype());
  const Tensor total = sum(input, dims, keepdim);
  return total / size_of(input, dims);
}

Tensor sum_to_size(Input input, const Sizes& shape) {
  const Call scope("sum_to_size", input, shape);
  if (is_overridden(scope)) return redirect(scope, input, shape);
  return call(SumTo{}, promoted(*input, is_floating(input->dtype()) ? input->dtype() : int64), shape.tensor());
}

Tensor Tensor::sum(const Ints& dims, bool keepdim, Location at) const {
  return topcell::sum({*this, at}, dims, keepdim);
}

Tensor Tensor::mean(const Ints& dims, bool keepdim, Location at) const {
  return topcell::mean({*this, at}, dims, keepdim);
}

OpFamily sum_ops() {
  return {{reduction_entry<sum>("sum"),
           reduction_entry<mean>("mean"),
           {"sum_to_size", "input, shape",
            [](const Arguments& a) -> Tensors { return sum_to_size(a.tensor(0), a.sizes(1)); }}},
          primitives<Sum, SumTo>()};
}

}  // namespace topcell
