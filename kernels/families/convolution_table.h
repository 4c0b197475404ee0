#pragma once

#include "kernels/families/convolution.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// A convolution whose weights and output are strided, which makes it serve for the transposed one too.
/// Its padding may be negative and its kernel empty, but its output is not empty.
struct Correlation {
  Convolution shape;
  const void* in;
  const void* bias;
  /// Each group's [taps, output channels] is contiguous, or if this is false, its transpose is.
  bool channels_last;
  const void* weight;
  void* out;
  /// From one plane of `out` to the next, and from one row and column.
  int64_t plane_step;
  int64_t row_step;
  int64_t column_step;
};

struct ConvolutionTable {
  void (*correlate)(const Correlation& correlation);
  /// For a convolution whose output is not empty.
  void (*weight_gradient)(const Convolution& shape, void* d_weight, const void* d_out, const void* in);
};

TOPCELL_DECLARE_WIDE(ConvolutionTable, convolution);

}  // namespace topcell::kernels
