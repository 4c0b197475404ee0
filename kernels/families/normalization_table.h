#pragma once

#include "kernels/families/normalization.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

struct NormalizationTable {
  decltype(&layer_norm) forward;
  decltype(&layer_norm_gradient) gradient;
};

TOPCELL_DECLARE_WIDE(NormalizationTable, normalization);

struct ChannelNormTable {
  decltype(&channel_norm) forward;
  decltype(&channel_norm_gradient) gradient;
};

TOPCELL_DECLARE_WIDE(ChannelNormTable, channel_norm);

}  // namespace topcell::kernels
