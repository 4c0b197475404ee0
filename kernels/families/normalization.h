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
  /// If not, it is an RMS norm, which takes the mean as 0.
  bool centred = true;
};

/// out[rows, width] = (x - mean) * inverse_deviation * weight + bias, where `bias` is null or [width].
void layer_norm(const LayerNorm& norm, void* out, const void* bias, double epsilon);

/// Overwrites d_x[rows, width], d_weight[width] and d_bias[width], any of which may be null, given d_out[rows, width].
void layer_norm_gradient(const LayerNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out);

/// The operands of a norm that has a weight and a bias for each channel. Its *lines* are normalised apart: each channel
/// over the whole batch or, if there are groups, each group of channels in each image.
struct ChannelNorm {
  DType dtype;
  int64_t batch;
  int64_t channels;
  int64_t plane;
  /// 0, or a divisor of `channels`.
  int64_t groups;
  /// [batch, channels, plane]
  const void* x;
  /// Null or [channels].
  const void* weight;
  /// One for each line, as in a `LayerNorm`.
  void* mean;
  void* inverse_deviation;
};

/// Also writes each line's variance. `bias` is null or [channels].
void channel_norm(const ChannelNorm& norm, void* out, void* variance, const void* bias, double epsilon);

/// Overwrites d_x[batch, channels, plane], and d_weight[channels] and d_bias[channels] unless they are null.
void channel_norm_gradient(const ChannelNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out);

}  // namespace topcell::kernels
