#include "kernels/families/convolution_table.h"

#include "kernels/machine/packing.h"
#include "kernels/machine/threads.h"
#include "kernels/wide/patches.h"

namespace topcell::kernels {
namespace {

// out[channel, pixel] = the sum over taps of weight[channel, tap] windows[pixel, tap]
template <class T>
class Correlator {
 public:
  explicit Correlator(const Correlation& correlation) : job_(correlation), patches_(correlation.shape) {}

  void run() const {
    const int64_t bundles = patches_.bundles, panels = patches_.panels;
    const auto pack = [&](T* to) {
      for_tasks(bundles * panels, static_cast<double>(bundles * panels * panel_size_) / 4, [&](int64_t task) {
        pack_weights({to + task * panel_size_, patches_.width}, task / panels, task % panels);
      });
    };
    const PackedForm form{PackedForm::Kernel::convolution,
                          bundles * panels * panel_size_ * int64_t{sizeof(T)},
                          {job_.shape.groups, patches_.results, patches_.taps, static_cast<int64_t>(patches_.along),
                           job_.channels_last, sizeof(T)}};
    const PackedCopy<T> weights(static_cast<const T*>(job_.weight), form, pack);
    // With few patches, the panels are shared out too, though each slice of them copies the patch again.
    const int64_t slices = bundles * patches_.count() < 8 ? divide_up(patches_.results, 128) : 1;
    for_tasks(bundles * patches_.count() * slices, patches_.nanoseconds(), [&](int64_t task) {
      const int64_t slice = task % slices, bundle = task / slices / patches_.count();
      const Patch patch = patches_[task / slices % patches_.count()];
      const Scratch copy(patches_.copy_bytes());
      patches_.copy_input(copy.as<T>(), static_cast<const T*>(job_.in), bundle, patch);
      for (int64_t index = panels * slice / slices; index < panels * (slice + 1) / slices; ++index) {
        const Matrix<const T> packed{weights.data() + (bundle * panels + index) * panel_size_, patches_.width};
        run_panel(patch, patches_.panel(bundle, index), copy.as<T>(), packed);
      }
    });
  }

 private:
  // to[taps, the panel's channels]
  void pack_weights(Matrix<T> to, int64_t bundle, int64_t index) const {
    const Panel panel = patches_.panel(bundle, index);
    const int64_t taps = patches_.taps, results = patches_.results;
    const T* group = static_cast<const T*>(job_.weight) + panel.first / results * results * taps;
    Matrix<const T> from = job_.channels_last ? Matrix<const T>{group, results} : Matrix<const T>{group, 1, taps};
    from = from.from(0, panel.first % results);
    if (patches_.along == Along::groups) from.column_stride = results * taps;
    if (panel.count < patches_.width) std::fill(to.data, to.at(taps), T{0});
    copy_matrix(to, from, taps, panel.count);
  }

  void run_panel(const Patch& patch, const Panel& panel, const T* copy, Matrix<const T> weights) const {
    T bias[panel_width<T>] = {};
    if (job_.bias) {
      copy_matrix<T>({bias, 0}, {static_cast<const T*>(job_.bias) + panel.first, 0, panel.step}, 1, panel.count);
    }
    if (patches_.along == Along::rows) {
      for (int64_t image = 0; image < patch.images; ++image) {
        const T* source = copy + patches_.pixel_offsets()[image * patch.plane()];
        const Matrix<T> to = patches_.in_output(out_, patch, image, panel);
        panel.count == 1 ? along_rows<1>(to, patch, 1, source, weights, bias)
                         : along_rows<row_channels>(to, patch, panel.count, source, weights, bias);
      }
      return;
    }
    const Scratch memory(round_up(patch.pixels(), pixels_together) * patches_.width * sizeof(T));
    const Matrix<T> sums{memory.as<T>(), patches_.width};
    if (patches_.along == Along::groups) {
      along_groups(sums.data, patch.pixels(), copy, weights.data, load(bias));
    } else {
      along_channels(sums, patch.pixels(), round_up(panel.count, lanes<T>), copy, weights, bias);
    }
    for (int64_t image = 0; image < patch.images; ++image) {
      const Matrix<T> by_channel = sums.from(image * patch.plane()).transposed();
      copy_matrix<T>(patches_.in_output(out_, patch, image, panel), by_channel, panel.count, patch.plane());
    }
  }

  // sums[pixels, channels]
  void along_channels(Matrix<T> sums, int64_t pixels, int64_t channels, const T* copy, Matrix<const T> weights,
                      const T* bias) const {
    const int64_t taps = patches_.taps, depth = even_piece(taps, block_depth);
    for (int64_t p = 0; p == 0 || p < taps; p += depth) {
      Block<T> block(pixels, channels, std::min(depth, taps - p), sums, {copy, 0}, weights.from(p));
      block.row_offsets = patches_.pixel_offsets();
      block.step_offsets = patches_.tap_offsets() + p;
      if (p > 0) block.add(sums.data, sums.row_stride);
      if (p + depth >= taps && job_.bias) block.add(bias, 0);
      multiply_block(block);
    }
  }

