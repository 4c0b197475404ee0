#include "kernels/families/pooling.h"

#include <topcell/ops/copies.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/volumes.h"
#include "runtime/ops/windows.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct Window : Sliding {
  Pair kernel{1, 1};
  bool ceil_mode = false;

  void attributes(Fields& f) {
    Sliding::attributes(f);
    f("kernel", kernel)("ceil_mode", ceil_mode);
  }

  Size window_count(int axis, Size input) const {
    const int size = kernel[axis + 2];
    const int step = stride[axis + 2];
    require(size > 0, "kernel_size must be positive");
    require(padding[axis + 2] <= size / 2, "padding must be at most half of kernel_size");
    const Size room = input - reach(axis, size) - 1;
    // In `ceil_mode` the last window still starts before the input's end.
    const Size count = ceil_mode ? least(ceil_div(room, step) + 1, ceil_div(input + padding[axis + 2], step))
                                 : floor_div(room, step) + 1;
    require(count > 0, "a size of {} is too small for one window", input);
    return count;
  }

  Shape output_shape(const SizeList& x) const {
    validate();
    require_image(x, 2);
    require(x[-3] > 0, "the input needs at least one channel");
    Shape y = x;
    for (const int axis : {-2, -1}) y[axis] = window_count(axis, x[axis]);
    return y;
  }

  kernels::Pooling for_kernel(const Tensor& x, const Tensor& y) const {
    return {x.dtype(), shaped(x).part(0, x.rank() - 2).product().raw(), along(-2, x.size(-2), y.size(-2), kernel[0]),
            along(-1, x.size(-1), y.size(-1), kernel[1])};
  }
};

/// Fails unless they differ in height and width alone.
void require_same_planes(const SizeList& x, const SizeList& y) {
  require_image(x, 2);
  require_same(x.part(0, x.count() - 2), y.part(0, y.count() - 2), "the planes of an input and a result");
}

void require_positions(const Shaped& values, const Shaped& positions) {
  require_floating(values.dtype);
  require(positions.dtype == int32, "places must be int32");
}

/// Adds each of `y` to zeros, at its position in its plane.
struct ScatterToPositions {
  static constexpr const char* name = "scatter_to_positions";
  static constexpr std::array keeps{input(1), nothing};

  TensorType infer(Shaped y, Shaped positions, Values x) const {
    require_positions(y, positions);
    require_same(y, positions, "the shapes of the values and their places");
    require_same_planes(x, y);
    return {y.dtype, x};
  }
  void compute(Tensor& x, const Tensor& y, const Tensor& positions, const Tensor& /*shape*/) const {
    kernels::scatter_to_positions(Window().for_kernel(x, y), x.body().data, y.body().data, positions.data<int32_t>());
  }
  void gradient(GradBuilder& g, const Tensor& dx, Value y, Value positions, Value /*shape*/) const;
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == 4, first_two, input(2)); }
};

struct GatherFromPositions {
  static constexpr const char* name = "gather_from_positions";
  static constexpr std::array keeps{input(1), nothing};

  TensorType infer(Shaped x, Shaped positions) const {
    require_positions(x, positions);
    require_same_planes(x, positions);
    return {x.dtype, positions};
  }
  void compute(Tensor& y, const Tensor& x, const Tensor& positions) const {
    kernels::gather_from_positions(Window().for_kernel(x, y), y.body().data, x.body().data, positions.data<int32_t>());
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value positions) const {
    g.give(x, call(ScatterToPositions{}, dy, positions, shape_of(x)));
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == 4, first_two); }
};

void ScatterToPositions::gradient(GradBuilder& g, const Tensor& dx, Value y, Value positions, Value /*shape*/) const {
  g.give(y, call(GatherFromPositions{}, dx, positions));
}

/// Gives the maxima and their positions.
struct MaxPool : Window {
  static constexpr const char* name = "max_pool";
  static constexpr std::array keeps{later_results};

  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, Shaped x) const {
    require_floating(x.dtype);
    const Shape y = output_shape(x);
    const auto padded = [&](int axis) {
      const Size covered = (y[axis] - 1) * stride[axis + 2] + reach(axis, kernel[axis + 2]) + 1;
      return greatest(x[axis], covered) + Size(padding[axis + 2]) * 2;
    };
    require(padded(-2) * padded(-1) <= INT32_MAX, "a padded plane must have fewer than 2^31 elements");
    types[0] = {x.dtype, y};
    types[1] = {int32, y};
  }
  void compute(std::span<Tensor> out, const Tensor& x) const {
    kernels::max_pool(for_kernel(x, out[0]), out[0].body().data, mutable_data<int32_t>(out[1]), x.body().data);
  }
  void gradient(GradBuilder& g) const {
    g.give(g.input(0), call(ScatterToPositions{}, g.seed(0), g.result(1), shape_of(g.input(0))));
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == 4); }
};

