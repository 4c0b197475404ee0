// Ops that copy each window of an image out of it, by a list of positions.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/convolution.h>
#include <topcell/ops/math.h>
#include <topcell/ops/order.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/resizing.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/windows.h"

namespace topcell {
namespace op {
namespace {

/// Takes (length, kernel).
struct WindowTaps {
  static constexpr const char* name = "window_taps";
  static constexpr bool differentiable = false;
  int stride = 1;
  int dilation = 1;

  void attributes(Fields& f) { f("stride", stride)("dilation", dilation); }
  TensorType infer(Values sizes) const {
    Sliding{{1, stride}, {0, 0}, {1, dilation}}.validate();
    const Size length = sizes[0];
    const Size kernel = sizes[1];
    require(kernel > 0, "the kernel must not be empty");
    const Size extent = (kernel - 1) * dilation + 1;
    require(length >= extent, "the kernel needs a size of at least {}, but the padded input has {}", extent, length);
    return {int64, {floor_div(length - extent, stride) + 1, kernel}};
  }
  void compute(Tensor& out, const Tensor& /*sizes*/) const {
    int64_t* next = mutable_data<int64_t>(out);
    for (int64_t window = 0, windows = out.size(0), kernel = out.size(1); window < windows; ++window) {
      for (int64_t tap = 0; tap < kernel; ++tap) *next++ = window * stride + tap * dilation;
    }
  }
};

/// Window i of `count` along `dim` is [floor(i · size / count), ceil((i + 1) · size / count)). The windows are made
/// equally long by repeating the last element of each.
Tensor adaptive_maxima(const Tensor& input, int dim, const Tensor& count) {
  const Tensor size = size_of(input, dim);
  const Tensor x =
      provided(provided(input, size > 0, Demand::some_elements), count >= 0, Demand::nonnegative_output_size);
  const Tensor divisor = maximum(count, 1);
  const Tensor starts = unsqueeze(arange(count), 1) * size;
  const Tensor first = floor_divide(starts, divisor);
  const Tensor last = floor_divide(starts + (size - 1), divisor);
  const Tensor offsets = arange(floor_divide(size - 1, divisor) + 2);
  return max(select_entries(x, dim, minimum(first + offsets, last)), dim + 1).values;
}

}  // namespace

Tensor window_taps(Integer length, Integer kernel, int stride, int dilation) {
  return call(WindowTaps{stride, dilation}, Sizes{length, kernel}.tensor());
}

}  // namespace op

using namespace op;

Tensor unfold(Input input, const Ints& kernel_size, const UnfoldOptions& options) {
  return public_op("unfold", input, kernel_size).with(options.dilation, options.padding, options.stride).run([&] {
    require_image_rank(input->rank(), 2);
    const Pair kernel = per_axis(kernel_size, 2, 1, "kernel_size");
    const Pair dilation = per_axis(options.dilation, 2, 1, "dilation");
    const Pair padding = per_axis(options.padding, 2, 0, "padding");
    const Pair stride = per_axis(options.stride, 2, 1, "stride");
    const Tensor x = padding == Pair{0, 0} ? *input : pad(input, {padding[1], padding[1], padding[0], padding[0]});
    const auto taps = [&](int axis) {
      return transpose(window_taps(size_of(x, axis - 2), kernel[axis], stride[axis], dilation[axis]));
    };
    // They broadcast to [kernel height, kernel width, windows down, windows across].
    const Tensor rows = unsqueeze_dims(taps(0) * size_of(x, -1), {0b1010});
    const Tensor columns = unsqueeze_dims(taps(1), {0b0101});
    const Tensor positions = flatten(flatten(rows + columns, 2), 0, 1);
    return flatten(select_entries(flatten(x, -2), x.rank() - 2, positions), -3, -2);
  });
}

Tensor adaptive_max_pool2d(Input input, const Sizes& output_size) {
  return public_op("adaptive_max_pool2d", input, output_size).run([&] {
    require_image_rank(input->rank(), 2);
    // The width comes first, so that the first of equal maxima in row-major order wins.
    const Tensor narrower = adaptive_maxima(input, input->rank() - 1, size_for_axis(output_size, 2, 1));
    return adaptive_maxima(narrower, input->rank() - 2, size_for_axis(output_size, 2, 0));
  });
}

OpFamily patch_ops() {
  using A = const Arguments&;
  return {{{"unfold", "input, kernel_size, dilation, padding, stride",
            [](A a) -> Tensors { return unfold(a.tensor(0), a.ints(1), {a.ints(2, 1), a.ints(3, 0), a.ints(4, 1)}); }},
           {"adaptive_max_pool2d", "input, output_size",
            [](A a) -> Tensors { return adaptive_max_pool2d(a.tensor(0), a.sizes(1)); }}},
          primitives<WindowTaps>()};
}

}  // namespace topcell