  // sums[pixels, lanes]
  [[gnu::flatten]] void along_groups(T* sums, int64_t pixels, const T* copy, const T* weights, Packet<T> bias) const {
    const int64_t taps = patches_.taps, *tap_offsets = patches_.tap_offsets(),
                  *pixel_offsets = patches_.pixel_offsets();
    for (int64_t first = 0; first < pixels; first += pixels_together) {
      const T* from[pixels_together];
      Packet<T> partial[pixels_together] = {};
      unrolled<pixels_together>([&](int p) { from[p] = copy + pixel_offsets[std::min(first + p, pixels - 1)]; });
      for (int64_t t = 0; t < taps; ++t) {
        const Packet<T> weight = load(weights + t * lanes<T>);
        unrolled<pixels_together>(
            [&](int p) { partial[p] = multiply_add(weight, load(from[p] + tap_offsets[t]), partial[p]); });
      }
      unrolled<pixels_together>([&](int p) { store(sums + (first + p) * lanes<T>, partial[p] + bias); });
    }
  }

  // out[channels, the patch's pixels in one image], a few packets at a time, each within one row.
  template <int most_channels>
  [[gnu::flatten]] void along_rows(Matrix<T> out, Patch patch, int64_t channels, const T* source,
                                   Matrix<const T> weights, const T* bias) const {
    constexpr int together = 4;
    const int64_t taps = patches_.taps, *tap_offsets = patches_.tap_offsets(),
                  *pixel_offsets = patches_.pixel_offsets();
    for (int64_t pixel = 0, column = 0; pixel < patch.plane();) {
      const T* from[together];
      PartPacket<T> cursors[together];
      Packet<T> sums[together][most_channels] = {};
      unrolled<together>([&](int s) {
        const bool is_left = pixel < patch.plane();
        from[s] = source + (is_left ? pixel_offsets[pixel] : 0);
        cursors[s] = {pixel, is_left ? std::min<int64_t>(lanes<T>, patch.columns - column) : 0};
        pixel += cursors[s].count;
        column = column + lanes<T> < patch.columns ? column + lanes<T> : 0;
      });
      for (int64_t t = 0; t < taps; ++t) {
        unrolled<together>([&](int s) {
          const Packet<T> x = load(from[s] + tap_offsets[t]);
          unrolled<most_channels>(
              [&](int c) { sums[s][c] = multiply_add(broadcast(weights.at(t)[c]), x, sums[s][c]); });
        });
      }
      unrolled<together * most_channels>([&](int i) {
        const int s = i % together, c = i / together;
        if (c >= channels) return;
        const Packet<T> sum = sums[s][c] + bias[c];
        cursors[s].count == lanes<T> ? store(out.at(c) + cursors[s].at, sum) : cursors[s].store(out.at(c), sum);
      });
    }
  }

  static constexpr int pixels_together = 8;

  const Correlation& job_;
  T* const out_ = static_cast<T*>(job_.out);
  const Patches<T> patches_;
  const int64_t panel_size_ = patches_.taps * patches_.width;
};

// d_weight[channel, tap] = the sum over pixels of d_out[channel, pixel] windows[pixel, tap]
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Convolution& shape, const void* d_out, const void* in)
      : patches_(shape), d_out_(static_cast<const T*>(d_out)), in_(static_cast<const T*>(in)) {}

  // A task takes a slice of one bundle's panels. If that makes few tasks, it takes only a share of the patches, and the
  // shares' sums are added in order.
  void run(T* d_weight) const {
    const int64_t slices = divide_up(patches_.results, 64), parts = patches_.bundles * slices;
    const auto worthwhile = static_cast<int64_t>(std::min(16.0, patches_.nanoseconds() / (2 * parallel_nanoseconds)));
    const int64_t shares = std::bit_floor<uint64_t>(std::clamp<int64_t>(worthwhile / parts, 1, patches_.count()));
    const int64_t size = patches_.shape.out_channels * patches_.taps;
    const Scratch others((shares - 1) * size * sizeof(T));
    for_tasks(parts * shares, patches_.nanoseconds(), [&](int64_t task) {
      const int64_t share = task / parts;
      sum_patches(share == 0 ? d_weight : others.as<T>() + (share - 1) * size, task % parts / slices,
                  part_of(patches_.panels, task % slices, slices), part_of(patches_.count(), share, shares));
    });
    for (int64_t share = 1; share < shares; ++share) {
      const T* other = others.as<T>() + (share - 1) * size;
      for_packets<T>(size, [&](auto cursor) { cursor.store(d_weight, cursor.load(d_weight) + cursor.load(other)); });
    }
  }

