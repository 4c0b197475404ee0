#include "kernels/families/moments.h"

#include <limits>
#include <numeric>

#include "kernels/families/careful.h"
#include "kernels/families/reduce.h"
#include "kernels/families/reduce_table.h"
#include "kernels/layout/map.h"
#include "kernels/layout/move.h"
#include "kernels/machine/scratch.h"

namespace topcell::kernels {
namespace {

void map_pair(int function, const View& out, const View& a, const View& b) {
  const View operands[] = {a, b};
  if (element_count(out) != 0) map(map_loop(function, out.dtype), out, operands);
}

void subtract_views(const View& out, const View& a, const View& b) {
  static const int function = find_map("sub");
  map_pair(function, out, a, b);
}

void divide_views(const View& out, const View& a, const View& b) {
  static const int function = find_map("div");
  map_pair(function, out, a, b);
}

template <class T>
void redo_sums(T* out, const ReducedLines& lines, double divisor) {
  if (lines.length() <= 1 || have_finite_total(dtype_of<T>, out, lines.count())) return;
  lines.redo_where<T>([&](int64_t line) { return !std::isfinite(out[line]); },
                      [&](int64_t line, std::span<const T> elements, const View&) {
                        const Wider<T> total = std::accumulate(elements.begin(), elements.end(), Wider<T>{});
                        out[line] = static_cast<T>(total / divisor);
                      });
}

template <class T>
void typed_mean(T* out, const View& in, unsigned dims, double divisor) {
  const ReducedLines lines(in, dims);
  reduce(Reduction::sum, out, in, dims);
  const int64_t count = lines.count(), step = 1;
  T rounded_divisor = static_cast<T>(divisor);
  const View sums{out, in.dtype, 1, &count, &step};
  divide_views(sums, sums, {&rounded_divisor, in.dtype, 0, nullptr, nullptr});
  redo_sums(out, lines, divisor);
}

template <class T>
class MomentFinder {
 public:
  MomentFinder(const Moments& moments, const View& in) : moments_(moments), in_(in) {}

  void run() const {
    std::fill_n(suspects_, lines_.count(), false);
    if (moments_.centred) {
      centre();
    } else {
      reduce(Reduction::sum_of_squares, squares_, in_, moments_.dims);
    }
    finish_statistics();
    if (moments_.standardizes) {
      divide_views(moments_.distances, moments_.centred ? moments_.distances : in_, moments_.deviation);
    }
    lines_.redo_where<T>(
        [&](int64_t line) { return suspects_[line]; },
        [&](int64_t line, std::span<const T> elements, const View& gathered) { redo(line, elements, gathered); });
  }

 private:
  bool is_far(double centre, int64_t line) const {
    return centre * centre * length_ > far_from_zero * far_from_zero * (squares_[line] + length_ * moments_.epsilon);
  }

  void subtract_and_square(const View& from, const View& centres) const {
    subtract_views(moments_.distances, from, centres);
    reduce(Reduction::sum_of_squares, squares_, moments_.distances, moments_.dims);
  }

  // The mean of the distances from a rounded mean is that mean's error, so a second round removes it.
  void centre() const {
    typed_mean(means_, in_, moments_.dims, length_);
    subtract_and_square(in_, moments_.mean);
    bool any_is_far = false;
    for (int64_t line = 0; line < lines_.count(); ++line) any_is_far |= is_far(means_[line], line);
    if (!any_is_far) return;
    const DenseScratch memory(moments_.mean, in_.dtype);
    T* errors = memory.view().template as<T>();
    typed_mean(errors, moments_.distances, moments_.dims, length_);
    for (int64_t line = 0; line < lines_.count(); ++line) {
      if (!is_far(means_[line], line)) errors[line] = 0;  // a line's bits do not depend on its neighbours
      means_[line] += errors[line];
    }
    subtract_and_square(moments_.distances, memory.view());
    for (int64_t line = 0; line < lines_.count(); ++line) suspects_[line] = is_far(errors[line], line);
  }

