#pragma once

#include "kernels/attention.h"
#include "kernels/isa.h"

namespace topcell::kernels {

struct AttentionTable {
  decltype(&attend) forward;
  decltype(&attend_gradient) gradient;
};

TOPCELL_DECLARE_WIDE(AttentionTable, attention);

}  // namespace topcell::kernels
