// A subscript is applied in two steps. Its integers, slices and new axes make a region, in one node. Its tensors then
// pick entries of one dimension, which is merged from all those of the region that they index.

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/indexing.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/audit.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/graph/tracer.h"
#include "runtime/host/writes.h"
#include "runtime/modes/observer.h"
#include "runtime/modes/transform.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/parts.h"
#include "runtime/ops/picking.h"
#include "runtime/tensor/host_memory.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// Evenly spaced entries of a dimension.
struct Span {
  Size start = 0;
  Size length = 1;
  Size step = 1;
};

Size from_front(Size bound, Size size) { return bound + choose(bound < 0, size, 0); }

Span python_slice(Size size, Size start, Size end, Size step) {
  require(ErrorKind::value, !same(step, 0), "a slice's step must not be 0");
  const Size lowest = choose(step < 0, -1, 0);
  const auto clamp = [&](Size bound) { return least(greatest(from_front(bound, size), lowest), size + lowest); };
  return {clamp(start), greatest(ceil_div(clamp(end) - clamp(start), step), 0), step};
}

/// The bounds are, in the order of the dimensions, an index for each `picked` one and (start, end, step) for each
/// `sliced` one. `added` are dimensions of the result.
struct Region {
  static constexpr const char* name = "region";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  DimSet picked;
  DimSet sliced;
  DimSet added;

  void attributes(Fields& f) { f("picked", picked)("sliced", sliced)("added", added); }
  Region of_stack() const { return {in_stack(picked), in_stack(sliced), in_stack(added)}; }
  TensorType infer(Shaped x, Values bounds) const {
    Shape shape;
    walk(x, bounds, [&](int /*dim*/, const Span& span, bool stays) {
      if (stays) shape.push_back(span.length);
    });
    return {x.dtype, shape};
  }
  /// A reversal is copied: only a host's memory has negative strides.
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& bounds) const {
    const auto [region, is_reversed] = view_in(x, bounds);
    if (!is_reversed) return region;
    Tensor copy = dense_copy(region);
    copy.body().role = Role::index_copy;
    return copy;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value bounds) const;
  Batched batch(const Batch& b) const { return stacking(of_stack(), b); }

  /// Calls `visit(dim, span, stays)` for each dimension of `x`, and with `dim` -1 for each new one.
  template <class Visit>
  void walk(const Shaped& x, const Values& bounds, const Visit& visit) const {
    for (int dim = 0, made = 0, next = 0; dim < x.rank() || added.has(made);) {
      if (added.has(made)) {
        visit(-1, Span(), true);
        ++made;
      } else if (picked.has(dim)) {
        const Size index = bounds[next++];
        require(ErrorKind::index, index >= -x[dim] && index < x[dim], "index {} is out of range for size {}", index,
                x[dim]);
        visit(dim, Span{from_front(index, x[dim])}, false);
        ++dim;
      } else {
        const bool cut = sliced.has(dim);
        visit(dim, cut ? python_slice(x[dim], bounds[next], bounds[next + 1], bounds[next + 2]) : Span{0, x[dim]},
              true);
        next += cut ? 3 : 0;
        ++dim;
        ++made;
      }
    }
  }
  /// The view, and whether a step is negative.
  std::pair<Tensor, bool> view_in(const Tensor& x, const Tensor& bounds) const {
    Layout layout;
    bool is_reversed = false;
    walk(shaped(x), values_of(bounds), [&](int dim, const Span& span, bool stays) {
      const int64_t stride = dim < 0 ? 1 : x.body().strides[dim];
      layout.offset += span.start.raw() * stride;
      is_reversed |= span.step.raw() < 0;
      if (stays) layout.push_back(span.length.raw(), span.length.raw() > 1 ? stride * span.step.raw() : stride);
    });
    return {view(x, layout), is_reversed};
  }
};

/// A copy of `x` with `part` in place of the region.
struct ReplaceRegion {
  static constexpr const char* name = "replace_region";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  static constexpr bool may_overwrite = true;
  static constexpr std::array linear_in{first_two};
  Region region;

  void attributes(Fields& f) { region.attributes(f); }
  TensorType infer(Shaped x, Shaped part, Values bounds) const {
    require_same(region.infer(x, bounds).shape, part, "the shapes of the region and the values");
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& part, const Tensor& bounds) const {
    if (part.numel() != out.numel()) start_from(out, x);
    kernels::copy(view_of(region.view_in(out, bounds).first), view_of(part));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value part, Value bounds) const {
    g.wrt(part, [&] { return call(region, dy, bounds); });
    g.wrt(x, [&] { return call(*this, dy, expanded_zeros(dy.dtype(), shape_of(part)), bounds); });
  }
  Batched batch(const Batch& b) const { return stacking(ReplaceRegion{region.of_stack()}, b, first_two); }
};

void Region::gradient(GradBuilder& g, const Tensor& dy, Value x, Value bounds) const {
  give_part(g, x, dy, bounds, *this, ReplaceRegion{*this});
}

