#include "kernels/families/convolution.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/families/convolution_table.h"
#include "kernels/families/depthwise_table.h"
#include "kernels/families/moments.h"
#include "kernels/families/product.h"
#include "kernels/families/product_table.h"
#include "kernels/families/reduce.h"
#include "kernels/families/winograd_table.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/matrix.h"
#include "kernels/layout/move.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

bool has_output(const Convolution& shape) {
  return shape.batch > 0 && shape.out_channels > 0 && shape.height.output > 0 && shape.width.output > 0;
}

// The inputs `first`, `first + stride` and so on all meet the same taps. So their gradient is a plain convolution of
// d_out with those taps in reverse, and no zeros need be put between its elements. Every phase is as long as the first.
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
            .output = divide_up(forward.input, forward.stride),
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

// Planes that are split into the phases of a stride, each of which is a tensor of its own.
class PhasedPlanes {
 public:
  PhasedPlanes(const Convolution& shape, int64_t planes)
      : h_(shape.height), w_(shape.width), item_(item_size(shape.dtype)), planes_(planes) {}

  char* phase(int64_t y, int64_t x) const { return memory_.as<char>() + (y * across_ + x) * phase_bytes(); }
  int64_t phase_bytes() const { return planes_ * rows_ * columns_ * item_; }

  // The phases of a plane's columns are woven into rows, and then those are dealt out.
  void join(char* out) const {
    const int64_t size = rows_ * columns_, row_bytes = w_.input * item_, woven_row = columns_ * across_ * item_;
    const auto nanoseconds = static_cast<double>(planes_ * (h_.input * w_.input + 200)) / 4;
    for_ranges(planes_, 4096 / size + 1, nanoseconds, [&](int64_t begin, int64_t end) {
      const Scratch woven((end - begin) * rows_ * woven_row);
      for (int64_t y = 0; y < down_; ++y) {
        move_grid({woven.as<char>(), across_ * item_, item_},
                  {phase(y, 0) + begin * size * item_, item_, phase_bytes()}, (end - begin) * size, across_, item_);
        for (int64_t plane = begin; plane < end; ++plane) {
          move_grid({out + (plane * h_.input + y) * row_bytes, h_.stride * row_bytes, item_},
                    {woven.as<char>() + (plane - begin) * rows_ * woven_row, woven_row, item_},
                    divide_up(h_.input - y, h_.stride), w_.input, item_);
        }
      }
    });
  }

 private:
  const WindowAxis h_, w_;
  const int64_t item_, planes_;
  const int64_t down_ = std::min(h_.stride, h_.input), across_ = std::min(w_.stride, w_.input);
  const int64_t rows_ = divide_up(h_.input, h_.stride), columns_ = divide_up(w_.input, w_.stride);
  const Scratch memory_{down_ * across_ * phase_bytes()};
};

void convolve_phase(const Convolution& shape, int64_t y, int64_t x, void* phase, const void* d_out, const void* weight,
                    const void* bias) {
  const Phase down(shape.height, y), across(shape.width, x);
  if (!bias && down.axis.kernel * across.axis.kernel == 0) {
    const int64_t count = shape.batch * shape.in_channels * down.axis.output * across.axis.output;
    std::memset(phase, 0, count * item_size(shape.dtype));
    return;
  }
  const Scratch taps(weight_bytes(shape));
  with_float_type(shape.dtype,
                  [&]<class T>() { select_taps(taps.as<T>(), static_cast<const T*>(weight), shape, down, across); });
  const Convolution reverse{shape.dtype,  shape.batch, shape.out_channels, shape.in_channels,
                            shape.groups, down.axis,   across.axis};
  convolution_table().correlate({reverse, d_out, bias, true, taps.as<void>(), phase});
}

