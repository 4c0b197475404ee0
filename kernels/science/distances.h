#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// Contiguous points a[batch, rows, width] and b[batch, columns, width] in float32 or float64, and the order of a norm.
struct PointPairs {
  DType dtype;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t width;
  const void* a;
  const void* b;
  double p;
};

/// out[batch, rows, columns] = ‖a - b‖
void pair_distances(const PointPairs& pairs, void* out);
/// Overwrites the gradient of `a`. A difference of 0 has a slope of 0.
void pair_distances_gradient(const PointPairs& pairs, void* d_a, const void* d_out, const void* distances);

}  // namespace topcell::kernels