bool is_mask(const Index& entry) {
  return entry.kind() == Index::Kind::tensor && entry.slice().start.tensor.dtype() == boolean;
}

/// How many dimensions of the indexed tensor an entry takes, if it is no ellipsis.
int dims_taken(const Index& entry) {
  if (is_mask(entry)) return entry.slice().start.tensor.rank();
  return entry.kind() != Index::Kind::new_axis && entry.kind() != Index::Kind::ellipsis;
}

Integer integer_of(const Bound& bound, int64_t if_open) {
  if (!bound.tensor.defined()) return bound.is_open ? if_open : bound.number;
  if (bound.tensor.rank() != 0) fail(ErrorKind::shape, "a bound must be 0-d, not {}", bound.tensor);
  return bound.tensor;
}

/// A subscript, sorted into its two steps.
class Subscript {
 public:
  Subscript(int rank, Indices entries) {
    int unnamed = rank;
    for (const Index& entry : entries) unnamed -= dims_taken(entry);
    if (unnamed < 0) fail(ErrorKind::index, "{} dimensions are indexed, but there are {}", rank - unnamed, rank);
    if (std::ranges::count(entries, Index::Kind::ellipsis, &Index::kind) > 1)
      fail("a subscript has at most one ellipsis");
    // As in NumPy, integers count among the tensors here.
    int runs = 0;
    bool in_run = false;
    for (const Index& entry : entries) {
      const bool picks = entry.kind() == Index::Kind::tensor || entry.kind() == Index::Kind::integer;
      runs += picks && !in_run;
      in_run = picks;
      add(entry, entry.kind() == Index::Kind::ellipsis ? unnamed : dims_taken(entry));
    }
    if (made_ + rank - taken_ > max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    is_scattered_ = runs > 1;
    bounds_ = Sizes::joined(numbers_.data(), numbers_.size());
  }

  bool has_tensors() const { return !picks_.empty(); }
  Tensor region_of(const Tensor& x) const { return is_whole() ? x : call(region_, x, bounds_); }
  /// The same, never copied; no op makes it.
  Tensor writable_region_of(const Tensor& x) const { return region_.view_in(x, bounds_).first; }
  Tensor with_region(const Tensor& x, const Tensor& part) const {
    return is_whole() ? part : call(ReplaceRegion{region_}, x, part, bounds_);
  }

  /// A region with the dimensions that tensors index side by side, from `dim()`.
  Tensor gathered(const Tensor& region) const { return is_scattered_ ? permute(region, order(region.rank())) : region; }
  /// The inverse.
  Tensor ungathered(const Tensor& gathered) const {
    if (!is_scattered_) return gathered;
    const Ints dims = order(gathered.rank());
    Ints inverse = dims;
    for (size_t i = 0; i < dims.size(); ++i) inverse[dims[i]] = static_cast<int64_t>(i);
    return permute(gathered, inverse);
  }
  int dim() const { return is_scattered_ ? 0 : std::countr_zero(indexed_.bits); }
  /// Makes one dimension of those.
  Tensor merged(const Tensor& gathered) const {
    const int count = std::popcount(indexed_.bits);
    return count == 1 ? gathered : flatten(gathered, dim(), dim() + count - 1);
  }
  /// The entries of that dimension which the tensors pick.
  Tensor positions_in(const Tensor& region) const {
    Tensors sizes;
    Tensors indices;
    for (const auto& [tensor, first] : picks_) {
      const bool masks = tensor.dtype() == boolean;
      Ints dims;
      for (int d = 0; d < (masks ? tensor.rank() : 1); ++d) dims.push_back(first + d);
      indices.push_back(masks ? true_positions(tensor, narrow(shape_of(region), 0, first, dims.size())) : tensor);
      if (masks && picks_.size() == 1) return indices[0];
      sizes.push_back(size_of(region, dims));
    }
    return flat_positions(sizes.size() == 1 ? sizes[0] : stack(sizes), indices);
  }

 private:
  struct Pick {
    Tensor tensor;
    int first;  // of the region's dimensions that it indexes
  };

  bool is_whole() const { return has_tensors() && numbers_.empty() && region_.added.bits == 0; }

  void add(const Index& entry, int taken) {
    const auto& [start, end, step] = entry.slice();
    const bool is_tensor = entry.kind() == Index::Kind::tensor;
    // A mapped index picks for the whole batch at once, where a mapped bound would need a loop.
    const bool is_bound = is_tensor && !is_mask(entry) && start.tensor.rank() == 0 && !is_mapped(start.tensor);
    const bool is_integer = entry.kind() == Index::Kind::integer || is_bound;
    const bool is_new = entry.kind() == Index::Kind::new_axis || (is_tensor && taken == 0);
    const int made = is_integer ? 0 : taken + is_new;
    if (made_ + made > max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    if (is_new) region_.added.bits |= 1U << made_;
    if (is_integer) {
      region_.picked.bits |= 1U << taken_;
      numbers_.push_back(integer_of(start, 0));
    } else if (entry.kind() == Index::Kind::slice) {
      region_.sliced.bits |= 1U << taken_;
      numbers_.insert(numbers_.end(),
                      {integer_of(start, step < 0 ? -1 : 0), integer_of(end, step < 0 ? -INT64_MAX : INT64_MAX), step});
    } else if (is_tensor) {
      indexed_.bits |= DimSet::all(made).bits << made_;
      picks_.push_back({is_new ? unsqueeze(start.tensor, 0) : start.tensor, made_});
    }
    taken_ += taken;
    made_ += made;
  }

  Ints order(int rank) const {
    Ints dims;
    for (const bool indexed : {true, false}) {
      for (int d = 0; d < rank; ++d) {
        if (indexed_.has(d) == indexed) dims.push_back(d);
      }
    }
    return dims;
  }

  Region region_;
  PoolVector<Integer> numbers_;
  Tensor bounds_;
  PoolVector<Pick> picks_;
  DimSet indexed_;
  bool is_scattered_ = false;  // the tensors are not side by side, so their dimensions go first
  int taken_ = 0;
  int made_ = 0;
};

/// `values` in that shape. As in NumPy, they may have extra leading dimensions of size 1.
Tensor spread(const Tensor& values, const Sizes& shape) {
  const auto extra = static_cast<int>(values.rank() - shape.tensor().numel());
  return expand(extra > 0 ? squeeze_dims(values, DimSet::all(extra)) : values, shape);
}

/// The shape of `select_entries(x, dim, positions)`.
Sizes selected_shape(const Tensor& x, int dim, const Tensor& positions) {
  const Tensor shape = shape_of(x);
  return {slice(shape, 0, 0, dim), shape_of(positions), slice(shape, 0, dim + 1)};
}

/// What a region that no tensor indexes is replaced by.
Tensor new_region(const Tensor& region, const Tensor& values, bool accumulate) {
  const Tensor part = spread(values, shape_of(region));
  return accumulate ? region + part : part;
}

}  // namespace
}  // namespace op

