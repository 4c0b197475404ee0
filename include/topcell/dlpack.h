#pragma once

/// \file
/// Exchange with other array libraries, with no copy. No gradient crosses, and writes are as in `wrap.h`.

#include <topcell/tensor.h>

struct DLManagedTensor;

namespace topcell {

/// Shares the elements until the receiver calls the result's deleter. Throws for read-only ones, which DLPack cannot
/// mark as such.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);
/// Takes `managed` over: its deleter is called once, also if this throws.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace topcell
