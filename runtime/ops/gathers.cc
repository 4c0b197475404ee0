// These ops `produce` their results, since an index is checked even if it leaves nothing to compute.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/views.h>

#include "kernels/families/gather.h"
#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

Condition holds_integers(const Shaped& index) { return index.dtype == int64 || index.dtype == int32; }

void require_integers(Condition holds, DType dtype) {
  require(holds, "an index must be int64 or int32, not {}", dtype);
}

kernels::Positions positions_in(const Tensor& index) {
  return {index.data<int64_t>(), static_cast<size_t>(index.numel())};
}

Tensor dense_int64(const Tensor& index) { return index.dtype() == int64 ? dense(index) : dense_copy(index, int64); }

/// `index` as contiguous `int64`; fails unless each is in [0, size).
Tensor checked(const Tensor& index, int64_t size) {
  Tensor positions = dense_int64(index);
  if (kernels::all_below(positions_in(positions), size)) return positions;
  const auto [lowest, highest] = std::ranges::minmax(positions_in(positions));
  fail(ErrorKind::index, "index {} is out of range for size {}", lowest < 0 ? lowest : highest, size);
}

Shape shape_with(const Shaped& x, int dim, const Shaped& index) {
  require_integers(holds_integers(index), index.dtype);
  Shape shape = x.part(0, dim);
  shape.append(index);
  shape.append(x.part(int64_t{dim} + 1, x.rank()));
  return shape;
}

/// The stack of the index that is input 1, as positions along `dim` of the stack `x`, once it is `merged_into` that
/// dimension.
Tensor merged_positions(const Batch& b, const Tensor& x, int dim) {
  const Tensor length = size_of(x, dim + 1);
  // An index that is out of range must fail here, or it would name an entry of another element.
  const Tensor within = select_entries(arange(length), 0, b[1]);
  return within + unsqueeze_dims(arange(b.count()) * length, in_stack(DimSet::all(b.rank(1))));
}

/// y[o, i, :] = x[o, index[i], :]
struct IndexSelect {
  static constexpr const char* name = "index_select";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{input(1)};
  static constexpr std::array linear_in{input(0)};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x, Shaped index) const { return {x.dtype, shape_with(x, dim, index)}; }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& index) const {
    const Tensor positions = checked(index, x.size(dim));
    Tensor out = empty(type);
    constexpr int64_t elements_a_call = 128;
    if (x.is_contiguous() || x.numel() < out.numel() + elements_a_call * positions.numel()) {
      kernels::select_rows(out.body().data, dense(x).body().data, lines_of(x, dim), positions_in(positions));
    } else if (out.numel() != 0) {
      copy_each_entry(out, x, positions_in(positions));
    }
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value index) const {
    g.give(x, update_entries(expanded_zeros(dy.dtype(), shape_of(x)), dim, index, dy, true));
  }
  Batched batch(const Batch& b) const {
    if (!b.is_mapped(1)) return along(*this, b);
    if (!b.is_mapped(0)) return with_batch_from(call(*this, b[0], b[1]), dim);
    return with_batch_from(call(*this, merged_into(b[0], dim), merged_positions(b, b[0], dim)), dim);
  }

  /// For a few entries of a large strided tensor, which is not worth a contiguous copy.
  void copy_each_entry(const Tensor& out, const Tensor& x, kernels::Positions positions) const {
    Layout from(x.body());
    Layout to = from;
    to.sizes[dim] = std::ssize(positions);
    for (int64_t d = to.rank, stride = 1; d-- > 0; stride *= to.sizes[d]) to.strides[d] = stride;
    from.sizes[dim] = to.sizes[dim] = 1;
    for (const int64_t position : positions) {
      from.offset = position * from.strides[dim];
      kernels::copy(view_of(view(out, to)), view_of(view(x, from)));
      to.offset += to.strides[dim];
    }
  }
};

