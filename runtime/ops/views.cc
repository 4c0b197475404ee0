#include <topcell/creation.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// Strides under which `x` has the sizes in `layout`, if there are any: each run of its dimensions that is evenly
/// spaced in memory must be cut into whole new ones.
bool find_strides(const Body& x, Layout& layout) {
  int old_dim = x.rank;
  int64_t left = 1;  // of the run being cut
  int64_t stride = 1;
  for (int dim = layout.rank; dim-- > 0;) {
    const int64_t size = layout.sizes[dim];
    while (size != 1 && left % size != 0) {
      if (x.sizes[--old_dim] == 1) continue;
      if (left == 1) stride = x.strides[old_dim];
      if (x.strides[old_dim] != stride * left) return false;
      left *= x.sizes[old_dim];
    }
    layout.strides[dim] = stride;
    stride *= size;
    left /= size;
  }
  return true;
}

/// Ops that keep the elements in their row-major order.
struct Regrouping {
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};

  static Tensor regroup(const TensorType& type, const Tensor& x) {
    if (x.numel() == 0) return empty(type);
    Layout layout;
    for (int dim = 0; dim < type.shape.rank(); ++dim) layout.push_back(type.shape[dim].raw(), 0);
    if (x.is_contiguous()) {
      for (int64_t dim = layout.rank, stride = 1; dim-- > 0; stride *= layout.sizes[dim]) layout.strides[dim] = stride;
    } else if (!find_strides(x.body(), layout)) {
      return regroup(type, dense_copy(x));
    }
    return view(x, layout);
  }
  Tensor produce(const TensorType& type, const Tensor& x) const { return regroup(type, x); }
  void values(SizeVector& out, Values x) const { x.append_to(out); }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, reshape(dy, shape_of(x))); }
};

struct Reshape : Regrouping {
  static constexpr const char* name = "reshape";

  TensorType infer(Shaped x, Values sizes) const {
    Size given = 1;
    Size left_open = 0;
    for (int64_t i = 0; i < sizes.count(); ++i) {
      require(sizes[i] >= -1, "a size must be -1 or more, but one is {}", sizes[i]);
      given = given * choose(same(sizes[i], -1), 1, sizes[i]);
      left_open = left_open + same(sizes[i], -1).bit;
    }
    require(left_open <= 1, "only one size may be -1");
    require(same(left_open, 0) || given > 0, "-1 is ambiguous beside a size of 0");
    const Size numel = x.product();
    Shape shape;
    for (int64_t i = 0; i < sizes.count(); ++i) {
      const Condition open = same(sizes[i], -1);
      shape.push_back(choose(open, floor_div(choose(open, numel, 0), given), sizes[i]));
    }
    require(same(shape.list().product(), numel), "the shape cannot hold exactly {} elements", numel);
    return {x.dtype, shape};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*sizes*/) const { return regroup(type, x); }
  void values(SizeVector& out, Values x, Unread /*sizes*/) const { x.append_to(out); }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const { Regrouping::gradient(g, dy, x); }
  // A size of -1 is worked out for one element, since beside a count of 0 it would be ambiguous.
  Batched batch(const Batch& b) const {
    const Tensor shape = shape_of(call(*this, blank(b, 0), b[1]));
    return call(*this, b[0], stack_shape(b, shape));
  }
};

struct Flatten : Regrouping {
  static constexpr const char* name = "flatten";
  int begin = 0;
  int end = 0;

  void attributes(Fields& f) { f("begin", begin)("end", end); }
  TensorType infer(Shaped x) const {
    Shape shape = x.part(0, begin);
    shape.push_back(x.part(begin, end).product());
    shape.append(x.part(end, x.rank()));
    return {x.dtype, shape};
  }
  Batched batch(const Batch& b) const { return call(Flatten{{}, begin + 1, end + 1}, b[0]); }
};

struct Squeeze : Regrouping {
  static constexpr const char* name = "squeeze";
  DimSet dims;

  void attributes(Fields& f) { f("dims", dims); }
  TensorType infer(Shaped x) const {
    for (int dim = 0; dim < max_rank; ++dim) {
      if (dims.has(dim)) require_same(x[dim], 1, "a dropped size and 1");
    }
    return {x.dtype, reduced_shape(x, dims, false)};
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, unsqueeze_dims(dy, dims)); }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

struct Unsqueeze : Regrouping {
  static constexpr const char* name = "unsqueeze";
  DimSet dims;

  void attributes(Fields& f) { f("dims", dims); }
  TensorType infer(Shaped x) const {
    Shape shape;
    for (int dim = 0, next = 0; dim < x.rank() + std::popcount(dims.bits); ++dim) {
      shape.push_back(dims.has(dim) ? 1 : x[next++]);
    }
    return {x.dtype, shape};
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, squeeze_dims(dy, dims)); }
  Batched batch(const Batch& b) const { return unsqueeze_dims(b[0], in_stack(dims)); }
};

