#pragma once

// The forms of a gradient that is a sum of rows: see Note [Gradients as rows]. None of these calls an op.

#include <topcell/gradients.h>

namespace topcell {

/// The terms of such a sum. Both are contiguous, and a position may come more than once.
struct RowTerms {
  const Tensor& values;
  const Tensor& positions;
};

/// The whole gradient of a matrix with `length` rows.
Tensor spread_rows(const RowTerms& terms, int64_t length);
/// The rows of that which the terms name, to the bit.
detail::GradientRows merge_rows(const RowTerms& terms);
/// The rows of a whole gradient that are not all zeros, or are among `positions`, which may be undefined.
detail::GradientRows rows_in_use(const Tensor& gradient, const Tensor& positions);

}  // namespace topcell