  void finish_statistics() const {
    const T divisor = static_cast<T>(moments_.divisor), epsilon = static_cast<T>(moments_.epsilon);
    // Below this sum, the squares that underflowed may matter.
    const T least = static_cast<T>(length_ * (std::numeric_limits<T>::min() - moments_.epsilon));
    for_ranges(lines_.count(), serial_map_limit, static_cast<double>(lines_.count()), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const T squares = squares_[line];
        variances_[line] = squares / divisor;
        deviations_[line] = std::sqrt(variances_[line] + epsilon);
        suspects_[line] |= squares < least || !std::isfinite(deviations_[line]);
      }
    });
  }

  void redo(int64_t line, std::span<const T> elements, const View& gathered) const {
    const CarefulDistances<T> distances(elements, moments_.centred);
    const Wider<T> variance = distances.sum_of_squares() / moments_.divisor;
    const Wider<T> deviation = std::sqrt(variance + moments_.epsilon);
    if (moments_.centred) means_[line] = static_cast<T>(distances.mean());
    variances_[line] = static_cast<T>(variance);
    deviations_[line] = static_cast<T>(deviation);
    if (!moments_.standardizes) return;
    distances.write_scaled(gathered.as<T>(), 1 / deviation);
    copy(lines_.line_of(moments_.distances, line), gathered);
  }

  const Moments& moments_;
  View in_;
  ReducedLines lines_{in_, moments_.dims};
  double length_ = static_cast<double>(std::max<int64_t>(lines_.length(), 1));
  T* means_ = moments_.mean.as<T>();
  T* variances_ = moments_.variance.as<T>();
  T* deviations_ = moments_.deviation.as<T>();
  // Each sum of squares lies where its variance will.
  T* squares_ = variances_;
  Scratch flags_{lines_.count()};
  bool* suspects_ = flags_.as<bool>();
};

// The real parts are summed, and then the imaginary ones.
void sum_each_part(void* out, const View& in, unsigned dims) {
  const DType part = detail::part_of(in.dtype);
  const int64_t bytes = item_size(part);
  int64_t strides[max_rank];
  int64_t count = 1;
  for (int d = 0; d < in.rank; ++d) {
    strides[d] = 2 * in.strides[d];
    if (!(dims >> d & 1)) count *= in.sizes[d];
  }
  const Scratch sums(count * bytes);
  for (const int64_t offset : {int64_t{0}, bytes}) {
    careful_sum(sums.as<void>(), {in.as<char>() + offset, part, in.rank, in.sizes, strides}, dims);
    move_grid({static_cast<char*>(out) + offset, 0, 2 * bytes}, {sums.as<char>(), 0, bytes}, 1, count, bytes);
  }
}

}  // namespace

bool have_finite_total(DType dtype, const void* elements, int64_t count) {
  return with_float_type(dtype, [&]<class T>() {
    T total;
    if (count > serial_map_limit) {
      const int64_t step = 1;
      reduce(Reduction::sum, &total, {const_cast<void*>(elements), dtype, 1, &count, &step}, 1);
    } else {
      const ReduceLoops* loops = dtype == float32 ? reduce_table().floats : reduce_table().doubles;
      loops[static_cast<int>(Reduction::sum)].rows(&total, elements, 1, count);
    }
    return std::isfinite(total);
  });
}

void careful_sum(void* out, View in, unsigned dims) {
  if (is_complex(in.dtype)) return sum_each_part(out, in, dims);
  reduce(Reduction::sum, out, in, dims);
  if (!is_floating(in.dtype)) return;
  with_float_type(in.dtype, [&]<class T>() { redo_sums(static_cast<T*>(out), ReducedLines(in, dims), 1); });
}

void mean(void* out, View in, unsigned dims, double divisor) {
  with_float_type(in.dtype, [&]<class T>() { typed_mean(static_cast<T*>(out), in, dims, divisor); });
}

void find_moments(const Moments& moments, View in) {
  with_float_type(in.dtype, [&]<class T>() { MomentFinder<T>(moments, in).run(); });
}

}  // namespace topcell::kernels
