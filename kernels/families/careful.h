#pragma once

// A kernel works in its operands' type. Where its result shows that a step overflowed, underflowed or cancelled, it
// works that line out again with what is here.

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/matrix.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {

/// A type that holds the square of any `T`, and a sum of them.
template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

template <class T>
bool all_finite(std::span<const T> line) {
  return std::ranges::all_of(line, [](T x) { return std::isfinite(x); });
}

/// `sum(zero) / divisor`, where `sum` adds up elements of `T` in the type of its argument.
template <class T, class Sum>
T careful_quotient(const Sum& sum, double divisor) {
  const double total = sum(0.0);
  return static_cast<T>(std::isfinite(total) ? total / divisor : sum(Wider<T>{}) / divisor);
}

/// Works out again each element of out[m, n] = a[m, k] b[k, n] that is not finite, and scales it by its row's factor if
/// there are any. A term with a factor of 0 adds nothing, whatever its other factor is.
template <class T>
[[gnu::noinline]] void redo_product(int64_t m, int64_t n, int64_t k, Matrix<T> out, Matrix<const T> a,
                                    Matrix<const T> b, const T* row_factors = nullptr) {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      if (std::isfinite(*out.at(i, j))) continue;
      Wider<T> sum = 0;
      for (int64_t p = 0; p < k && !std::isnan(sum); ++p) {
        const Wider<T> left = *a.at(i, p), right = *b.at(p, j);
        if (left != 0 && right != 0) sum += left * right;
      }
      *out.at(i, j) = static_cast<T>(row_factors ? sum * row_factors[i] : sum);
    }
  }
}

/// A mean this many deviations from 0 has a rounding error that shows in the distances from it.
inline constexpr double far_from_zero = 16;

/// The distances of a line's elements from their mean, or if not `centred` from 0. The mean is kept as a distance from
/// the first element, so it is exact for a constant line, and no digit is lost to what the elements have in common.
template <class T>
class CarefulDistances {
 public:
  CarefulDistances(std::span<const T> line, bool centred) : line_(line) {
    if (!centred || line.empty()) return;
    origin_ = line[0];
    for (const T x : line) offset_ += x - origin_;
    offset_ /= line.size();
  }

  Wider<T> mean() const { return origin_ + offset_; }

  Wider<T> sum_of_squares() const {
    Wider<T> sum = 0;
    for (const T x : line_) sum += distance(x) * distance(x);
    return sum;
  }

  /// `out` may be the line itself.
  void write_scaled(T* out, Wider<T> factor) const {
    for (const T x : line_) *out++ = static_cast<T>(distance(x) * factor);
  }

 private:
  Wider<T> distance(T x) const { return x - origin_ - offset_; }

  std::span<const T> line_;
  Wider<T> origin_ = 0;
  Wider<T> offset_ = 0;
};

/// The elements that each result of a reduction over `dims` comes from.
class ReducedLines {
 public:
  ReducedLines(const View& in, unsigned dims) : in_(in), dims_(dims) {
    for (int d = 0; d < in.rank; ++d) {
      sizes_[d] = dims >> d & 1 ? in.sizes[d] : 1;
      (dims >> d & 1 ? length_ : count_) *= in.sizes[d];
    }
  }

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }

  /// That line of a view with the input's sizes.
  View line_of(const View& whole, int64_t line) const {
    int64_t offset = 0;
    for (int d = whole.rank; d-- > 0;) {
      if (dims_ >> d & 1) continue;
      offset += line % whole.sizes[d] * whole.strides[d];
      line /= whole.sizes[d];
    }
    return {whole.as<char>() + offset * item_size(whole.dtype), whole.dtype, whole.rank, sizes_, whole.strides};
  }

  /// Calls `redo(line, copy of its elements, view of that copy)` for each line that `is_suspect(line)`. A line that
  /// holds an infinity or a NaN has no better result, and is left alone.
  template <class T, class Suspect, class Redo>
  void redo_where(const Suspect& is_suspect, const Redo& redo) const {
    int64_t first = 0;
    while (first < count_ && !is_suspect(first)) ++first;
    if (first == count_ || length_ == 0) return;
    for_ranges(count_ - first, 4096 / length_ + 1, static_cast<double>(count_ * length_),
               [&](int64_t begin, int64_t end) {
                 for (int64_t line = first + begin; line < first + end; ++line) {
                   if (!is_suspect(line)) continue;
                   const View strided = line_of(in_, line);
                   const DenseScratch gathered(strided, in_.dtype);
                   copy(gathered.view(), strided);
                   const std::span<const T> elements(gathered.view().as<T>(), length_);
                   if (all_finite(elements)) redo(line, elements, gathered.view());
                 }
               });
  }

 private:
  View in_;
  unsigned dims_;
  int64_t sizes_[max_rank];
  int64_t count_ = 1;
  int64_t length_ = 1;
};

}  // namespace topcell::kernels
