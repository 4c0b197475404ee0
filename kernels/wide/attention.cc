#include "kernels/families/attention_table.h"

#include <optional>

#include "kernels/families/careful.h"
#include "kernels/families/product_table.h"
#include "kernels/families/random_table.h"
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

// Whether the rows have a finite total. If not, a term of weight 0 may have spoilt them.
template <class T>
bool has_finite_total(Matrix<T> rows, int64_t count, int64_t width) {
  Packet<T> total{};
  for (int64_t i = 0; i < count; ++i) {
    Packet<T> of_row{};
    for_packets<T>(width, [&](auto cursor) { of_row += cursor.load(rows.at(i)); });
    total += of_row;
  }
  return std::isfinite(sum_of_lanes(total));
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
    const Matrix<T> scores = masked_scores(memory), out = own(attention_.out), value = shared(attention_.value);
    T factors[widest_band];
    for (int64_t i = 0; i < count_; i += lanes<T>) store(factors + i, exponentiate(scores.from(0, i), i));
    Dropout(*this).apply(scores);
    multiply<T>({count_, extents_.value_width, keys_, out, scores.transposed(), value});
    for (int64_t i = 0; i < count_; ++i) {
      T* row = out.at(i);
      for_packets<T>(extents_.value_width, [&](auto cursor) { cursor.store(row, cursor.load(row) * factors[i]); });
    }
    if (has_finite_total(out, count_, extents_.value_width)) return;
    redo_product<T>(count_, extents_.value_width, keys_, out, scores.transposed(), value, factors);
  }

  // Writes its rows of d_query, and adds to d_key and d_value. If `careful`, a term of weight 0 adds nothing to those.
  void differentiate(const View& d_query, const View& d_key, const View& d_value, const View& d_out,
                     bool careful) const {
    with_score_gradients(d_out, attention_.scale, [&](Matrix<T> weights, Matrix<T> d_scores) {
      add_product(of(d_value), weights, own(d_out), extents_.value_width, careful);
      add_product(of(d_key), d_scores, own(attention_.query), extents_.width, careful);
      const Matrix<T> key = shared(attention_.key);
      multiply<T>({count_, extents_.width, keys_, own(d_query), d_scores.transposed(), key});
      if (has_finite_total(own(d_query), count_, extents_.width)) return;
      redo_product<T>(count_, extents_.width, keys_, own(d_query), d_scores.transposed(), key);
    });
  }

  // Adds the gradient of its scores to [keys, the band's queries]. A stride of 0 sums along its dimension.
  void add_score_gradients(Matrix<double> totals, const View& d_out) const {
    with_score_gradients(d_out, 1, [&](Matrix<T>, Matrix<T> d_scores) {
      for (int64_t j = 0; j < keys_; ++j) {
        for (int64_t i = 0; i < count_; ++i) *totals.at(j, i) += d_scores.at(j)[i];
      }
    });
  }

  int64_t first() const { return first_; }
  int64_t count() const { return count_; }

 private:
  using P = Packet<T>;

  // What each of the band's weights is multiplied by. It is made from the key again in each pass, so none is kept.
  class Dropout {
   public:
    explicit Dropout(const Band& band) : size_(band.attention_.dropout_p == 0 ? 0 : band.keys_ * band.padded_) {
      if (size_ == 0) return;
      const int64_t keys = band.extents_.keys, first_row = band.head_ * band.extents_.queries + band.first_;
      factors_ = memory_.emplace(band.score_bytes()).template as<T>();
      const Scratch rows(band.count_ * keys * sizeof(T));
      dropout_factors(rows.as<T>(), band.attention_.dropout_p, band.attention_.dropout_key, first_row * keys,
                      band.count_ * keys);
      pack_rows<T>({factors_, band.padded_}, {rows.as<T>(), 1, keys}, band.keys_, band.count_);
    }

    void apply(Matrix<T> tile) const {
      for (int64_t at = 0; at < size_; at += lanes<T>) {
        store(tile.data + at, weighed(load(factors_ + at), load(tile.data + at)));
      }
    }

   private:
    int64_t size_;
    std::optional<Scratch> memory_;
    T* factors_ = nullptr;
  };

  Matrix<T> of(const View& view) const { return matrix_of<T>(view, view, head_); }
  // Of the key or the value, which may have fewer heads.
  Matrix<T> shared(const View& view) const {
    return matrix_of<T>(view, view, head_ / (extents_.heads / matrix_count(view)));
  }
  Matrix<T> own(const View& view) const { return of(view).from(first_); }
  int64_t score_bytes() const { return keys_ * padded_ * sizeof(T); }
  T* log_sums() const { return static_cast<T*>(attention_.log_sum_exp) + head_ * extents_.queries + first_; }
  PartPacket<T> queries_from(int64_t i) const { return {i, std::min<int64_t>(lanes<T>, count_ - i)}; }

  // [keys, queries] = by_key by_query^T
  Matrix<T> dots(const Scratch& memory, Matrix<const T> by_key, Matrix<const T> by_query, int64_t width) const {
    const Scratch columns(width * padded_ * sizeof(T));
    const Matrix<T> packed{columns.as<T>(), padded_}, result{memory.as<T>(), padded_};
    pack_rows(packed, by_query.transposed(), width, count_);
    multiply<T>({keys_, padded_, width, result, by_key, packed});
    return result;
  }

  // With a mask they are scaled here. Without one, that is left to `for_scores`, which saves a pass.
  Matrix<T> masked_scores(const Scratch& memory) const {
    const Matrix<T> scores = dots(memory, shared(attention_.key), own(attention_.query), extents_.width);
    if (!attention_.mask.data) return scores;
    if (attention_.mask.dtype != boolean) {
      add_mask(scores, own_mask<const T>());
      return scores;
    }
    static constexpr T biases[] = {-infinity<T>, 0};
    const Matrix<const uint8_t> seen = own_mask<const uint8_t>();
    const int64_t rows = seen.row_stride == 0 ? 1 : count_, keys = keys_;
    const Scratch converted(rows * keys * sizeof(T));
    const Matrix<T> mask{converted.as<T>(), seen.row_stride == 0 ? 0 : keys};
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < keys; ++j) mask.at(i)[j] = biases[*seen.at(i, j) != 0];
    }
    add_mask(scores, mask);
    return scores;
  }

  template <class Element>
  Matrix<Element> own_mask() const {
    const View& view = attention_.mask;
    Matrix<Element> mask = matrix_of<Element>(view, attention_.query, head_);
    if (view.sizes[view.rank - 2] == 1) mask.row_stride = 0;
    if (view.sizes[view.rank - 1] == 1) mask.column_stride = 0;
    return mask.from(first_);
  }

  // score = scale * score + mask, but -inf where the mask is, whatever the score is.
  void add_mask(Matrix<T> scores, Matrix<const T> mask) const {
    const auto add = [scores, keys = keys_, padded = padded_, scale = constant<P>(attention_.scale)](auto bias_at) {
      for (int64_t j = 0; j < keys; ++j) {
        for (int64_t i = 0; i < padded; i += lanes<T>) {
          const P bias = bias_at(j, i);
          store(scores.at(j) + i, bias == -infinity<T> ? bias : load(scores.at(j) + i) * scale + bias);
        }
      }
    };
    if (mask.row_stride == 0) return add([=](int64_t j, int64_t) { return broadcast(*mask.at(0, j)); });
    const Scratch memory(score_bytes());
    const Matrix<T> packed{memory.as<T>(), padded_};
    pack_rows(packed, mask.transposed(), keys_, count_);
    add([=](int64_t j, int64_t i) { return load(packed.at(j) + i); });
  }

  // Calls `body(weights, d_scores)` with the weights that met the values, and `factor` times the scores' gradient.
  template <class Body>
  void with_score_gradients(const View& d_out, double factor, const Body& body) const {
    const Scratch memory(score_bytes()), d_memory(score_bytes());
    const Matrix<T> weights = masked_scores(memory);
    const Matrix<T> d_scores = dots(d_memory, shared(attention_.value), own(d_out), extents_.value_width);
    const Dropout dropout(*this);
    dropout.apply(d_scores);
    for (int64_t i = 0; i < count_; i += lanes<T>) {
      differentiate_softmax(weights.from(0, i), d_scores.from(0, i), i, constant<P>(factor));
    }
    dropout.apply(weights);
    body(weights, d_scores);
  }

  // total[keys, width] += tile rows
  void add_product(Matrix<T> total, Matrix<T> tile, Matrix<T> rows, int64_t width, bool careful) const {
    if (!careful) return multiply<T>({keys_, width, count_, total, tile, rows, true});
    const Scratch memory(keys_ * width * sizeof(T));
    const Matrix<T> product{memory.as<T>(), width};
    multiply<T>({keys_, width, count_, product, tile, rows});
    redo_product<T>(keys_, width, count_, product, tile, rows);
    for (int64_t j = 0; j < keys_; ++j) {
      for (int64_t e = 0; e < width; ++e) total.at(j)[e] += product.at(j)[e];
    }
  }

  // For the packet of queries from i, calls `body(row, score)` with each key's scaled and masked scores.
  // The rows of keys that none of them sees are cleared.
  template <class Body>
  [[gnu::always_inline]] void for_scores(Matrix<T> scores, int64_t i, Body body) const {
    const int64_t keys = keys_, open = attention_.causal ? std::min(keys, first_ + i) : keys;
    const int64_t seen = std::min(keys, open + lanes<T>);
    const P scale = constant<P>(attention_.mask.data ? 1 : attention_.scale);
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
  [[gnu::flatten]] void differentiate_softmax(Matrix<T> scores, Matrix<T> d_weights, int64_t i, P scale) const {
    const P log_sum = queries_from(i).load(log_sums()), shift = log_sum == -infinity<T> ? P{} : log_sum;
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
      const auto is_finite = [&](const View& view) {
        return has_finite_total(matrix_of<T>(view, view, head), extents.keys, view.sizes[view.rank - 1]);
      };
      for (const bool careful : {false, true}) {
        clear<T>(d_key, head);
        clear<T>(d_value, head);
        for (int64_t index = 0; index < extents.bands; ++index) {
          Band<T>(attention, extents, head, index).differentiate(d_query, d_key, d_value, d_out, careful);
        }
        if (is_finite(d_key) && is_finite(d_value)) break;
      }
    });
  });
}

