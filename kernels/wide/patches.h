#pragma once

#include "kernels/families/convolution.h"
#include "kernels/machine/scratch.h"
#include "kernels/wide/tile.h"

// Note [Patches]
// A convolution works on one patch of its output at a time: a few small images, a band of rows, or a piece of one row.
// What the patch reads of a bundle of groups is copied once, with its zero padding. Tap t of pixel p is then at
// `pixel_offsets[p] + tap_offsets[t]` in the copy, so the tile kernel reads the windows where they lie.

namespace topcell::kernels {

/// How one axis of a patch's input is copied: as one run from the first tap to the last, or as a run for each tap.
struct PatchAxis {
  int64_t runs;
  int64_t run_length;
  /// From one element of a run to the next, in the input.
  int64_t input_step;
  /// From one output to the next and from one tap to the next, in the copy.
  int64_t output_step;
  int64_t tap_step;

  PatchAxis(const WindowAxis& axis, int64_t outputs, bool needs_adjacent_outputs) {
    const int64_t span = (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    const bool one_run =
        axis.kernel > 0 && span <= axis.kernel * outputs && (axis.stride == 1 || !needs_adjacent_outputs);
    runs = one_run ? 1 : axis.kernel;
    run_length = one_run ? span : outputs;
    input_step = one_run ? 1 : axis.stride;
    output_step = one_run ? axis.stride : 1;
    tap_step = one_run ? axis.dilation : outputs;
  }

  int64_t size() const { return runs * run_length; }

  bool meets_padding(const WindowAxis& axis, int64_t first_output) const {
    const int64_t origin = first_output * axis.stride - axis.padding;
    return origin < 0 || origin + (runs - 1) * axis.dilation + (run_length - 1) * input_step >= axis.input;
  }

  /// The elements [begin, end) of a run that starts at `origin` lie inside an input of that size.
  std::pair<int64_t, int64_t> inside(int64_t origin, int64_t input) const {
    const auto before = [&](int64_t limit) {
      return std::min(run_length, divide_up(std::max<int64_t>(limit - origin, 0), input_step));
    };
    return {before(0), before(input)};
  }
};

/// Where a patch starts in the output, and its extents. Its pixels are adjacent in each output plane.
struct Patch {
  int64_t image, row, column;
  int64_t images, rows, columns;

  int64_t plane() const { return rows * columns; }
  int64_t pixels() const { return images * plane(); }
};

/// What the lanes of a packet follow.
enum class Along {
  /// The output channels of one group. This uses the tile kernel.
  channels,
  /// The same channel of neighbouring groups, where a group has too few channels: a depthwise convolution.
  groups,
  /// The pixels of a row, where groups are few as well.
  rows,
};

/// The most channels that share the packets which are loaded along a row.
inline constexpr int row_channels = 3;

/// Output channels that are computed together: `first`, `first + step` and so on.
struct Panel {
  int64_t first, count, step;
};

/// How a convolution whose output is not empty is cut up. See Note [Patches].
template <class T>
class Patches {
 public:
  const Convolution shape;
  /// A group's input channels, its output channels, and the taps of one output.
  const int64_t sources = shape.in_channels / shape.groups;
  const int64_t results = shape.out_channels / shape.groups;
  const int64_t taps = sources * shape.height.kernel * shape.width.kernel;
  const Along along = best_direction();
  /// A bundle is the groups whose input is copied together, element by element.
  const int64_t bundle_size = along == Along::groups ? lanes<T> : 1;
  const int64_t bundles = divide_up(shape.groups, bundle_size);
  /// How many of one group's channels a panel takes, the panels of a bundle, and the room for a panel's channels.
  const int64_t panel_results = along == Along::channels ? panel_width<T> : along == Along::rows ? row_channels : 1;
  const int64_t panels = divide_up(results, panel_results);
  const int64_t width = along == Along::rows ? row_channels : round_up(std::min(results, panel_results), lanes<T>);
  const Patch largest = largest_patch();

  explicit Patches(const Convolution& convolution) : shape(convolution) {
    int64_t* offset = offsets_.as<int64_t>();
    const auto add_grid = [&](int64_t origin, int64_t rows, int64_t row_step, int64_t columns, int64_t column_step) {
      for (int64_t y = 0; y < rows; ++y) {
        for (int64_t x = 0; x < columns; ++x)
          *offset++ = (origin + y * row_step * across_.size() + x * column_step) * bundle_size;
      }
    };
    for (int64_t source = 0; source < sources; ++source) {
      add_grid(source * plane_, shape.height.kernel, down_.tap_step, shape.width.kernel, across_.tap_step);
    }
    for (int64_t image = 0; image < largest.images; ++image) {
      add_grid(image * sources * plane_, largest.rows, down_.output_step, largest.columns, across_.output_step);
    }
  }

  const int64_t* tap_offsets() const { return offsets_.as<int64_t>(); }
  const int64_t* pixel_offsets() const { return tap_offsets() + taps; }

  int64_t count() const { return divide_up(shape.batch, largest.images) * bands_ * pieces_; }

  Patch operator[](int64_t index) const {
    const int64_t image = index / (bands_ * pieces_) * largest.images;
    const int64_t row = index / pieces_ % bands_ * largest.rows, column = index % pieces_ * largest.columns;
    return {image,
            row,
            column,
            std::min(largest.images, shape.batch - image),
            std::min(largest.rows, shape.height.output - row),
            std::min(largest.columns, shape.width.output - column)};
  }

