#include "kernels/families/attention_table.h"

#include "kernels/families/careful.h"
#include "kernels/families/product_table.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/wide/packet_math.h"
#include "kernels/wide/tile.h"

// A band of queries meets all the keys that it sees at once. Its scores are kept transposed, as [keys, queries], so
// each lane of a packet follows one query, and the softmax never combines lanes.

namespace topcell::kernels {
namespace {

constexpr int64_t widest_band = 64;

struct Extents {
  int64_t heads, queries, keys, width, value_width;
  // Narrow bands skip more of a causal mask; wide ones read the keys less often.
  int64_t band = queries > 256 ? widest_band : widest_band / 2;
  int64_t bands = divide_up(queries, band);

  double nanoseconds() const {
    return static_cast<double>(heads * queries) * static_cast<double>(keys * (width + value_width + 32)) / 50;
  }
};

Extents extents_of(const Attention& attention) {
  const int last = attention.query.rank - 1;
  const int64_t *query = attention.query.sizes, *value = attention.value.sizes;
  return {matrix_count(attention.query), query[last - 1], value[last - 1], query[last], value[last]};
}

template <class T>
class Band {
 public:
  // The short band is the first, which sees the fewest keys.
  Band(const Attention& attention, const Extents& extents, int64_t head, int64_t index)
      : attention_(attention),
        extents_(extents),
        head_(head),
        first_(std::max<int64_t>(0, extents.queries - (extents.bands - index) * extents.band)),
        count_(extents.queries - (extents.bands - index - 1) * extents.band - first_) {}

  void attend() const {
    const Scratch memory(score_bytes());
    const Matrix<T> scores = dots(memory, of(attention_.key), own(attention_.query), extents_.width),
                    out = own(attention_.out);
    T factors[widest_band];
    for (int64_t i = 0; i < count_; i += lanes<T>) store(factors + i, exponentiate(scores.from(0, i), i));
    multiply<T>({count_, extents_.value_width, keys_, out, scores.transposed(), of(attention_.value)});
    for (int64_t i = 0; i < count_; ++i) {
      T* row = out.at(i);
      for_packets<T>(extents_.value_width, [&](auto cursor) { cursor.store(row, cursor.load(row) * factors[i]); });
    }
    if (is_finite(out, extents_.value_width)) return;
    redo_product<T>(count_, extents_.value_width, keys_, out, scores.transposed(), of(attention_.value), factors);
  }

  // Writes its rows of d_query, and adds to d_key and d_value.
  void differentiate(const View& d_query, const View& d_key, const View& d_value, const View& d_out) const {
    const Scratch memory(score_bytes()), d_memory(score_bytes());
    const Matrix<T> weights = dots(memory, of(attention_.key), own(attention_.query), extents_.width);
    const Matrix<T> d_scores = dots(d_memory, of(attention_.value), own(d_out), extents_.value_width);
    for (int64_t i = 0; i < count_; i += lanes<T>) differentiate_softmax(weights.from(0, i), d_scores.from(0, i), i);
    multiply<T>({keys_, extents_.value_width, count_, of(d_value), weights, own(d_out), true});
    multiply<T>({keys_, extents_.width, count_, of(d_key), d_scores, own(attention_.query), true});
    multiply<T>({count_, extents_.width, keys_, own(d_query), d_scores.transposed(), of(attention_.key)});
    if (is_finite(own(d_query), extents_.width)) return;
    redo_product<T>(count_, extents_.width, keys_, own(d_query), d_scores.transposed(), of(attention_.key));
  }

 private:
  using P = Packet<T>;

  Matrix<T> of(const View& view) const { return matrix_of<T>(view, view, head_); }
  Matrix<T> own(const View& view) const { return of(view).from(first_); }
  int64_t score_bytes() const { return keys_ * padded_ * sizeof(T); }
  T* log_sums() const { return static_cast<T*>(attention_.log_sum_exp) + head_ * extents_.queries + first_; }
  PartPacket<T> queries_from(int64_t i) const { return {i, std::min<int64_t>(lanes<T>, count_ - i)}; }

  // Whether the band's rows have a finite total. If not, a key that is masked may have spoilt them.
  bool is_finite(Matrix<T> rows, int64_t width) const {
    P total{};
    for (int64_t i = 0; i < count_; ++i) {
      P of_row{};
      for_packets<T>(width, [&](auto cursor) { of_row += cursor.load(rows.at(i)); });
      total += of_row;
    }
    return std::isfinite(sum_of_lanes(total));
  }

  // [keys, queries] = by_key by_query^T
  Matrix<T> dots(const Scratch& memory, Matrix<const T> by_key, Matrix<const T> by_query, int64_t width) const {
    const Scratch columns(width * padded_ * sizeof(T));
    const Matrix<T> packed{columns.as<T>(), padded_}, result{memory.as<T>(), padded_};
    pack_rows(packed, by_query.transposed(), width, count_);
    multiply<T>({keys_, padded_, width, result, by_key, packed});
    return result;
  }

