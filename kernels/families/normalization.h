#pragma once

#include <topcell/dtype.h>

#include <cstdint>

namespace topcell::kernels {

/// The operands of a layer norm, all contiguous and of one dtype, float32 or float64.
struct LayerNorm {
  DType dtype;
  int64_t rows;
  int64_t width;
  /// [rows, width]
  const void* x;
  /// Null or [width].
  const void* weight;
  /// Each [rows]: a row's mean and 1 / sqrt(variance + epsilon). `layer_norm` writes them; its gradient reads them.
  void* mean;
  void* inverse_deviation;
};

/// out[rows, width] = (x - mean) * inverse_deviation * weight + bias, where `bias` is null or [width].
void layer_norm(const LayerNorm& norm, void* out, const void* bias, double epsilon);

/// Overwrites d_x[rows, width], d_weight[width] and d_bias[width], any of which may be null, given d_out[rows, width].
void layer_norm_gradient(const LayerNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out);

}  // namespace topcell::kernels
