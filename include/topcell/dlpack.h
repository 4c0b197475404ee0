#pragma once

/// \file
/// Exchange with other array libraries, with no copy. No gradient crosses, and writes are as in `wrap.h`.

#include <topcell/tensor.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace topcell {

/// Shares the elements until the receiver calls the result's deleter. Throws for read-only ones, which this form
/// cannot mark as such.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);
/// Takes `managed` over: its deleter is called once, also if this throws.
Tensor from_dlpack(DLManagedTensor* managed);

/// `to_dlpack` for DLPack 1.x. Read-only elements are shared too, and flagged.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);
/// `from_dlpack` for DLPack 1.x. Elements that are flagged as read-only refuse writes.
Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed);

}  // namespace topcell
