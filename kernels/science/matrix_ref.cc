#include "kernels/science/matrix_ref.h"

#include <cmath>
#include <type_traits>

#include "kernels/families/product_table.h"
#include "kernels/layout/move_table.h"
#include "kernels/science/as_eigen.h"

namespace topcell::kernels::linalg {
namespace {

/// The entry of a wide table for `T`.
template <class T, class Table>
auto entry_for(const Table& table) {
  if constexpr (std::is_same_v<T, float>) {
    return table.floats;
  } else {
    return table.doubles;
  }
}

template <class T>
void multiply_into_rows(const MatrixRef<T>& out, const MatrixRef<T>& a, const MatrixRef<T>& b, bool accumulate) {
  const Product<T> product{out.rows, out.columns, a.columns, out, a, b, accumulate};
  const double nanoseconds = 0.005 * sizeof(T) * static_cast<double>(out.rows * out.columns) * a.columns;
  for_ranges(out.rows, even_piece(out.rows, 128), nanoseconds,
             [&](int64_t begin, int64_t end) { run_product(product.part(begin, 0, end - begin, out.columns)); });
}

}  // namespace

template <class To, class From>
void assign(const MatrixRef<To>& to, const MatrixRef<From>& from) {
  if (to.is_empty()) return;
  if (to.column_stride != 1) return assign(to.transposed(), from.transposed());
  if constexpr (std::is_same_v<To, From>) {
    entry_for<To>(move_table())(to, from, to.rows, to.columns);
  } else {
    for (int64_t i = 0; i < to.rows; ++i) {
      for (int64_t j = 0; j < to.columns; ++j) to(i, j) = static_cast<To>(from(i, j));
    }
  }
}

template <class T>
T normalize(const MatrixRef<T>& matrix) {
  T largest = 0;
  bool is_finite = true;
  for_elements(matrix, [&](T element) {
    largest = std::max(largest, std::abs(element));
    is_finite &= std::isfinite(element);
  });
  if (!is_finite) return not_a_number<T>;
  const T power = largest == 0 ? 1 : std::ldexp(T{1}, std::ilogb(largest));
  for_elements(matrix, [=](T& element) { element /= power; });
  return power;
}

template <class T>
void multiply(const MatrixRef<T>& out, const MatrixRef<T>& a, const MatrixRef<T>& b, bool accumulate) {
  if (out.column_stride == 1) return multiply_into_rows(out, a, b, accumulate);
  multiply_into_rows(out.transposed(), b.transposed(), a.transposed(), accumulate);
}

// The product kernel only adds, so it gets a negated copy of the smaller factor.
template <class T>
void subtract_product(const MatrixRef<T>& out, const MatrixRef<T>& a, const MatrixRef<T>& b) {
  if (a.is_empty() || b.is_empty()) return;
  const bool a_is_smaller = a.rows < b.columns;
  const MatrixRef<T>& smaller = a_is_smaller ? a : b;
  const ScratchMatrix<T> negated(smaller.rows, smaller.columns);
  assign(negated, smaller);
  as_eigen(negated.data, negated.rows * negated.columns) *= T{-1};
  multiply<T>(out, a_is_smaller ? negated : a, a_is_smaller ? b : negated, true);
}

template void assign(const MatrixRef<float>&, const MatrixRef<float>&);
template void assign(const MatrixRef<float>&, const MatrixRef<double>&);
template void assign(const MatrixRef<double>&, const MatrixRef<float>&);
template void assign(const MatrixRef<double>&, const MatrixRef<double>&);
template float normalize(const MatrixRef<float>&);
template double normalize(const MatrixRef<double>&);
template void multiply(const MatrixRef<float>&, const MatrixRef<float>&, const MatrixRef<float>&, bool);
template void multiply(const MatrixRef<double>&, const MatrixRef<double>&, const MatrixRef<double>&, bool);
template void subtract_product(const MatrixRef<float>&, const MatrixRef<float>&, const MatrixRef<float>&);
template void subtract_product(const MatrixRef<double>&, const MatrixRef<double>&, const MatrixRef<double>&);

}  // namespace topcell::kernels::linalg
