#pragma once

#include <tuple>

#include "kernels/layout/half.h"
#include "kernels/layout/matrix.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Every build's panels are this wide, or a whole fraction of it.
inline constexpr int64_t widest_panel = 64;

/// out[m, n] = a[m, k] b[k, n], with the `ProductOptions`. The rows of `out` are contiguous. The weights, b, may
/// be stored as halves.
template <class T, class Stored = T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<T> out;
  Matrix<const T> a;
  Matrix<const Stored> b;
  bool accumulate = false;
  const T* bias = nullptr;
  /// Null, or b as `pack_panels` leaves it. A part must then start at a multiple of `widest_panel`.
  const T* panels = nullptr;

  /// The product that gives that many rows and columns of this one, from element (i, j).
  Product part(int64_t i, int64_t j, int64_t rows, int64_t columns) const {
    return {rows,
            columns,
            k,
            out.from(i, j),
            a.from(i),
            b.from(0, j),
            accumulate,
            bias ? bias + j : nullptr,
            panels ? panels + j * k : nullptr};
  }

  /// Stores one element's finished sum.
  void finish(int64_t i, int64_t j, T sum) const {
    if (bias) sum += bias[j];
    out.at(i)[j] = accumulate ? sum + out.at(i)[j] : sum;
  }
};

/// Runs on the calling thread. The order of each sum depends only on k, on whether m is 1, and on n if it is below 5.
/// Wide files call their own build's directly; others go through the table.
template <class T>
void multiply(const Product<T>& product);

/// Copies b into the order in which tiles read it. That takes at most k rows of a multiple of `widest_panel`.
template <class T>
void pack_panels(T* to, Matrix<const T> b, int64_t k, int64_t n);

/// (x, y) = (c x + s y, c y - s x), for each pair of elements.
template <class T>
void rotate_pairs(T* x, T* y, int64_t count, T c, T s);

struct ProductTable {
  void (*floats)(const Product<float>&);
  void (*doubles)(const Product<double>&);
  /// These give the bits that `floats` would on b as floats.
  void (*float16s)(const Product<float, Float16>&);
  void (*bfloat16s)(const Product<float, Bfloat16>&);
  std::tuple<decltype(&pack_panels<float>), decltype(&pack_panels<double>)> packers;
  std::tuple<decltype(&rotate_pairs<float>), decltype(&rotate_pairs<double>)> rotators;
};

TOPCELL_DECLARE_WIDE(ProductTable, product);

/// `multiply`, through the table.
inline void run_product(const Product<float>& product) { product_table().floats(product); }
inline void run_product(const Product<double>& product) { product_table().doubles(product); }
inline void run_product(const Product<float, Float16>& product) { product_table().float16s(product); }
inline void run_product(const Product<float, Bfloat16>& product) { product_table().bfloat16s(product); }

}  // namespace topcell::kernels