  Panel panel(int64_t bundle, int64_t index) const {
    const int64_t first = bundle * bundle_size * results + index * panel_results;
    if (along == Along::groups) return {first, groups_in(bundle), results};
    return {first, std::min(panel_results, results - index * panel_results), 1};
  }

  /// [the panel's channels, the patch's pixels in one image], in the output or in its gradient.
  template <class Element>
  Matrix<Element> in_output(Element* output, const Patch& patch, int64_t image, const Panel& panel) const {
    const int64_t plane = shape.height.output * shape.width.output;
    const int64_t corner = patch.row * shape.width.output + patch.column;
    return {output + ((patch.image + image) * shape.out_channels + panel.first) * plane + corner, panel.step * plane};
  }

  /// An estimate for all patches of all groups.
  double nanoseconds() const {
    const double pixels = static_cast<double>(shape.batch * shape.groups * shape.height.output * shape.width.output);
    return pixels * static_cast<double>((taps + 8) * (results + 2) * sizeof(T)) / 200;
  }

  /// The size of a copy, with room to read a whole packet at its last element.
  int64_t copy_bytes() const { return (largest.images * sources * plane_ * bundle_size + lanes<T>)*sizeof(T); }

  void copy_input(T* copy, const T* in, int64_t bundle, const Patch& patch) const {
    const WindowAxis &h = shape.height, &w = shape.width;
    if (down_.meets_padding(h, patch.row) || across_.meets_padding(w, patch.column)) std::memset(copy, 0, copy_bytes());
    for (int64_t run_down = 0; run_down < down_.runs; ++run_down) {
      const int64_t y = patch.row * h.stride - h.padding + run_down * h.dilation;
      const auto [top, bottom] = down_.inside(y, h.input);
      for (int64_t run_across = 0; run_across < across_.runs; ++run_across) {
        const int64_t x = patch.column * w.stride - w.padding + run_across * w.dilation;
        const auto [left, right] = across_.inside(x, w.input);
        if (top == bottom || left == right) continue;
        int64_t to = (run_down * down_.run_length + top) * across_.size() + run_across * across_.run_length + left;
        const int64_t corner = (y + top * down_.input_step) * w.input + x + left * across_.input_step;
        for (int64_t image = patch.image; image < patch.image + patch.images; ++image) {
          const int64_t first = image * shape.in_channels + bundle * bundle_size * sources;
          copy_runs(copy + to * bundle_size, in + (corner + first * h.input * w.input), bottom - top, right - left,
                    groups_in(bundle));
          to += sources * plane_;
        }
      }
    }
  }

 private:
  // Going along groups takes two transpositions, which long unstrided rows can do without, unless many taps repay them.
  Along best_direction() const {
    const bool fits_rows = 2 * results <= std::min<int64_t>(lanes<T>, shape.width.output);
    const bool fits_groups = results < std::min<int64_t>(lanes<T>, shape.groups) && 2 * shape.groups >= lanes<T>;
    const bool has_long_rows = shape.width.stride == 1 && shape.width.output >= 24 && taps < 32;
    if (fits_rows && (has_long_rows || !fits_groups)) return Along::rows;
    return fits_groups ? Along::groups : Along::channels;
  }

  int64_t groups_in(int64_t bundle) const { return std::min(bundle_size, shape.groups - bundle * bundle_size); }

  // Copies that much of each of a bundle's channels.
  void copy_runs(T* to, const T* corner, int64_t rows, int64_t columns, int64_t groups) const {
    const int64_t input_plane = shape.height.input * shape.width.input, pitch = across_.size();
    Matrix<const T> from{corner, down_.input_step * shape.width.input, across_.input_step};
    const bool is_one_row = rows == 1 || (pitch == columns && from.row_stride == columns * from.column_stride);
    if (along != Along::groups && is_one_row) {
      return copy_matrix<T>({to, plane_}, {corner, input_plane, from.column_stride}, sources, rows * columns);
    }
    for (int64_t source = 0; source < sources; ++source, to += plane_ * bundle_size) {
      from.data = corner + source * input_plane;
      if (along != Along::groups) copy_matrix<T>({to, pitch}, from, rows, columns);
      for (int64_t y = 0; along == Along::groups && y < rows; ++y) {
        const Matrix<const T> by_pixel{from.at(y), from.column_stride, sources * input_plane};
        copy_matrix<T>({to + y * pitch * lanes<T>, lanes<T>}, by_pixel, columns, groups);
      }
    }
  }

  // Where there is little arithmetic for each element, long runs of memory matter more than the cache does.
  Patch largest_patch() const {
    const bool is_light = along != Along::channels || (taps == sources && taps <= 256);
    const int64_t pixels = along == Along::rows && sources <= 16 ? 4096 : is_light ? 1024 : block_depth;
    const int64_t down = shape.height.output, across = shape.width.output;
    return {0,
            0,
            0,
            even_piece(shape.batch, std::max<int64_t>(1, pixels / (down * across))),
            even_piece(down, std::max<int64_t>(1, pixels / across)),
            even_piece(across, pixels)};
  }

  const int64_t bands_ = divide_up(shape.height.output, largest.rows);
  const int64_t pieces_ = divide_up(shape.width.output, largest.columns);
  const PatchAxis down_{shape.height, largest.rows, false};
  const PatchAxis across_{shape.width, largest.columns, along == Along::rows};
  // Odd, so that the planes do not all fall into the same sets of the cache.
  const int64_t plane_ = down_.size() * across_.size() | 1;
  const Scratch offsets_{(taps + largest.pixels()) * int64_t{sizeof(int64_t)}};
};

}  // namespace topcell::kernels
