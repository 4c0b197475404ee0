#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/views.h>

#include "kernels/families/moments.h"
#include "kernels/families/triangle.h"
#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct Flip {
  static constexpr const char* name = "flip";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};
  DimSet dims;

  void attributes(Fields& f) { f("dims", dims); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const {
    Layout layout(x.body());
    for (int dim = 0; dim < layout.rank; ++dim) {
      if (!dims.has(dim)) continue;
      layout.offset += (layout.sizes[dim] - 1) * layout.strides[dim];
      layout.strides[dim] *= -1;
    }
    return dense_copy(view(x, layout));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(*this, dy)); }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

/// Shifts `dim` by entry `which` of a list of `count`, or `back` by it: the least integer has no negative.
struct Roll {
  static constexpr const char* name = "roll";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array linear_in{input(0)};
  int dim = 0;
  int which = 0;
  int count = 0;
  bool back = false;

  void attributes(Fields& f) { f("dim", dim)("which", which)("count", count)("back", back); }
  TensorType infer(Shaped x, Values shifts) const {
    require_same(shifts.count(), count, "the numbers of shifts and dims");
    require(ErrorKind::index, dim >= 0 && dim < x.rank(), "dim {} is out of range for rank {}", dim, x.rank());
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& shifts) const {
    const int64_t size = x.size(dim);
    const int64_t shift = (values_of(shifts)[which].raw() % size * (back ? -1 : 1) + size) % size;
    kernels::copy(view_of(part(out, shift, size - shift)), view_of(part(x, 0, size - shift)));
    kernels::copy(view_of(part(out, 0, shift)), view_of(part(x, size - shift, shift)));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value shifts) const {
    g.give(x, call(Roll{dim, which, count, !back}, dy, shifts));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }

  Tensor part(const Tensor& whole, int64_t start, int64_t length) const {
    Layout layout(whole.body());
    layout.offset = start * layout.strides[dim];
    layout.sizes[dim] = length;
    return view(whole, layout);
  }
};

/// A contiguous tensor as [outer, times, rest], where `times` is a factor of the size of `dim`.
Tensor as_repeats(const Tensor& x, int dim, int64_t times) {
  const kernels::Lines lines = lines_of(x, dim);
  const int64_t rest = lines.length / times * lines.inner;
  Layout layout;
  layout.push_back(lines.outer, times * rest);
  layout.push_back(times, rest);
  layout.push_back(rest, 1);
  return view(x, layout);
}

/// Takes the repeats of the last dimensions, and a shape that has as many dimensions or more.
Shape tiled(const SizeList& shape, const Values& repeats) {
  Shape result = shape;
  for (int back = 1; back <= repeats.count(); ++back) {
    require(repeats[-back] >= 0, "a number of repeats must not be negative, but one is {}", repeats[-back]);
    result[-back] = result[-back] * repeats[-back];
  }
  return result;
}

struct Tile {
  static constexpr const char* name = "tile";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};

  TensorType infer(Shaped x, Values repeats) const { return {x.dtype, tiled(x, repeats)}; }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& repeats) const {
    if (type.shape.list().product().raw() == 0) return empty(type);
    Tensor y = dense(x);
    TensorType grown{x.dtype(), shaped(x)};
    for (int dim = x.rank(); dim-- > x.rank() - repeats.numel();) {
      const int64_t times = type.shape[dim].raw() / x.size(dim);
      if (times == 1) continue;
      grown.shape[dim] = type.shape[dim];
      const Tensor before = std::exchange(y, empty(grown));
      kernels::copy(view_of(as_repeats(y, dim, times)), view_of(as_repeats(before, dim, 1)));
    }
    return y.id() == x.id() ? dense_copy(x) : y;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value repeats) const;
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// The sum of the tiles of that shape.
struct SumTiles {
  static constexpr const char* name = "sum_tiles";
  static constexpr bool takes_complex = true;
  static constexpr std::array keeps{nothing};

  TensorType infer(Shaped x, Values repeats, Values shape) const {
    require_floating(detail::part_of(x.dtype));
    require_same(x, tiled(shape, repeats), "the shapes of the input and its tiles");
    return {x.dtype, shape};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*repeats*/, const Tensor& /*shape*/) const {
    if (x.numel() == 0) {
      Tensor zeros = empty(type);
      clear(zeros);
      return zeros;
    }
    Tensor y = dense(x);
    TensorType shrunk{x.dtype(), shaped(x)};
    for (int dim = 0; dim < x.rank(); ++dim) {
      const int64_t times = x.size(dim) / type.shape[dim].raw();
      if (times == 1) continue;
      shrunk.shape[dim] = type.shape[dim];
      const Tensor before = std::exchange(y, empty(shrunk));
      kernels::careful_sum(y.body().data, view_of(as_repeats(before, dim, times)), 0b010);
    }
    return y.id() == x.id() ? alias(x) : y;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value repeats, Value /*shape*/) const {
    g.give(x, call(Tile{}, dy, repeats));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, input(0), input(2)); }
};

