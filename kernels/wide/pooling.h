#pragma once

#include "kernels/isa.h"
#include "kernels/pooling.h"

namespace topcell::kernels {

struct PoolingTable {
  /// `max_pool` of one plane.
  void (*max_pool)(const Pooling& shape, int64_t plane, void* out, int32_t* places, const void* in);
};

TOPCELL_DECLARE_WIDE(PoolingTable, pooling);

}  // namespace topcell::kernels
