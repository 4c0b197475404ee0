#pragma once

// Linear algebra on batches of float32 or float64 matrices. Results are contiguous. Inputs are strided, and their
// leading dimensions broadcast to those of the result. `pivots` are int32 columns, whose rows count from 1.

#include "kernels/layout/view.h"

namespace topcell::kernels::linalg {

/// The part of a square matrix that is read.
struct Triangle {
  bool upper = false;
  bool unit = false;  // ones stand for the diagonal
};

/// x = a⁻¹ b
void solve_triangular(View x, View a, View b, Triangle triangle);
/// For each matrix, the first row with 0 on the diagonal, counted from 1; or 0 if there is none.
void find_zero_on_diagonal(int32_t* info, View a);

/// Reads the lower triangle. If a leading minor is not positive, `info` gets its order and the factor is all NaN.
void cholesky(View factor, int32_t* info, View a);

/// P a = L U, by partial pivoting. A singular matrix leaves a 0 on the diagonal.
void lu_factor(View lu, int32_t* pivots, View a);
/// out = P b, or with `back` Pᵀ b.
void swap_rows(View out, View pivots, View b, bool back);
/// x = a⁻¹ b, or a⁻ᵀ b. A null `b` stands for the identity.
void lu_solve(View x, View lu, View pivots, const View* b, bool transposed);
/// `values` gets each determinant. If there are `logarithms`, they get its magnitude and `values` only its sign.
void determinant(void* values, void* logarithms, View lu, View pivots);
/// The cofactors of a, which may be singular.
void cofactors(View out, View lu, View pivots);

// Each of the rest gives NaNs for a matrix with an element that is not finite.

/// Reads the lower triangle. `vectors` may be null.
void eigh(void* values, void* vectors, View a);
/// The sizes of `q` and `r` say whether they are complete.
void qr(View q, View r, View a);
/// The sizes of `u` and `vh` say whether they are full.
void svd(View u, void* values, View vh, View a);
void matrix_exp(View out, View a);

}  // namespace topcell::kernels::linalg
