#include "kernels/wide/softmax.h"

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

  auto place(int64_t i) const {
    if constexpr (across) {
      return PartPacket<T>{start + i * stride, width};
    } else {
      return WholePacket<T>{start + i * lanes<T>};
    }
  }
  PartPacket<T> last() const { return {start + leading * stride, width}; }

  template <class Body>
  void each(Body body) const {
    for (int64_t i = 0; i < leading; ++i) body(place(i));
    body(last());
  }

  // A NaN may be lost here, since it reaches every result through the sum.
  P largest(const T* x) const {
    const auto larger = [](P a, P b) { return a > b ? a : b; };
    P result = last().load(x, -infinity<T>);
    for (int64_t i = 0; i < leading; ++i) result = larger(result, place(i).load(x));
    return across ? result : broadcast(fold_lanes(result, larger)[0]);
  }

  // `last_term` plus `term(place)` of each leading packet, in blocks, so that a long line stays accurate.
  template <class Term>
  P sum(P last_term, Term term) const {
    constexpr int64_t block = 256;
    P total = last_term;
    for (int64_t begin = 0; begin < leading; begin += block) {
      P part{};
      for (int64_t i = begin; i < leading && i < begin + block; ++i) part += term(place(i));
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

constexpr auto softmax = []<class T>(Arrays<T> a, auto line) {
  using P = Packet<T>;
  P shift = line.largest(a.values);
  if (a.zero_if_masked) shift = shift == -infinity<T> ? P{} : shift;
  // The last packet stays in a register: loading what a masked store has just written would stall.
  const P last = packet_exp(line.last().load(a.values, -infinity<T>) - shift);
  const P total = line.sum(last, [&](auto place) {
    const P e = packet_exp(place.load(a.values) - shift);
    place.store(a.out, e);
    return e;
  });
  const P scale = total == 0 ? P{} : 1 / total;
  for (int64_t i = 0; i < line.leading; ++i) line.place(i).store(a.out, line.place(i).load(a.out) * scale);
  line.last().store(a.out, last * scale);
};

constexpr auto log_softmax = []<class T>(Arrays<T> a, auto line) {
  const Packet<T> shift = line.largest(a.values);
  const Packet<T> log_total =
      packet_log(line.sum([&](auto place) { return packet_exp(place.load(a.values, -infinity<T>) - shift); }));
  line.each([&](auto place) { place.store(a.out, place.load(a.values) - shift - log_total); });
};

constexpr auto softmax_backward = []<class T>(Arrays<T> a, auto line) {
  const Packet<T> dot = line.sum([&](auto place) { return place.load(a.dy) * place.load(a.values); });
  line.each([&](auto place) { place.store(a.out, place.load(a.values) * (place.load(a.dy) - dot)); });
};

constexpr auto log_softmax_backward = []<class T>(Arrays<T> a, auto line) {
  const Packet<T> total = line.sum([&](auto place) { return place.load(a.dy); });
  line.each([&](auto place) { place.store(a.out, place.load(a.dy) - packet_exp(place.load(a.values)) * total); });
};

template <class T, const auto& rule>
[[gnu::flatten]] void loop(SoftmaxOperands operands, Lines lines, LineBlock block) {
  const Arrays<T> arrays{static_cast<T*>(operands.out), static_cast<const T*>(operands.values),
                         static_cast<const T*>(operands.dy), operands.zero_if_masked};
  if (lines.inner == 1) {
    const int64_t leading = (lines.length - 1) / lanes<T>;
    for (int64_t row = block.outer_begin; row < block.outer_end; ++row) {
      rule(arrays, Line<T, false>{row * lines.length, leading, lanes<T>, lines.length - leading * lanes<T>});
    }
    return;
  }
  for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
    const int64_t start = outer * lines.length * lines.inner + block.inner_begin;
    for (int64_t at = 0; at < block.width; at += lanes<T>) {
      rule(arrays,
           Line<T, true>{start + at, lines.length - 1, lines.inner, std::min<int64_t>(lanes<T>, block.width - at)});
    }
  }
}

template <class T>
constexpr SoftmaxLoops loops{loop<T, softmax>, loop<T, log_softmax>, loop<T, softmax_backward>,
                             loop<T, log_softmax_backward>};

}  // namespace

TOPCELL_DEFINE_WIDE(SoftmaxTable, softmax){loops<float>, loops<double>};

}  // namespace topcell::kernels
