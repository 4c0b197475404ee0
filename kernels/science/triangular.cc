#include "kernels/science/as_eigen.h"

namespace topcell::kernels::linalg {
namespace {

constexpr int64_t most_substituted_rows = 16;

/// Solves with a lower triangle for groups of `width` columns, from `column` on. Gives the first that is left.
template <int width, class T>
int64_t substitute_columns(const MatrixRef<T>& a, const MatrixRef<T>& x, bool unit, int64_t column) {
  using Group = Eigen::Array<T, width, 1>;
  for (; column + width <= x.columns; column += width) {
    const auto group = [&](int64_t row) { return Eigen::Map<Group>(x.at(row) + column); };
    for (int64_t i = 0; i < a.rows; ++i) {
      Group rest = group(i);
      for (int64_t j = 0; j < i; ++j) rest -= a(i, j) * group(j);
      if (!unit) rest /= a(i, i);
      group(i) = rest;
    }
  }
  return column;
}

template <class T>
void substitute(MatrixRef<T> a, MatrixRef<T> x, Triangle triangle) {
  if (triangle.upper) {
    // With the unknowns in reverse order, an upper triangle is a lower one.
    const int64_t last = a.rows - 1;
    a = {{a.at(last, last), -a.row_stride, -a.column_stride}, a.rows, a.columns};
    x = {{x.at(last), -x.row_stride}, x.rows, x.columns};
  }
  int64_t column = substitute_columns<64 / sizeof(T)>(a, x, triangle.unit, 0);
  column = substitute_columns<16 / sizeof(T)>(a, x, triangle.unit, column);
  substitute_columns<1>(a, x, triangle.unit, column);
}

/// Solves for half of the unknowns, takes their terms from the other equations, and solves those.
template <class T>
void solve_by_halves(const MatrixRef<T>& a, const MatrixRef<T>& x, Triangle triangle) {
  if (a.rows <= most_substituted_rows) return substitute(a, x, triangle);
  const int64_t first_count = round_up(a.rows / 2, most_substituted_rows), second_count = a.rows - first_count;
  const int64_t first = triangle.upper ? second_count : 0, second = triangle.upper ? 0 : first_count;
  const MatrixRef<T> known = x.block(first, 0, first_count, x.columns);
  const MatrixRef<T> others = x.block(second, 0, second_count, x.columns);
  solve_by_halves(a.block(first, first, first_count, first_count), known, triangle);
  subtract_product(others, a.block(second, first, second_count, first_count), known);
  solve_by_halves(a.block(second, second, second_count, second_count), others, triangle);
}

}  // namespace

template <class T>
void solve_in_place(const MatrixRef<T>& a, const MatrixRef<T>& x, Triangle triangle) {
  if (x.is_empty()) return;
  const double nanoseconds = static_cast<double>(x.rows * x.columns) * (1 + 0.004 * sizeof(T) * x.rows);
  for_ranges(x.columns, 128, nanoseconds,
             [&](int64_t begin, int64_t end) { solve_by_halves(a, x.block(0, begin, x.rows, end - begin), triangle); });
}

template void solve_in_place(const MatrixRef<float>&, const MatrixRef<float>&, Triangle);
template void solve_in_place(const MatrixRef<double>&, const MatrixRef<double>&, Triangle);

void solve_triangular(View x, View a, View b, Triangle triangle) {
  for_matrices(x, 1, [&]<class T>(int64_t index) {
    const MatrixRef<T> solution = matrix_in<T>(x, x, index);
    assign(solution, matrix_in<T>(b, x, index));
    solve_in_place(matrix_in<T>(a, x, index), solution, triangle);
  });
}

void find_zero_on_diagonal(int32_t* info, View a) {
  for_matrices(a, 0, [&]<class T>(int64_t index) {
    const MatrixRef<T> matrix = matrix_in<T>(a, a, index);
    int32_t row = 0;
    while (row < matrix.rows && matrix(row, row) != 0) ++row;
    info[index] = row < matrix.rows ? row + 1 : 0;
  });
}

}  // namespace topcell::kernels::linalg
