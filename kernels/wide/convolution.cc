#include "kernels/wide/convolution.h"

#include "kernels/threads.h"
#include "kernels/wide/patches.h"

namespace topcell::kernels {
namespace {

template <class T>
class Correlator {
 public:
  explicit Correlator(const Correlation& correlation) : job_(correlation), patches_(correlation.shape) {}

  void run() const {
    const int64_t groups = job_.shape.groups;
    const double pack_nanoseconds = static_cast<double>(groups * panels_ * panel_size_) / 4;
    for_tasks(groups * panels_, pack_nanoseconds, [&](int64_t task) { pack_weights(task / panels_, task % panels_); });
    // With few patches, the output channels are shared out too.
    const int64_t slices = groups * patches_.count() < 8 ? divide_up(patches_.results, 128) : 1;
    const int64_t slice = slices == 1 ? patches_.results : 128;
    for_tasks(groups * patches_.count() * slices, patches_.nanoseconds(), [&](int64_t task) {
      const int64_t first = task % slices * slice;
      run_patch(task / slices % groups, patches_[task / slices / groups], first,
                std::min(first + slice, patches_.results));
    });
  }

 private:
  // [taps, results]
  Matrix<const T> weights_of(int64_t group) const {
    const T* data = static_cast<const T*>(job_.weight) + group * patches_.taps * patches_.results;
    return job_.channels_last ? Matrix<const T>{data, patches_.results} : Matrix<const T>{data, 1, patches_.taps};
  }

  const T* bias_of(int64_t group) const { return static_cast<const T*>(job_.bias) + group * patches_.results; }
  T* panel_of(int64_t group, int64_t panel) const { return packed_.as<T>() + (group * panels_ + panel) * panel_size_; }

  // A row for each tap, and then the bias.
  void pack_weights(int64_t group, int64_t panel) const {
    const int64_t first = panel * panel_width<T>, count = std::min(panel_width<T>, patches_.results - first);
    const Matrix<T> to{panel_of(group, panel), width_};
    pack_rows(to, weights_of(group).from(0, first), patches_.taps, count);
    if (job_.bias) pack_rows<T>(to.from(patches_.taps), {bias_of(group) + first, 0}, 1, count);
  }

  // Calls `fill(to)` with room for [channels, the patch's pixels in one image], and brings that to the output.
  template <class Fill>
  void write(const Patch& patch, int64_t image, int64_t channel, int64_t channels, const Fill& fill) const {
    T* out = static_cast<T*>(job_.out) + ((patch.image + image) * job_.shape.out_channels + channel) * job_.plane_step +
             patch.row * job_.row_step + patch.column * job_.column_step;
    const int64_t step = job_.column_step;
    if (step == 1 && job_.row_step == job_.shape.width.output) return fill(Matrix<T>{out, job_.plane_step});
    const Scratch memory(channels * patch.plane() * sizeof(T));
    const T* from = memory.as<T>();
    fill(Matrix<T>{memory.as<T>(), patch.plane()});
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t y = 0; y < patch.rows; ++y) {
        T* row = out + c * job_.plane_step + y * job_.row_step;
        for (int64_t x = 0; x < patch.columns; ++x) row[x * step] = *from++;
      }
    }
  }

  void run_patch(int64_t group, const Patch& patch, int64_t begin, int64_t end) const {
    const Scratch copy(patches_.copy_bytes());
    patches_.copy_input(copy.as<T>(), static_cast<const T*>(job_.in), group, patch);
    if (!patches_.along_rows) {
      for (int64_t first = begin; first < end; first += panel_width<T>)
        along_channels(group, patch, first, copy.as<T>());
      return;
    }
    for (int64_t image = 0; image < patch.images; ++image) {
      const T* source = copy.as<T>() + patches_.pixel_offsets()[image * patch.plane()];
      write(patch, image, group * patches_.results, patches_.results, [&](Matrix<T> to) {
        for (int64_t result = 0; result < patches_.results; ++result) {
          along_rows(to.at(result), patch, source, weights_of(group).from(0, result),
                     job_.bias ? bias_of(group)[result] : 0);
        }
      });
    }
  }

