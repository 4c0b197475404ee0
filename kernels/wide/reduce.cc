#include "kernels/families/reduce_table.h"

#include "kernels/families/lines.h"
#include "kernels/layout/move_table.h"
#include "kernels/machine/scratch.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {
namespace {

using enum Reduction;

constexpr bool adds(Reduction reduction) { return reduction == sum || reduction == sum_of_squares; }

// What an element brings to the result.
template <Reduction reduction, class P>
[[gnu::always_inline]] inline P term_of(P x) {
  return reduction == sum_of_squares ? x * x : x;
}

template <class T, Reduction reduction>
constexpr T identity = adds(reduction)     ? 0
                       : reduction == prod ? 1
                       : reduction == max  ? -infinity<T>
                                           : infinity<T>;

template <Reduction reduction, class P>
[[gnu::always_inline]] inline P combine(P a, P b) {
  if constexpr (adds(reduction)) return a + b;
  if constexpr (reduction == prod) return a * b;
  // Eigen's keep a running result `a` that is NaN, so only the test of `b` is added, and `a` does not wait for it.
  const auto x = to_eigen(a), y = to_eigen(b);
  const P extreme = P(reduction == max ? Eigen::internal::pmax(x, y) : Eigen::internal::pmin(x, y));
  return is_nan(b) ? b : extreme;
}

// Four running results, which hide the latency of each step.
template <class T, Reduction reduction>
struct Four {
  static constexpr int elements = 4 * lanes<T>;
  Packet<T> a = broadcast(identity<T, reduction>), b = a, c = a, d = a;

