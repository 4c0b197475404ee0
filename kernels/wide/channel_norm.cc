// A line is done whole before the next, so that only its first pass needs memory. The later ones would leave it idle,
// so they ask for what comes next.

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
        first_channel(first % std::max<int64_t>(norm.channels, 1)),
        channel_step(norm.groups == 0 ? 0 : 1),
        length(planes * norm.plane),
        to_next(line + 1 == count(norm) ? 0
                : norm.groups == 0      ? 1
                                        : planes) {}

  static int64_t count(const ChannelNorm& norm) { return norm.groups == 0 ? norm.channels : norm.batch * norm.groups; }
  int64_t operator[](int64_t i) const { return first + i * step; }
  int64_t channel(int64_t i) const { return first_channel + i * channel_step; }
  // The same plane of the next line, if there is one.
  int64_t in_next(int64_t i) const { return (*this)[i] + to_next; }

  int64_t planes, step, first, first_channel, channel_step, length, to_next;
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

// Two sums over some planes.
struct Sums {
  double first = 0;
  double second = 0;
};

// For each packet of planes [begin, end), `add(cursor, first, second)` adds to two packets; `adder_of(i)` gives that
// function for plane i. The packets are emptied into doubles now and then, so that rounding errors stay small.
template <class T, class AdderOf>
[[gnu::always_inline]] inline Sums sum_planes(int64_t begin, int64_t end, int64_t plane, AdderOf adder_of) {
  constexpr int together = 4;
  constexpr int64_t step = together * lanes<T>, most_steps = 32;
  Sums totals;
  Packet<T> firsts[together] = {}, seconds[together] = {};
  int64_t steps = 0;
  const auto empty = [&] {
    totals.first += sum_of_lanes(firsts[0] + firsts[1] + (firsts[2] + firsts[3]));
    totals.second += sum_of_lanes(seconds[0] + seconds[1] + (seconds[2] + seconds[3]));
    unrolled<together>([&](int p) { firsts[p] = seconds[p] = Packet<T>{}; });
    steps = 0;
  };
  for (int64_t i = begin; i < end; ++i) {
    const auto add = adder_of(i);
    int64_t at = 0;
    for (; at + step <= plane; at += step) {
      unrolled<together>([&](int p) { add(WholePacket<T>{at + p * lanes<T>}, firsts[p], seconds[p]); });
      if (++steps >= most_steps) empty();
    }
    unrolled<together>([&](int p) {
      const int64_t rest = plane - at - p * lanes<T>;
      if (rest > 0) add(PartPacket<T>{plane - rest, std::min<int64_t>(rest, lanes<T>)}, firsts[p], seconds[p]);
    });
    if (++steps >= most_steps) empty();
  }
  empty();
  return totals;
}

template <class T>
RowStatistics<T> measure(const ChannelNorm& norm, const Line& line, double epsilon, const T* out) {
  const auto line_mean = [&](auto term) {
    const Sums sums = sum_planes<T>(0, line.planes, norm.plane, [&](int64_t i) {
      return [=, start = line[i] * norm.plane](auto cursor, Packet<T>& sum, Packet<T>&) { sum += term(cursor, start); };
    });
    return static_cast<T>(sums.first / static_cast<double>(line.length));
  };
  const T* x = static_cast<const T*>(norm.x);
  const T mean = line_mean([=](auto cursor, int64_t start) { return cursor.load(x + start); });
  const T variance = line_mean([=](auto cursor, int64_t start) {
    prefetch(out + start + cursor.at);
    const Packet<T> centred = cursor.load(x + start, mean) - mean;
    return centred * centred;
  });
  return {mean, variance, 1 / std::sqrt(variance + static_cast<T>(epsilon))};
}

template <class T>
T factor_of(const void* factors, int64_t channel, T missing) {
  return factors ? static_cast<const T*>(factors)[channel] : missing;
}

