#pragma once

// The steps that the QR, eigenvalue and singular value decompositions share. Their matrices are normalized scratch
// memory with contiguous columns: see Note [Blocked decompositions].
//
// A reflector is I - tau · v vᵀ. Number j has v = (0, ..., 0, 1, ...), and column j keeps the part of v below the 1.

#include "kernels/science/matrix_ref.h"

namespace topcell::kernels::linalg {

/// Leaves R on and above the diagonal, and the reflectors below. There is a tau for each diagonal element.
template <class T>
void triangularize(const MatrixRef<T>& a, T* taus);

/// The first columns of the product of the reflectors. `q` may be any memory.
template <class T>
void multiply_reflectors(const MatrixRef<T>& q, const MatrixRef<T>& reflectors, const T* taus);

/// Reads and spoils the lower triangle of a symmetric matrix. The values ascend, and `vectors` is dense or empty. Gives
/// whether the iteration converged.
template <class T>
bool diagonalize(const MatrixRef<T>& a, T* values, const MatrixRef<T>& vectors);

}  // namespace topcell::kernels::linalg
