#pragma once

#include "kernels/isa.h"
#include "kernels/normalization.h"

namespace topcell::kernels {

struct NormalizationTable {
  decltype(&layer_norm) forward;
  decltype(&layer_norm_gradient) gradient;
};

TOPCELL_DECLARE_WIDE(NormalizationTable, normalization);

}  // namespace topcell::kernels
