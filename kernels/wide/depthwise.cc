// Note [Flat planes]
// A depthwise convolution does little with each element, so it cannot pay for a transposition. It copies one plane at a
// time between zeros, split into the phases of its stride, and with the same pitch for the input's rows as for the
// output's. Each tap is then a fixed distance away from every output, and a plane is one long row, however short its
// own rows are. The outputs between the rows are not used.

#include "kernels/families/depthwise_table.h"

#include <span>

#include "kernels/layout/matrix.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {
namespace {
namespace depthwise {

// Tap t of output o reads element `o + shift(t)` of the input's phase `phase(t)`.
struct PhasedAxis : WindowAxis {
  int64_t phase(int64_t tap) const { return tap * dilation - padding - shift(tap) * stride; }
  int64_t shift(int64_t tap) const { return (tap * dilation + padding * (stride - 1)) / stride - padding; }
  int64_t behind() const { return -shift(0); }
  int64_t ahead() const { return std::max<int64_t>(shift(kernel - 1), 0); }
  int64_t phase_length() const { return divide_up(input, stride); }
  int64_t extent() const { return behind() + std::max(output, phase_length()) + ahead(); }
};

// The packets that are summed together, which hides the latency of each sum.
constexpr int packets_together = 6;

// Where the planes of one convolution lie when they are flat.
template <class T>
struct Flat {
  explicit Flat(const Convolution& shape) : down{shape.height}, across{shape.width} {}

  // How far beyond its end a phase may be read and written.
  static constexpr int64_t slack = packets_together * lanes<T>;

  const PhasedAxis down, across;
  const int64_t taps = down.kernel * across.kernel;
  const int64_t pitch = across.extent();
  const int64_t phase_size = round_up((down.extent() + 1) * pitch + slack, lanes<T>);
  const int64_t phases = down.stride * across.stride;
  const int64_t input_size = down.input * across.input, output_size = down.output * across.output;

  int64_t phase_of(int64_t tap) const {
    return down.phase(tap / across.kernel) * across.stride + across.phase(tap % across.kernel);
  }
  int64_t shift_of(int64_t tap) const {
    return down.shift(tap / across.kernel) * pitch + across.shift(tap % across.kernel);
  }
  // Where a plane's first element lies, so that no shift leads out of its phase; and the same for the opposite shifts.
  int64_t input_origin() const { return down.behind() * pitch + across.behind(); }
  int64_t output_origin() const { return down.ahead() * pitch + across.ahead(); }

  // The next four take the rows in order, since each may write up to a packet beyond its end: zeros, if it is flat.

  void copy_rows(T* to, const T* from, int64_t rows, int64_t columns, int64_t from_step) const {
    for (int64_t y = 0; y < rows; ++y, to += pitch, from += from_step) {
      for_packets<T>(columns, [&](auto cursor) { store(to + cursor.at, cursor.load(from)); });
    }
  }

  void flatten_output(T* to, const T* plane) const { copy_rows(to, plane, down.output, across.output, across.output); }

  void flatten_input(T* to, const T* plane) const {
    const int64_t columns = across.input, step = down.stride * columns;
    for (int64_t first = 0; first < std::min(down.stride, down.input); ++first, to += across.stride * phase_size) {
      const int64_t rows = divide_up(down.input - first, down.stride);
      if (across.stride == 1) {
        copy_rows(to, plane + first * columns, rows, columns, step);
        continue;
      }
      for (int64_t y = 0; y < rows; ++y) split_row(to + y * pitch, plane + first * columns + y * step, columns);
    }
  }

  // Calls `packet_at(row, column)` for a plane of that size.
  template <class PacketAt>
  static void write_plane(T* plane, int64_t rows, int64_t columns, PacketAt packet_at) {
    const T* const end = plane + rows * columns;
    for (int64_t y = 0; y < rows; ++y, plane += columns) {
      for (int64_t x = 0; x < columns; x += lanes<T>) {
        const Packet<T> packet = packet_at(y, x);
        end - (plane + x) >= lanes<T> ? store(plane + x, packet) : store_first(plane + x, packet, end - (plane + x));
      }
    }
  }

