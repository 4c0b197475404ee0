#include "kernels/families/pooling.h"

#include "kernels/families/careful.h"
#include "kernels/families/moments.h"
#include "kernels/families/pooling_table.h"
#include "kernels/layout/matrix.h"
#include "kernels/layout/move.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

int64_t input_plane(const Pooling& shape) { return shape.height.input * shape.width.input; }
int64_t output_plane(const Pooling& shape) { return shape.height.output * shape.width.output; }

template <class Body>
void for_planes(const Pooling& shape, const Body& body) {
  for_tasks(shape.planes, static_cast<double>(shape.planes * (input_plane(shape) + output_plane(shape))) / 4, body);
}

// Calls `body(to, from, plane)` for each plane, with the two arrays as pointers of their type.
template <class Body>
void for_typed_planes(const Pooling& shape, void* to, const void* from, const Body& body) {
  with_float_type(shape.dtype, [&]<class T>() {
    for_planes(shape, [&](int64_t plane) { body(static_cast<T*>(to), static_cast<const T*>(from), plane); });
  });
}

// The inputs that one output averages along an axis, and that axis's factor of the divisor.
struct Span {
  int64_t begin;
  int64_t end;
  int64_t divisor;
};

Span span_of(const WindowAxis& axis, Averaging averaging, int64_t output) {
  int64_t begin = output * axis.stride - axis.padding, end = std::min(begin + axis.kernel, axis.input + axis.padding);
  if (averaging == Averaging::adaptive) {
    begin = output * axis.input / axis.output;
    end = divide_up((output + 1) * axis.input, axis.output);
  }
  const int64_t first = std::max<int64_t>(begin, 0), last = std::min(end, axis.input);
  return {first, last, std::max<int64_t>(1, averaging == Averaging::with_padding ? end - begin : last - first)};
}

// Every window of a plane.
class Windows {
 public:
  Windows(const Pooling& shape, Averaging averaging)
      : height_(output_plane(shape) > 0 ? shape.height.output : 0),
        width_(height_ > 0 ? shape.width.output : 0),
        spans_((height_ + width_) * sizeof(Span)) {
    for (int64_t y = 0; y < height_; ++y) spans_.as<Span>()[y] = span_of(shape.height, averaging, y);
    for (int64_t x = 0; x < width_; ++x) spans_.as<Span>()[height_ + x] = span_of(shape.width, averaging, x);
  }

  // Calls `body(output, rows, columns)`.
  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t y = 0; y < height_; ++y) {
      for (int64_t x = 0; x < width_; ++x) body(y * width_ + x, spans_.as<Span>()[y], spans_.as<Span>()[height_ + x]);
    }
  }

 private:
  int64_t height_;
  int64_t width_;
  Scratch spans_;
};

bool averages_whole_planes(const Pooling& shape, Averaging averaging) {
  const auto is_whole = [&](const WindowAxis& axis) {
    if (axis.output != 1 || axis.input == 0) return false;
    const Span span = span_of(axis, averaging, 0);
    return span.begin == 0 && span.end == axis.input && span.divisor == axis.input;
  };
  return is_whole(shape.height) && is_whole(shape.width);
}

}  // namespace

void max_pool(const Pooling& shape, void* out, int32_t* positions, const void* in) {
  for_planes(shape, [&](int64_t plane) { pooling_table().max_pool(shape, plane, out, positions, in); });
}

void scatter_to_positions(const Pooling& shape, void* d_in, const void* d_out, const int32_t* positions) {
  for_typed_planes(shape, d_in, d_out, [&]<class T>(T* to, const T* from, int64_t plane) {
    const int64_t inputs = input_plane(shape), outputs = output_plane(shape);
    to += plane * inputs;
    std::fill_n(to, inputs, T{0});
    for (int64_t o = plane * outputs; o < (plane + 1) * outputs; ++o) {
      if (positions[o] >= 0 && positions[o] < inputs) to[positions[o]] += from[o];
    }
  });
}

void gather_from_positions(const Pooling& shape, void* out, const void* in, const int32_t* positions) {
  for_typed_planes(shape, out, in, [&]<class T>(T* to, const T* from, int64_t plane) {
    const int64_t inputs = input_plane(shape), outputs = output_plane(shape);
    for (int64_t o = plane * outputs; o < (plane + 1) * outputs; ++o) {
      to[o] = positions[o] >= 0 && positions[o] < inputs ? from[plane * inputs + positions[o]] : 0;
    }
  });
}

void average_pool(const Pooling& shape, Averaging averaging, void* out, const void* in) {
  if (averages_whole_planes(shape, averaging)) {
    const int64_t sizes[] = {shape.planes, input_plane(shape)}, strides[] = {sizes[1], 1};
    return mean(out, {const_cast<void*>(in), shape.dtype, 2, sizes, strides}, 2, static_cast<double>(sizes[1]));
  }
  const Windows windows(shape, averaging);
  for_typed_planes(shape, out, in, [&]<class T>(T* to, const T* from, int64_t plane) {
    const Matrix<const T> input{from + plane * input_plane(shape), shape.width.input};
    to += plane * output_plane(shape);
    windows.for_each([&](int64_t output, Span rows, Span columns) {
      const auto add_up = [&]<class Total>(Total sum) {
        for (int64_t y = rows.begin; y < rows.end; ++y) {
          Total row = 0;
          for (int64_t x = columns.begin; x < columns.end; ++x) row += *input.at(y, x);
          sum += row;
        }
        return sum;
      };
      to[output] = careful_quotient<T>(add_up, static_cast<double>(rows.divisor * columns.divisor));
    });
  });
}

void average_pool_gradient(const Pooling& shape, Averaging averaging, void* d_in, const void* d_out) {
  if (averages_whole_planes(shape, averaging)) {
    return for_typed_planes(shape, d_in, d_out, [&]<class T>(T* to, const T* from, int64_t plane) {
      T share = from[plane] / static_cast<T>(input_plane(shape));
      move_grid({reinterpret_cast<char*>(to + plane * input_plane(shape)), 0, sizeof(T)},
                {reinterpret_cast<char*>(&share), 0, 0}, 1, input_plane(shape), sizeof(T));
    });
  }
  const Windows windows(shape, averaging);
  for_typed_planes(shape, d_in, d_out, [&]<class T>(T* to, const T* from, int64_t plane) {
    const Matrix<T> input{to + plane * input_plane(shape), shape.width.input};
    from += plane * output_plane(shape);
    std::fill_n(input.data, input_plane(shape), T{0});
    windows.for_each([&](int64_t output, Span rows, Span columns) {
      const T share = from[output] / static_cast<T>(rows.divisor * columns.divisor);
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = columns.begin; x < columns.end; ++x) *input.at(y, x) += share;
      }
    });
  });
}

}  // namespace topcell::kernels