  void take(const T* from) {
    a = combine<reduction>(a, term_of<reduction>(load(from)));
    b = combine<reduction>(b, term_of<reduction>(load(from + lanes<T>)));
    c = combine<reduction>(c, term_of<reduction>(load(from + 2 * lanes<T>)));
    d = combine<reduction>(d, term_of<reduction>(load(from + 3 * lanes<T>)));
  }
};

template <class T, Reduction reduction>
void turned_rows(void* out, const void* from, int64_t count, int64_t length, int64_t stride);

// Rows of two or three would leave most lanes empty, so they are turned.
template <class T, Reduction reduction>
[[gnu::noinline]] void short_rows(T* out, const T* in, int64_t count, int64_t length) {
  constexpr int64_t band = 512;
  alignas(packet_bytes) T turned[3 * band];
  for (int64_t first = 0; first < count; first += band) {
    const int64_t width = std::min(band, count - first);
    copy_matrix<T>({turned, band}, {in + first * length, 1, length}, length, width);
    turned_rows<T, reduction>(out + first, turned, width, length, band);
  }
}

template <class T, Reduction reduction>
[[gnu::flatten]] void rows(void* out, const void* in, int64_t count, int64_t length) {
  using P = Packet<T>;
  constexpr int step = Four<T, reduction>::elements;
  const auto both = [](P a, P b) { return combine<reduction>(a, b); };
  const int64_t body = length - length % step;
  if ((length == 2 || length == 3) && count >= 2 * lanes<T>) {
    return short_rows<T, reduction>(static_cast<T*>(out), static_cast<const T*>(in), count, length);
  }
  if (lanes<T> > 4 && length <= 4) {
    // The other lanes hold the identity, so folding them in would change nothing.
    for (int64_t i = 0; i < count; ++i) {
      const P row = load_first(static_cast<const T*>(in) + i * length, length, identity<T, reduction>);
      const P start = reduction == sum ? P{} + row : term_of<reduction>(row);
      static_cast<T*>(out)[i] = fold_lanes<P, decltype(both), std::min(2, lanes<T> / 2)>(start, both)[0];
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const T* row = static_cast<const T*>(in) + i * length;
    Four<T, reduction> four;
    for (int64_t at = 0; at < body; at += step) four.take(row + at);
    P result = body > 0 ? both(both(four.a, four.b), both(four.c, four.d)) : four.a;
    for_packets<T>(length - body, [&](auto cursor) {
      result = both(result, term_of<reduction>(cursor.load(row + body, identity<T, reduction>)));
    });
    static_cast<T*>(out)[i] = fold_lanes(result, both)[0];
  }
}

template <class T, Reduction reduction>
[[gnu::flatten, gnu::noinline]] void columns(void* to, const void* from, int64_t count, int64_t length,
                                             int64_t stride) {
  constexpr int step = Four<T, reduction>::elements;
  T* out = static_cast<T*>(to);
  const T* in = static_cast<const T*>(from);
  for (; count >= step; count -= step, in += step, out += step) {
    Four<T, reduction> four;
    for (int64_t i = 0; i < length; ++i) four.take(in + i * stride);
    store(out, four.a);
    store(out + lanes<T>, four.b);
    store(out + 2 * lanes<T>, four.c);
    store(out + 3 * lanes<T>, four.d);
  }
  for_packets<T>(count, [=](auto cursor) {
    Packet<T> result = broadcast(identity<T, reduction>);
    for (int64_t i = 0; i < length; ++i) {
      result = combine<reduction>(result, term_of<reduction>(cursor.load(in + i * stride)));
    }
    cursor.store(out, result);
  });
}

// What `rows` holds in one lane is here a packet, with a line in each lane.
template <class T, Reduction reduction>
[[gnu::flatten, gnu::noinline]] void turned_rows(void* out, const void* from, int64_t count, int64_t length,
                                                 int64_t stride) {
  using P = Packet<T>;
  constexpr int step = Four<T, reduction>::elements;
  const auto both = [](P a, P b) { return combine<reduction>(a, b); };
  const T* in = static_cast<const T*>(from);
  const int64_t body = length - length % step, width = count + lanes<T>;
  const Scratch partial(body > 0 ? step * width * sizeof(T) : 0);
  for (int i = 0; body > 0 && i < step; ++i) {
    columns<T, reduction>(partial.as<T>() + i * width, in + i * stride, count, body / step, step * stride);
  }
  // The other lanes would hold the identity.
  const int64_t used = std::clamp<int64_t>(length, 1, lanes<T>);
  P results[lanes<T>] = {};
  for_packets<T>(count, [&](auto cursor) {
    for (int lane = 0; lane < used; ++lane) {
      const auto part = [&](int k) { return cursor.load(partial.as<T>() + (k * lanes<T> + lane) * width); };
      P result = body > 0 ? both(both(part(0), part(1)), both(part(2), part(3))) : broadcast(identity<T, reduction>);
      for (int64_t i = body + lane; i < length; i += lanes<T>) {
        result = both(result, term_of<reduction>(cursor.load(in + i * stride)));
      }
      results[lane] = result;
    }
    for (int half = lanes<T> / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half && lane + half < used; ++lane) {
        results[lane] = both(results[lane], results[lane + half]);
      }
    }
    cursor.store(static_cast<T*>(out), results[0]);
  });
}

// The smallest is the largest of the negated elements.
template <class T>
[[gnu::flatten]] void positions_in_columns(bool largest, int64_t* out, const void* from, int64_t count, int64_t length,
                                           int64_t stride) {
  using Mask = MaskOf<Packet<T>>;
  const T* in = static_cast<const T*>(from);
  const T sign = largest ? 1 : -1;
  Packet<T> bests[widest_line_block / lanes<T>];
  Mask positions[widest_line_block / lanes<T>] = {};
  for (Packet<T>& best : bests) best = broadcast(-infinity<T>);
  for (int64_t i = 0; i < length; ++i) {
    for_packets<T>(count, [&](auto cursor) {
      const int64_t k = cursor.at / lanes<T>;
      const Packet<T> x = cursor.load(in + i * stride) * sign, best = bests[k];
      const Mask stays = (x <= best) | is_nan(best);
      bests[k] = stays ? best : x;
      positions[k] = stays ? positions[k] : Mask{} + static_cast<LaneOf<Mask>>(i);
    });
  }
  for (int64_t j = 0; j < count; ++j) out[j] = positions[j / lanes<T>][j % lanes<T>];
}

template <class T, Reduction reduction>
constexpr ReduceLoops loops{rows<T, reduction>, columns<T, reduction>, turned_rows<T, reduction>};

}  // namespace

TOPCELL_DEFINE_WIDE(ReduceTable, reduce){
    {loops<float, sum>, loops<float, prod>, loops<float, max>, loops<float, min>, loops<float, sum_of_squares>},
    {loops<double, sum>, loops<double, prod>, loops<double, max>, loops<double, min>, loops<double, sum_of_squares>},
    positions_in_columns<float>,
    positions_in_columns<double>};

}  // namespace topcell::kernels