  // For the packet of queries from i, calls `body(row, score)` with each key's scaled and masked scores.
  // The rows of keys that none of them sees are cleared.
  template <class Body>
  [[gnu::always_inline]] void for_scores(Matrix<T> scores, int64_t i, Body body) const {
    const int64_t keys = keys_, open = attention_.causal ? std::min(keys, first_ + i) : keys;
    const int64_t seen = std::min(keys, open + lanes<T>);
    const P scale = constant<P>(attention_.scale);
    for (int64_t j = 0; j < open; ++j) body(j, load(scores.at(j)) * scale);
    for (int64_t j = open; j < seen; ++j) {
      const auto is_masked = lane_numbers<P>() < static_cast<LaneOf<MaskOf<P>>>(j - open);
      body(j, is_masked ? broadcast(-infinity<T>) : load(scores.at(j)) * scale);
    }
    for (int64_t j = seen; j < keys; ++j) store(scores.at(j), P{});
  }

  // Replaces the scores by exp(score - largest), and gives 1 over their sum, through which a NaN spreads.
  [[gnu::flatten]] P exponentiate(Matrix<T> scores, int64_t i) const {
    P largest = broadcast(-infinity<T>), sum{};
    for_scores(scores, i, [&](int64_t, P score) { largest = score > largest ? score : largest; });
    const P shift = largest == -infinity<T> ? P{} : largest;
    for_scores(scores, i, [&](int64_t j, P score) {
      const P weight = packet_exp(score - shift);
      store(scores.at(j), weight);
      sum += weight;
    });
    queries_from(i).store(log_sums(), shift + packet_log(sum));
    return sum == 0 ? P{} : 1 / sum;
  }

  // weight = exp(score - log_sum_exp), and d_score = scale * weight * (d_weight - the weighted mean of d_weight)
  [[gnu::flatten]] void differentiate_softmax(Matrix<T> scores, Matrix<T> d_weights, int64_t i) const {
    const P log_sum = queries_from(i).load(log_sums()), shift = log_sum == -infinity<T> ? P{} : log_sum;
    const P scale = constant<P>(attention_.scale);
    P mean{}, sum{};
    for_scores(scores, i, [&](int64_t j, P score) {
      const P weight = packet_exp(score - shift);
      store(scores.at(j), weight);
      sum += weight;
      mean += weighed(weight, load(d_weights.at(j)));
    });
    // A large log_sum_exp is rounded coarsely, so the weights are normalised again.
    const P factor = sum == 0 ? P{} : 1 / sum;
    mean *= factor;
    for (int64_t j = 0, keys = keys_; j < keys; ++j) {
      const P weight = load(scores.at(j)) * factor;
      store(scores.at(j), weight);
      store(d_weights.at(j), weighed(scale * weight, load(d_weights.at(j)) - mean));
    }
  }

  const Attention& attention_;
  const Extents& extents_;
  const int64_t head_;
  const int64_t first_;
  const int64_t count_;
  const int64_t padded_ = round_up(count_, lanes<T>);
  const int64_t keys_ = attention_.causal ? std::min(extents_.keys, first_ + count_) : extents_.keys;
};

template <class T>
void clear(const View& view, int64_t head) {
  const Matrix<T> matrix = matrix_of<T>(view, view, head);
  for (int64_t i = 0; i < view.sizes[view.rank - 2]; ++i) {
    for_packets<T>(view.sizes[view.rank - 1], [&](auto cursor) { cursor.store(matrix.at(i), Packet<T>{}); });
  }
}

void forward(const Attention& attention) {
  const Extents extents = extents_of(attention);
  with_float_type(attention.query.dtype, [&]<class T>() {
    for_tasks(extents.heads * extents.bands, extents.nanoseconds(),
              [&](int64_t task) { Band<T>(attention, extents, task / extents.bands, task % extents.bands).attend(); });
  });
}

void gradient(const Attention& attention, View d_query, View d_key, View d_value, View d_out) {
  const Extents extents = extents_of(attention);
  with_float_type(attention.query.dtype, [&]<class T>() {
    for_tasks(extents.heads, 2 * extents.nanoseconds(), [&](int64_t head) {
      clear<T>(d_key, head);
      clear<T>(d_value, head);
      for (int64_t index = 0; index < extents.bands; ++index) {
        Band<T>(attention, extents, head, index).differentiate(d_query, d_key, d_value, d_out);
      }
    });
  });
}

}  // namespace

TOPCELL_DEFINE_WIDE(AttentionTable, attention){forward, gradient};

}  // namespace topcell::kernels
