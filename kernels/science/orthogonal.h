#pragma once

// The steps that the QR, eigenvalue and singular value decompositions share. Their matrices are normalized scratch
// memory with contiguous columns: see Note [Blocked decompositions].
//
// A reflector is I - tau · v vᵀ. Number j has v = (0, ..., 0, 1, ...), and column j keeps the part of v below the 1.

#include <Eigen/Jacobi>

#include "kernels/families/product_table.h"
#include "kernels/science/matrix_ref.h"

/// Plane rotations are most of the time of `diagonalize`, so they take our own loop, in the widest instructions. Which
/// of its two selectors Eigen picks depends on its version.
template <class T, int alignment>
struct Eigen::internal::apply_rotation_in_the_plane_selector<T, T, Eigen::Dynamic, alignment,
                                                             EIGEN_VERSION_AT_LEAST(3, 4, 1)> {
  static void run(T* x, Index x_step, T* y, Index y_step, Index size, T c, T s) {
    using namespace topcell::kernels;
    // Any fixed size names the plain loop, which takes its length from `size` all the same.
    using OneByOne = apply_rotation_in_the_plane_selector<T, T, 1, alignment, false>;
    if (x_step != 1 || y_step != 1 || size < 32) return OneByOne::run(x, x_step, y, y_step, size, c, s);
    std::get<decltype(&rotate_pairs<T>)>(product_table().rotators)(x, y, size, c, s);
  }
};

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