template <class T>
[[gnu::flatten]] RowStatistics<T> normalize(const ChannelNorm& norm, const Line& line, T* out, const void* bias,
                                            double epsilon) {
  if (line.length == 0) return {0, 0, 1};
  RowStatistics<T> statistics = measure<T>(norm, line, epsilon, out);
  NormalLine<T> normal(norm, line, statistics.mean, statistics.inverse);
  normal.mend_if_unsound([&](NormalRow<T> row, T* room) {
    return measure_again<T>({row.x, static_cast<size_t>(line.length)}, true, epsilon, statistics, room);
  });
  for (int64_t i = 0; i < line.planes; ++i) {
    // Adding -0 changes nothing, not even the sign of a zero.
    const T weight = factor_of<T>(norm.weight, line.channel(i), 1), offset = factor_of<T>(bias, line.channel(i), -0.0);
    const T* next_x = static_cast<const T*>(norm.x) + line.in_next(i) * norm.plane;
    for_packets<T>(norm.plane, [=, row = normal[i], to = out + line[i] * norm.plane](auto cursor) {
      prefetch(next_x + cursor.at);
      cursor.store(to, multiply_add(row(cursor), broadcast(weight), broadcast(offset)));
    });
  }
  return statistics;
}

// It leaves the sums of d_out · normal and of d_out in `sums`, at the first of each channel's planes in the line.
// With n the normalised line and g = d_out * weight: d_x = (g - mean(g) - n * mean(g * n)) * inverse_deviation.
template <class T>
[[gnu::flatten]] void differentiate(const ChannelNorm& norm, int64_t number, T* d_x, Sums* sums, const T* d_out) {
  const Line line(norm, number);
  const T inverse = static_cast<const T*>(norm.inverse_deviation)[number];
  NormalLine<T> normal(norm, line, static_cast<const T*>(norm.mean)[number], inverse);
  normal.mend_if_unsound([&](NormalRow<T> row, T* room) { return centre_again(row, true, line.length, room); });
  double slope = 0, shift = 0;
  const int64_t of_one_channel = norm.groups == 0 ? line.planes : 1;
  for (int64_t first = 0; first < line.planes; first += of_one_channel) {
    const Sums own = sum_planes<T>(first, first + of_one_channel, norm.plane, [&](int64_t i) {
      return [row = normal[i], from = d_out + line[i] * norm.plane](auto cursor, Packet<T>& weighed, Packet<T>& plain) {
        const Packet<T> d = cursor.load(from);
        weighed += d * row(cursor);
        plain += d;
      };
    });
    sums[line[first]] = own;
    const double share = factor_of<T>(norm.weight, line.channel(first), 1) / static_cast<double>(line.length);
    slope += share * own.first;
    shift += share * own.second;
  }
  for (int64_t i = 0; i < line.planes; ++i) {
    const T weight = factor_of<T>(norm.weight, line.channel(i), 1);
    const int64_t start = line[i] * norm.plane, next = line.in_next(i) * norm.plane;
    const T* x = static_cast<const T*>(norm.x);
    for_packets<T>(norm.plane, [=, row = normal[i], slope = T(slope), shift = T(shift)](auto cursor) {
      prefetch(x + next + cursor.at);
      prefetch(d_out + next + cursor.at);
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
  const int64_t rows = norm.groups == 0 ? std::min<int64_t>(norm.batch, 1) : norm.batch;
  const Scratch memory(rows * norm.channels * sizeof(Sums));
  const Matrix<Sums> sums{memory.as<Sums>(), norm.channels};
  with_float_type(norm.dtype, [&]<class T>() {
    for_lines(norm, [&](int64_t number) {
      differentiate(norm, number, static_cast<T*>(d_x), sums.data, static_cast<const T*>(d_out));
    });
    for (int64_t channel = 0; channel < norm.channels; ++channel) {
      Sums total;
      for (int64_t row = 0; row < rows; ++row) {
        total.first += sums.at(row, channel)->first;
        total.second += sums.at(row, channel)->second;
      }
      if (d_weight) static_cast<T*>(d_weight)[channel] = static_cast<T>(total.first);
      if (d_bias) static_cast<T*>(d_bias)[channel] = static_cast<T>(total.second);
    }
  });
}

}  // namespace by_channel
}  // namespace

TOPCELL_DEFINE_WIDE(ChannelNormTable, channel_norm){by_channel::forward, by_channel::gradient};

}  // namespace topcell::kernels