void Tile::gradient(GradBuilder& g, const Tensor& dy, Value x, Value repeats) const {
  g.give(x, call(SumTiles{}, dy, repeats, shape_of(x)));
}

struct Diagonal {
  static constexpr const char* name = "diagonal";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  int dim1 = 0;
  int dim2 = 1;
  bool square = false;

  void attributes(Fields& f) { f("dim1", dim1)("dim2", dim2)("square", square); }
  Diagonal of_stack() const { return {dim1 + 1, dim2 + 1, square}; }
  TensorType infer(Shaped x, Values offset) const {
    require(dim1 != dim2 && dim1 >= 0 && dim2 >= 0, "needs two different dims");
    require(offset.count() == 1, "the offset must be one number");
    const Size rows = x[dim1];
    const Size columns = x[dim2];
    if (square) require_same(rows, columns, "the sizes of a repeated subscript");
    Shape shape = reduced_shape(x, {1U << dim1 | 1U << dim2}, false);
    shape.push_back(greatest(least(rows + least(offset[0], 0), columns - greatest(offset[0], 0)), 0));
    return {x.dtype, shape};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& offset) const {
    const Body& whole = x.body();
    const int64_t length = type.shape[-1].raw();
    const int64_t shift = length == 0 ? 0 : values_of(offset)[0].raw();
    Layout layout;
    layout.offset = shift >= 0 ? shift * whole.strides[dim2] : -shift * whole.strides[dim1];
    for (int dim = 0; dim < whole.rank; ++dim) {
      if (dim != dim1 && dim != dim2) layout.push_back(whole.sizes[dim], whole.strides[dim]);
    }
    layout.push_back(length, whole.strides[dim1] + whole.strides[dim2]);
    return view(x, layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value offset) const;
  Batched batch(const Batch& b) const { return stacking(of_stack(), b); }
};

/// Zeros of that shape, but for the diagonal.
struct EmbedDiagonal {
  static constexpr const char* name = "embed_diagonal";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  Diagonal diagonal;

  void attributes(Fields& f) { diagonal.attributes(f); }
  TensorType infer(Shaped x, Values offset, Values shape) const {
    require_same(diagonal.infer({shape, x.dtype}, offset).shape, x, "the shapes of the diagonal and the input");
    return {x.dtype, shape};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& offset, const Tensor& /*shape*/) const {
    clear(out);
    kernels::copy(view_of(diagonal.produce({x.dtype(), shaped(x)}, out, offset)), view_of(x));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value offset, Value /*shape*/) const {
    g.give(x, call(diagonal, dy, offset));
  }
  Batched batch(const Batch& b) const { return stacking(EmbedDiagonal{diagonal.of_stack()}, b, input(0), input(2)); }
};

void Diagonal::gradient(GradBuilder& g, const Tensor& dy, Value x, Value offset) const {
  g.give(x, call(EmbedDiagonal{*this}, dy, offset, shape_of(x)));
}

struct Triangle {
  static constexpr const char* name = "triangle";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array linear_in{input(0)};
  bool upper = false;