/// y = x; y[o, index[i], :] += source[o, i, :], or =
struct IndexUpdate {
  static constexpr const char* name = "index_update";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{input(1)};
  static constexpr std::array<uint16_t, 1> linear_in{input(0) | input(2)};
  int dim = 0;
  bool accumulate = false;

  void attributes(Fields& f) { f("dim", dim)("accumulate", accumulate); }
  TensorType infer(Shaped x, Shaped index, Shaped source) const {
    require_same(x.dtype, source.dtype, "the input and the source");
    require_same(shape_with(x, dim, index), source, "the shapes of the indexed entries and the source");
    return {x.dtype, x};
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& index, const Tensor& source) const {
    Tensor out = dense_copy(x);
    write(out, index, source);
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value index, Value source) const {
    g.wrt(x, [&] { return accumulate ? dy : call(*this, dy, index, expanded_zeros(dy.dtype(), shape_of(source))); });
    if (!g.wants(source)) return;
    const Tensor picked = call(IndexSelect{dim}, dy, index);
    g.give(source, accumulate ? picked : where(is_last(dy, index), picked, 0));
  }
  Batched batch(const Batch& b) const {
    if (!b.is_mapped(1)) return along(*this, b, input(0) | input(2));
    const Tensor x = b.stacked(0);
    const Tensor positions = merged_positions(b, x, dim);
    const Tensor whole = call(*this, merged_into(x, dim), positions, movedim(b.stacked(2), 0, dim));
    return parted(b, whole, dim, size_of(x, dim + 1));
  }

  void write(const Tensor& out, const Tensor& index, const Tensor& source) const {
    const Tensor positions = checked(index, out.size(dim));
    if (source.numel() == 0) return;
    if (const DType computed = detail::computed_as(out.dtype()); accumulate && computed != out.dtype()) {
      const Tensor totals = dense_copy(out, computed);
      write(totals, positions, dense_copy(source, computed));
      return kernels::copy(view_of(out), view_of(totals));
    }
    const auto kernel = accumulate ? kernels::add_rows : kernels::put_rows;
    kernel(out.body().data, dense(source).body().data, lines_of(out, dim), positions_in(positions));
  }
  /// Whether no later source overwrites this one, in a shape that broadcasts to the source's.
  Tensor is_last(const Tensor& x, const Tensor& index) const {
    const Tensor order = reshape(arange(size_of(index)), shape_of(index));
    const Tensor last = call(IndexUpdate{}, expanded_zeros(int64, {size_of(x, dim)}), index, order);
    const DimSet inner{DimSet::all(x.rank() - dim - 1).bits << index.rank()};
    return unsqueeze_dims(call(IndexSelect{}, last, index) == order, inner);
  }
};

/// As in PyTorch, an empty index fits anything, and a 0-d tensor counts as 1-d.
void require_fits(const Shaped& index, const SizeList& whole, int free_dim, std::string_view what) {
  const Condition is_empty = same(index.product(), 0);
  require_integers(is_empty || holds_integers(index), index.dtype);
  const int64_t rank = std::max<int64_t>(whole.count(), 1);
  const bool same_rank = std::max(index.rank(), 1) == rank;
  require(is_empty || same_rank, "the index and {} must have one rank", what);
  require(ErrorKind::index, free_dim < rank, "dim {} is out of range for rank {}", free_dim, rank);
  for (int d = 0; same_rank && d < rank; ++d) {
    require(is_empty || d == free_dim || (index.rank() ? index[d] : 1) <= (whole.count() ? whole[d] : 1),
            "the index must not be larger than {} at dim {}", what, d);
  }
}

kernels::View at_least_1d(const Tensor& tensor) {
  static constexpr int64_t one = 1;
  return tensor.rank() ? view_of(tensor) : kernels::View{tensor.body().data, tensor.dtype(), 1, &one, &one};
}

