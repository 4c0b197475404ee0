// Cutting a tensor into pieces, and joining them.

#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

Tensors seeds_of(GradBuilder& g, int count) {
  Tensors seeds;
  for (int k = 0; k < count; ++k) seeds.push_back(g.seed(k));
  return seeds;
}

/// Takes a list of sizes, or the shape of each piece. With neither, the pieces are as `chunk` makes them.
struct Split {
  static constexpr const char* name = "split";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  int dim = 0;
  int count = 0;
  bool by_shapes = false;

  void attributes(Fields& f) { f("dim", dim)("count", count)("by_shapes", by_shapes); }
  int result_count() const { return count; }
  void infer(std::span<TensorType> pieces, Shaped x, ValuesList sizes) const {
    Size total = 0;
    const Size whole = x.part(dim, int64_t{dim} + 1)[0];
    const bool is_even = sizes.size() == 0;
    require(is_even || count == (by_shapes ? std::ssize(sizes) : sizes[0].count()), "needs {} sizes", count);
    for (int k = 0; k < count; ++k) {
      const Size size = !is_even        ? (by_shapes ? sizes[k][dim] : sizes[0][k])
                        : k + 1 < count ? ceil_div(whole, count)
                                        : whole - total;
      require(size >= 0, "sizes must not be negative, but one is {}", size);
      pieces[k] = {x.dtype, x};
      pieces[k].shape[dim] = size;
      total = total + size;
    }
    require_same(total, whole, "the sum of the sizes and the dimension");
  }
  void produce(std::span<Tensor> pieces, std::span<const TensorType> types, Inputs inputs) const {
    Layout layout(inputs[0].body());
    for (int k = 0; k < count; ++k) {
      layout.sizes[dim] = types[k].shape[dim].raw();
      pieces[k] = view(inputs[0], layout);
      layout.offset += layout.sizes[dim] * layout.strides[dim];
    }
  }
  void gradient(GradBuilder& g) const { g.give(g.input(0), cat(seeds_of(g, count), dim)); }
  Batched batch(const Batch& b) const { return along(*this, b, input(0), by_shapes ? everything : nothing); }
};

struct Unbind {
  static constexpr const char* name = "unbind";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  int dim = 0;
  int count = 0;

  void attributes(Fields& f) { f("dim", dim)("count", count); }
  int result_count() const { return count; }
  void infer(std::span<TensorType> pieces, Shaped x) const {
    require_same(x.part(dim, int64_t{dim} + 1)[0], count, "the dimension and the number of results");
    std::ranges::fill(pieces, TensorType{x.dtype, reduced_shape(x, {1U << dim}, false)});
  }
  void produce(std::span<Tensor> pieces, std::span<const TensorType> /*types*/, const Tensor& x) const {
    Layout layout;
    for (int d = 0; d < x.rank(); ++d) {
      if (d != dim) layout.push_back(x.body().sizes[d], x.body().strides[d]);
    }
    for (int k = 0; k < count; ++k, layout.offset += x.body().strides[dim]) pieces[k] = view(x, layout);
  }
  void gradient(GradBuilder& g) const { g.give(g.input(0), stack(seeds_of(g, count), dim)); }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

/// As in PyTorch, an empty 1-d tensor may stand among tensors of a higher rank.
struct Cat {
  static constexpr const char* name = "cat";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array linear_in{everything};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(ShapedList pieces) const {
    Shaped first = pieces[0];
    for (size_t i = 1; first.rank() == 1 && i < pieces.size(); ++i) first = pieces[i];
    Shape shape = first.part(0, dim);
    shape.push_back(0);
    shape.append(first.part(dim + 1, first.rank()));
    for (size_t i = 0; i < pieces.size(); ++i) {
      const Shaped piece = pieces[i];
      require_same(piece.dtype, first.dtype, "the tensors");
      if (piece.rank() != first.rank()) {
        require(piece.rank() == 1 && same(piece.product(), 0), "the tensors must have one rank");
        continue;
      }
      for (int d = 0; d < shape.rank(); ++d) {
        if (d != dim) require_same(first[d], piece[d], "the sizes off the joined dimension");
      }
      shape[dim] = shape[dim] + piece[dim];
    }
    return {first.dtype, shape};
  }
  void values(SizeVector& out, ValuesList pieces) const {
    for (size_t i = 0; i < pieces.size(); ++i) pieces[i].append_to(out);
  }
  void compute(Tensor& out, Inputs pieces) const {
    kernels::View position = view_of(out);
    for (size_t i = 0; i < pieces.size(); ++i) {
      const Body& piece = pieces[i].body();
      if (piece.numel == 0) continue;
      position.sizes = piece.sizes;
      kernels::copy(position, view_of(pieces[i]));
      position.data = position.as<char>() + piece.sizes[dim] * position.strides[dim] * item_size(position.dtype);
    }
  }
  void gradient(GradBuilder& g, const Tensor& dy) const {
    Tensors inputs = dy;
    for (int i = 0; i < g.input_count(); ++i) {
      if (g.input(i).rank() == dy.rank()) inputs.push_back(shape_of(g.input(i)));
    }
    const Tensors pieces = call(Split{dim, static_cast<int>(inputs.size()) - 1, true}, inputs);
    const Tensor* piece = pieces.begin();
    for (int i = 0; i < g.input_count(); ++i) g.give(g.input(i), g.input(i).rank() == dy.rank() ? *piece++ : Tensor());
  }
  Batched batch(const Batch& b) const {
    Tensors stacks;
    for (size_t i = 0; i < b.size(); ++i) {
      if (b.rank(i) == b.result_rank()) stacks.push_back(b.stacked(i));
    }
    return call(Cat{dim + 1}, stacks);
  }
};

// Each result is a handle of its own, and nobody means a call to give more of them.
constexpr int64_t most_pieces = int64_t{1} << 26;

int piece_count(int64_t count) {
  if (count > most_pieces) fail("would give {} tensors; the limit is {}", count, most_pieces);
  return static_cast<int>(count);
}

}  // namespace
}  // namespace op