// It takes so many images at a time that their phases stay in the cache, unless the weights would outweigh them.
void convolve_phases(const Convolution& shape, char* d_in, const char* d_out, const void* weight, const void* bias) {
  const WindowAxis &h = shape.height, &w = shape.width;
  const int64_t in_bytes = shape.in_channels * h.input * w.input * item_size(shape.dtype);
  const int64_t out_bytes = shape.out_channels * h.output * w.output * item_size(shape.dtype);
  const int64_t images = even_piece(shape.batch, ((4 << 20) + 8 * weight_bytes(shape)) / in_bytes + 1);
  for (int64_t first = 0; first < shape.batch; first += images) {
    Convolution part = shape;
    part.batch = std::min(images, shape.batch - first);
    const PhasedPlanes phases(shape, part.batch * shape.in_channels);
    for (int64_t y = 0; y < std::min(h.stride, h.input); ++y) {
      for (int64_t x = 0; x < std::min(w.stride, w.input); ++x) {
        convolve_phase(part, y, x, phases.phase(y, x), d_out + first * out_bytes, weight, bias);
      }
    }
    phases.join(d_in + first * in_bytes);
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

// d_weight[group] = the sum over the images of d_out[image, group] in[image, group]ᵀ. The product reads its left
// factor where it lies and transposes the right one, so the side with more channels goes on the left.
template <class T>
void sum_channel_products(const Convolution& shape, T* d_weight, const T* d_out, const T* in) {
  const int64_t groups = shape.groups, pixels = shape.height.input * shape.width.input;
  const int64_t sources = shape.in_channels / groups, results = shape.out_channels / groups, size = sources * results;
  const bool swaps = sources > results;
  const int64_t m = swaps ? sources : results, n = swaps ? results : sources;
  const T *left = swaps ? in : d_out, *right = swaps ? d_out : in;
  // A task takes a band of one group's rows. If that makes few tasks, it takes only a share of the images.
  const int64_t band = even_piece(m, 192), bands = divide_up(m, band);
  const int64_t shares = std::clamp<int64_t>(8 / (groups * bands), 1, shape.batch);
  const Scratch memory(shares * groups * size * sizeof(T));
  const double nanoseconds = static_cast<double>(shape.batch * groups * pixels) * static_cast<double>(size) / 50;
  for_tasks(shares * groups * bands, nanoseconds, [&](int64_t task) {
    const int64_t share = task / bands / groups, group = task / bands % groups, row = task % bands * band;
    const int64_t first = shape.batch * share / shares, end = shape.batch * (share + 1) / shares;
    for (int64_t image = first; image < end; ++image) {
      const int64_t position = (image * groups + group) * pixels;
      const Product<T> product{m,
                               n,
                               pixels,
                               {memory.as<T>() + task / bands * size, n},
                               {left + position * m, pixels},
                               {right + position * n, 1, pixels},
                               image > first};
      run_product(product.part(row, 0, std::min(band, m - row), n));
    }
  });
  const Scratch total(groups * size * sizeof(T));
  const int64_t sizes[] = {shares, groups * size}, strides[] = {groups * size, 1};
  reduce(Reduction::sum, swaps ? total.as<T>() : d_weight, {memory.as<T>(), shape.dtype, 2, sizes, strides}, 1);
  for (int64_t group = 0; swaps && group < groups; ++group) {
    constexpr int64_t item = sizeof(T);
    move_grid({reinterpret_cast<char*>(d_weight + group * size), m * item, item},
              {total.as<char>() + group * size * item, item, n * item}, n, m, item);
  }
}

void convolve_directly(const Convolution& shape, void* out, const void* in, const void* weight, const void* bias) {
  if (is_channel_mix(shape)) return mix_channels(shape, false, out, in, weight, bias);
  convolution_table().correlate({shape, in, bias, false, weight, out});
}

void transpose_directly(const Convolution& shape, void* d_in, const void* d_out, const void* weight, const void* bias) {
  if (is_channel_mix(shape)) return mix_channels(shape, true, d_in, d_out, weight, bias);
  if (shape.height.stride * shape.width.stride == 1) return convolve_phase(shape, 0, 0, d_in, d_out, weight, bias);
  convolve_phases(shape, static_cast<char*>(d_in), static_cast<const char*>(d_out), weight, bias);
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
  if (shape.batch * shape.in_channels * shape.height.input * shape.width.input == 0) return;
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
  if (is_channel_mix(shape) && !suits_flat_planes(shape)) {
    return with_float_type(shape.dtype, [&]<class T>() {
      sum_channel_products(shape, static_cast<T*>(d_weight), static_cast<const T*>(d_out), static_cast<const T*>(in));
    });
  }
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
