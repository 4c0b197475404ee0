#pragma once

#include "kernels/families/update.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Each updates elements [begin, end).
struct UpdateLoops {
  void (*adam)(Weights weights, void* mean, void* mean_square, const AdamStep& step, int64_t begin, int64_t end);
  void (*sgd)(Weights weights, void* velocity, const SgdStep& step, int64_t begin, int64_t end);
  void (*rmsprop)(Weights weights, void* mean_square, void* mean, void* velocity, const RmspropStep& step,
                  int64_t begin, int64_t end);
};

struct UpdateTable {
  UpdateLoops floats;
  UpdateLoops doubles;
};

TOPCELL_DECLARE_WIDE(UpdateTable, update);

}  // namespace topcell::kernels
