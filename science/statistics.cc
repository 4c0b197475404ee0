#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/statistics.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "kernels/science/scans.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/resizing.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct SearchSorted {
  static constexpr const char* name = "search_sorted";
  static constexpr bool differentiable = false;
  bool right = false;

  void attributes(Fields& f) { f("right", right); }
  TensorType infer(Shaped sorted, Shaped x) const {
    require_same(sorted.dtype, x.dtype, "the sequence and the input");
    require(sorted.rank() > 0, "the sequence needs at least one dimension");
    if (sorted.rank() > 1) {
      require(x.rank() == sorted.rank(), "the sequence must have one dimension, or as many as the input");
      require_same(sorted.part(0, x.rank() - 1), x.part(0, x.rank() - 1), "all but the last sizes of the two");
    }
    return {int64, x};
  }
  void compute(Tensor& out, const Tensor& sorted, const Tensor& x) const {
    const kernels::Lines sequences = lines_of(sorted, sorted.rank() - 1);
    kernels::search_sorted(right, mutable_data<int64_t>(out), sorted.body().data, sequences, x.body().data,
                           x.numel() / sequences.outer);
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, b.rank(0) == 1 ? input(1) : first_two); }
};

/// The position of the median along `dim`, which is kept; or that of the first NaN.
Tensor median_positions(const Tensor& input, int dim) {
  const Tensor size = size_of(input, dim);
  const Tensor x = provided(detach(input), size > 0, Demand::some_elements);
  const Tensor lower_half = topk(x, floor_divide(size + 1, 2), dim, {.largest = false}).indices;
  const Tensor middle = x.rank() == 0 ? lower_half : slice(lower_half, dim, -1);
  const Tensor has_nan = any(isnan(x), dim, true);
  return where(has_nan, argmax(x, dim, true), middle);
}

/// `low + weight · (high - low)`, also where that difference is not finite.
Tensor blended_between(const Tensor& low, const Tensor& high, const Tensor& weight) {
  const Tensor gap = high - low;
  const Tensor near = low + weigh(weight, gap);
  const Tensor from_low = weigh(1 - weight, low);
  const Tensor far = from_low + weigh(weight, high);
  return where(isfinite(gap), near, far);
}

/// The quantiles of the last dimension, in place of it, for a vector `q`.
Tensor quantiles_of_rows(const Tensor& input, const Tensor& q, QuantileInterpolation interpolation) {
  const Tensor last = size_of(input, -1) - 1;
  const Tensor x = provided(input, last >= 0, Demand::some_elements);
  const Tensor sorted = sort(x).values;
  // NaN is sorted last.
  const Tensor has_nan = any(isnan(x), -1, true);
  const Tensor ranks = where(has_nan, last, q * last);
  const auto at = [&](const Tensor& whole) { return gather(sorted, -1, minimum(to(whole, int64), last)); };
  if (interpolation == QuantileInterpolation::nearest) return at(round(ranks));
  if (interpolation == QuantileInterpolation::higher) return at(ceil(ranks));
  const Tensor below = floor(detach(ranks));
  Tensor low = at(below);
  if (interpolation == QuantileInterpolation::lower) return low;
  const Tensor high = at(ceil(ranks));
  const bool halves = interpolation == QuantileInterpolation::midpoint;
  return blended_between(low, high, halves ? scalar(0.5, {x.dtype()}) : ranks - below);
}

/// The values, and then those of the inverse and the counts that are asked for.
Tensors unique_tensors(const Input& input, UniqueOptions options) {
  return public_op("unique", input).with(options.return_inverse, options.return_counts).run([&] {
    const auto [sorted, order] = sort(flatten(input));
    const Tensor size = size_of(sorted);
    const Tensor is_first = arange(size) == 0;
    const Tensor is_new = is_first | (sorted != roll(detach(sorted), 1, 0));
    const Tensor starts = true_positions(is_new, {size});
    Tensors results = select_entries(sorted, 0, starts);
    if (options.return_inverse) {
      const Tensor inverse = update_entries(order, 0, order, cumsum(is_new, 0) - 1, false);
      results.push_back(reshape(inverse, shape_of(input)));
    }
    if (options.return_counts) results.push_back(slice(cat({starts, flatten(size)}), 0, 1) - starts);
    return results;
  });
}

constexpr std::string_view quantile_interpolation_names[] = {"linear", "lower", "higher", "midpoint", "nearest"};

}  // namespace
}  // namespace op

using namespace op;

Tensor nansum(Input input, const Ints& dims, bool keepdim) {
  return public_op("nansum", input, dims).with(keepdim).run([&] {
    return sum(where(isnan(input), 0, *input), dims, keepdim);
  });
}

Tensor nanmean(Input input, const Ints& dims, bool keepdim) {
  return public_op("nanmean", input, dims).with(keepdim).run([&] {
    require_floating(input->dtype());
    const Tensor count = sum(~isnan(input), dims, keepdim);
    return nansum(input, dims, keepdim) / count;
  });
}

