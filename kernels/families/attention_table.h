#pragma once

#include "kernels/families/attention.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

struct AttentionTable {
  decltype(&attend) forward;
  decltype(&attend_gradient) gradient;
  decltype(&attend_mask_gradient) mask_gradient;
};

TOPCELL_DECLARE_WIDE(AttentionTable, attention);

}  // namespace topcell::kernels
