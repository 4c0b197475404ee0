#include <topcell/ops/copies.h>
#include <topcell/ops/indexing.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/parts.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// Evenly spaced entries along a dimension of `size`. The bounds are (start, end, step) for `slice`, (start, length)
/// for `narrow` and (index) for `select`.
struct SliceExtent {
  SliceExtent(Size size, const Values& bounds) {
    const auto from_front = [&](Size bound) { return bound + choose(bound < 0, size, 0); };
    const auto clamp = [&](Size bound) { return least(greatest(bound, 0), size); };
    start = from_front(bounds[0]);
    if (bounds.count() == 1) {
      require(ErrorKind::index, start >= 0 && start < size, "index {} is out of range for size {}", bounds[0], size);
    } else if (bounds.count() == 2) {
      length = bounds[1];
      require(ErrorKind::index, start >= 0 && length >= 0 && length <= size - greatest(start, 0),
              "{} entries from {} are out of range for size {}", length, bounds[0], size);
    } else {
      step = bounds[2];
      require(ErrorKind::value, step > 0, "the step must be positive, but is {}", step);
      start = clamp(start);
      length = ceil_div(greatest(clamp(from_front(bounds[1])) - start, 0), step);
    }
  }

  Size start;
  Size length = 1;
  Size step = 1;
};

struct SliceOf {
  static constexpr const char* name = "slice";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x, Values bounds) const {
    Shape shape = x.part(0, dim);
    const SliceExtent window(x[dim], bounds);
    if (bounds.count() != 1) shape.push_back(window.length);
    shape.append(x.part(dim + 1, x.rank()));
    return {x.dtype, shape};
  }
  void values(SizeVector& out, Values x, Values bounds) const {
    const auto [start, length, step] = SliceExtent(x.count(), bounds);
    if (start.emitter() || length.emitter() || step.emitter()) return;
    for (int64_t i = 0; i < length.raw(); ++i) out.push_back(x[start.raw() + i * step.raw()]);
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& bounds) const {
    const Body& whole = x.body();
    const auto [start, length, step] = SliceExtent(whole.sizes[dim], values_of(bounds));
    Layout layout;
    layout.offset = start.raw() * whole.strides[dim];
    for (int d = 0; d < whole.rank; ++d) {
      if (d != dim) {
        layout.push_back(whole.sizes[d], whole.strides[d]);
      } else if (bounds.numel() != 1) {
        layout.push_back(length.raw(), whole.strides[d] * (length.raw() > 1 ? step.raw() : 1));
      }
    }
    return view(x, layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value bounds) const;
  Batched batch(const Batch& b) const { return along(*this, b); }
};

struct SliceScatter {
  static constexpr const char* name = "slice_scatter";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  static constexpr bool may_overwrite = true;
  static constexpr std::array linear_in{first_two};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x, Shaped part, Values bounds) const {
    require_same(x.dtype, part.dtype, "the input and the source");
    require_same(SliceOf{dim}.infer(x, bounds).shape, part, "the shapes of the slice and the source");
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& part, const Tensor& bounds) const {
    start_from(out, x);
    kernels::copy(view_of(SliceOf{dim}.produce({}, out, bounds)), view_of(part));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value part, Value bounds) const {
    g.wrt(x, [&] { return call(*this, dy, expanded_zeros(dy.dtype(), shape_of(part)), bounds); });
    g.wrt(part, [&] { return call(SliceOf{dim}, dy, bounds); });
  }
  Batched batch(const Batch& b) const { return along(*this, b, first_two); }
};

void SliceOf::gradient(GradBuilder& g, const Tensor& dy, Value x, Value bounds) const {
  give_part(g, x, dy, bounds, *this, SliceScatter{dim});
}

Tensor bounds(std::initializer_list<Integer> parts) {
  for (const Integer& part : parts) {
    if (part.tensor() && part.tensor()->rank() != 0)
      fail(ErrorKind::shape, "a bound or an index must be 0-d, not {}", *part.tensor());
  }
  return Sizes::joined(parts.begin(), parts.size());
}

}  // namespace
}  // namespace op

using namespace op;

Tensor slice(Input input, int64_t dim, Integer start, Integer end, Integer step) {
  return public_op("slice", input, dim, start, end, step).run([&] {
    return call(SliceOf{existing_dim(input, dim)}, *input, bounds({start, end, step}));
  });
}

Tensor narrow(Input input, int64_t dim, Integer start, Integer length) {
  return public_op("narrow", input, dim, start, length).run([&] {
    return call(SliceOf{existing_dim(input, dim)}, *input, bounds({start, length}));
  });
}

Tensor select(Input input, int64_t dim, Integer index) {
  return public_op("select", input, dim, index).run([&] {
    const int axis = existing_dim(input, dim);
    const Tensor* given = index.tensor();
    if (given && is_mapped(*given) && given->rank() == 0 && given->dtype() != boolean) {
      return movedim(input, axis, 0)(*given);
    }
    return call(SliceOf{axis}, *input, bounds({index}));
  });
}

Tensor slice_scatter(Input input, const Tensor& src, int64_t dim, Integer start, Integer end, Integer step) {
  return public_op("slice_scatter", input, src, dim, start, end, step).run([&] {
    const Tensor part = src.dtype() == input->dtype() ? src : to(src, input->dtype());
    return call(SliceScatter{existing_dim(input, dim)}, *input, part, bounds({start, end, step}));
  });
}

OpFamily slice_ops() {
  using A = const Arguments&;
  return {
      {{"slice", "input, dim, start, end, step",
        [](A a) -> Tensors {
          return slice(a.tensor(0), a.integer(1, 0), a.index(2, 0), a.index(3, INT64_MAX), a.index(4, 1));
        }},
       {"narrow", "input, dim, start, length",
        [](A a) -> Tensors { return narrow(a.tensor(0), a.integer(1), a.index(2), a.index(3)); }},
       {"select", "input, dim, index", [](A a) -> Tensors { return select(a.tensor(0), a.integer(1), a.index(2)); }},
       {"slice_scatter", "input, src, dim, start, end, step",
        [](A a) -> Tensors {
          return slice_scatter(a.tensor(0), a.tensor(1), a.integer(2, 0), a.index(3, 0), a.index(4, INT64_MAX),
                               a.index(5, 1));
        }}},
      primitives<SliceOf, SliceScatter>()};
}

}  // namespace topcell