using namespace op;

Tensor index(Input input, Indices indices) {
  const Call scope("index", input);
  const Subscript subscript(input->rank(), indices);
  Tensor region = subscript.region_of(input);
  if (!subscript.has_tensors()) return region;
  const Tensor positions = subscript.positions_in(region);
  Tensor copy = select_entries(subscript.merged(subscript.gathered(region)), subscript.dim(), positions);
  if (!is_placeholder(copy) && !thread_state.tracer) copy.body().owner->role = Role::index_copy;
  return copy;
}

Tensor index_update(Input input, Indices indices, Operand values, IndexPutOptions options) {
  const Call scope("index_update", input, values);
  const Subscript subscript(input->rank(), indices);
  const Tensor source = promoted(values, input->dtype());
  const Tensor region = subscript.region_of(input);
  if (!subscript.has_tensors()) return subscript.with_region(input, new_region(region, source, options.accumulate));
  const int dim = subscript.dim();
  const Tensor positions = subscript.positions_in(region);
  const Tensor gathered = subscript.gathered(region);
  const Tensor merged = subscript.merged(gathered);
  const Tensor updated = update_entries(merged, dim, positions, spread(source, selected_shape(merged, dim, positions)),
                                        options.accumulate);
  return subscript.with_region(input, subscript.ungathered(reshape(updated, shape_of(gathered))));
}

void index_put(Input target, Indices indices, Operand values, IndexPutOptions options) {
  const Call scope("index_put", target, values);
  Tensor source = values.tensor() ? *values.tensor() : promoted(values, target->dtype());
  source = resolved(source);
  if (is_tracked(source)) fail("no gradient flows through a write; detach the values, or use index_update");
  if (is_mapping()) {
    // Only `copy_from` can write to a stack.
    return target->copy_from(index_update(detach(target), indices, values, options));
  }
  if (lacks_elements(source) && !thread_state.tracer) fail_without_elements(source);
  const Tensor& written = resolved_for_host(*target);
  require_writable(written);
  if (thread_state.audit) thread_state.audit->write(written, source);
  const Pause pause;
  const Unsubstituted already_resolved;
  const Subscript subscript(target->rank(), indices);
  source = may_overlap(source, written) ? dense_copy(source, target->dtype()) : promoted(source, target->dtype());
  const Tensor region = subscript.writable_region_of(written);
  if (!subscript.has_tensors()) {
    const Tensor part = new_region(region, source, options.accumulate);
    begin_write(written);
    return kernels::copy(view_of(region), view_of(part));
  }
  const int dim = subscript.dim();
  const Tensor positions = subscript.positions_in(region);
  const Tensor gathered = subscript.gathered(region);
  const Tensor merged = subscript.merged(dense(gathered));
  write_entries(merged, dim, positions, spread(source, selected_shape(merged, dim, positions)), options.accumulate);
  // Counted only now, since a bad index leaves the target as it was.
  begin_write(written);
  if (!gathered.is_contiguous()) kernels::copy(view_of(gathered), view_of(reshape(merged, shape_of(gathered))));
}

OpFamily indexing_ops() { return {{}, primitives<Region, ReplaceRegion>()}; }

}  // namespace topcell
