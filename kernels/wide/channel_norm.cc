// A line is done whole before the next, so that only its first pass waits for memory.

#include <optional>

#include "kernels/families/normalization_table.h"
#include "kernels/machine/scratch.h"
#include "kernels/wide/normal_row.h"

namespace topcell::kernels {
namespace {
namespace by_channel {

// The planes of one line, as numbers among all the planes of the batch.
struct Line {
  Line(const ChannelNorm& norm, int64_t line)
      : planes(norm.groups == 0 ? norm.batch : norm.channels / norm.groups),
        step(norm.groups == 0 ? norm.channels : 1),
        first(norm.groups == 0 ? line : line * planes),
        length(planes * norm.plane) {}

  static int64_t count(const ChannelNorm& norm) { return norm.groups == 0 ? norm.channels : norm.batch * norm.groups; }
  int64_t operator[](int64_t i) const { return first + i * step; }

  int64_t planes, step, first, length;
};

// A line's normalised elements, plane by plane. Those of an unsound line are worked out in a copy.
template <class T>
class NormalLine {
 public:
  NormalLine(const ChannelNorm& norm, const Line& line, T mean, T inverse)
      : line_(line),
        plane_(norm.plane),
        step_(line.step * norm.plane),
        first_{static_cast<const T*>(norm.x) + line.first * norm.plane, mean, inverse} {}

  NormalRow<T> operator[](int64_t i) const { return {first_.x + i * step_, first_.mean, first_.inverse}; }

  // `again(row, room)` is given the line as one row, which lies in `room`.
  template <class Again>
  void mend_if_unsound(const Again& again) {
    if (first_.is_sound()) return;
    T* room = copy_.emplace(line_.length * sizeof(T)).template as<T>();
    for (int64_t i = 0; i < line_.planes; ++i) std::copy_n((*this)[i].x, plane_, room + i * plane_);
    first_ = again(NormalRow<T>{room, first_.mean, first_.inverse}, room);
    step_ = plane_;
  }

