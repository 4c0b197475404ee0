// A scatter flattens its input, and finds the position of each source in that vector.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/scatters.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/families/scatter.h"
#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/resizing.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

void require_scatter(const Shaped& x, const Shaped& positions, const Shaped& sources) {
  require(x.rank() == 1 && positions.rank() == 1 && positions.dtype == int64, "needs a vector, and one of positions");
  require_same(x.dtype, sources.dtype, "the input and the source");
  require_same(positions, sources, "the shapes of the positions and the sources");
}

kernels::Positions positions_within(const Tensor& positions, const Tensor& x) {
  const kernels::Positions list(positions.data<int64_t>(), positions.numel());
  require(ErrorKind::index, kernels::all_below(list, x.numel()), "a position is out of range for size {}", x.numel());
  return list;
}

/// A vector with one value at the positions.
Tensor filled_at(const Tensor& x, const Tensor& positions, Scalar value) {
  return update_entries(x, 0, positions, expand(scalar(value, {x.dtype()}), shape_of(positions)), false);
}

/// Whether each of `size` entries is among the positions.
Tensor named_by(const Tensor& positions, const Tensor& size) {
  return filled_at(expanded_zeros(boolean, {size}), positions, true);
}

/// The largest or the smallest of the sources at each position of `x`.
struct ScatterExtreme {
  static constexpr const char* name = "scatter_extreme";
  bool largest = false;
  bool include_self = false;

  void attributes(Fields& f) { f("largest", largest)("include_self", include_self); }
  TensorType infer(Shaped x, Shaped positions, Shaped sources) const {
    require_scatter(x, positions, sources);
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& positions, const Tensor& sources) const {
    kernels::copy(view_of(out), view_of(x));
    if (!include_self) write_entries(out, 0, positions, sources, false);
    kernels::scatter_extremes(x.dtype(), largest, out.body().data, sources.body().data, positions_within(positions, x));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value positions, Value sources) const {
    const auto ties = [](const Tensor& a, const Tensor& best) { return (a == best) | isnan(a); };
    const Tensor stays = include_self ? ties(x, g.result()) : ~named_by(positions, size_of(x));
    const Tensor wins = ties(sources, select_entries(g.result(), 0, positions));
    const Tensor share = dy / update_entries(to(stays, int64), 0, positions, to(wins, int64), true);
    g.wrt(x, [&] { return where(stays, share, 0); });
    g.wrt(sources, [&] { return where(wins, select_entries(share, 0, positions), 0); });
  }
};

/// Each source in turn replaces the y at its position by a y + b. It gives the last state, and the y that each source
/// met. Its gradient is the same op in the other direction, so that of a product never divides.
struct ScatterRecurrence {
  static constexpr const char* name = "scatter_recurrence";
  static constexpr std::array<uint16_t, 1> keeps{input(1) | input(2) | result};
  bool from_end = false;

  void attributes(Fields& f) { f("from_end", from_end); }
  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, Shaped start, Shaped positions, Shaped a, Shaped b) const {
    require_scatter(start, positions, a);
    require_scatter(start, positions, b);
    types[0] = {start.dtype, start};
    types[1] = {a.dtype, a};
  }
  void compute(std::span<Tensor> out, const Tensor& start, const Tensor& positions, const Tensor& a,
               const Tensor& b) const {
    const kernels::Positions list = positions_within(positions, start);
    kernels::copy(view_of(out[0]), view_of(start));
    kernels::scatter_recurrence(start.dtype(), from_end, out[0].body().data, out[1].body().data, a.body().data,
                                b.body().data, list);
  }
  void gradient(GradBuilder& g) const {
    const Tensors back = call(ScatterRecurrence{!from_end}, g.seed(0), g.input(1), g.input(2), g.seed(1));
    g.give(g.input(0), back[0]);
    g.wrt(g.input(2), [&] { return back[1] * g.result(1); });
    g.give(g.input(3), back[1]);
  }
};

/// The position in the flattened input of each element that `index` names, as a vector.
Tensor scatter_positions(const Tensor& input, int64_t dim, const Tensor& index) {
  return flatten(gather(reshape(arange(size_of(input)), shape_of(input)), dim, index));
}

/// The elements of `src` for which `index` has one, as a vector. As in PyTorch, an empty index fits anything, and a 0-d
/// tensor counts as 1-d.
Tensor scatter_sources(const Tensor& src, const Tensor& index) {
  if (src.rank() != index.rank()) {
    const Tensor count = size_of(index);
    const bool ranks_fit = std::max(src.rank(), index.rank()) == 1;
    return narrow(flatten(ranks_fit ? src : provided(src, count == 0, Demand::empty_index)), 0, 0, count);
  }
  Tensor used = src;
  for (int dim = 0; dim < src.rank(); ++dim) used = slice(used, dim, 0, size_of(index, dim));
  return flatten(with_shape(used, shape_of(index), Checked::source));
}

Tensor scattered_means(const Tensor& sums, const Tensor& positions, bool include_self) {
  const Tensor own = expand(scalar(int{include_self}), shape_of(sums));
  const Tensor counts = maximum(update_entries(own, 0, positions, expand(scalar(1), shape_of(positions)), true), 1);
  return is_floating(sums.dtype()) ? sums / counts : promoted(floor_divide(sums, counts), sums.dtype());
}

