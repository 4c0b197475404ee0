#include "kernels/families/softmax_table.h"

#include "kernels/machine/scratch.h"
#include "kernels/wide/packet_math.h"

namespace topcell::kernels {
namespace {

// Packets that are `stride` apart, and a last one of `width` lanes. They are either one row, whose lanes are combined
// at the end, or `across` the lines of neighbouring columns, each in a lane of its own.
template <class T, bool across>
struct Line {
  using P = Packet<T>;
  int64_t start;
  int64_t leading;
  int64_t stride;
  int64_t width;

  auto cursor(int64_t i) const {
    if constexpr (across) {
      return PartPacket<T>{start + i * stride, width};
    } else {
      return WholePacket<T>{start + i * lanes<T>};
    }
  }
  PartPacket<T> last() const { return {start + leading * stride, width}; }

  template <class Body>
  void each(Body body) const {
    for (int64_t i = 0; i < leading; ++i) body(cursor(i));
    body(last());
  }

  // A NaN may be lost here, since it reaches every result through the sum.
  P largest(const T* x) const {
    const auto larger = [](P a, P b) { return a > b ? a : b; };
    P result = last().load(x, -infinity<T>);
    for (int64_t i = 0; i < leading; ++i) result = larger(result, cursor(i).load(x));
    return across ? result : broadcast(fold_lanes(result, larger)[0]);
  }

  // `last_term` plus `term(cursor)` of each leading packet, in blocks, so that a long line stays accurate.
  template <class Term>
  P sum(P last_term, Term term) const {
    constexpr int64_t block = 256;
    P total = last_term;
    for (int64_t begin = 0; begin < leading; begin += block) {
      P part{};
      for (int64_t i = begin; i < leading && i < begin + block; ++i) part += term(cursor(i));
      total += part;
    }
    return across ? total : broadcast(sum_of_lanes(total));
  }

  template <class Term>
  P sum(Term term) const {
    return sum(term(last()), term);
  }
};

template <class T>
struct Arrays {
  T* out;
  const T* values;
  const T* dy;
  bool zero_if_masked;
};

// Consecutive rows, or one `Line` across columns. A rule takes each of its steps on all of them in turn: the steps of
// one short row depend on each other, and would leave the processor waiting.
template <class T, bool across>
struct Group {
  static constexpr int capacity = across ? 1 : lanes<T>;
  Line<T, across> first;
  int64_t count;
  int64_t length;

  template <class Body>
  void each(Body body) const {
    Line<T, across> line = first;
    for (int64_t k = 0; k < (across ? 1 : count); ++k, line.start += length) body(line, k);
  }
};

// A number for each line of a group, in one lane each, so that one division or logarithm serves them all.
template <class T, bool across>
struct PerLine {
  Packet<T> all = broadcast<T>(1);