  void attributes(Fields& f) { f("upper", upper); }
  TensorType infer(Shaped x, Values diagonal) const {
    require(x.rank() >= 2, "needs at least two dimensions");
    require(diagonal.count() == 1, "takes one diagonal");
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& diagonal) const {
    kernels::triangle(out.body().data, x.body().data, lines_of(x, x.rank() - 2), upper, diagonal.item<int64_t>());
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value diagonal) const {
    g.give(x, call(*this, dy, diagonal));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

void require_shuffle(const Tensor& x, int64_t factor) {
  require(ErrorKind::shape, x.rank() >= 3, "needs at least three dimensions");
  require(factor > 0, "the factor must be positive");
}

}  // namespace

Tensor square_diagonal(const Tensor& input, int dim1, int dim2) {
  return call(Diagonal{dim1, dim2, true}, input, Sizes(0).tensor());
}

}  // namespace op

using namespace op;

Tensor flip(Input input, const Ints& dims) {
  return public_op("flip", input, dims).run([&] { return call(Flip{DimSet::of(dims, input->rank())}, *input); });
}

Tensor roll(Input input, const Sizes& shifts, const Ints& dims) {
  return public_op("roll", input, shifts, dims).run([&] {
    if (dims.empty()) return reshape(roll(flatten(input), shifts, 0), shape_of(input));
    Tensor result = input;
    const auto count = static_cast<int>(dims.size());
    for (int i = 0; i < count; ++i)
      result = call(Roll{existing_dim(input, dims[i]), i, count}, result, shifts.tensor());
    return result;
  });
}

Tensor tile(Input input, const Sizes& dims) {
  return public_op("tile", input, dims).run([&] {
    const int64_t count = dims.tensor().numel();
    if (count > max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    const int added = static_cast<int>(count) - input->rank();
    return call(Tile{}, added > 0 ? unsqueeze_dims(input, DimSet::all(added)) : *input, dims.tensor());
  });
}

Tensor diagonal(Input input, Integer offset, int64_t dim1, int64_t dim2) {
  return public_op("diagonal", input, offset, dim1, dim2).run([&] {
    return call(Diagonal{wrap_dim(dim1, input->rank()), wrap_dim(dim2, input->rank())}, *input, Sizes{offset}.tensor());
  });
}

Tensor diag_embed(Input input, Integer offset, int64_t dim1, int64_t dim2) {
  return public_op("diag_embed", input, offset, dim1, dim2).run([&] {
    const int last = existing_dim(input, -1);
    const Diagonal where_to{wrap_dim(dim1, last + 2), wrap_dim(dim2, last + 2)};
    require(where_to.dim1 != where_to.dim2, "needs two different dims");
    const Tensor shift = Sizes{offset}.tensor();
    const Tensor side = size_of(input, last) + maximum(shift, -shift);
    const auto [first, second] = std::minmax(where_to.dim1, where_to.dim2);
    const Sizes shape{sizes_between(input, 0, first), side, sizes_between(input, first, second - 1), side,
                      sizes_between(input, second - 1, last)};
    return call(EmbedDiagonal{where_to}, *input, shift, shape.tensor());
  });
}

Tensor diag(Input input, Integer diagonal) {
  return public_op("diag", input, diagonal).run([&] {
    require(ErrorKind::shape, input->rank() == 1 || input->rank() == 2, "needs a vector or a matrix");
    return input->rank() == 1 ? diag_embed(input, diagonal) : clone(topcell::diagonal(input, diagonal));
  });
}

Tensor tril(Input input, Integer diagonal) {
  return public_op("tril", input, diagonal).run([&] {
    return call(Triangle{false}, *input, Sizes{diagonal}.tensor());
  });
}

Tensor triu(Input input, Integer diagonal) {
  return public_op("triu", input, diagonal).run([&] { return call(Triangle{true}, *input, Sizes{diagonal}.tensor()); });
}

Tensor pixel_shuffle(Input input, int64_t upscale_factor) {
  return public_op("pixel_shuffle", input, upscale_factor).run([&] {
    const int64_t r = upscale_factor;
    require_shuffle(input, r);
    const int64_t area = (Size(r) * r).raw();
    const Tensor x = provided(input, size_of(input, -3) % area == 0, Demand::divisible_channels);
    // [channels, r, r, height, width] -> [channels, height, r, width, r]
    const Tensor blocks = clone(movedim(unflatten(x, -3, {-1, r, r}), {-4, -3}, {-3, -1}));
    return flatten(flatten(blocks, -2), -3, -2);
  });
}

Tensor pixel_unshuffle(Input input, int64_t downscale_factor) {
  return public_op("pixel_unshuffle", input, downscale_factor).run([&] {
    const int64_t r = downscale_factor;
    require_shuffle(input, r);
    const Tensor x = provided(input, sizes_between(input, -2, max_rank) % r == 0, Demand::divisible_plane);
    const Tensor blocks = unflatten(unflatten(x, -2, {-1, r}), -1, {-1, r});
    return flatten(clone(movedim(blocks, {-3, -1}, {-4, -3})), -5, -3);
  });
}

OpFamily rearrangement_ops() {
  using A = const Arguments&;
  return {{{"flip", "input, dims", [](A a) -> Tensors { return flip(a.tensor(0), a.ints(1)); }},
           {"roll", "input, shifts, dims", [](A a) -> Tensors { return roll(a.tensor(0), a.sizes(1), a.ints(2, {})); }},
           {"tile", "input, dims", [](A a) -> Tensors { return tile(a.tensor(0), a.sizes(1)); }},
           {"diagonal", "input, offset, dim1, dim2",
            [](A a) -> Tensors { return diagonal(a.tensor(0), a.index(1, 0), a.integer(2, 0), a.integer(3, 1)); }},
           {"diag_embed", "input, offset, dim1, dim2",
            [](A a) -> Tensors { return diag_embed(a.tensor(0), a.index(1, 0), a.integer(2, -2), a.integer(3, -1)); }},
           {"diag", "input, diagonal", [](A a) -> Tensors { return diag(a.tensor(0), a.index(1, 0)); }},
           {"pixel_shuffle", "input, upscale_factor",
            [](A a) -> Tensors { return pixel_shuffle(a.tensor(0), a.integer(1)); }},
           {"pixel_unshuffle", "input, downscale_factor",
            [](A a) -> Tensors { return pixel_unshuffle(a.tensor(0), a.integer(1)); }},
           {"tril", "input, diagonal", [](A a) -> Tensors { return tril(a.tensor(0), a.index(1, 0)); }},
           {"triu", "input, diagonal", [](A a) -> Tensors { return triu(a.tensor(0), a.index(1, 0)); }}},
          primitives<Flip, Roll, Tile, SumTiles, Diagonal, EmbedDiagonal, Triangle>()};
}

}  // namespace topcell