 private:
  const Line& line_;
  int64_t plane_;
  int64_t step_;
  NormalRow<T> first_;
  std::optional<Scratch> copy_;
};

// The sum of `term(cursor)` over a plane. It is taken in short runs, so that rounding errors stay small.
template <class T, class Term>
[[gnu::always_inline]] inline double plane_sum(int64_t plane, Term term) {
  constexpr int together = 4;
  constexpr int64_t step = together * lanes<T>, run = 64 * step;
  double total = 0;
  for (int64_t first = 0; first < plane; first += run) {
    const int64_t end = std::min(plane, first + run);
    Packet<T> sums[together] = {};
    int64_t at = first;
    for (; at + step <= end; at += step) {
      unrolled<together>([&](int p) { sums[p] += term(WholePacket<T>{at + p * lanes<T>}); });
    }
    for_packets<T>(end - at, [&](auto cursor) {
      cursor.at += at;
      sums[0] += term(cursor);
    });
    total += sum_of_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
  }
  return total;
}

template <class T>
RowStatistics<T> measure(const ChannelNorm& norm, const Line& line, double epsilon) {
  const auto line_mean = [&](auto term) {
    double total = 0;
    for (int64_t i = 0; i < line.planes; ++i) {
      const T* x = static_cast<const T*>(norm.x) + line[i] * norm.plane;
      total += plane_sum<T>(norm.plane, [&](auto cursor) { return term(cursor, x); });
    }
    return static_cast<T>(total / static_cast<double>(line.length));
  };
  const T mean = line_mean([](auto cursor, const T* x) { return cursor.load(x); });
  const T variance = line_mean([=](auto cursor, const T* x) {
    const Packet<T> centred = cursor.load(x, mean) - mean;
    return centred * centred;
  });
  return {mean, variance, 1 / std::sqrt(variance + static_cast<T>(epsilon))};
}

template <class T>
T factor_of(const void* factors, const ChannelNorm& norm, int64_t plane, T missing) {
  return factors ? static_cast<const T*>(factors)[plane % norm.channels] : missing;
}

template <class T>
[[gnu::flatten]] RowStatistics<T> normalize(const ChannelNorm& norm, const Line& line, T* out, const void* bias,
                                            double epsilon) {
  if (line.length == 0) return {0, 0, 1};
  RowStatistics<T> statistics = measure<T>(norm, line, epsilon);
  NormalLine<T> normal(norm, line, statistics.mean, statistics.inverse);
  normal.mend_if_unsound([&](NormalRow<T> row, T* room) {
    return measure_again<T>({row.x, static_cast<size_t>(line.length)}, true, epsilon, statistics, room);
  });
  for (int64_t i = 0; i < line.planes; ++i) {
    // Adding -0 changes nothing, not even the sign of a zero.
    const T weight = factor_of<T>(norm.weight, norm, line[i], 1), offset = factor_of<T>(bias, norm, line[i], -0.0);
    for_packets<T>(norm.plane, [=, row = normal[i], to = out + line[i] * norm.plane](auto cursor) {
      cursor.store(to, multiply_add(row(cursor), broadcast(weight), broadcast(offset)));
    });
  }
  return statistics;
}

// Of d_out · normal, and of d_out, over one plane.
struct PlaneSums {
  double by_weight;
  double by_bias;
};

// With n the normalised line and g = d_out * weight: d_x = (g - mean(g) - n * mean(g * n)) * inverse_deviation.
template <class T>
[[gnu::flatten]] void differentiate(const ChannelNorm& norm, int64_t number, T* d_x, PlaneSums* sums, const T* d_out) {
  const Line line(norm, number);
  const T inverse = static_cast<const T*>(norm.inverse_deviation)[number];
  NormalLine<T> normal(norm, line, static_cast<const T*>(norm.mean)[number], inverse);
  normal.mend_if_unsound([&](NormalRow<T> row, T* room) { return centre_again(row, true, line.length, room); });
  double slope = 0, shift = 0;
  for (int64_t i = 0; i < line.planes; ++i) {
    const T* d = d_out + line[i] * norm.plane;
    PlaneSums& own = sums[line[i]];
    own.by_weight =
        plane_sum<T>(norm.plane, [=, row = normal[i]](auto cursor) { return cursor.load(d) * row(cursor); });
    own.by_bias = plane_sum<T>(norm.plane, [=](auto cursor) { return cursor.load(d); });
    const double share = factor_of<T>(norm.weight, norm, line[i], 1) / static_cast<double>(line.length);
    slope += share * own.by_weight;
    shift += share * own.by_bias;
  }
  for (int64_t i = 0; i < line.planes; ++i) {
    const T weight = factor_of<T>(norm.weight, norm, line[i], 1);
    const int64_t start = line[i] * norm.plane;
    for_packets<T>(norm.plane, [=, row = normal[i], slope = T(slope), shift = T(shift)](auto cursor) {
      cursor.store(d_x + start, (cursor.load(d_out + start) * weight - shift - row(cursor) * slope) * inverse);
    });
  }
}

// Short lines are taken several to a task.
template <class Task>
void for_lines(const ChannelNorm& norm, const Task& task) {
  const auto nanoseconds = static_cast<double>(norm.batch * norm.channels * (norm.plane + 40)) / 4;
  for_ranges(Line::count(norm), 4096 / (Line(norm, 0).length + 1) + 1, nanoseconds, [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) task(number);
  });
}

void forward(const ChannelNorm& norm, void* out, void* variance, const void* bias, double epsilon) {
  with_float_type(norm.dtype, [&]<class T>() {
    for_lines(norm, [&](int64_t number) {
      const RowStatistics<T> statistics = normalize(norm, Line(norm, number), static_cast<T*>(out), bias, epsilon);
      static_cast<T*>(norm.mean)[number] = statistics.mean;
      static_cast<T*>(norm.inverse_deviation)[number] = statistics.inverse;
      static_cast<T*>(variance)[number] = statistics.variance;
    });
  });
}

void gradient(const ChannelNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out) {
  const Scratch memory(norm.batch * norm.channels * sizeof(PlaneSums));
  const Matrix<PlaneSums> sums{memory.as<PlaneSums>(), norm.channels};
  with_float_type(norm.dtype, [&]<class T>() {
    for_lines(norm, [&](int64_t number) {
      differentiate(norm, number, static_cast<T*>(d_x), sums.data, static_cast<const T*>(d_out));
    });
    for (int64_t channel = 0; channel < norm.channels; ++channel) {
      PlaneSums total{0, 0};
      for (int64_t image = 0; image < norm.batch; ++image) {
        total.by_weight += sums.at(image, channel)->by_weight;
        total.by_bias += sums.at(image, channel)->by_bias;
      }
      if (d_weight) static_cast<T*>(d_weight)[channel] = static_cast<T>(total.by_weight);
      if (d_bias) static_cast<T*>(d_bias)[channel] = static_cast<T>(total.by_bias);
    }
  });
}

}  // namespace by_channel
}  // namespace

TOPCELL_DEFINE_WIDE(ChannelNormTable, channel_norm){by_channel::forward, by_channel::gradient};

}  // namespace topcell::kernels
