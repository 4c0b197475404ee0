#pragma once

#include "kernels/layout/matrix.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Copies bits, from any strides into a matrix that has contiguous rows.
/// Wide files call their own build's directly; others go through the table.
template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);

/// The same, and then zeros up to a whole packet in each row.
template <class T>
void pack_rows(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);

struct MoveTable {
  decltype(&copy_matrix<float>) floats;
  decltype(&copy_matrix<double>) doubles;
};

TOPCELL_DECLARE_WIDE(MoveTable, move);

}  // namespace topcell::kernels