/// y[p] = x[p with index[p] at dim]. If a larger shape is given for y, it has zeros beyond the index.
struct Gather {
  static constexpr const char* name = "gather";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{input(1)};
  static constexpr std::array linear_in{input(0)};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x, Shaped index, ValuesList shape) const {
    require_fits(index, x, wrap_dim(static_cast<unsigned>(dim), x.rank()), "the input");
    if (shape.size() == 0) return {x.dtype, index};
    require_fits(index, shape[0], -1, "the result");
    return {x.dtype, shape[0]};
  }
  Tensor produce(const TensorType& type, Inputs in) const {
    Tensor out = empty(type);
    if (out.numel() != in[1].numel()) clear(out);
    if (in[1].numel() == 0) return out;
    const kernels::View x = at_least_1d(in[0]);
    kernels::gather(at_least_1d(out), x, at_least_1d(checked(in[1], x.sizes[dim])), dim);
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy) const;
  Batched batch(const Batch& b) const {
    return b.rank(1) == b.rank(0) ? along(*this, b, first_two, input(2)) : Batched();
  }
};

/// y = x; y[p with index[p] at dim] += source[p]
struct ScatterAdd {
  static constexpr const char* name = "scatter_add";
  static constexpr bool takes_complex = true;
  static constexpr std::array keeps{nothing, nothing, input(1)};
  static constexpr std::array<uint16_t, 1> linear_in{input(0) | input(2)};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x, Shaped index, Shaped source) const {
    require_same(x.dtype, source.dtype, "the input and the source");
    require_fits(index, x, wrap_dim(static_cast<unsigned>(dim), x.rank()), "the input");
    require_fits(index, source, -1, "the source");
    return {x.dtype, x};
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& index, const Tensor& source) const {
    Tensor out = dense_copy(x);
    if (index.numel() == 0) return out;
    const kernels::View y = at_least_1d(out);
    kernels::scatter_add(y, at_least_1d(source), at_least_1d(checked(index, y.sizes[dim])), dim);
    return out;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value index, Value source) const {
    g.wrt(x, [&] { return dy; });
    g.wrt(source, [&] { return call(Gather{dim}, dy, index, shape_of(source)); });
  }
  Batched batch(const Batch& b) const {
    return b.rank(1) == b.rank(0) && b.rank(2) == b.rank(0) ? along(*this, b, first_three) : Batched();
  }
};

void Gather::gradient(GradBuilder& g, const Tensor& dy) const {
  g.give(g.input(0), call(ScatterAdd{dim}, expanded_zeros(dy.dtype(), shape_of(g.input(0))), g.input(1), dy));
}

/// Takes the number of classes, or finds it.
struct OneHot {
  static constexpr const char* name = "one_hot";
  static constexpr bool differentiable = false;

  TensorType infer(Shaped x, ValuesList classes) const {
    require_integers(holds_integers(x), x.dtype);
    require(classes.size() == 0 || classes[0].count() == 1, "num_classes must be one number");
    Shape shape = x;
    shape.push_back(classes.size() ? classes[0][0] : from_data);
    require(classes.size() ? shape[-1] > 0 : x.product() > 0, "needs a positive number of classes");
    return {int64, shape};
  }
  Tensor produce(TensorType type, Inputs in) const {
    if (in.size() == 1) {
      type.shape[-1] = Size(std::ranges::max(positions_in(checked(in[0], INT64_MAX)))) + 1;
    }
    const int64_t classes = type.shape[-1].raw();
    const Tensor positions = checked(in[0], classes);
    Tensor out = empty(type);
    clear(out);
    int64_t* row = mutable_data<int64_t>(out);
    for (const int64_t position : positions_in(positions)) std::exchange(row, row + classes)[position] = 1;
    return out;
  }
  Batched batch(const Batch& b) const { return b.size() > 1 ? stacking(*this, b) : Batched(); }
};