Tensor median(Input input) {
  return public_op("median", input).run([&] {
    Tensor x = flatten(input);
    // The median of no reals is NaN.
    if (is_floating(x.dtype())) x = pad_along(x, 0, 0, 1 - minimum(size_of(x), 1), NAN);
    const Tensor middle = select_entries(detach(x), 0, median_positions(x, 0));
    if (!is_floating(x.dtype())) return max(middle);
    // The elements that equal it share its gradient. The others are moved to the infinity that it is not.
    const Tensor is_middle = (x == middle) | isnan(x);
    const Tensor lowest = min(where(is_middle, x, HUGE_VAL));
    const Tensor highest = max(where(is_middle, x, -HUGE_VAL));
    return where(lowest < 0, lowest, highest);
  });
}

ValuesAndIndices median(Input input, detail::AnyInt dim, bool keepdim) {
  return public_op("median", input, dim.value).with(keepdim).run([&]() -> ValuesAndIndices {
    const int along = wrap_dim(dim, input->rank());
    const DimSet dims = DimSet::of(along, input->rank());
    const Tensor positions = median_positions(input, along);
    return {dropping(dims, keepdim, gather(input, along, positions)), dropping(dims, keepdim, positions)};
  });
}

Tensor quantile(Input input, Operand q, std::optional<int64_t> dim, QuantileOptions options) {
  return public_op("quantile", input, q)
      .with(dim, options.keepdim, mode_name(options.interpolation, quantile_interpolation_names))
      .run([&] {
        require_floating(input->dtype());
        const int rank = input->rank();
        const DimSet dims = dim ? DimSet::of(*dim, rank) : DimSet::all(rank);
        const Tensor given = promoted(q, input->dtype());
        require(ErrorKind::shape, given.rank() <= 1, "q must have at most one dimension");
        const Tensor shares = provided(flatten(given), (given >= 0) & (given <= 1), Demand::quantile_range);
        const Tensor rows = dim && rank > 0 ? movedim(input, *dim, -1) : flatten(input);
        Tensor y = quantiles_of_rows(rows, shares, options.interpolation);
        y = given.rank() == 0 ? select(y, -1, 0) : contiguous(movedim(y, -1, 0));
        return options.keepdim ? unsqueeze_dims(y, {dims.bits << given.rank()}) : y;
      });
}

Tensor bincount(Input input, const Tensor& weights, Integer minlength) {
  return public_op("bincount", input).with(weights, minlength).run([&] {
    require(ErrorKind::dtype, input->rank() == 1 && !is_floating(input->dtype()) && input->dtype() != boolean,
            "needs a vector of integers");
    const Tensor least = Sizes{minlength}.tensor();
    Tensor bins = promoted(*input, int64);
    bins = provided(provided(bins, bins >= 0, Demand::nonnegative_bins), least >= 0, Demand::nonnegative_bins);
    const Tensor length = maximum(tight_bound(bins, {1}, true) + 1, least);
    const Tensor shape = shape_of(bins);
    // As in PyTorch, weights of any other dtype than float32 are added in float64.
    const Tensor terms = weights.defined() ? promoted(with_shape(weights, shape, Checked::weight),
                                                      weights.dtype() == float32 ? float32 : float64)
                                           : expand(scalar(1), shape);
    return update_entries(expanded_zeros(terms.dtype(), length), 0, bins, terms, true);
  });
}

UniqueElements unique(Input input, UniqueOptions options) {
  const Tensors results = unique_tensors(input, options);
  return {results[0], options.return_inverse ? results[1] : Tensor(),
          options.return_counts ? results[options.return_inverse ? 2 : 1] : Tensor()};
}

Tensor searchsorted(Input sorted_sequence, Operand input, SearchsortedOptions options) {
  return public_op("searchsorted", sorted_sequence, input).with(options.right).run([&] {
    DType dtype = result_type({*sorted_sequence, input});
    // An integer beyond the sequence's dtype still has a place in it.
    if (!is_floating(dtype) && (!input.tensor() || input.tensor()->dtype() != dtype)) dtype = int64;
    const Tensor sorted = promoted(*sorted_sequence, dtype);
    return call(SearchSorted{options.right}, sorted, promoted(input, dtype));
  });
}

OpFamily statistic_ops() {
  using A = const Arguments&;
  return {{reduction_entry<nansum>("nansum"),
           reduction_entry<nanmean>("nanmean"),
           {"median", "input, dim, keepdim",
            [](A a) -> Tensors {
              if (!a.has(1) && a.flag(2)) fail("keepdim needs a dim");
              return a.has(1) ? both(median(a.tensor(0), a.integer(1), a.flag(2))) : median(a.tensor(0));
            }},
           {"quantile", "input, q, dim, keepdim, interpolation",
            [](A a) -> Tensors {
              const auto mode = mode_named<QuantileInterpolation>(a.text(4, "linear"), quantile_interpolation_names);
              return quantile(a.tensor(0), a.operand(1), optional_dim_in(a, 2), {a.flag(3), mode});
            }},
           {"bincount", "input, weights, minlength",
            [](A a) -> Tensors { return bincount(a.tensor(0), a.optional_tensor(1), a.index(2, 0)); }},
           {"unique", "input, return_inverse, return_counts",
            [](A a) { return unique_tensors(a.tensor(0), {a.flag(1), a.flag(2)}); }},
           {"searchsorted", "sorted_sequence, input, right",
            [](A a) -> Tensors { return searchsorted(a.tensor(0), a.operand(1), {a.flag(2)}); }}},
          primitives<SearchSorted>()};
}

}  // namespace topcell
