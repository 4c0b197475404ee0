#pragma once

// The steps that the QR, eigenvalue and singular value decompositions share. Their matrices are normalized scratch
// memory with contiguous columns: see Note [Blocked decompositions].
//
// A reflector is I - tau · v vᵀ. Number j has v = (0, ..., 0, 1, ...), and column j keeps the part of v below the 1.

#include <Eigen/Jacobi>

#include "kernels/science/matrix_ref.h"

#if !EIGEN_VERSION_AT_LEAST(3, 4, 1)
/// Eigen 3.4.0 has a vector loop for plane rotations, but never picks it. They are most of the time of `diagonalize`.
template <class T, int alignment>
struct Eigen::internal::apply_rotation_in_the_plane_selector<T, T, Eigen::Dynamic, alignment, false> {
  static void run(T* x, Index x_step, T* y, Index y_step, Index size, T c, T s) {
    using ByPackets = apply_rotation_in_the_plane_selector<T, T, Dynamic, alignment, true>;
    // Any fixed size names the plain loop, which takes its length from `size` all the same.
    using OneByOne = apply_rotation_in_the_plane_selector<T, T, 1, alignment, false>;
    (x_step == 1 && y_step == 1 ? ByPackets::run : OneByOne::run)(x, x_step, y, y_step, size, c, s);
  }
};
#endif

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