  // sums[pixels, channels] = windows[pixels, taps] weights[taps, channels], for the panel that starts at `first`.
  void along_channels(int64_t group, const Patch& patch, int64_t first, const T* copy) const {
    const int64_t taps = patches_.taps, depth = even_piece(taps, block_depth);
    const int64_t count = std::min(panel_width<T>, patches_.results - first);
    const Scratch memory(patch.pixels() * width_ * sizeof(T));
    const Matrix<T> sums{memory.as<T>(), width_}, weights{panel_of(group, first / panel_width<T>), width_};
    for (int64_t p = 0; p == 0 || p < taps; p += depth) {
      Block<T> block{patch.pixels(),
                     round_up(count, lanes<T>),
                     std::min(depth, taps - p),
                     {copy, 0},
                     patches_.pixel_offsets(),
                     patches_.tap_offsets() + p,
                     weights.at(p),
                     width_};
      block.out = sums;
      if (p > 0) block.add(sums.data, width_);
      if (p + depth >= taps && job_.bias) block.add(weights.at(taps), 0);
      multiply_block(block);
    }
    for (int64_t image = 0; image < patch.images; ++image) {
      write(patch, image, group * patches_.results + first, count, [&](Matrix<T> to) {
        copy_matrix<T>(to, sums.from(image * patch.plane()).transposed(), count, patch.plane());
      });
    }
  }

  // One output plane of the patch, a few packets at a time, each within one row.
  [[gnu::flatten]] void along_rows(T* out, Patch patch, const T* source, Matrix<const T> weights, T bias) const {
    constexpr int together = 4;
    const int64_t *tap_offsets = patches_.tap_offsets(), *pixel_offsets = patches_.pixel_offsets();
    for (int64_t pixel = 0, column = 0; pixel < patch.plane();) {
      const T* from[together];
      int64_t counts[together];
      Packet<T> sums[together] = {};
      unrolled<together>([&](int s) {
        const bool is_left = pixel < patch.plane();
        from[s] = source + (is_left ? pixel_offsets[pixel] : 0);
        counts[s] = is_left ? std::min<int64_t>(lanes<T>, patch.columns - column) : 0;
        pixel += counts[s];
        column = column + lanes<T> < patch.columns ? column + lanes<T> : 0;
      });
      for (int64_t t = 0; t < patches_.taps; ++t) {
        const Packet<T> weight = broadcast(*weights.at(t));
        unrolled<together>([&](int s) { sums[s] = multiply_add(weight, load(from[s] + tap_offsets[t]), sums[s]); });
      }
      unrolled<together>([&](int s) {
        counts[s] == lanes<T> ? store(out, sums[s] + bias) : store_first(out, sums[s] + bias, counts[s]);
        out += counts[s];
      });
    }
  }

  const Correlation& job_;
  const Patches<T> patches_;
  const int64_t panels_ = patches_.along_rows ? 0 : divide_up(patches_.results, panel_width<T>);
  const int64_t width_ = std::min(panel_width<T>, round_up(patches_.results, lanes<T>));
  const int64_t panel_size_ = (patches_.taps + 1) * width_;
  const Scratch packed_{job_.shape.groups * panels_ * panel_size_ * int64_t{sizeof(T)}};
};

