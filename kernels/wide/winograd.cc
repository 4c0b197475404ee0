// Note [Winograd]
// A tile of 2 × 2 outputs reads 4 × 4 inputs d. With 3 × 3 weights g it is Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A, which takes 16
// multiplications in place of 36. Summed over the channels, each of those 16 points is one product of matrices.
//
// The transforms only add, subtract and halve. They run along the channels, so that an image of any size fills the
// packets. An output depends on its own window alone, so a window of zeros still gives exactly 0.

#include "kernels/families/winograd_table.h"

#include <array>
#include <atomic>

#include "kernels/machine/packing.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {
namespace winograd {

using P = Packet<float>;
template <size_t count>
using Line = std::array<P, count>;

constexpr int points = 16;
constexpr int64_t width = lanes<float>;
// The channels and the tiles of one product. With more, its operands would outgrow the second-level cache.
constexpr int64_t slice = 64;
constexpr int64_t block_tiles = 48;

// Bᵀ d, G g and Aᵀ m along one axis, and the transposes of the last two.
constexpr auto from_inputs = [](Line<4> d) { return Line<4>{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; };
constexpr auto from_weights = [](Line<3> g) {
  return Line<4>{g[0], (g[0] + g[2] + g[1]) * 0.5F, (g[0] + g[2] - g[1]) * 0.5F, g[2]};
};
constexpr auto to_outputs = [](Line<4> m) { return Line<2>{m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; };
constexpr auto from_outputs = [](Line<2> y) { return Line<4>{y[0], y[0] + y[1], y[0] - y[1], -y[1]}; };
constexpr auto to_weights = [](Line<4> u) {
  return Line<3>{u[0] + (u[1] + u[2]) * 0.5F, (u[1] - u[2]) * 0.5F, (u[1] + u[2]) * 0.5F + u[3]};
};

// Applies a transform along both axes of a square, which it gets from `read(y, x)` and gives to `write(y, x, packet)`.
template <size_t before, size_t after, class Transform, class Read, class Write>
[[gnu::always_inline]] inline void transform_square(Transform transform, Read read, Write write) {
  Line<after> rows[before];
  unrolled<before>([&](int y) __attribute__((always_inline)) {
    Line<before> row;
    unrolled<before>([&](int x) { row[x] = read(y, x); });
    rows[y] = transform(row);
  });
  unrolled<after>([&](int x) __attribute__((always_inline)) {
    Line<before> column;
    unrolled<before>([&](int y) { column[y] = rows[y][x]; });
    const Line<after> result = transform(column);
    unrolled<after>([&](int y) { write(y, x, result[y]); });
  });
}

// Becomes NaN once it is shown an element that is not finite.
struct FiniteCheck {
  P zeros{};

  void see(P packet) { zeros = multiply_add(packet, P{}, zeros); }
  bool passes() const { return sum_of_lanes(zeros) == 0; }
};

// A matrix for each point.
class PointMatrices {
 public:
  PointMatrices(int64_t rows, int64_t columns)
      : row_stride(round_up(columns, width)), step(step_for(rows, row_stride)), memory_(points * step * 4) {}

  // The extra cache line keeps the points out of each other's sets.
  static int64_t step_for(int64_t rows, int64_t row_stride) { return rows * row_stride + 16; }

  Matrix<float> operator[](int point) const { return {memory_.as<float>() + point * step, row_stride}; }

  const int64_t row_stride;
  const int64_t step;

 private:
  Scratch memory_;
};

// Some channels of a batch of images.
template <class T>
struct Images {
  T* data;
  int64_t image_stride, channels, height, width;

  Images part(int64_t first, int64_t count) const {
    return {data + first * height * width, image_stride, std::min(count, channels - first), height, width};
  }
  // [pixels from this one on, channels]
  Matrix<T> at(int64_t image, int64_t y, int64_t x) const {
    return {data + image * image_stride + y * width + x, 1, height * width};
  }
};

// The tiles that are transformed and multiplied together: a few small images, a band, or a piece of one row.
struct TileBlock {
  int64_t image, row, column;
  int64_t images, rows, columns;

  int64_t tiles() const { return images * rows * columns; }
};

class TileBlocks {
 public:
  explicit TileBlocks(const Convolution& shape)
      : batch_(shape.batch),
        down_(divide_up(shape.height.output, 2)),
        across_(divide_up(shape.width.output, 2)),
        images_(even_piece(batch_, std::max<int64_t>(1, block_tiles / (down_ * across_)))),
        rows_(even_piece(down_, std::max<int64_t>(1, block_tiles / across_))),
        columns_(even_piece(across_, block_tiles)) {}

  int64_t count() const { return divide_up(batch_, images_) * bands() * pieces(); }
  int64_t most_tiles() const { return images_ * rows_ * columns_; }
  TileBlock operator[](int64_t index) const {
    const int64_t image = index / (bands() * pieces()) * images_;
    const int64_t row = index / pieces() % bands() * rows_, column = index % pieces() * columns_;
    return {image,
            row,
            column,
            std::min(images_, batch_ - image),
            std::min(rows_, down_ - row),
            std::min(columns_, across_ - column)};
  }

 private:
  int64_t bands() const { return divide_up(down_, rows_); }
  int64_t pieces() const { return divide_up(across_, columns_); }

  int64_t batch_, down_, across_, images_, rows_, columns_;
};

double nanoseconds_of(const Convolution& shape) {
  const auto pixels = static_cast<double>(shape.batch * shape.height.output * shape.width.output);
  return pixels * static_cast<double>(shape.in_channels * shape.out_channels) / static_cast<double>(10 * shape.groups);
}

// to[point][tile, channel] from the squares of `side` pixels, which start at even rows and columns of the padded
// images.
template <size_t side, class Transform>
[[gnu::flatten, gnu::noinline]] void transform_tiles(const PointMatrices& to, Images<const float> from, TileBlock block,
                                                     int64_t top_padding, int64_t left_padding, Transform transform) {
  // The pixels that the block reads of an image, of which none is padding.
  const int64_t top = std::max<int64_t>(2 * block.row - top_padding, 0);
  const int64_t left = std::max<int64_t>(2 * block.column - left_padding, 0);
  const auto extent = [](int64_t first, int64_t tiles_end, int64_t padding, int64_t size) {
    return std::max<int64_t>(0, std::min<int64_t>(2 * tiles_end + side - 2 - padding, size) - first);
  };
  const int64_t rows = extent(top, block.row + block.rows, top_padding, from.height);
  const int64_t columns = extent(left, block.column + block.columns, left_padding, from.width);
  // They are kept as [pixels, channels], and then one pixel of zeros, which stands for all the padding.
  const int64_t depth = round_up(from.channels, width), row_step = columns * depth, point_step = to.step;
  const Scratch memory((rows * row_step + depth) * 4);
  float* const pixels = memory.as<float>();
  float* const zeros = pixels + rows * row_step;
  std::fill_n(zeros, depth, 0.0F);
  // Whole rows follow each other in both layouts.
  const int64_t together = columns == from.width ? rows : 1;
  int64_t tile = 0;
  for (int64_t image = block.image; image < block.image + block.images; ++image) {
    for (int64_t y = 0; columns > 0 && y < rows; y += together) {
      pack_rows<float>({pixels + y * row_step, depth}, from.at(image, top + y, left), together * columns,
                       from.channels);
    }
    for (int64_t i = block.row; i < block.row + block.rows; ++i) {
      for (int64_t j = block.column; j < block.column + block.columns; ++j, ++tile) {
        const int64_t first_y = 2 * i - top_padding - top, first_x = 2 * j - left_padding - left;
        float* out = to[0].at(tile);
        const auto transform_tile = [&](auto pixel_at) {
          for (int64_t c = 0; c < depth; c += width) {
            transform_square<side, 4>(
                transform, [&](int y, int x) { return load(pixel_at(first_y + y, first_x + x) + c); },
                [&](int y, int x, P value) { store(out + (4 * y + x) * point_step + c, value); });
          }
        };
        const auto is_inside = [&](int64_t y, int64_t x) { return y >= 0 && y < rows && x >= 0 && x < columns; };
        const auto inner_pixel = [&](int64_t y, int64_t x) { return pixels + y * row_step + x * depth; };
        if (is_inside(first_y, first_x) && is_inside(first_y + side - 1, first_x + side - 1)) {
          transform_tile(inner_pixel);
        } else {
          transform_tile([&](int64_t y, int64_t x) { return is_inside(y, x) ? inner_pixel(y, x) : zeros; });
        }
      }
    }
  }
}

// Gives whether all that it has written is finite.
[[gnu::flatten, gnu::noinline]] bool write_outputs(Images<float> to, const PointMatrices& from, TileBlock block,
                                                   const float* bias) {
  const int64_t top = 2 * block.row, left = 2 * block.column, point_step = from.step;
  const int64_t rows = std::min(2 * block.rows, to.height - top),
                columns = std::min(2 * block.columns, to.width - left);
  const int64_t depth = round_up(to.channels, width), row_step = 2 * block.columns * depth;
  const Scratch memory(2 * block.rows * row_step * 4);
  float* const pixels = memory.as<float>();
  float offsets[slice] = {};
  if (bias) std::copy_n(bias, to.channels, offsets);
  FiniteCheck check;
  int64_t tile = 0;
  for (int64_t image = block.image; image < block.image + block.images; ++image) {
    for (int64_t i = 0; i < block.rows; ++i) {
      for (int64_t j = 0; j < block.columns; ++j, ++tile) {
        float* corner = pixels + 2 * i * row_step + 2 * j * depth;
        const float* sums = from[0].at(tile);
        for (int64_t c = 0; c < depth; c += width) {
          P total{};
          transform_square<4, 2>(
              to_outputs, [&](int y, int x) { return load(sums + (4 * y + x) * point_step + c); },
              [&](int y, int x, P value) {
                total += value;
                store(corner + y * row_step + x * depth + c, value + load(offsets + c));
              });
          check.see(total);
        }
      }
    }
    // Whole rows follow each other in both layouts.
    const int64_t together = 2 * block.columns == to.width ? rows : 1;
    for (int64_t y = 0; y < rows; y += together) {
      const Matrix<const float> by_pixel{pixels + y * row_step, depth};
      copy_matrix<float>(to.at(image, top + y, left).transposed(), by_pixel.transposed(), to.channels,
                         together * columns);
    }
  }
  return check.passes();
}

// One group of a convolution, or of its transpose.
struct Correlation {
  const Convolution& shape;
  Images<float> out;
  Images<const float> in;
  // The 9 taps for [input channel, output channel].
  Matrix<const float> weight;
  bool flips;
  const float* bias;
};

// to[point][input channel, panel_width] for `count` output channels from `first` on.
[[gnu::flatten, gnu::noinline]] void transform_weights(float* to, int64_t point_step, const Correlation& job,
                                                       int64_t first, int64_t count) {
  constexpr int64_t panel = panel_width<float>;
  float taps[9 * panel] = {};
  const float* const first_tap = job.flips ? taps + 8 * panel : taps;
  const int64_t tap_step = job.flips ? -panel : panel;
  for (int64_t c = 0; c < job.in.channels; ++c, to += panel) {
    copy_matrix<float>({taps, panel}, {job.weight.at(c, first), 1, job.weight.column_stride}, 9, count);
    for (int64_t k = 0; k < panel; k += width) {
      transform_square<3, 4>(
          from_weights, [&](int y, int x) { return load(first_tap + (3 * y + x) * tap_step + k); },
          [&](int y, int x, P value) { store(to + (4 * y + x) * point_step + k, value); });
    }
  }
}

bool correlate(const Correlation& job) {
  constexpr int64_t panel = panel_width<float>;
  const int64_t sources = job.in.channels, results = job.out.channels, panels = divide_up(results, panel);
  // For each point, panel after panel.
  const int64_t point_step = PointMatrices::step_for(panels * sources, panel);
  const PackedForm form{PackedForm::Kernel::winograd, points * point_step * 4, {sources, results, job.flips}};
  const PackedCopy<float> weights(job.weight.data, form, [&](float* to) {
    for_tasks(panels, static_cast<double>(4 * sources * results), [&](int64_t p) {
      transform_weights(to + p * sources * panel, point_step, job, p * panel, std::min(panel, results - p * panel));
    });
  });

  const TileBlocks blocks(job.shape);
  // With few blocks the results are shared out too, though each share transforms the inputs again.
  const int64_t slices = divide_up(results, slice), shares = blocks.count() < 4 ? std::min<int64_t>(slices, 2) : 1;
  std::atomic<bool> is_finite = true;
  for_tasks(blocks.count() * shares, nanoseconds_of(job.shape), [&](int64_t task) {
    const TileBlock block = blocks[task / shares];
    const PointMatrices inputs(block.tiles(), sources), sums(block.tiles(), std::min(slice, results));
    transform_tiles<4>(inputs, job.in, block, job.shape.height.padding, job.shape.width.padding, from_inputs);
    for (int64_t first = task % shares * slice; first < results; first += shares * slice) {
      const Images<float> out = job.out.part(first, slice);
      for (int point = 0; point < points; ++point) {
        Block<float> product(block.tiles(), round_up(out.channels, width), sources, sums[point], inputs[point],
                             {weights.data() + point * point_step + first * sources, panel});
        product.panel_stride *= sources;
        multiply_block(product);
      }
      if (!write_outputs(out, sums, block, job.bias ? job.bias + first : nullptr)) is_finite = false;
    }
  });
  return is_finite;
}

template <class T>
Images<T> inputs_of(const Convolution& shape, T* in, int64_t group) {
  const int64_t channels = shape.in_channels, height = shape.height.input, across = shape.width.input;
  const Images<T> all{in, channels * height * across, channels, height, across};
  return all.part(group * channels / shape.groups, channels / shape.groups);
}

Convolution reversed(const Convolution& shape) {
  const auto back = [](WindowAxis axis) { return WindowAxis{axis.output, axis.input, 3, 1, 2 - axis.padding, 1}; };
  return {shape.dtype,  shape.batch,        shape.out_channels, shape.in_channels,
          shape.groups, back(shape.height), back(shape.width)};
}

bool correlate_groups(const Convolution& shape, float* out, const float* in, const float* weight, const float* bias,
                      bool is_transposed) {
  const int64_t sources = shape.in_channels / shape.groups, results = shape.out_channels / shape.groups;
  bool is_finite = true;
  for (int64_t group = 0; group < shape.groups; ++group) {
    const float* taps = weight + group * sources * results * 9;
    const Matrix<const float> by_channel{taps, is_transposed ? 9 * results : 9, is_transposed ? 9 : 9 * sources};
    is_finite &= correlate({shape, inputs_of(reversed(shape), out, group), inputs_of(shape, in, group), by_channel,
                            is_transposed, bias ? bias + group * results : nullptr});
  }
  return is_finite;
}

bool forward(const Convolution& shape, float* out, const float* in, const float* weight, const float* bias) {
  return correlate_groups(shape, out, in, weight, bias, false);
}

bool transposed(const Convolution& shape, float* d_in, const float* d_out, const float* weight, const float* bias) {
  return correlate_groups(reversed(shape), d_in, d_out, weight, bias, true);
}

// d_weight[output channel, input channel · 9] from sums[point][input channel, output channel].
[[gnu::flatten, gnu::noinline]] void write_weights(Matrix<float> d_weight, const PointMatrices& sums, int64_t sources,
                                                   int64_t results) {
  const Scratch memory(9 * sources * sums.row_stride * 4);
  const Matrix<float> taps{memory.as<float>(), sums.row_stride};
  for (int64_t c = 0; c < sources; ++c) {
    for (int64_t k = 0; k < results; k += width) {
      transform_square<4, 3>(
          to_weights, [&](int y, int x) { return load(sums[4 * y + x].at(c, k)); },
          [&](int y, int x, P value) { store(taps.at(9 * c + 3 * y + x, k), value); });
    }
  }
  copy_matrix<float>(d_weight, taps.transposed(), results, 9 * sources);
}

// The part of the gradient that these channels get from the blocks in [begin, end).
void sum_blocks(Matrix<float> d_weight, const Convolution& shape, Images<const float> d_out, Images<const float> in,
                const TileBlocks& blocks, int64_t begin, int64_t end) {
  const PointMatrices inputs(blocks.most_tiles(), in.channels), outputs(blocks.most_tiles(), d_out.channels);
  const PointMatrices sums(in.channels, d_out.channels);
  for (int64_t index = begin; index < end; ++index) {
    const TileBlock block = blocks[index];
    transform_tiles<4>(inputs, in, block, shape.height.padding, shape.width.padding, from_inputs);
    transform_tiles<2>(outputs, d_out, block, 0, 0, from_outputs);
    for (int point = 0; point < points; ++point) {
      Block<float> product(in.channels, sums.row_stride, block.tiles(), sums[point], inputs[point].transposed(),
                           outputs[point]);
      if (index > begin) product.add(sums[point].data, sums.row_stride);
      multiply_block(product);
    }
  }
  write_weights(d_weight, sums, in.channels, d_out.channels);
}

// A task takes a slice of the input channels and one of the output channels. If that makes few tasks, it takes only a
// share of the blocks, and the shares' sums are added in order.
bool weight_gradient(const Convolution& shape, float* d_weight, const float* d_out, const float* in) {
  const int64_t sources = shape.in_channels / shape.groups, results = shape.out_channels / shape.groups;
  const int64_t source_slices = divide_up(sources, slice), result_slices = divide_up(results, slice);
  const int64_t parts = shape.groups * source_slices * result_slices, size = 9 * sources * shape.out_channels;
  const TileBlocks blocks(shape);
  const int64_t shares = std::bit_floor<uint64_t>(std::clamp<int64_t>(blocks.count() / 4, 1, divide_up(8, parts)));
  const Scratch others((shares - 1) * size * 4);
  for_tasks(parts * shares, nanoseconds_of(shape), [&](int64_t task) {
    const int64_t share = task / parts, group = task % parts / (source_slices * result_slices);
    const int64_t source = task % source_slices * slice, result = task / source_slices % result_slices * slice;
    const Matrix<float> all{share == 0 ? d_weight : others.as<float>() + (share - 1) * size, 9 * sources};
    sum_blocks(all.from(group * results + result, 9 * source), shape,
               inputs_of(reversed(shape), d_out, group).part(result, slice),
               inputs_of(shape, in, group).part(source, slice), blocks, blocks.count() * share / shares,
               blocks.count() * (share + 1) / shares);
  });
  FiniteCheck check;
  for_packets<float>(size, [&](auto cursor) {
    P total = cursor.load(d_weight);
    for (int64_t share = 1; share < shares; ++share) total += cursor.load(others.as<float>() + (share - 1) * size);
    cursor.store(d_weight, total);
    check.see(total);
  });
  return check.passes();
}

}  // namespace winograd
}  // namespace

TOPCELL_DEFINE_WIDE(WinogradTable, winograd){winograd::forward, winograd::transposed, winograd::weight_gradient};

}  // namespace topcell::kernels
