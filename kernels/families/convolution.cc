#include "kernels/families/convolution.h"

#include <cmath>
#include <numeric>

#include "kernels/families/convolution_table.h"
#include "kernels/families/depthwise_table.h"
#include "kernels/families/moments.h"
#include "kernels/families/product.h"
#include "kernels/families/winograd_table.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/matrix.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

bool has_output(const Convolution& shape) {
  return shape.batch > 0 && shape.out_channels > 0 && shape.height.output > 0 && shape.width.output > 0;
}

// The inputs `first`, `first + stride` and so on all meet the same taps. So their gradient is a plain convolution of
// d_out with those taps in reverse, and no zeros need be put between its elements.
struct Phase {
  WindowAxis axis;
  int64_t last_tap;
  int64_t tap_step;

  Phase(const WindowAxis& forward, int64_t first) : last_tap(forward.kernel - 1) {
    const auto reach = [&] { return last_tap * forward.dilation - forward.padding - first; };
    while (last_tap >= 0 && reach() % forward.stride != 0) --last_tap;
    const int64_t common = std::gcd(forward.stride, forward.dilation);
    tap_step = forward.stride / common;
    axis = {.input = forward.output,
            .output = divide_up(forward.input - first, forward.stride),
            .kernel = divide_up(last_tap + 1, tap_step),
            .padding = reach() / forward.stride,
            .dilation = forward.dilation / common};
  }

  int64_t tap(int64_t index) const { return last_tap - index * tap_step; }
};

// to[out_channels, the phases' taps, in_channels / groups]
template <class T>
void select_taps(T* to, const T* weight, const Convolution& shape, const Phase& down, const Phase& across) {
  const int64_t sources = shape.in_channels / shape.groups, taps = shape.height.kernel * shape.width.kernel;
  const int64_t size = down.axis.kernel * across.axis.kernel * sources;
  for_tasks(shape.out_channels, static_cast<double>(shape.out_channels * size) / 2, [&](int64_t channel) {
    T* next = to + channel * size;
    for (int64_t y = 0; y < down.axis.kernel; ++y) {
      for (int64_t x = 0; x < across.axis.kernel; ++x) {
        const T* from = weight + channel * sources * taps + down.tap(y) * shape.width.kernel + across.tap(x);
        for (int64_t source = 0; source < sources; ++source) *next++ = from[source * taps];
      }
    }
  });
}

int64_t weight_bytes(const Convolution& shape) {
  return shape.in_channels / shape.groups * shape.out_channels * shape.height.kernel * shape.width.kernel *
         item_size(shape.dtype);
}

// Each phase passes over all of d_in, so large planes are taken this many groups at a time, which stay in the cache.
constexpr int64_t sliced_groups = 16;

void convolve_phases(const Convolution& shape, void* d_in, const void* d_out, const void* weight, const void* bias) {
  const WindowAxis &h = shape.height, &w = shape.width;
  const Scratch taps(weight_bytes(shape));
  for (int64_t y = 0; y < std::min(h.stride, h.input); ++y) {
    for (int64_t x = 0; x < std::min(w.stride, w.input); ++x) {
      const Phase down(h, y), across(w, x);
      with_float_type(shape.dtype, [&]<class T>() {
        select_taps(taps.as<T>(), static_cast<const T*>(weight), shape, down, across);
      });
      const Convolution reverse{shape.dtype,  shape.batch, shape.out_channels, shape.in_channels,
                                shape.groups, down.axis,   across.axis};
      void* corner = static_cast<char*>(d_in) + (y * w.input + x) * item_size(shape.dtype);
      convolution_table().correlate(
          {reverse, d_out, bias, true, taps.as<void>(), corner, h.input * w.input, h.stride * w.input, w.stride});
    }
  }
}

// Whether it only mixes the channels of each pixel, and both are many enough to fill the tiles of a product.
bool is_channel_mix(const Convolution& shape) {
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
  };
  return is_pointwise(shape.height) && is_pointwise(shape.width) && shape.height.input * shape.width.input >= 48 &&
         std::min(shape.in_channels, shape.out_channels) >= shape.groups;
}

// to[image, group] = weight[group] from[image, group] + bias, where the weights may be transposed.
void mix_channels(const Convolution& shape, bool transposed, void* to, const void* from, const void* weight,
                  const void* bias) {
  const int64_t groups = shape.groups, pixels = shape.height.input * shape.width.input;
  const int64_t sources = shape.in_channels / groups, results = shape.out_channels / groups;
  const int64_t m = transposed ? sources : results, k = transposed ? results : sources;
  struct Operand {
    int64_t sizes[4], strides[4];
  };
  const auto view = [&](const void* data, const Operand& operand) {
    return View{const_cast<void*>(data), shape.dtype, 4, operand.sizes, operand.strides};
  };
  const auto images = [&](int64_t rows) {
    return Operand{{shape.batch, groups, rows, pixels}, {groups * rows * pixels, rows * pixels, pixels, 1}};
  };
  const Operand weights{{1, groups, m, k}, {0, m * k, transposed ? 1 : k, transposed ? m : 1}};
  if (bias) copy(view(to, images(m)), view(bias, {{1, groups, m, 1}, {0, m, 1, 0}}));
  product(view(to, images(m)), view(weight, weights), view(from, images(k)), {.accumulate = bias != nullptr});
}

void convolve_directly(const Convolution& shape, void* out, const void* in, const void* weight, const void* bias) {
  if (is_channel_mix(shape)) return mix_channels(shape, false, out, in, weight, bias);
  const int64_t width = shape.width.output;
  convolution_table().correlate({shape, in, bias, false, weight, out, shape.height.output * width, width, 1});
}