struct Expand {
  static constexpr const char* name = "expand";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};

  TensorType infer(Shaped x, Values sizes) const {
    const int64_t added = sizes.count() - x.rank();
    require(added >= 0, "needs at least {} sizes", x.rank());
    Shape shape;
    for (int64_t i = 0; i < sizes.count(); ++i) {
      shape.push_back(i < added ? sizes[i] : choose(same(sizes[i], -1), x[i - added], sizes[i]));
      require(shape[-1] >= 0, "size {} is not allowed at dim {}", sizes[i], i);
    }
    require_broadcasts(x, shape, "the input");
    return {x.dtype, shape};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*sizes*/) const {
    Layout layout;
    for (int dim = 0, from = x.rank() - type.shape.rank(); dim < type.shape.rank(); ++dim, ++from) {
      const int64_t size = type.shape[dim].raw();
      layout.push_back(size, from >= 0 && x.body().sizes[from] == size ? x.body().strides[from] : 0);
    }
    return view(x, layout);
  }
  // The backward pass sums the gradient down to the input's shape.
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const { g.give(x, dy); }
  Batched batch(const Batch& b) const { return call(*this, b.stacked(0, b.result_rank()), stack_shape(b, b[1])); }
};

/// Dimension i of the result is dimension `order[i]` of the input.
struct Permute {
  static constexpr const char* name = "permute";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  std::array<int, max_rank> order{0, 1, 2, 3, 4, 5, 6, 7};

  void attributes(Fields& f) { f("order", order); }
  TensorType infer(Shaped x) const {
    Shape shape;
    uint32_t seen = 0;
    for (int dim = 0; dim < x.rank(); ++dim) {
      shape.push_back(x[order[dim]]);
      seen |= order[dim] < 0 ? 0 : 1U << order[dim];
    }
    require(seen == DimSet::all(x.rank()).bits, "each dim must appear once");
    return {x.dtype, shape};
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const {
    Layout layout;
    for (int dim = 0; dim < x.rank(); ++dim) layout.push_back(x.body().sizes[order[dim]], x.body().strides[order[dim]]);
    return view(x, layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    Permute inverse;
    for (int dim = 0; dim < x.rank(); ++dim) inverse.order[order[dim]] = dim;
    g.give(x, call(inverse, dy));
  }
  Batched batch(const Batch& b) const {
    Permute of_stack;
    for (int dim = 0; dim < b.rank(0); ++dim) of_stack.order[dim + 1] = wrap_dim(order[dim], b.rank(0)) + 1;
    return call(of_stack, b[0]);
  }
};

struct ShapeOf {
  static constexpr const char* name = "shape_of";
  static constexpr bool takes_any_dtype = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped x) const { return {int64, {x.rank()}}; }
  void values(SizeVector& out, Shaped x) const { x.append_to(out); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return sizes_tensor(sizes_of(x)); }
  Batched batch(const Batch& b) const { return shared(sizes_between(b[0], 1, max_rank)); }
};

struct SizeOf {
  static constexpr const char* name = "size_of";
  static constexpr bool takes_any_dtype = true;
  static constexpr bool differentiable = false;
  DimSet dims;

  Size product(const Shaped& x) const { return reduced_shape(x, {~dims.bits}, false).list().product(); }

  void attributes(Fields& f) { f("dims", dims); }
  TensorType infer(Shaped /*x*/) const { return {int64, {}}; }
  void values(SizeVector& out, Shaped x) const { out.push_back(product(x)); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return scalar(product(shaped(x)).raw()); }
  Batched batch(const Batch& b) const { return shared(over(*this, b).results); }
};

}  // namespace

Tensor unsqueeze_dims(const Tensor& input, DimSet dims) { return call(Unsqueeze{{}, dims}, input); }
Tensor squeeze_dims(const Tensor& input, DimSet dims) { return call(Squeeze{{}, dims}, input); }
Tensor expanded_zeros(DType dtype, const Sizes& shape) { return expand(scalar(0, {dtype}), shape); }

}  // namespace op

using namespace op;

Tensor shape_of(Input input) {
  return public_op("shape_of", input).run([&] { return call(ShapeOf{}, *input); });
}

Tensor size_of(Input input, const Ints& dims) {
  return public_op("size_of", input, dims).run([&] { return call(SizeOf{reduced_dims(dims, input->rank())}, *input); });
}

Tensor reshape(Input input, const Sizes& shape) {
  return public_op("reshape", input, shape).run([&] { return call(Reshape{}, *input, shape.tensor()); });
}

Tensor flatten(Input input, int64_t start_dim, int64_t end_dim) {
  return public_op("flatten", input, start_dim, end_dim).run([&] {
    const int first = wrap_dim(start_dim, input->rank());
    const int last = wrap_dim(end_dim, input->rank());
    if (first > last) fail("start_dim must not come after end_dim");
    return call(Flatten{{}, first, std::min(last + 1, input->rank())}, *input);
  });
}

