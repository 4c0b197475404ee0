#pragma once

// What the norms' kernels share.

#include <cmath>

#include "kernels/families/careful.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {

/// A row whose normalised elements are (x - mean) * inverse.
template <class T>
struct NormalRow {
  const T* x;
  T mean;
  T inverse;

  /// Whether that formula holds: the variance was well within range, and the mean's rounding does not show.
  bool is_sound() const {
    constexpr T limit = sizeof(T) == 4 ? 0x1p60 : 0x1p500;
    return std::abs(mean) * inverse <= T{far_from_zero} && inverse > 1 / limit && inverse < limit;
  }

  template <class Cursor>
  Packet<T> operator()(Cursor cursor) const {
    return (cursor.load(x, mean) - mean) * inverse;
  }
};

template <class T>
struct RowStatistics {
  T mean;
  T variance;
  T inverse;  // 1 / sqrt(variance + epsilon)
};

/// The next two write the normalised elements of an unsound row to `room`, and give that as a sound one.
template <class T>
[[gnu::noinline]] NormalRow<T> measure_again(std::span<const T> row, bool centred, double epsilon,
                                             RowStatistics<T>& statistics, T* room) {
  if (!all_finite(row)) return {row.data(), statistics.mean, statistics.inverse};
  const CarefulDistances<T> distances(row, centred);
  const Wider<T> variance = distances.sum_of_squares() / row.size(), factor = 1 / std::sqrt(variance + epsilon);
  statistics = {static_cast<T>(distances.mean()), static_cast<T>(variance), static_cast<T>(factor)};
  distances.write_scaled(room, factor);
  return {room, 0, 1};
}

template <class T>
[[gnu::noinline]] NormalRow<T> centre_again(NormalRow<T> row, bool centred, int64_t width, T* room) {
  const std::span<const T> elements(row.x, width);
  if (!all_finite(elements)) return row;
  CarefulDistances<T>(elements, centred).write_scaled(room, row.inverse);
  return {room, 0, 1};
}

}  // namespace topcell::kernels
