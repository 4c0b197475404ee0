#pragma once

#include "kernels/families/lines.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

struct SoftmaxOperands {
  void* out;
  /// The input, or in a backward form the forward result.
  const void* values;
  const void* dy;
  bool zero_if_masked;
};

using SoftmaxLoop = void (*)(SoftmaxOperands operands, Lines lines, LineBlock block);

struct SoftmaxLoops {
  SoftmaxLoop softmax;
  SoftmaxLoop log_softmax;
  SoftmaxLoop softmax_backward;
  SoftmaxLoop log_softmax_backward;
};

struct SoftmaxTable {
  SoftmaxLoops floats;
  SoftmaxLoops doubles;
};

TOPCELL_DECLARE_WIDE(SoftmaxTable, softmax);

}  // namespace topcell::kernels
