#include "kernels/families/product.h"

#include <algorithm>

#include "kernels/families/careful.h"
#include "kernels/families/moments.h"
#include "kernels/families/product_table.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "kernels/machine/packing.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

using kernels::run_product;

// Integers are multiplied as unsigned ones, which wrap.
template <class T>
void run_product(const Product<T>& product) {
  for (int64_t i = 0; i < product.m; ++i) {
    for (int64_t j = 0; j < product.n; ++j) {
      T sum = 0;
      for (int64_t p = 0; p < product.k; ++p) sum += *product.a.at(i, p) * *product.b.at(p, j);
      product.finish(i, j, sum);
    }
  }
}

// An extent cut at multiples of `unit`. The last piece takes the remainder, so no cut makes a piece of size 1.
struct Cuts {
  int64_t extent;
  int64_t unit;
  int64_t count;

  int64_t piece() const { return extent / count; }
  bool can_double() const { return 2 * count * unit <= extent; }
  int64_t start(int64_t index) const { return index == count ? extent : extent / unit * index / count * unit; }
};

// Thin products are bound by memory, so each extent counts for a few more than it has.
double nanoseconds_of(int64_t m, int64_t n, int64_t k, int64_t item_bytes) {
  return 20 +
         static_cast<double>(m + 3) * static_cast<double>(n + 3) * static_cast<double>((k + 3) * item_bytes) * 0.005;
}

// Each piece of rows packs b anew, and each piece of columns reads a anew. So pieces stay as large as the threads
// allow. No cut changes the order of a sum, so here they may depend on the thread count.
template <class T, class Stored, class Item>
void run_in_pieces(const Product<T, Stored>& shape, int64_t batch, double nanoseconds, const Item& item) {
  // a is read in place, where fewer rows keep more of it in the cache.
  Cuts rows{shape.m, 12, divide_up(shape.m, 512)}, columns{shape.n, widest_panel, divide_up(shape.n, 2048)};
  for (const int64_t threads = thread_count(); threads > 1;) {
    const int64_t count = batch * rows.count * columns.count;
    const bool is_small = rows.piece() * columns.piece() <= 512 * 512;
    if (count >= 4 * threads || (count % threads == 0 && is_small)) break;
    Cuts& cuts = columns.can_double() && (columns.piece() >= rows.piece() || !rows.can_double()) ? columns : rows;
    if (!cuts.can_double()) break;
    cuts.count *= 2;
  }
  const int64_t pieces = rows.count * columns.count;
  for_tasks(batch * pieces, nanoseconds, [&](int64_t task) {
    const int64_t row = task % pieces / columns.count, column = task % columns.count;
    const int64_t i = rows.start(row), j = columns.start(column);
    run_product(item(task / pieces).part(i, j, rows.start(row + 1) - i, columns.start(column + 1) - j));
  });
}

// Whether every matrix of `a` meets the same b, and their rows follow each other as those of one matrix.
bool stacks(const View& a, const View& b) {
  int64_t stride = a.strides[a.rank - 2];
  for (int d = a.rank - 3; d >= 0; --d) {
    stride *= a.sizes[d + 1];
    if (a.sizes[d] != 1 && a.strides[d] != stride) return false;
  }
  for (int d = 0; d < b.rank - 2; ++d) {
    if (b.sizes[d] != 1 && b.strides[d] != 0) return false;
  }
  return true;
}

// From one matrix to the next along the last of the leading dimensions. An empty view may have no memory to step in.
int64_t matrix_step(const View& view) {
  return view.data && view.rank > 2 && view.sizes[view.rank - 3] != 1 ? view.strides[view.rank - 3] : 0;
}

// Null unless tiles would copy b, and a keeper has that copy: see Note [Packed weights].
template <class T>
const T* kept_panels(const Product<T>& product) {
  const int64_t n = product.n, k = product.k, item = sizeof(T), bytes = k * round_up(n, widest_panel) * item;
  const Matrix<const T> b = product.b;
  const bool is_read_in_place = b.column_stride == 1 && n % 16 == 0 && k * b.row_stride * item <= 128 << 10;
  const bool is_mostly_padding = bytes > 2 * k * n * item + (16 << 10);
  if (product.m == 1 || n == 1 || k == 0 || is_read_in_place || is_mostly_padding) return nullptr;
  const PackedForm form{PackedForm::Kernel::product, bytes, {n, k, b.row_stride, b.column_stride, item}};
  return kept_copy(b.data, form,
                   [&](T* to) { std::get<decltype(&pack_panels<T>)>(product_table().packers)(to, b, k, n); });
}