/// Gives `int64[count, rank]`; or, if it is given the shape that its input must have, row-major positions.
struct Nonzero {
  static constexpr const char* name = "nonzero";
  static constexpr bool takes_any_dtype = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped x, ValuesList shape) const {
    if (shape.size() == 0) return {int64, {from_data, x.rank()}};
    require_same(x, shape[0], "the shapes of a mask and what it indexes");
    return {int64, {from_data}};
  }
  Tensor produce(TensorType type, Inputs in) const {
    const Tensor flags = in[0].dtype() == boolean ? dense(in[0]) : dense_copy(in[0], boolean);
    const int64_t numel = flags.numel();
    const int64_t count = kernels::count_true(flags.data<bool>(), numel);
    type.shape[0] = count;
    Tensor out = empty(type);
    kernels::positions_of_true(mutable_data<int64_t>(out), count, flags.data<bool>(),
                               in.size() == 1 ? sizes_of(flags) : Extents(&numel, 1));
    return out;
  }
};

struct FlatPositions {
  static constexpr const char* name = "flat_positions";
  static constexpr bool differentiable = false;

  TensorType infer(Values sizes, ShapedList indices) const {
    require_same(sizes.count(), indices.size(), "the numbers of sizes and indices");
    static_cast<void>(sizes.product());  // fails if it overflows
    Shape shape;
    for (size_t i = 0; i < indices.size(); ++i) {
      require_integers(holds_integers(indices[i]), indices[i].dtype);
      require(sizes[i] >= 0, "sizes must not be negative, but one is {}", sizes[i]);
      shape = broadcast(shape, indices[i]);
    }
    return {int64, shape};
  }
  Tensor produce(const TensorType& type, Inputs in) const {
    Tensor out = empty(type);
    clear(out);
    const Tensor spread = empty(type);
    for (size_t i = 1; i < in.size(); ++i) {
      const int64_t size = values_of(in[0])[i - 1].raw();
      kernels::copy(view_of(spread), view_of(in[i]));
      int64_t* flat = mutable_data<int64_t>(out);
      for (const int64_t position : positions_in(spread)) {
        if (position < -size || position >= size)
          fail(ErrorKind::index, "index {} is out of range for size {}", int64_t{position}, size);
        *flat = *flat * size + position + (position < 0 ? size : 0);
        ++flat;
      }
    }
    return out;
  }
  Batched batch(const Batch& b) const {
    Tensors inputs = b[0];
    for (size_t i = 1; i < b.size(); ++i) inputs.push_back(aligned(b, i, b.result_rank()));
    return call(*this, inputs);
  }
};

/// The index of `index_select` and `index_add`, as 1-d.
Tensor listed(const Tensor& index) {
  if (index.rank() > 1) fail(ErrorKind::shape, "the index must have at most one dimension");
  return index.rank() == 1 ? index : unsqueeze(index, 0);
}

}  // namespace

Tensor select_entries(const Tensor& input, int dim, const Tensor& index) {
  return call(IndexSelect{dim}, input, index);
}

bool selects_rows(detail::Primitive op) {
  return op.definition == &detail::definition<IndexSelect> &&
         detail::op_traits::decode<IndexSelect>(op.attributes).dim == 0;
}

Tensor update_entries(const Tensor& input, int dim, const Tensor& index, const Tensor& source, bool accumulate) {
  return call(IndexUpdate{dim, accumulate}, input, index, source);
}

void write_entries(const Tensor& target, int dim, const Tensor& index, const Tensor& source, bool accumulate) {
  const IndexUpdate op{dim, accumulate};
  op.infer(shaped(target), shaped(index), shaped(source));
  op.write(target, index, source);
}

Tensor flat_positions(const Sizes& sizes, const Tensors& indices) {
  return call(FlatPositions{}, join(sizes.tensor(), indices));
}

Tensor true_positions(const Tensor& mask, const Sizes& shape) { return call(Nonzero{}, mask, shape.tensor()); }

}  // namespace op

using namespace op;

Tensor gather(Input input, int64_t dim, const Tensor& index) {
  return public_op("gather", input, dim, index).run([&] {
    return call(Gather{wrap_dim(dim, input->rank())}, *input, index);
  });
}

Tensor scatter_add(Input input, int64_t dim, const Tensor& index, const Tensor& src) {
  return public_op("scatter_add", input, dim, index, src).run([&] {
    return call(ScatterAdd{wrap_dim(dim, input->rank())}, *input, index, src);
  });
}