Tensor unflatten(Input input, int64_t dim, const Sizes& sizes) {
  return public_op("unflatten", input, dim, sizes).run([&] {
    const int along = existing_dim(input, dim);
    require(sizes.tensor().numel() != 0, "needs at least one size");
    // The one dimension is cut alone, since beside another of size 0 any sizes would fit.
    const Tensor line = reshape(expanded_zeros(boolean, {size_of(input, along)}), sizes);
    return reshape(input, sizes_around(input, along, shape_of(line)));
  });
}

Tensor squeeze(Input input) {
  return public_op("squeeze", input).run([&] {
    Ints all;
    for (int dim = 0; dim < input->rank(); ++dim) all.push_back(dim);
    return squeeze(input, all);
  });
}

Tensor squeeze(Input input, const Ints& dims) {
  return public_op("squeeze", input, dims).run([&] {
    DimSet dropped = DimSet::of(dims, input->rank());
    for (int dim = 0; dim < input->rank(); ++dim) {
      if (dropped.has(dim) && input->size(dim) != 1) dropped.bits ^= 1U << dim;
    }
    return squeeze_dims(input, dropped);
  });
}

Tensor unsqueeze(Input input, int64_t dim) {
  return public_op("unsqueeze", input, dim).run([&] {
    return unsqueeze_dims(input, {1U << wrap_dim(dim, input->rank() + 1)});
  });
}

Tensor expand(Input input, const Sizes& shape) {
  return public_op("expand", input, shape).run([&] { return call(Expand{}, *input, shape.tensor()); });
}

Tensor permute(Input input, const Ints& dims) {
  return public_op("permute", input, dims).run([&] {
    if (std::ssize(dims) != input->rank()) fail(ErrorKind::shape, "needs {} dims", input->rank());
    Permute op;
    for (size_t i = 0; i < dims.size(); ++i) op.order[i] = wrap_dim(dims[i], input->rank());
    return call(op, *input);
  });
}

Tensor transpose(Input input, int64_t dim0, int64_t dim1) {
  return public_op("transpose", input, dim0, dim1).run([&] {
    Permute op;
    std::swap(op.order[wrap_dim(dim0, input->rank())], op.order[wrap_dim(dim1, input->rank())]);
    return call(op, *input);
  });
}

Tensor movedim(Input input, const Ints& source, const Ints& destination) {
  return public_op("movedim", input, source, destination).run([&] {
    if (source.size() != destination.size()) fail("needs one destination for each source");
    const int rank = input->rank();
    const DimSet moved = DimSet::of(source, rank);
    const DimSet taken = DimSet::of(destination, rank);
    Permute op;
    for (size_t i = 0; i < source.size(); ++i) op.order[wrap_dim(destination[i], rank)] = wrap_dim(source[i], rank);
    const Ints staying = dim_list({DimSet::all(rank).bits & ~moved.bits});
    const Ints vacant = dim_list({DimSet::all(rank).bits & ~taken.bits});
    for (size_t i = 0; i < staying.size(); ++i) op.order[vacant[i]] = static_cast<int>(staying[i]);
    return call(op, *input);
  });
}

OpFamily view_ops() {
  using A = const Arguments&;
  return {{unary_entry<shape_of>("shape_of"),
           {"size_of", "input, dim", [](A a) -> Tensors { return size_of(a.tensor(0), a.ints(1, {})); }},
           {"reshape", "input, shape", [](A a) -> Tensors { return reshape(a.tensor(0), a.sizes(1)); }},
           {"flatten", "input, start_dim, end_dim",
            [](A a) -> Tensors { return flatten(a.tensor(0), a.integer(1, 0), a.integer(2, -1)); }},
           {"unflatten", "input, dim, sizes",
            [](A a) -> Tensors { return unflatten(a.tensor(0), a.integer(1), a.sizes(2)); }},
           {"movedim", "input, source, destination",
            [](A a) -> Tensors { return movedim(a.tensor(0), a.ints(1), a.ints(2)); }},
           {"squeeze", "input, dim",
            [](A a) -> Tensors { return a.has(1) ? squeeze(a.tensor(0), a.ints(1)) : squeeze(a.tensor(0)); }},
           {"unsqueeze", "input, dim", [](A a) -> Tensors { return unsqueeze(a.tensor(0), a.integer(1)); }},
           {"expand", "input, shape", [](A a) -> Tensors { return expand(a.tensor(0), a.sizes(1)); }},
           {"permute", "input, dims", [](A a) -> Tensors { return permute(a.tensor(0), a.ints(1)); }},
           {"transpose", "input, dim0, dim1",
            [](A a) -> Tensors { return transpose(a.tensor(0), a.integer(1, -2), a.integer(2, -1)); }}},
          primitives<Reshape, Flatten, Squeeze, Unsqueeze, Expand, Permute, ShapeOf, SizeOf>()};
}

}  // namespace topcell