// d_weight[channel, tap] = the sum over pixels of d_out[channel, pixel] windows[pixel, tap]
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Convolution& shape, const void* d_out, const void* in)
      : patches_(shape), d_out_(static_cast<const T*>(d_out)), in_(static_cast<const T*>(in)) {}

  // A task takes a slice of one group's channels. If that makes few tasks, it takes only a share of the patches, and
  // the shares' sums are added in order.
  void run(T* d_weight) const {
    const int64_t slices = divide_up(patches_.results, slice), parts = patches_.shape.groups * slices;
    const auto worthwhile = static_cast<int64_t>(std::min(16.0, 2 * patches_.nanoseconds() / parallel_nanoseconds));
    const int64_t shares = std::bit_floor<uint64_t>(std::clamp<int64_t>(worthwhile / parts, 1, patches_.count()));
    const int64_t size = patches_.shape.out_channels * patches_.taps;
    const Scratch others((shares - 1) * size * sizeof(T));
    for_tasks(parts * shares, patches_.nanoseconds(), [&](int64_t task) {
      const int64_t share = task / parts, group = task % parts / slices, first = task % slices * slice;
      const int64_t channel = group * patches_.results + first;
      T* to = (share == 0 ? d_weight : others.as<T>() + (share - 1) * size) + channel * patches_.taps;
      sum_patches(to, {group, channel, std::min(slice, patches_.results - first)}, patches_.count() * share / shares,
                  patches_.count() * (share + 1) / shares);
    });
    for (int64_t share = 1; share < shares; ++share) {
      const T* other = others.as<T>() + (share - 1) * size;
      for_packets<T>(size, [&](auto place) { place.store(d_weight, place.load(d_weight) + place.load(other)); });
    }
  }

 private:
  static constexpr int64_t slice = 64;

  struct Channels {
    int64_t group, first, count;
  };

  // [channels from that one, the patch's pixels in one image]
  Matrix<const T> d_out_of(const Patch& patch, int64_t image, int64_t channel) const {
    const Convolution& shape = patches_.shape;
    const int64_t plane = shape.height.output * shape.width.output,
                  corner = patch.row * shape.width.output + patch.column;
    return {d_out_ + ((patch.image + image) * shape.out_channels + channel) * plane + corner, plane};
  }

  void sum_patches(T* d_weight, Channels channels, int64_t begin, int64_t end) const {
    const int64_t taps = patches_.taps, width = round_up(channels.count, lanes<T>);
    const Scratch copy(patches_.copy_bytes()), memory(taps * width * sizeof(T));
    const Matrix<T> sums{memory.as<T>(), width};
    std::fill_n(sums.data, taps * width, T{0});
    for (int64_t index = begin; index < end; ++index) {
      const Patch patch = patches_[index];
      patches_.copy_input(copy.as<T>(), in_, channels.group, patch);
      for (int64_t c = 0; c < channels.count; c += patches_.along_rows ? 1 : panel_width<T>) {
        if (patches_.along_rows) {
          add_along_rows(sums.from(0, c), patch, channels.first + c, copy.as<T>());
        } else {
          add_along_channels(sums.from(0, c), patch, channels.first + c, std::min(panel_width<T>, channels.count - c),
                             copy.as<T>());
        }
      }
    }
    copy_matrix<T>({d_weight, taps}, sums.transposed(), channels.count, taps);
  }

  // sums[taps, count] += windows[pixels, taps]^T d_out[count, pixels]^T
  void add_along_channels(Matrix<T> sums, const Patch& patch, int64_t channel, int64_t count, const T* copy) const {
    const int64_t width = round_up(count, lanes<T>);
    const Scratch memory(patch.pixels() * width * sizeof(T));
    const Matrix<T> panel{memory.as<T>(), width};
    for (int64_t image = 0; image < patch.images; ++image) {
      pack_rows(panel.from(image * patch.plane()), d_out_of(patch, image, channel).transposed(), patch.plane(), count);
    }
    Block<T> block{patches_.taps, width, patch.pixels(), {copy, 0}, patches_.tap_offsets(), patches_.pixel_offsets(),
                   panel.data,    width};
    block.out = sums;
    block.add(sums.data, sums.row_stride);
    multiply_block(block);
  }

  // The same for one channel, a few taps at a time.
  [[gnu::flatten]] void add_along_rows(Matrix<T> sums, Patch patch, int64_t channel, const T* copy) const {
    constexpr int together = 5;
    for (int64_t first = 0; first < patches_.taps; first += together) {
      const T* from[together];
      Packet<T> partial[together] = {};
      unrolled<together>(
          [&](int t) { from[t] = copy + patches_.tap_offsets()[std::min(first + t, patches_.taps - 1)]; });
      const int64_t* offset = patches_.pixel_offsets();
      for (int64_t image = 0; image < patch.images; ++image) {
        const T* row = d_out_of(patch, image, channel).data;
        for (int64_t y = 0; y < patch.rows; ++y, row += patch.columns, offset += patch.columns) {
          for_packets<T>(patch.columns, [&](auto place) {
            const Packet<T> d_out = place.load(row);
            unrolled<together>(
                [&](int t) { partial[t] = multiply_add(d_out, place.load(from[t] + *offset), partial[t]); });
          });
        }
      }
      unrolled<together>([&](int t) {
        if (first + t < patches_.taps) *sums.at(first + t) += sum_of_lanes(partial[t]);
      });
    }
  }

  const Patches<T> patches_;
  const T* d_out_;
  const T* in_;
};

void correlate(const Correlation& correlation) {
  with_float_type(correlation.shape.dtype, [&]<class T>() { Correlator<T>(correlation).run(); });
}

void weight_gradient(const Convolution& shape, void* d_weight, const void* d_out, const void* in) {
  with_float_type(shape.dtype, [&]<class T>() { WeightGradient<T>(shape, d_out, in).run(static_cast<T*>(d_weight)); });
}

}  // namespace

TOPCELL_DEFINE_WIDE(ConvolutionTable, convolution){correlate, weight_gradient};

}  // namespace topcell::kernels