Tensor index_select(Input input, int64_t dim, const Tensor& index) {
  return public_op("index_select", input, dim, index).run([&] {
    const int along = wrap_dim(dim, input->rank());
    if (input->rank() == 0) return squeeze_dims(index_select(unsqueeze(input, 0), 0, index), {1});
    return select_entries(input, along, listed(index));
  });
}

Tensor index_add(Input input, int64_t dim, const Tensor& index, const Tensor& source) {
  return public_op("index_add", input, dim, index, source).run([&] {
    const int along = wrap_dim(dim, input->rank());
    if (input->rank() == 0) return squeeze_dims(index_add(unsqueeze(input, 0), 0, index, source), {1});
    return update_entries(input, along, listed(index), source.rank() == 0 ? unsqueeze(source, 0) : source, true);
  });
}

Tensor embedding(Input input, const Tensor& weight) {
  return public_op("embedding", input, weight).run([&] {
    if (weight.rank() != 2) fail(ErrorKind::shape, "the weight must have two dimensions");
    return select_entries(weight, 0, input);
  });
}

Tensor embedding(Input input, const Tensor& weight, Integer padding_idx) {
  return public_op("embedding", input, weight, padding_idx).run([&] {
    const Tensor rows = embedding(input, weight);
    const Tensor padding = flat_positions({size_of(weight, 0)}, reshape(Sizes{padding_idx}.tensor(), {}));
    return where(unsqueeze(to(input, int64) == padding, -1), detach(rows), rows);
  });
}

Tensor one_hot(Input input, Integer num_classes) {
  return public_op("one_hot", input, num_classes).run([&] {
    if (!num_classes.tensor() && num_classes.number() == -1) return call(OneHot{}, *input);
    return call(OneHot{}, *input, Sizes{num_classes}.tensor());
  });
}

Tensor masked_select(Input input, const Tensor& mask) {
  return public_op("masked_select", input, mask).run([&] {
    if (mask.dtype() != boolean) fail(ErrorKind::dtype, "the mask must be bool");
    const Tensor whole_mask = where(mask, true, expanded_zeros(boolean, shape_of(input)));
    const Tensor shape = shape_of(whole_mask);
    return select_entries(flatten(expand(input, shape)), 0, true_positions(whole_mask, shape));
  });
}

Tensor nonzero(Input input) {
  return public_op("nonzero", input).run([&] { return call(Nonzero{}, *input); });
}

OpFamily gather_ops() {
  using A = const Arguments&;
  return {
      {{"gather", "input, dim, index", [](A a) -> Tensors { return gather(a.tensor(0), a.integer(1), a.tensor(2)); }},
       {"scatter_add", "input, dim, index, src",
        [](A a) -> Tensors { return scatter_add(a.tensor(0), a.integer(1), a.tensor(2), a.tensor(3)); }},
       {"index_select", "input, dim, index",
        [](A a) -> Tensors { return index_select(a.tensor(0), a.integer(1), a.tensor(2)); }},
       {"index_add", "input, dim, index, source",
        [](A a) -> Tensors { return index_add(a.tensor(0), a.integer(1), a.tensor(2), a.tensor(3)); }},
       {"embedding", "input, weight, padding_idx",
        [](A a) -> Tensors {
          return a.has(2) ? embedding(a.tensor(0), a.tensor(1), a.index(2)) : embedding(a.tensor(0), a.tensor(1));
        }},
       {"one_hot", "input, num_classes", [](A a) -> Tensors { return one_hot(a.tensor(0), a.index(1, -1)); }},
       {"masked_select", "input, mask", [](A a) -> Tensors { return masked_select(a.tensor(0), a.tensor(1)); }},
       unary_entry<nonzero>("nonzero")},
      primitives<IndexSelect, IndexUpdate, Gather, ScatterAdd, OneHot, Nonzero, FlatPositions>()};
}

}  // namespace topcell