struct Averaging : Window {
  bool counts_padding = false;
  /// Whether the windows follow from the result's height and width, and not the reverse.
  bool adaptive = false;

  void attributes(Fields& f) {
    Window::attributes(f);
    f("counts_padding", counts_padding)("adaptive", adaptive);
  }
  kernels::Averaging mode() const {
    if (adaptive) return kernels::Averaging::adaptive;
    return counts_padding ? kernels::Averaging::with_padding : kernels::Averaging::without_padding;
  }
};

/// Reads the result's `sizes` only if it is adaptive.
struct AveragePool : Averaging {
  static constexpr const char* name = "average_pool";
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};

  TensorType infer(Shaped x, Values sizes) const {
    require_floating(x.dtype);
    if (!adaptive) return {x.dtype, output_shape(x)};
    require_image(x, 2);
    require(sizes.count() == 1 || sizes.count() == 2, "output_size needs one number, or one for each axis");
    require(sizes[0] >= 0 && sizes[-1] >= 0, "output_size must not be negative");
    Shape y = x;
    y[-2] = sizes[0];
    y[-1] = sizes[-1];
    return {x.dtype, y};
  }
  void compute(Tensor& y, const Tensor& x, const Tensor& /*sizes*/) const {
    kernels::average_pool(for_kernel(x, y), mode(), y.body().data, x.body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const;
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == 4); }
};

struct AveragePoolGradient : Averaging {
  static constexpr const char* name = "average_pool_gradient";
  static constexpr std::array keeps{input(0), nothing};

  TensorType infer(Shaped y, Values x) const {
    require_floating(y.dtype);
    require_same_planes(x, y);
    if (!adaptive) require_same(y, output_shape(x), "the shapes of a result and its gradient");
    return {y.dtype, x};
  }
  void compute(Tensor& x, const Tensor& y, const Tensor& /*shape*/) const {
    kernels::average_pool_gradient(for_kernel(x, y), mode(), x.body().data, y.body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dx, Value y, Value /*shape*/) const {
    g.give(y, call(AveragePool{*this}, dx, Sizes{size_of(y, -2), size_of(y, -1)}.tensor()));
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == 4, input(0), input(1)); }
};

void AveragePool::gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*sizes*/) const {
  g.give(x, call(AveragePoolGradient{*this}, dy, shape_of(x)));
}

Window window_of(const Ints& kernel_size, const MaxPoolOptions& options, int axes) {
  const Pair kernel = per_axis(kernel_size, axes, 1, "kernel_size");
  return {{options.stride.empty() ? kernel : per_axis(options.stride, axes, 1, "stride"),
           per_axis(options.padding, axes, 0, "padding"), per_axis(options.dilation, axes, 1, "dilation")},
          kernel,
          options.ceil_mode};
}

/// An input with one axis gets a height of 1.
Tensor with_height(const Tensor& x, int axes) {
  if (axes == 2) return x;
  require_image_rank(x.rank(), 1);
  return unsqueeze(x, -2);
}

Tensor without_height(const Tensor& y, int axes) { return axes == 2 ? y : squeeze_dims(y, {1U << (y.rank() - 2)}); }

/// The kernels take reals, so integers pass through `float64`.
template <class Pool>
Tensor pooled_as_reals(const Tensor& input, int axes, const Pool& pool) {
  const Tensor x = with_height(input, axes);
  const bool is_integer = !is_floating(x.dtype()) && x.dtype() != boolean;
  return without_height(is_integer ? to(pool(to(x, float64)), x.dtype()) : pool(x), axes);
}

Tensor max_pooled(const char* name, int axes, const Input& input, const Ints& kernel_size,
                  const MaxPoolOptions& options) {
  return public_op(name, input, kernel_size)
      .with(options.stride, options.padding, options.dilation, options.ceil_mode)
      .run([&] {
        if (axes == 3) return max_pool_volumes(input, kernel_size, options);
        const MaxPool op{window_of(kernel_size, options, axes)};
        return pooled_as_reals(input, axes, [&](const Tensor& x) { return call(op, x)[0]; });
      });
}