void transpose_directly(const Convolution& shape, void* d_in, const void* d_out, const void* weight, const void* bias) {
  if (is_channel_mix(shape)) return mix_channels(shape, true, d_in, d_out, weight, bias);
  const int64_t plane = shape.height.input * shape.width.input;
  if (shape.height.stride * shape.width.stride == 1 || shape.groups < sliced_groups || plane < 1024)
    return convolve_phases(shape, d_in, d_out, weight, bias);
  const int64_t sources = shape.in_channels / shape.groups, results = shape.out_channels / shape.groups;
  const int64_t slices = divide_up(shape.groups, sliced_groups), item = item_size(shape.dtype);
  const auto nanoseconds = static_cast<double>(shape.batch * shape.in_channels * plane) / 2;
  for_tasks(shape.batch * slices, nanoseconds, [&](int64_t task) {
    const int64_t first = task % slices * sliced_groups, groups = std::min(sliced_groups, shape.groups - first);
    const int64_t position = task / slices * shape.groups + first;
    convolve_phases(
        {shape.dtype, 1, groups * sources, groups * results, groups, shape.height, shape.width},
        static_cast<char*>(d_in) + position * sources * plane * item,
        static_cast<const char*>(d_out) + position * results * shape.height.output * shape.width.output * item,
        static_cast<const char*>(weight) + first * (weight_bytes(shape) / shape.groups),
        bias ? static_cast<const char*>(bias) + first * sources * item : nullptr);
  });
}

// With fewer channels or tiles, the transforms would cost more than they save.
bool suits_winograd(const Convolution& shape) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && std::min(axis.input, axis.output) >= 2;
  };
  const int64_t sources = shape.in_channels / shape.groups, results = shape.out_channels / shape.groups;
  return shape.dtype == float32 && suits(shape.height) && suits(shape.width) && std::min(sources, results) >= 16 &&
         shape.batch * shape.height.output * shape.width.output >= 128;
}

// A flat plane has room for all that the window reaches, which must not be far more than the plane. Small planes do
// better side by side, in the lanes of a packet.
bool suits_flat_planes(const Convolution& shape) {
  const auto suits = [](const WindowAxis& axis) {
    const int64_t reach = std::max(axis.padding, (axis.kernel - 1) * axis.dilation);
    return axis.input > 0 && axis.output > 0 && axis.stride <= 2 && reach <= axis.output + 8;
  };
  return shape.in_channels == shape.groups && shape.out_channels == shape.groups && shape.batch > 0 &&
         shape.width.input >= 12 && suits(shape.height) && suits(shape.width);
}

// With more, the general kernel repays its transpositions.
bool has_few_taps(const Convolution& shape) { return shape.height.kernel * shape.width.kernel <= 9; }

// A quick kernel may turn an infinity into NaN, or overflow by itself. So an element that is not finite is replaced by
// the one that `directly(result)` gives, and the others keep their bits.
template <class Directly>
void redo_directly(DType dtype, void* result, int64_t count, const Directly& directly) {
  const Scratch direct(count * item_size(dtype));
  directly(direct.as<void>());
  with_float_type(dtype, [&]<class T>() {
    T* elements = static_cast<T*>(result);
    for (int64_t i = 0; i < count; ++i) elements[i] = std::isfinite(elements[i]) ? elements[i] : direct.as<T>()[i];
  });
}

float* floats(void* elements) { return static_cast<float*>(elements); }
const float* floats(const void* elements) { return static_cast<const float*>(elements); }

}  // namespace

void convolve(const Convolution& shape, void* out, const void* in, const void* weight, const void* bias) {
  if (!has_output(shape)) return;
  if (suits_flat_planes(shape) && has_few_taps(shape)) return depthwise_table().convolve(shape, out, in, weight, bias);
  const auto directly = [&](void* result) { convolve_directly(shape, result, in, weight, bias); };
  if (!suits_winograd(shape)) return directly(out);
  if (winograd_table().convolve(shape, floats(out), floats(in), floats(weight), floats(bias))) return;
  redo_directly(float32, out, shape.batch * shape.out_channels * shape.height.output * shape.width.output, directly);
}

void convolve_transposed(const Convolution& shape, void* d_in, const void* d_out, const void* weight,
                         const void* bias) {
  if (shape.batch == 0 || shape.in_channels == 0) return;
  if (suits_flat_planes(shape) && (has_few_taps(shape) || shape.width.stride > 1)) {
    return depthwise_table().transposed(shape, d_in, d_out, weight, bias);
  }
  const auto directly = [&](void* result) { transpose_directly(shape, result, d_out, weight, bias); };
  if (!suits_winograd(shape)) return directly(d_in);
  if (winograd_table().transposed(shape, floats(d_in), floats(d_out), floats(weight), floats(bias))) return;
  redo_directly(float32, d_in, shape.batch * shape.in_channels * shape.height.input * shape.width.input, directly);
}

void convolve_weight_gradient(const Convolution& shape, void* d_weight, const void* d_out, const void* in) {
  if (!has_output(shape) || shape.in_channels == 0) {
    std::fill_n(static_cast<char*>(d_weight), weight_bytes(shape), 0);
    return;
  }
  const int64_t count = weight_bytes(shape) / item_size(shape.dtype);
  const auto directly = [&](void* result) { convolution_table().weight_gradient(shape, result, d_out, in); };
  if (suits_flat_planes(shape)) {
    depthwise_table().weight_gradient(shape, d_weight, d_out, in);
    if (have_finite_total(shape.dtype, d_weight, count)) return;
  } else if (!suits_winograd(shape)) {
    return directly(d_weight);
  } else if (winograd_table().weight_gradient(shape, floats(d_weight), floats(d_out), floats(in))) {
    return;
  }
  redo_directly(shape.dtype, d_weight, count, directly);
}

}  // namespace topcell::kernels