  void set(int64_t k, Packet<T> value) {
    all = across ? value : lane_numbers<Packet<T>>() == static_cast<LaneOf<MaskOf<Packet<T>>>>(k) ? value : all;
  }
  Packet<T> operator[](int64_t k) const { return across ? all : broadcast<T>(all[k]); }
};

constexpr auto softmax = []<class T, bool across>(Arrays<T> a, Group<T, across> group) {
  using P = Packet<T>;
  // The last packets are kept aside: loading what a masked store has just written would stall.
  P shifts[Group<T, across>::capacity], lasts[Group<T, across>::capacity];
  group.each([&](auto line, int64_t k) {
    const P shift = line.largest(a.values);
    shifts[k] = a.zero_if_masked ? (shift == -infinity<T> ? P{} : shift) : shift;
  });
  PerLine<T, across> totals;
  group.each([&](auto line, int64_t k) {
    lasts[k] = packet_exp(line.last().load(a.values, -infinity<T>) - shifts[k]);
    totals.set(k, line.sum(lasts[k], [&](auto cursor) {
      const P e = packet_exp(cursor.load(a.values) - shifts[k]);
      cursor.store(a.out, e);
      return e;
    }));
  });
  const PerLine<T, across> scales{totals.all == 0 ? P{} : 1 / totals.all};
  group.each([&](auto line, int64_t k) {
    const P scale = scales[k];
    for (int64_t i = 0; i < line.leading; ++i) line.cursor(i).store(a.out, line.cursor(i).load(a.out) * scale);
    line.last().store(a.out, lasts[k] * scale);
  });
};

constexpr auto log_softmax = []<class T, bool across>(Arrays<T> a, Group<T, across> group) {
  Packet<T> shifts[Group<T, across>::capacity];
  group.each([&](auto line, int64_t k) { shifts[k] = line.largest(a.values); });
  PerLine<T, across> totals;
  group.each([&](auto line, int64_t k) {
    totals.set(k, line.sum([&](auto cursor) { return packet_exp(cursor.load(a.values, -infinity<T>) - shifts[k]); }));
  });
  const PerLine<T, across> logs{packet_log(totals.all)};
  group.each([&](auto line, int64_t k) {
    const Packet<T> shift = shifts[k], log_total = logs[k];
    line.each([&](auto cursor) { cursor.store(a.out, cursor.load(a.values) - shift - log_total); });
  });
};

constexpr auto softmax_backward = []<class T>(Arrays<T> a, auto group) {
  group.each([&](auto line, int64_t) {
    const Packet<T> dot = line.sum([&](auto cursor) { return weighed(cursor.load(a.values), cursor.load(a.dy)); });
    line.each([&](auto cursor) { cursor.store(a.out, weighed(cursor.load(a.values), cursor.load(a.dy) - dot)); });
  });
};

constexpr auto log_softmax_backward = []<class T>(Arrays<T> a, auto group) {
  group.each([&](auto line, int64_t) {
    const Packet<T> total = line.sum([&](auto cursor) { return cursor.load(a.dy); });
    line.each([&](auto cursor) {
      // A line that nothing depends on gets zeros, even if it has no softmax.
      cursor.store(a.out, cursor.load(a.dy) - weighed(total, packet_exp(cursor.load(a.values))));
    });
  });
};

// Neighbouring lines from `start`, a packet of them at a time.
template <class T, const auto& rule>
[[gnu::flatten, gnu::noinline]] void across_columns(Arrays<T> arrays, int64_t start, int64_t length, int64_t stride,
                                                    int64_t width) {
  for (int64_t at = 0; at < width; at += lanes<T>) {
    rule(arrays, Group<T, true>{{start + at, length - 1, stride, std::min<int64_t>(lanes<T>, width - at)}, 1, 0});
  }
}

// The same for lines whose entries lie so far apart that the cache would lose them between a rule's steps. A strip of
// them is copied so that each packet's entries are adjacent.
template <class T, const auto& rule>
void across_copied_columns(Arrays<T> arrays, int64_t start, int64_t length, int64_t stride, int64_t width) {
  constexpr int64_t strip = 256 / sizeof(T);
  const Scratch values(strip * length * sizeof(T)), dy(arrays.dy ? strip * length * sizeof(T) : 0);
  const Arrays<T> copies{values.as<T>(), values.as<T>(), dy.as<T>(), arrays.zero_if_masked};
  for (const int64_t end = start + width; start < end; start += strip) {
    const int64_t count = std::min(strip, end - start);
    // Calls `body(cursor in a row, that row's start, where the packet's copy starts)`.
    const auto for_copies = [&](auto body) {
      for (int64_t i = 0; i < length; ++i) {
        for_packets<T>(count,
                       [&](auto cursor) { body(cursor, start + i * stride, cursor.at * length + i * lanes<T>); });
      }
    };
    for_copies([&](auto cursor, int64_t row, int64_t copy) {
      store(values.as<T>() + copy, cursor.load(arrays.values + row));
      if (arrays.dy) store(dy.as<T>() + copy, cursor.load(arrays.dy + row));
    });
    for (int64_t at = 0; at < count; at += lanes<T>)
      across_columns<T, rule>(copies, at * length, length, lanes<T>, lanes<T>);
    for_copies(
        [&](auto cursor, int64_t row, int64_t copy) { cursor.store(arrays.out + row, load(copies.out + copy)); });
  }
}

template <class T, const auto& rule>
[[gnu::flatten]] void loop(SoftmaxOperands operands, Lines lines, LineBlock block) {
  const Arrays<T> arrays{static_cast<T*>(operands.out), static_cast<const T*>(operands.values),
                         static_cast<const T*>(operands.dy), operands.zero_if_masked};
  if (lines.inner == 1) {
    const int64_t leading = (lines.length - 1) / lanes<T>;
    // A group stays in the first-level cache.
    const int64_t rows = lines.length <= 256 ? lanes<T> : 1;
    for (int64_t row = block.outer_begin; row < block.outer_end; row += rows) {
      const Line<T, false> first{row * lines.length, leading, lanes<T>, lines.length - leading * lanes<T>};
      rule(arrays, Group<T, false>{first, std::min(rows, block.outer_end - row), lines.length});
    }
    return;
  }
  const bool is_scattered = lines.length > 64 && lines.inner >= 256 && lines.length * lines.inner > 65536;
  const auto across = is_scattered ? across_copied_columns<T, rule> : across_columns<T, rule>;
  for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
    across(arrays, outer * lines.length * lines.inner + block.inner_begin, lines.length, lines.inner, block.width);
  }
}

template <class T>
constexpr SoftmaxLoops softmax_loops{loop<T, softmax>, loop<T, log_softmax>, loop<T, softmax_backward>,
                                     loop<T, log_softmax_backward>};

}  // namespace

TOPCELL_DEFINE_WIDE(SoftmaxTable, softmax){softmax_loops<float>, softmax_loops<double>};

}  // namespace topcell::kernels