  void write_output(T* plane, const T* from) const {
    write_plane(plane, down.output, across.output, [&](int64_t y, int64_t x) { return load(from + y * pitch + x); });
  }

  // `rows` says where each row of the input starts in the first of its phases.
  void write_input(T* plane, const T* from, const int64_t* rows) const {
    if (across.stride == 1) {
      return write_plane(plane, down.input, across.input,
                         [&](int64_t y, int64_t x) { return load(from + rows[y] + x); });
    }
    write_plane(plane, down.input, across.input, [&](int64_t y, int64_t x) {
      const T* even = from + rows[y] + x / 2;
      return [&]<int... i>(std::integer_sequence<int, i...>) {
        return __builtin_shufflevector(load(even), load(even + phase_size), (i / 2 + i % 2 * lanes<T>)...);
      }(std::make_integer_sequence<int, lanes<T>>{});
    });
  }

  double nanoseconds(const Convolution& shape) const {
    const int64_t of_one_plane = 40 + (input_size + output_size * taps / 4) / 4;
    return static_cast<double>(shape.batch * shape.groups * of_one_plane);
  }

 private:
  void split_row(T* even, const T* row, int64_t columns) const {
    const auto load_up_to_end = [&](int64_t x) {
      return columns - x >= lanes<T> ? load(row + x) : columns > x ? load_first(row + x, columns - x) : Packet<T>{};
    };
    for (int64_t x = 0; x < columns; x += 2 * lanes<T>) {
      const Packet<T> low = load_up_to_end(x), high = load_up_to_end(x + lanes<T>);
      [&]<int... i>(std::integer_sequence<int, i...>) {
        store(even + x / 2, __builtin_shufflevector(low, high, (2 * i)...));
        store(even + phase_size + x / 2, __builtin_shufflevector(low, high, (2 * i + 1)...));
      }(std::make_integer_sequence<int, lanes<T>>{});
    }
  }
};

template <class T>
struct Zeros : Scratch {
  explicit Zeros(int64_t count) : Scratch(count * int64_t{sizeof(T)}) { std::fill_n(data(), count, T{0}); }
  T* data() const { return as<T>(); }
};

// A plane that will be needed next. The loops that multiply leave memory idle, so they ask for a part of it each turn.
template <class T>
class Upcoming {
 public:
  Upcoming(const T* plane, int64_t size, int64_t turns)
      : next_(plane), end_(plane + size), lines_(divide_up(size, std::max<int64_t>(turns, 1) * line)) {}

  void fetch_part() {
    for (int64_t i = 0; i < lines_ && next_ < end_; ++i, next_ += std::min(line, end_ - next_)) prefetch(next_);
  }

 private:
  static constexpr int64_t line = 64 / sizeof(T);

  const T* next_;
  const T* end_;
  int64_t lines_;
};

struct Tap {
  int64_t offset;
  int64_t number;
};

// out[i] = bias + the sum over the taps of weights[number] · in[i + offset], for i up to `count` and a little beyond.
template <class T>
void add_taps(T* out, const T* in, int64_t count, std::span<const Tap> taps, const T* weights, T bias) {
  for (int64_t first = 0; first < count; first += Flat<T>::slack) {
    Packet<T> sums[packets_together] = {};
    for (const Tap tap : taps) {
      const Packet<T> weight = broadcast(weights[tap.number]);
      const T* from = in + first + tap.offset;
      unrolled<packets_together>([&](int p) { sums[p] = multiply_add(weight, load(from + p * lanes<T>), sums[p]); });
    }
    unrolled<packets_together>([&](int p) { store(out + first + p * lanes<T>, sums[p] + bias); });
  }
}

// Each tap, as an offset in the flat input.
template <class T>
struct InputTaps : Scratch {
  explicit InputTaps(const Flat<T>& flat) : Scratch(flat.taps * int64_t{sizeof(Tap)}), all(as<Tap>(), flat.taps) {
    for (int64_t t = 0; t < flat.taps; ++t) all[t] = {flat.phase_of(t) * flat.phase_size + flat.shift_of(t), t};
  }

