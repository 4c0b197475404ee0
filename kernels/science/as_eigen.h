#pragma once

// One Eigen type for matrices and one for vectors, since each further type is compiled anew.

#include <Eigen/Core>

#include "kernels/science/matrix_ref.h"

namespace topcell::kernels::linalg {

/// The columns must be contiguous.
template <class T>
Eigen::Ref<Eigen::MatrixX<T>> as_eigen(const MatrixRef<T>& matrix) {
  return Eigen::Map<Eigen::MatrixX<T>, Eigen::Unaligned, Eigen::OuterStride<>>(
      matrix.data, matrix.rows, matrix.columns, Eigen::OuterStride<>(matrix.column_stride));
}

template <class T>
Eigen::Map<Eigen::VectorX<T>> as_eigen(T* elements, int64_t count) {
  return {elements, count};
}

}  // namespace topcell::kernels::linalg
