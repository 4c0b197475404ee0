#include "kernels/science/distances.h"

#include <algorithm>
#include <cmath>

#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

/// Calls `body(row, point, others)` for each point of `a`, with the first point of `b` in its batch.
template <class T, class Body>
void for_each_point(const PointPairs& pairs, const Body& body) {
  const int64_t points = pairs.batch * pairs.rows;
  const int64_t work = pairs.columns * (pairs.width + 4);
  for_ranges(points, 16384 / (work + 1) + 1, 0.5 * points * work, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first_other = row / pairs.rows * pairs.columns;
      body(row, static_cast<const T*>(pairs.a) + row * pairs.width,
           static_cast<const T*>(pairs.b) + first_other * pairs.width);
    }
  });
}

/// The sum of `term(a - b)`, in several totals so that the additions need not wait for each other.
template <class T, class Term>
double sum_over_differences(const T* a, const T* b, int64_t width, const Term& term) {
  constexpr int ways = 8;
  double totals[ways] = {};
  int64_t k = 0;
  for (; k + ways <= width; k += ways) {
#pragma GCC unroll 8
    for (int way = 0; way < ways; ++way) totals[way] += term(a[k + way] - b[k + way]);
  }
  double total = 0;
  for (; k < width; ++k) total += term(a[k] - b[k]);
  for (const double part : totals) total += part;
  return total;
}

template <class T>
double largest_difference(const T* a, const T* b, int64_t width) {
  double largest = 0;
  for (int64_t k = 0; k < width; ++k) {
    const double size = std::abs(a[k] - b[k]);
    if (size > largest || std::isnan(size)) largest = size;
  }
  return largest;
}

template <class T>
double distance_between(const T* a, const T* b, int64_t width, double p) {
  if (p == 2) return std::sqrt(sum_over_differences(a, b, width, [](double d) { return d * d; }));
  if (p == 1) return sum_over_differences(a, b, width, [](double d) { return std::abs(d); });
  if (p == 0) return sum_over_differences(a, b, width, [](double d) { return d == 0 ? 0.0 : 1.0; });
  // In units of the largest difference, no power leaves the range.
  const double unit = largest_difference(a, b, width);
  if (std::isinf(p) || unit == 0 || !std::isfinite(unit)) return unit;
  const auto power = [&](double d) { return std::pow(std::abs(d) / unit, p); };
  return unit * std::pow(sum_over_differences(a, b, width, power), 1 / p);
}

/// Adds `weight` times the slope of the distance by each coordinate of `a`.
template <class T>
void add_distance_slopes(double* totals, const T* a, const T* b, int64_t width, double p, double distance,
                         double weight) {
  if (p == 0 || distance == 0) return;
  if (p == 2) {
    const double factor = weight / distance;
    for (int64_t k = 0; k < width; ++k) totals[k] += factor * (a[k] - b[k]);
    return;
  }
  for (int64_t k = 0; k < width; ++k) {
    const double difference = a[k] - b[k];
    if (difference == 0) continue;
    const double steepness = p == 1 ? 1 : std::pow(std::abs(difference) / distance, p - 1);
    totals[k] += weight * std::copysign(steepness, difference);
  }
}

}  // namespace

void pair_distances(const PointPairs& pairs, void* out) {
  with_float_type(pairs.dtype, [&]<class T>() {
    for_each_point<T>(pairs, [&](int64_t row, const T* point, const T* others) {
      T* distances = static_cast<T*>(out) + row * pairs.columns;
      for (int64_t j = 0; j < pairs.columns; ++j) {
        distances[j] = static_cast<T>(distance_between(point, others + j * pairs.width, pairs.width, pairs.p));
      }
    });
  });
}

void pair_distances_gradient(const PointPairs& pairs, void* d_a, const void* d_out, const void* distances) {
  with_float_type(pairs.dtype, [&]<class T>() {
    for_each_point<T>(pairs, [&](int64_t row, const T* point, const T* others) {
      const Scratch scratch(pairs.width * int64_t{sizeof(double)});
      auto* totals = scratch.as<double>();
      std::fill_n(totals, pairs.width, 0);
      for (int64_t j = 0, at = row * pairs.columns; j < pairs.columns; ++j, ++at) {
        add_distance_slopes(totals, point, others + j * pairs.width, pairs.width, pairs.p,
                            static_cast<const T*>(distances)[at], static_cast<const T*>(d_out)[at]);
      }
      std::copy_n(totals, pairs.width, static_cast<T*>(d_a) + row * pairs.width);
    });
  });
}

}  // namespace topcell::kernels
