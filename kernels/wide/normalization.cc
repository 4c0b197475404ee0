#include "kernels/families/normalization_table.h"

#include <cmath>

#include "kernels/layout/matrix.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/wide/normal_row.h"

namespace topcell::kernels {
namespace {

// The mean of `term(cursor)` over a row. Long rows are summed in runs, so that rounding errors stay small.
template <class T, class Term>
[[gnu::always_inline]] inline T row_mean(int64_t width, Term term) {
  constexpr int64_t run = 64 * lanes<T>;
  Packet<T> total{};
  for (int64_t first = 0; first < width; first += run) {
    Packet<T> sum{};
    for_packets<T>(std::min(run, width - first), [&](auto cursor) {
      cursor.at += first;
      sum += term(cursor);
    });
    total += sum;
  }
  return sum_of_lanes(total) / static_cast<T>(width);
}

// Each statistic is taken for a band of rows before the next, so that one row's sum overlaps another's.
constexpr int64_t band = 8;

template <class T>
[[gnu::flatten]] void normalize_band(const LayerNorm& norm, int64_t top, T* out, const T* bias, double epsilon) {
  const int64_t width = norm.width, bottom = std::min(norm.rows, top + band);
  const Matrix<const T> x{static_cast<const T*>(norm.x), width};
  const T* weight = static_cast<const T*>(norm.weight);
  T *means = static_cast<T*>(norm.mean), *inverses = static_cast<T*>(norm.inverse_deviation);
  for (int64_t i = top; i < bottom; ++i)
    means[i] = norm.centred ? row_mean<T>(width, [&](auto cursor) { return cursor.load(x.at(i)); }) : 0;
  for (int64_t i = top; i < bottom; ++i) {
    const T variance = row_mean<T>(width, [&, mean = means[i]](auto cursor) {
      const Packet<T> centred = cursor.load(x.at(i), mean) - mean;
      return centred * centred;
    });
    inverses[i] = 1 / std::sqrt(variance + static_cast<T>(epsilon));
  }
  for (int64_t i = top; i < bottom; ++i) {
    NormalRow<T> row{x.at(i), means[i], inverses[i]};
    if (!row.is_sound()) [[unlikely]] {
      RowStatistics<T> again{means[i], 0, inverses[i]};
      row = measure_again<T>({x.at(i), static_cast<size_t>(width)}, norm.centred, epsilon, again, out + i * width);
      means[i] = again.mean;
      inverses[i] = again.inverse;
    }
    for_packets<T>(width, [&, normal = row](auto cursor) {
      Packet<T> y = normal(cursor);
      if (weight) y *= cursor.load(weight);
      cursor.store(out + i * width, bias ? y + cursor.load(bias) : y);
    });
  }
}

// With n the normalised row and g = d_out * weight: d_x = (g - mean(g) - n * mean(g * n)) * inverse_deviation.
// `sums` is null, or gathers d_weight and then d_bias, each padded to whole packets.
template <class T>
[[gnu::flatten]] void differentiate_band(const LayerNorm& norm, int64_t top, T* d_x, T* sums, const T* d_out) {
  const int64_t width = norm.width, bottom = std::min(norm.rows, top + band), padded = round_up(width, lanes<T>);
  const T *x = static_cast<const T*>(norm.x), *weight = static_cast<const T*>(norm.weight);
  const T *means = static_cast<const T*>(norm.mean), *inverses = static_cast<const T*>(norm.inverse_deviation);
  NormalRow<T> rows[band];
  int64_t unsound = 0;
  for (int64_t i = top; i < bottom; ++i) {
    rows[i - top] = {x + i * width, means[i], inverses[i]};
    unsound += !rows[i - top].is_sound();
  }
  const Scratch room(unsound * width * sizeof(T));
  for (NormalRow<T>* row = rows; unsound > 0; ++row) {
    if (!row->is_sound()) *row = centre_again(*row, norm.centred, width, room.as<T>() + --unsound * width);
  }
  const auto weighted = [&](int64_t i, auto cursor) {
    return weight ? cursor.load(d_out + i * width) * cursor.load(weight) : cursor.load(d_out + i * width);
  };
  T shifts[band] = {}, slopes[band] = {};
  for (int64_t i = top; d_x && i < bottom; ++i) {
    if (norm.centred) shifts[i - top] = row_mean<T>(width, [&](auto cursor) { return weighted(i, cursor); });
    slopes[i - top] =
        row_mean<T>(width, [&, normal = rows[i - top]](auto cursor) { return weighted(i, cursor) * normal(cursor); });
  }
  for (int64_t i = top; i < bottom; ++i) {
    const T shift = shifts[i - top], slope = slopes[i - top], inverse = inverses[i];
    for_packets<T>(width, [&, normal = rows[i - top]](auto cursor) {
      const Packet<T> n = normal(cursor), d = cursor.load(d_out + i * width);
      if (d_x) cursor.store(d_x + i * width, (weighted(i, cursor) - shift - n * slope) * inverse);
      if (!sums) return;
      store(sums + cursor.at, multiply_add(d, n, load(sums + cursor.at)));
      store(sums + padded + cursor.at, load(sums + padded + cursor.at) + d);
    });
  }
}

double nanoseconds_of(const LayerNorm& norm) { return static_cast<double>(norm.rows * (norm.width + 40)) / 6; }

// Each share of the rows sums its own d_weight and d_bias, and the shares are added in order.
template <class T>
void differentiate(const LayerNorm& norm, T* d_x, T* d_weight, T* d_bias, const T* d_out) {
  const int64_t bands = divide_up(norm.rows, band), shares = std::min<int64_t>(divide_up(bands, 8), 64);
  const int64_t padded = d_weight || d_bias ? round_up(norm.width, lanes<T>) : 0;
  const Scratch memory(shares * 2 * padded * sizeof(T));
  const Matrix<T> sums{memory.as<T>(), 2 * padded};
  for_tasks(shares, 2 * nanoseconds_of(norm), [&](int64_t share) {
    std::fill_n(sums.at(share), 2 * padded, T{0});
    for (int64_t b = bands * share / shares; b < bands * (share + 1) / shares; ++b) {
      differentiate_band(norm, b * band, d_x, padded > 0 ? sums.at(share) : nullptr, d_out);
    }
  });
  const auto add_shares = [&](T* to, int64_t column) {
    for_packets<T>(norm.width, [&](auto cursor) {
      Packet<T> total{};
      for (int64_t share = 0; share < shares; ++share) total += load(sums.at(share, column + cursor.at));
      cursor.store(to, total);
    });
  };
  if (d_weight) add_shares(d_weight, 0);
  if (d_bias) add_shares(d_bias, padded);
}

void forward(const LayerNorm& norm, void* out, const void* bias, double epsilon) {
  with_float_type(norm.dtype, [&]<class T>() {
    for_tasks(divide_up(norm.rows, band), nanoseconds_of(norm), [&](int64_t b) {
      normalize_band(norm, b * band, static_cast<T*>(out), static_cast<const T*>(bias), epsilon);
    });
  });
}

void gradient(const LayerNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out) {
  with_float_type(norm.dtype, [&]<class T>() {
    differentiate(norm, static_cast<T*>(d_x), static_cast<T*>(d_weight), static_cast<T*>(d_bias),
                  static_cast<const T*>(d_out));
  });
}

}  // namespace

TOPCELL_DEFINE_WIDE(NormalizationTable, normalization){forward, gradient};

}  // namespace topcell::kernels