  std::span<Tap> all;
};

// Calls `task(begin, end)` on ranges of planes that are worth setting up a buffer for.
template <class T, class Task>
void for_planes(const Convolution& shape, const Flat<T>& flat, const Task& task) {
  const int64_t grain = std::max<int64_t>(4, 32768 / (flat.phases * flat.phase_size));
  for_ranges(shape.batch * shape.groups, grain, flat.nanoseconds(shape), task);
}

template <class T>
void forward(const Convolution& shape, T* out, const T* in, const T* weight, const T* bias) {
  const Flat<T> flat(shape);
  const InputTaps<T> taps(flat);
  for_planes(shape, flat, [&](int64_t begin, int64_t end) __attribute__((flatten)) {
    const Zeros<T> memory((flat.phases + 1) * flat.phase_size);
    T *sums = memory.data(), *input = sums + flat.phase_size + flat.input_origin();
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % shape.groups;
      flat.flatten_input(input, in + plane * flat.input_size);
      add_taps<T>(sums, input, flat.down.output * flat.pitch, taps.all, weight + channel * flat.taps,
                  bias ? bias[channel] : 0);
      flat.write_output(out + plane * flat.output_size, sums);
    }
  });
}

// Each phase of the input's gradient comes from the taps that read that phase.
template <class T>
void transposed(const Convolution& shape, T* d_in, const T* d_out, const T* weight, const T* bias) {
  const Flat<T> flat(shape);
  const Scratch tap_memory(flat.taps * sizeof(Tap)), numbers((flat.phases + 1 + flat.down.input) * sizeof(int64_t));
  Tap* const taps = tap_memory.as<Tap>();
  int64_t *first_taps = numbers.as<int64_t>(), *rows = first_taps + flat.phases + 1, count = 0;
  for (int64_t phase = 0; phase <= flat.phases; ++phase) {
    first_taps[phase] = count;
    for (int64_t t = 0; t < flat.taps; ++t) {
      if (flat.phase_of(t) == phase) taps[count++] = {-flat.shift_of(t), t};
    }
  }
  for (int64_t y = 0; y < flat.down.input; ++y) {
    rows[y] = y % flat.down.stride * flat.across.stride * flat.phase_size + y / flat.down.stride * flat.pitch;
  }
  for_planes(shape, flat, [&](int64_t begin, int64_t end) __attribute__((flatten)) {
    const Zeros<T> memory((flat.phases + 1) * flat.phase_size);
    T *sums = memory.data(), *output = sums + flat.phases * flat.phase_size + flat.output_origin();
    const int64_t length = flat.down.phase_length() * flat.pitch;
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % shape.groups;
      flat.flatten_output(output, d_out + plane * flat.output_size);
      for (int64_t phase = 0; phase < flat.phases; ++phase) {
        add_taps<T>(sums + phase * flat.phase_size, output, length,
                    {taps + first_taps[phase], taps + first_taps[phase + 1]}, weight + channel * flat.taps,
                    bias ? bias[channel] : 0);
      }
      flat.write_input(d_in + plane * flat.input_size, sums, rows);
    }
  });
}

