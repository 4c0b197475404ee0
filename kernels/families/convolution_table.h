#pragma once

#include "kernels/families/convolution.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// A convolution whose weights may be transposed, which makes it serve for the transposed one too.
/// Its padding may be negative and its kernel empty, but its output is not empty.
struct Correlation {
  Convolution shape;
  const void* in;
  const void* bias;
  /// Each group's [taps, output channels] is contiguous, or if this is false, its transpose is.
  bool channels_last;
  const void* weight;
  void* out;
};

struct ConvolutionTable {
  void (*correlate)(const Correlation& correlation);
  /// For a convolution whose output is not empty.
  void (*weight_gradient)(const Convolution& shape, void* d_weight, const void* d_out, const void* in);
};

TOPCELL_DECLARE_WIDE(ConvolutionTable, convolution);

}  // namespace topcell::kernels
