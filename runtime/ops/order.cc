#include <topcell/ops/gathers.h>
#include <topcell/ops/order.h>
#include <topcell/ops/views.h>

#include "kernels/families/sort.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// The positions of the `count` largest or smallest along `dim`, the most extreme first.
struct Ranking {
  static constexpr const char* name = "ranking";
  static constexpr bool differentiable = false;
  int dim = 0;
  bool largest = false;

  void attributes(Fields& f) { f("dim", dim)("largest", largest); }
  TensorType infer(Shaped x, Values count) const {
    require(count.count() == 1, "k must be one number");
    require(dim == wrap_dim(dim, x.rank()), "dim {} must count from the front", dim);
    const Size length = x.rank() == 0 ? 1 : x[dim];
    require(count[0] >= 0 && count[0] <= length, "cannot choose {} of {} elements", count[0], length);
    Shape shape = x;
    if (x.rank() != 0) shape[dim] = count[0];
    return {int64, shape};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& /*count*/) const {
    kernels::arg_sort(largest, mutable_data<int64_t>(out), x.body().data, lines_of(x, dim), lines_of(out, dim).length);
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

/// The position of the largest or the smallest along `dim`, which is kept. Unlike in a `Ranking`, NaN is both.
struct ArgExtreme {
  static constexpr const char* name = "arg_extreme";
  static constexpr bool differentiable = false;
  int dim = 0;
  bool largest = false;

  void attributes(Fields& f) { f("dim", dim)("largest", largest); }
  TensorType infer(Shaped x) const {
    const int64_t one = 1;
    return Ranking{dim}.infer(x, {{&one, 1}});
  }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::arg_extreme(largest, mutable_data<int64_t>(out), x.body().data, lines_of(x, dim));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

Tensor without(const Tensor& kept, int64_t dim) { return squeeze_dims(kept, DimSet::of(dim, kept.rank())); }

template <bool largest>
Tensor position_of_extreme(const Input& input, std::optional<int64_t> dim, bool keepdim) {
  return public_op(largest ? "argmax" : "argmin", input).with(dim, keepdim).run([&] {
    require(ErrorKind::dtype, input->dtype() != boolean, "is not defined for bool");
    if (!dim) {
      const Tensor position = without(call(ArgExtreme{0, largest}, flatten(input)), 0);
      return keepdim ? unsqueeze_dims(position, DimSet::all(input->rank())) : position;
    }
    const Tensor positions = call(ArgExtreme{wrap_dim(*dim, input->rank()), largest}, *input);
    return keepdim ? positions : without(positions, *dim);
  });
}

template <bool largest>
ValuesAndIndices extreme_along(const Input& input, int64_t dim, bool keepdim) {
  return public_op(largest ? "max" : "min", input, dim).with(keepdim).run([&]() -> ValuesAndIndices {
    const Tensor positions = call(ArgExtreme{wrap_dim(dim, input->rank()), largest}, *input);
    const Tensor values = gather(input, dim, positions);
    if (keepdim) return {values, positions};
    return {without(values, dim), without(positions, dim)};
  });
}

template <bool largest>
Tensors call_position_of_extreme(const Arguments& a) {
  return position_of_extreme<largest>(a.tensor(0), optional_dim_in(a, 1), a.flag(2));
}

template <bool largest>
Tensors call_extreme(const Arguments& a) {
  if (a.has(1)) return both(extreme_along<largest>(a.tensor(0), a.integer(1), a.flag(2)));
  if (a.flag(2)) fail("keepdim needs a dim");
  return largest ? max(a.tensor(0)) : min(a.tensor(0));
}

}  // namespace
}  // namespace op

using namespace op;

Tensor argmax(Input input, std::optional<int64_t> dim, bool keepdim) {
  return position_of_extreme<true>(input, dim, keepdim);
}

Tensor argmin(Input input, std::optional<int64_t> dim, bool keepdim) {
  return position_of_extreme<false>(input, dim, keepdim);
}

ValuesAndIndices max(Input input, detail::AnyInt dim, bool keepdim) { return extreme_along<true>(input, dim, keepdim); }
ValuesAndIndices min(Input input, detail::AnyInt dim, bool keepdim) {
  return extreme_along<false>(input, dim, keepdim);
}

Tensor argsort(Input input, int64_t dim, SortOptions options) {
  return public_op("argsort", input, dim).with(options.descending).run([&] {
    return call(Ranking{wrap_dim(dim, input->rank()), options.descending}, *input, size_of(input, dim));
  });
}

ValuesAndIndices sort(Input input, int64_t dim, SortOptions options) {
  return public_op("sort", input, dim).with(options.descending).run([&]() -> ValuesAndIndices {
    const Tensor positions = argsort(input, dim, options);
    return {gather(input, dim, positions), positions};
  });
}

ValuesAndIndices topk(Input input, Integer k, int64_t dim, TopkOptions options) {
  return public_op("topk", input, k, dim).with(options.largest).run([&]() -> ValuesAndIndices {
    const Tensor positions = call(Ranking{wrap_dim(dim, input->rank()), options.largest}, *input, Sizes::joined(&k, 1));
    return {gather(input, dim, positions), positions};
  });
}

OpFamily order_ops() {
  using A = const Arguments&;
  return {
      {{"argmax", "input, dim, keepdim", call_position_of_extreme<true>},
       {"argmin", "input, dim, keepdim", call_position_of_extreme<false>},
       {"max", "input, dim, keepdim", call_extreme<true>},
       {"min", "input, dim, keepdim", call_extreme<false>},
       {"argsort", "input, dim, descending",
        [](A a) -> Tensors { return argsort(a.tensor(0), a.integer(1, -1), {a.flag(2)}); }},
       {"sort", "input, dim, descending", [](A a) { return both(sort(a.tensor(0), a.integer(1, -1), {a.flag(2)})); }},
       {"topk", "input, k, dim, largest",
        [](A a) { return both(topk(a.tensor(0), a.index(1), a.integer(2, -1), {a.flag(3, true)})); }}},
      primitives<Ranking, ArgExtreme>()};
}

}  // namespace topcell