// The head that is number `reader` among those which read that matrix of the mask.
int64_t head_reading(const Attention& attention, int64_t matrix, int64_t reader) {
  const View &mask = attention.mask, &query = attention.query;
  int64_t head = 0;
  for (int64_t d = query.rank - 3, own = mask.rank - 3, stride = 1; d >= 0; stride *= query.sizes[d--], --own) {
    int64_t& rest = own < 0 || mask.sizes[own] == 1 ? reader : matrix;
    head += rest % query.sizes[d] * stride;
    rest /= query.sizes[d];
  }
  return head;
}

// A task owns one band of one of the mask's matrices, or all of a matrix that has one row. It goes through every head
// that reads that part, so no two tasks add to one element.
template <class T>
void sum_into_mask(const Attention& attention, const View& d_mask, const View& d_out) {
  const Extents extents = extents_of(attention);
  const int64_t rows = d_mask.sizes[d_mask.rank - 2], columns = d_mask.sizes[d_mask.rank - 1];
  const int64_t matrices = matrix_count(d_mask), parts = rows == 1 ? 1 : extents.bands;
  const int64_t part_rows = rows == 1 ? 1 : extents.band, part_bands = rows == 1 ? extents.bands : 1;
  for_tasks(matrices * parts, extents.nanoseconds(), [&](int64_t task) {
    const int64_t matrix = task / parts, part = task % parts;
    const Scratch memory(columns * part_rows * sizeof(double));
    std::fill_n(memory.as<double>(), columns * part_rows, 0.0);
    const Matrix<double> totals{memory.as<double>(), columns == 1 ? 0 : part_rows, rows == 1 ? 0 : 1};
    for (int64_t reader = 0; reader < extents.heads / matrices; ++reader) {
      const int64_t head = head_reading(attention, matrix, reader);
      for (int64_t index = part; index < part + part_bands; ++index) {
        Band<T>(attention, extents, head, index).add_score_gradients(totals, d_out);
      }
    }
    const Band<T> band(attention, extents, 0, part);
    const Matrix<T> out = matrix_of<T>(d_mask, d_mask, matrix).from(rows == 1 ? 0 : band.first());
    for (int64_t i = 0; i < (rows == 1 ? 1 : band.count()); ++i) {
      for (int64_t j = 0; j < columns; ++j) *out.at(i, j) = static_cast<T>(*totals.at(j, i));
    }
  });
}

void mask_gradient(const Attention& attention, View d_mask, View d_out) {
  with_float_type(d_mask.dtype, [&]<class T>() { sum_into_mask<T>(attention, d_mask, d_out); });
}

}  // namespace

TOPCELL_DEFINE_WIDE(AttentionTable, attention){forward, gradient, mask_gradient};

}  // namespace topcell::kernels