// sums[tap, lanes] += d_out[i] · in[i + offset], over i up to `count`. The last tap is repeated to fill a round.
template <class T>
void add_products(T* sums, const T* d_out, const T* in, int64_t count, std::span<const Tap> taps,
                  Upcoming<T> next_d_out, Upcoming<T> next_in) {
  constexpr int taps_together = 9;
  constexpr int64_t run = 256 * lanes<T>;  // Short sums keep the rounding errors small.
  for (int64_t first = 0; first < std::ssize(taps); first += taps_together) {
    const T* from[taps_together];
    unrolled<taps_together>([&](int t) { from[t] = in + taps[std::min(first + t, std::ssize(taps) - 1)].offset; });
    for (int64_t start = 0; start < count; start += run) {
      Packet<T> partial[taps_together] = {};
      for (int64_t i = start; i < std::min(count, start + run); i += lanes<T>) {
        next_d_out.fetch_part();
        next_in.fetch_part();
        const Packet<T> d = load(d_out + i);
        unrolled<taps_together>([&](int t) { partial[t] = multiply_add(d, load(from[t] + i), partial[t]); });
      }
      unrolled<taps_together>([&](int t) {
        T* sum = sums + (first + t) * lanes<T>;
        if (first + t < std::ssize(taps)) store(sum, load(sum) + partial[t]);
      });
    }
  }
}

// The gradient is 0 between the rows, which turns an infinite input there into NaN.
template <class T>
void weight_gradient(const Convolution& shape, T* d_weight, const T* d_out, const T* in) {
  const Flat<T> flat(shape);
  const InputTaps<T> taps(flat);
  const int64_t grain = divide_up(16, shape.batch);
  for_ranges(shape.groups, grain, flat.nanoseconds(shape), [&](int64_t begin, int64_t end) __attribute__((flatten)) {
    const Zeros<T> memory((flat.phases + 1) * flat.phase_size), sums(flat.taps * lanes<T>);
    T *output = memory.data(), *input = output + flat.phase_size + flat.input_origin();
    for (int64_t channel = begin; channel < end; ++channel) {
      for (int64_t plane = channel; plane < shape.batch * shape.groups; plane += shape.groups) {
        flat.flatten_output(output, d_out + plane * flat.output_size);
        flat.flatten_input(input, in + plane * flat.input_size);
        const int64_t count = flat.down.output * flat.pitch, turns = count / lanes<T>;
        const int64_t next = plane + shape.groups < shape.batch * shape.groups ? plane + shape.groups : plane;
        add_products<T>(sums.data(), output, input, count, taps.all,
                        {d_out + next * flat.output_size, flat.output_size, turns},
                        {in + next * flat.input_size, flat.input_size, turns});
      }
      for (int64_t t = 0; t < flat.taps; ++t) {
        d_weight[channel * flat.taps + t] = sum_of_lanes(load(sums.data() + t * lanes<T>));
        store(sums.data() + t * lanes<T>, Packet<T>{});
      }
    }
  });
}

void any_forward(const Convolution& shape, void* out, const void* in, const void* weight, const void* bias) {
  with_float_type(shape.dtype, [&]<class T>() {
    forward(shape, static_cast<T*>(out), static_cast<const T*>(in), static_cast<const T*>(weight),
            static_cast<const T*>(bias));
  });
}

void any_transposed(const Convolution& shape, void* d_in, const void* d_out, const void* weight, const void* bias) {
  with_float_type(shape.dtype, [&]<class T>() {
    transposed(shape, static_cast<T*>(d_in), static_cast<const T*>(d_out), static_cast<const T*>(weight),
               static_cast<const T*>(bias));
  });
}

void any_weight_gradient(const Convolution& shape, void* d_weight, const void* d_out, const void* in) {
  with_float_type(shape.dtype, [&]<class T>() {
    weight_gradient(shape, static_cast<T*>(d_weight), static_cast<const T*>(d_out), static_cast<const T*>(in));
  });
}

}  // namespace depthwise
}  // namespace

TOPCELL_DEFINE_WIDE(DepthwiseTable, depthwise){depthwise::any_forward, depthwise::any_transposed,
                                               depthwise::any_weight_gradient};

}  // namespace topcell::kernels
