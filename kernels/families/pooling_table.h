#pragma once

#include "kernels/families/pooling.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

struct PoolingTable {
  /// `max_pool` of one plane.
  void (*max_pool)(const Pooling& shape, int64_t plane, void* out, int32_t* positions, const void* in);
};

TOPCELL_DECLARE_WIDE(PoolingTable, pooling);

}  // namespace topcell::kernels
