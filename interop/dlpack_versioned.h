#pragma once

// DLPack 1.0 added one struct, whose layout every 1.x keeps. Debian 12's header is older, and lacks it.

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace topcell {

/// The bit of `flags` that marks read-only elements.
inline constexpr uint64_t dlpack_read_only = 1;

}  // namespace topcell