Tensor scatter_reduced(const Tensor& x, const Tensor& positions, const Tensor& sources, ScatterReduction reduce,
                       bool include_self) {
  if (reduce == ScatterReduction::amax || reduce == ScatterReduction::amin) {
    return call(ScatterExtreme{reduce == ScatterReduction::amax, include_self}, x, positions, sources);
  }
  const bool multiplies = reduce == ScatterReduction::prod;
  const Tensor start = include_self ? x : filled_at(x, positions, int{multiplies});
  if (multiplies) return call(ScatterRecurrence{}, start, positions, sources, neutral_terms(sources))[0];
  const Tensor sums = update_entries(start, 0, positions, sources, true);
  return reduce == ScatterReduction::sum ? sums : scattered_means(sums, positions, include_self);
}

Tensor index_vector(const Tensor& index) {
  require(ErrorKind::shape, index.rank() <= 1, "the index must have at most one dimension");
  return flatten(index);
}

constexpr std::string_view scatter_reduction_names[] = {"sum", "prod", "mean", "amax", "amin"};

}  // namespace
}  // namespace op

using namespace op;

Tensor scatter(Input input, int64_t dim, const Tensor& index, Operand src) {
  return public_op("scatter", input, dim, index, src).run([&] {
    const Tensor positions = scatter_positions(input, dim, index);
    const Tensor x = flatten(input);
    const Tensor y = src.tensor() ? update_entries(x, 0, positions, scatter_sources(*src.tensor(), index), false)
                                  : filled_at(x, positions, src.number());
    return reshape(y, shape_of(input));
  });
}

Tensor scatter_reduce(Input input, int64_t dim, const Tensor& index, const Tensor& src, ScatterReduction reduce,
                      ScatterReduceOptions options) {
  return public_op("scatter_reduce", input, dim, index, src)
      .with(mode_name(reduce, scatter_reduction_names), options.include_self)
      .run([&] {
        if (reduce == ScatterReduction::sum && options.include_self) return scatter_add(input, dim, index, src);
        const Tensor positions = scatter_positions(input, dim, index);
        const Tensor sources = scatter_sources(src, index);
        const Tensor y = scatter_reduced(flatten(input), positions, sources, reduce, options.include_self);
        return reshape(y, shape_of(input));
      });
}

Tensor index_copy(Input input, int64_t dim, const Tensor& index, const Tensor& source) {
  return public_op("index_copy", input, dim, index, source).run([&] {
    const int along = wrap_dim(dim, input->rank());
    if (input->rank() == 0) return squeeze_dims(index_copy(flatten(input), 0, index, source), {1});
    const Tensor positions = index_vector(index);
    return update_entries(input, along, positions, source.rank() == 0 ? flatten(source) : source, false);
  });
}

Tensor index_fill(Input input, int64_t dim, const Tensor& index, Operand value) {
  return public_op("index_fill", input, dim, index, value).run([&] {
    const int along = wrap_dim(dim, input->rank());
    if (input->rank() == 0) return squeeze_dims(index_fill(flatten(input), 0, index, value), {1});
    const Tensor size = size_of(input, along);
    const Tensor named = named_by(flat_positions({size}, index_vector(index)), size);
    return masked_fill(input, unsqueeze_dims(named, {DimSet::all(input->rank()).bits ^ 1U << along}), value);
  });
}

Tensor masked_scatter(Input input, const Tensor& mask, const Tensor& source) {
  return public_op("masked_scatter", input, mask, source).run([&] {
    require(mask.dtype() == boolean, "the mask must be bool, not {}", mask.dtype());
    require_same(input->dtype(), source.dtype(), "the input and the source");
    const Tensor shape = broadcast_sizes(shape_of(input), shape_of(mask));
    const Tensor flags = flatten(expand(mask, shape));
    const Tensor enough = provided(flatten(source), sum(flags) <= size_of(source), Demand::enough_sources);
    // The k-th true element takes entry k, and the false ones take a blank that is put before the sources.
    const Tensor positions = reshape(where(flags, cumsum(flags, 0), 0), shape);
    return where(mask, select_entries(pad_along(enough, 0, 1, 0), 0, positions), *input);
  });
}

OpFamily scatter_ops() {
  using A = const Arguments&;
  return {{{"scatter", "input, dim, index, src",
            [](A a) -> Tensors { return scatter(a.tensor(0), a.integer(1), a.tensor(2), a.operand(3)); }},
           {"scatter_reduce", "input, dim, index, src, reduce, include_self",
            [](A a) -> Tensors {
              const auto reduce = mode_named<ScatterReduction>(a.text(4, "sum"), scatter_reduction_names);
              return scatter_reduce(a.tensor(0), a.integer(1), a.tensor(2), a.tensor(3), reduce, {a.flag(5, true)});
            }},
           {"index_copy", "input, dim, index, source",
            [](A a) -> Tensors { return index_copy(a.tensor(0), a.integer(1), a.tensor(2), a.tensor(3)); }},
           {"index_fill", "input, dim, index, value",
            [](A a) -> Tensors { return index_fill(a.tensor(0), a.integer(1), a.tensor(2), a.operand(3)); }},
           {"masked_scatter", "input, mask, source",
            [](A a) -> Tensors { return masked_scatter(a.tensor(0), a.tensor(1), a.tensor(2)); }}},
          primitives<ScatterExtreme, ScatterRecurrence>()};
}

}  // namespace topcell