template <class T, class Stored = T>
void run_batch(const View& out, const View& a, const View& b, ProductOptions options) {
  int64_t batch = matrix_count(out), m = out.sizes[out.rank - 2];
  const int64_t n = out.sizes[out.rank - 1], k = a.sizes[a.rank - 1];
  if (batch == 0 || m == 0 || n == 0) return;
  // Single rows are summed in another order than a matrix's, so stacking them would make bits depend on strides.
  if (batch > 1 && m > 1 && matrix_count(a) == batch && stacks(a, b)) {
    m *= batch;
    batch = 1;
  }
  const T* panels = nullptr;
  const auto item = [&](int64_t index) {
    return Product<T, Stored>{m,
                              n,
                              k,
                              {out.as<T>() + index * m * n, n},
                              matrix_of<const T>(a, out, index),
                              matrix_of<const Stored>(b, out, index),
                              options.accumulate,
                              static_cast<const T*>(options.bias),
                              panels};
  };
  if constexpr (std::is_floating_point_v<Stored>) {
    if (batch == 1 && packing_keeper()) panels = kept_panels(item(0));
  }
  const double each = nanoseconds_of(m, n, k, sizeof(T)), all = each * static_cast<double>(batch);
  if (all >= parallel_nanoseconds && each >= parallel_nanoseconds / 4) return run_in_pieces(item(0), batch, all, item);
  if (batch == 1) return run_product(item(0));
  // Along the last of the leading dimensions, each product is a step from the one before.
  const int64_t line = out.sizes[out.rank - 3], a_step = matrix_step(a), b_step = matrix_step(b);
  const auto grain = static_cast<int64_t>(parallel_nanoseconds / 16 / each) + 1;
  for_ranges(batch, grain, all, [&](int64_t index, int64_t end) {
    while (index < end) {
      Product<T, Stored> next = item(index);
      const int64_t stop = std::min(end, index - index % line + line);
      for (run_product(next); ++index < stop; run_product(next)) {
        next.out.data += m * n;
        next.a.data += a_step;
        next.b.data += b_step;
      }
    }
  });
}

// A view with its last two dimensions exchanged.
class TransposedView {
 public:
  explicit TransposedView(const View& view) : view_{view.data, view.dtype, view.rank, sizes_, strides_} {
    std::copy_n(view.sizes, view.rank, sizes_);
    std::copy_n(view.strides, view.rank, strides_);
    std::swap(sizes_[view.rank - 2], sizes_[view.rank - 1]);
    std::swap(strides_[view.rank - 2], strides_[view.rank - 1]);
  }

  View view() const { return view_; }

 private:
  int64_t sizes_[max_rank];
  int64_t strides_[max_rank];
  View view_;
};

// The weights, which are the large operand, are read as they are stored. All else is widened first.
void run_on_halves(const View& out, const View& a, const View& b, ProductOptions options) {
  const int64_t m = out.sizes[out.rank - 2], n = out.sizes[out.rank - 1], step = 1;
  if (n == 1 && m > 1 && !options.bias) {
    return run_on_halves(TransposedView(out).view(), TransposedView(b).view(), TransposedView(a).view(), options);
  }
  const View bias{const_cast<void*>(options.bias), out.dtype, 1, &n, &step};
  const DenseScratch sums(out, float32), wide_a(a, float32), wide_bias(bias, float32);
  copy(wide_a.view(), a);
  if (options.accumulate) copy(sums.view(), out);
  if (options.bias) {
    copy(wide_bias.view(), bias);
    options.bias = wide_bias.view().data;
  }
  const auto run_widened = out.dtype == float16 ? run_batch<float, Float16> : run_batch<float, Bfloat16>;
  run_widened(sums.view(), wide_a.view(), b, options);
  copy(out, sums.view());
}

}  // namespace

void product(View out, View a, View b, ProductOptions options) {
  switch (out.dtype) {
    case float16:
    case bfloat16: return run_on_halves(out, a, b, options);
    case float32: return run_batch<float>(out, a, b, options);
    case float64: return run_batch<double>(out, a, b, options);
    case int64: return run_batch<uint64_t>(out, a, b, options);
    case int32: return run_batch<uint32_t>(out, a, b, options);
    default: return run_batch<uint8_t>(out, a, b, options);
  }
}

void careful_product(View out, View a, View b) {
  product(out, a, b);
  if (have_finite_total(out.dtype, out.data, element_count(out))) return;
  const int64_t m = out.sizes[out.rank - 2], n = out.sizes[out.rank - 1], k = a.sizes[a.rank - 1];
  with_float_type(out.dtype, [&]<class T>() {
    for_tasks(matrix_count(out), static_cast<double>(element_count(out)), [&](int64_t index) {
      redo_product<T>(m, n, k, matrix_of<T>(out, out, index), matrix_of<const T>(a, out, index),
                      matrix_of<const T>(b, out, index));
    });
  });
}

}  // namespace topcell::kernels