using namespace op;

Tensors split(Input input, const Sizes& sizes, int64_t dim) {
  return public_op("split", input, sizes, dim).run([&] {
    return call(Split{existing_dim(input, dim), piece_count(sizes.tensor().numel())}, *input, sizes.tensor());
  });
}

Tensors detail::split_every(Input input, int64_t size, int64_t dim) {
  return public_op("split", input, size, dim).run([&] {
    const int along = existing_dim(input, dim);
    const int64_t total = input->size(along);
    if (size < 0 || (size == 0 && total != 0)) fail("the size must be positive");
    const int count = piece_count(std::max<int64_t>(ceil_div(total, size).raw(), 1));
    PoolVector<int64_t> sizes(count, size);
    sizes.back() = total - size * (count - 1);
    return split(input, sizes_tensor(sizes), along);
  });
}

Tensors chunk(Input input, int64_t chunks, int64_t dim) {
  return public_op("chunk", input, chunks, dim).run([&] {
    if (chunks <= 0) fail("the number of chunks must be positive");
    const int along = existing_dim(input, dim);
    const int64_t total = input->size(along);
    const int64_t size = ceil_div(total, chunks).raw();
    // Where that makes fewer pieces than `chunks`, their size is still the total over their count, rounded up.
    return call(Split{along, piece_count(total == 0 ? chunks : ceil_div(total, size).raw())}, *input);
  });
}

Tensors unbind(Input input, int64_t dim) {
  return public_op("unbind", input, dim).run([&] {
    const int along = existing_dim(input, dim);
    return call(Unbind{along, piece_count(input->size(along))}, *input);
  });
}

void detail::place_pieces(const char* op, Input input, const Tensors& pieces, Tensor* places, size_t count) {
  const Call scope(op, input);
  require_same(count, pieces.size(), "the numbers of pieces that are asked for and made");
  std::ranges::copy(pieces, places);
}

Tensor cat(const Tensors& tensors, int64_t dim, Location at) {
  return public_op("cat", at, tensors, dim).run([&] {
    if (tensors.empty()) fail("needs at least one tensor");
    const Tensor* widest = tensors.begin();
    DType dtype = widest->dtype();
    bool mixed = false;
    for (const Tensor& tensor : tensors) {
      if (tensor.rank() > widest->rank()) widest = &tensor;
      mixed |= tensor.dtype() != dtype;
      dtype = promote_types(dtype, tensor.dtype());
    }
    const auto is_empty = [](const Tensor& tensor) { return tensor.numel() == 0; };
    const bool any_dim_will_do = widest->rank() == 1 && dim != 0 && dim != -1 && std::ranges::all_of(tensors, is_empty);
    const Cat op{any_dim_will_do ? 0 : existing_dim(*widest, dim)};
    if (!mixed) return call(op, tensors);
    Tensors converted;
    for (const Tensor& tensor : tensors) converted.push_back(promoted(tensor, dtype));
    return call(op, converted);
  });
}

Tensor stack(const Tensors& tensors, int64_t dim, Location at) {
  return public_op("stack", at, tensors, dim).run([&] {
    Tensors widened;
    for (const Tensor& tensor : tensors) {
      if (tensor.rank() != tensors.begin()->rank()) fail(ErrorKind::shape, "the tensors must have one rank");
      widened.push_back(unsqueeze(tensor, dim));
    }
    return cat(widened, dim);
  });
}

OpFamily piece_ops() {
  using A = const Arguments&;
  return {{{"split", "input, sizes, dim",
            [](A a) {
              const int64_t dim = a.integer(2, 0);
              return a.holds<Scalar>(1) ? split(a.tensor(0), a.integer(1), dim) : split(a.tensor(0), a.sizes(1), dim);
            }},
           {"chunk", "input, chunks, dim", [](A a) { return chunk(a.tensor(0), a.integer(1), a.integer(2, 0)); }},
           {"unbind", "input, dim", [](A a) { return unbind(a.tensor(0), a.integer(1, 0)); }},
           {"cat", "tensors, dim", [](A a) -> Tensors { return cat(a.tensors(0), a.integer(1, 0)); }},
           {"stack", "tensors, dim", [](A a) -> Tensors { return stack(a.tensors(0), a.integer(1, 0)); }}},
          primitives<Split, Unbind, Cat>()};
}

}  // namespace topcell