Tensor average_pooled(const char* name, int axes, const Input& input, const Ints& kernel_size,
                      const AvgPoolOptions& options) {
  return public_op(name, input, kernel_size)
      .with(options.stride, options.padding, options.ceil_mode, options.count_include_pad)
      .run([&] {
        if (axes == 3) return average_pool_volumes(input, kernel_size, options);
        const AveragePool op{{window_of(kernel_size, {options.stride, options.padding, 1, options.ceil_mode}, axes),
                              options.count_include_pad}};
        return pooled_as_reals(input, axes, [&](const Tensor& x) { return call(op, x, Sizes().tensor()); });
      });
}

Tensor adaptively_pooled(const char* name, int axes, const Input& input, const Sizes& output_size) {
  return public_op(name, input, output_size).run([&] {
    if (axes == 3) return adaptive_pool_volumes(input, output_size);
    AveragePool op;
    op.adaptive = true;
    const Sizes sizes = axes == 2 ? output_size : Sizes{1, size_for_axis(output_size, 1, 0)};
    return without_height(call(op, with_height(input, axes), sizes.tensor()), axes);
  });
}

template <Tensor (*Function)(Input, const Ints&, const MaxPoolOptions&)>
OpEntry max_pool_entry(const char* name) {
  return {name, "input, kernel_size, stride, padding, dilation, ceil_mode", [](const Arguments& a) -> Tensors {
            return Function(a.tensor(0), a.ints(1), {a.ints(2, {}), a.ints(3, 0), a.ints(4, 1), a.flag(5)});
          }};
}

template <Tensor (*Function)(Input, const Ints&, const AvgPoolOptions&)>
OpEntry avg_pool_entry(const char* name) {
  return {name, "input, kernel_size, stride, padding, ceil_mode, count_include_pad", [](const Arguments& a) -> Tensors {
            return Function(a.tensor(0), a.ints(1), {a.ints(2, {}), a.ints(3, 0), a.flag(4), a.flag(5, true)});
          }};
}

template <Tensor (*Function)(Input, const Sizes&)>
OpEntry adaptive_pool_entry(const char* name) {
  return {name, "input, output_size", [](const Arguments& a) -> Tensors { return Function(a.tensor(0), a.sizes(1)); }};
}

}  // namespace
}  // namespace op

using namespace op;

Tensor max_pool1d(Input input, const Ints& kernel_size, const MaxPoolOptions& options) {
  return max_pooled("max_pool1d", 1, input, kernel_size, options);
}

Tensor max_pool2d(Input input, const Ints& kernel_size, const MaxPoolOptions& options) {
  return max_pooled("max_pool2d", 2, input, kernel_size, options);
}

Tensor max_pool3d(Input input, const Ints& kernel_size, const MaxPoolOptions& options) {
  return max_pooled("max_pool3d", 3, input, kernel_size, options);
}

Tensor avg_pool1d(Input input, const Ints& kernel_size, const AvgPoolOptions& options) {
  return average_pooled("avg_pool1d", 1, input, kernel_size, options);
}

Tensor avg_pool2d(Input input, const Ints& kernel_size, const AvgPoolOptions& options) {
  return average_pooled("avg_pool2d", 2, input, kernel_size, options);
}

Tensor avg_pool3d(Input input, const Ints& kernel_size, const AvgPoolOptions& options) {
  return average_pooled("avg_pool3d", 3, input, kernel_size, options);
}

Tensor adaptive_avg_pool1d(Input input, const Sizes& output_size) {
  return adaptively_pooled("adaptive_avg_pool1d", 1, input, output_size);
}

Tensor adaptive_avg_pool2d(Input input, const Sizes& output_size) {
  return adaptively_pooled("adaptive_avg_pool2d", 2, input, output_size);
}

Tensor adaptive_avg_pool3d(Input input, const Sizes& output_size) {
  return adaptively_pooled("adaptive_avg_pool3d", 3, input, output_size);
}

OpFamily pooling_ops() {
  return {{max_pool_entry<max_pool1d>("max_pool1d"), max_pool_entry<max_pool2d>("max_pool2d"),
           max_pool_entry<max_pool3d>("max_pool3d"), avg_pool_entry<avg_pool1d>("avg_pool1d"),
           avg_pool_entry<avg_pool2d>("avg_pool2d"), avg_pool_entry<avg_pool3d>("avg_pool3d"),
           adaptive_pool_entry<adaptive_avg_pool1d>("adaptive_avg_pool1d"),
           adaptive_pool_entry<adaptive_avg_pool2d>("adaptive_avg_pool2d"),
           adaptive_pool_entry<adaptive_avg_pool3d>("adaptive_avg_pool3d")},
          primitives<MaxPool, ScatterToPositions, GatherFromPositions, AveragePool, AveragePoolGradient>()};
}

}  // namespace topcell