 private:
  struct Part {
    int64_t begin, end;
  };

  static Part part_of(int64_t count, int64_t index, int64_t parts) {
    return {count * index / parts, count * (index + 1) / parts};
  }

  void sum_patches(T* d_weight, int64_t bundle, Part panels, Part patches) const {
    const int64_t taps = patches_.taps, size = taps * patches_.width;
    const Scratch copy(patches_.copy_bytes()), memory((panels.end - panels.begin) * size * sizeof(T));
    const auto sums_of = [&](int64_t panel) {
      return Matrix<T>{memory.as<T>() + (panel - panels.begin) * size, patches_.width};
    };
    std::fill(memory.as<T>(), sums_of(panels.end).data, T{0});
    for (int64_t index = patches.begin; index < patches.end; ++index) {
      const Patch patch = patches_[index];
      patches_.copy_input(copy.as<T>(), in_, bundle, patch);
      for (int64_t p = panels.begin; p < panels.end; ++p)
        add_panel(sums_of(p), patch, patches_.panel(bundle, p), copy.as<T>());
    }
    for (int64_t p = panels.begin; p < panels.end; ++p) {
      const Panel panel = patches_.panel(bundle, p);
      copy_matrix<T>({d_weight + panel.first * taps, panel.step * taps}, sums_of(p).transposed(), panel.count, taps);
    }
  }

  // Adds to sums[taps, the panel's channels].
  void add_panel(Matrix<T> sums, const Patch& patch, const Panel& panel, const T* copy) const {
    if (patches_.along == Along::rows) {
      for (int64_t c = 0; c < panel.count; ++c) along_rows(sums.from(0, c), patch, {panel.first + c, 1, 1}, copy);
      return;
    }
    const Scratch memory(patch.pixels() * patches_.width * sizeof(T));
    const Matrix<T> d_out{memory.as<T>(), patches_.width};
    for (int64_t image = 0; image < patch.images; ++image) {
      pack_rows(d_out.from(image * patch.plane()), patches_.in_output(d_out_, patch, image, panel).transposed(),
                patch.plane(), panel.count);
    }
    if (patches_.along == Along::groups) return along_groups(sums, patch.pixels(), d_out.data, copy);
    Block<T> block(patches_.taps, round_up(panel.count, lanes<T>), patch.pixels(), sums, {copy, 0}, d_out);
    block.row_offsets = patches_.tap_offsets();
    block.step_offsets = patches_.pixel_offsets();
    block.add(sums.data, sums.row_stride);
    multiply_block(block);
  }

  static constexpr int taps_together = 5;

  // The last taps are repeated to make a whole number of those.
  const T* tap_in(const T* copy, int64_t tap) const {
    return copy + patches_.tap_offsets()[std::min(tap, patches_.taps - 1)];
  }

  [[gnu::flatten]] void along_groups(Matrix<T> sums, int64_t pixels, const T* d_out, const T* copy) const {
    for (int64_t first = 0; first < patches_.taps; first += taps_together) {
      Packet<T> partial[taps_together] = {};
      for (int64_t p = 0; p < pixels; ++p) {
        const Packet<T> d = load(d_out + p * lanes<T>);
        const T* window = copy + patches_.pixel_offsets()[p];
        unrolled<taps_together>(
            [&](int t) { partial[t] = multiply_add(d, load(tap_in(window, first + t)), partial[t]); });
      }
      unrolled<taps_together>([&](int t) {
        if (first + t < patches_.taps) store(sums.at(first + t), load(sums.at(first + t)) + partial[t]);
      });
    }
  }

  [[gnu::flatten]] void along_rows(Matrix<T> sums, Patch patch, Panel channel, const T* copy) const {
    for (int64_t first = 0; first < patches_.taps; first += taps_together) {
      const T* from[taps_together];
      Packet<T> partial[taps_together] = {};
      unrolled<taps_together>([&](int t) { from[t] = tap_in(copy, first + t); });
      const int64_t* offset = patches_.pixel_offsets();
      for (int64_t image = 0; image < patch.images; ++image) {
        const T* row = patches_.in_output(d_out_, patch, image, channel).data;
        for (int64_t y = 0; y < patch.rows; ++y, row += patch.columns, offset += patch.columns) {
          for_packets<T>(patch.columns, [&](auto cursor) {
            const Packet<T> d = cursor.load(row);
            unrolled<taps_together>(
                [&](int t) { partial[t] = multiply_add(d, cursor.load(from[t] + *offset), partial[t]); });
          });
        }
      }
      unrolled<taps_together>([&](int t) {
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
