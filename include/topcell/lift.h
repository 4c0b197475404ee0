#pragma once

/// \file
/// A host's tensor type as a result. `adapter.h` says how a type becomes one.

#include <topcell/tensor.h>

namespace topcell {

/// A type that has an `Adapter`.
template <class T>
concept HostTensor = requires { typename detail::HostsTensor<T>; };

template <class T>
concept AnyTensor = std::same_as<T, Tensor> || HostTensor<T>;

/// What an op or a creation function gave, in the host's type: `lift<Host>(softmax(x, -1))`,
/// `lift<Host>(zeros({2, 3}, {.dtype = int32}))`. It is the same tensor, so tapes still know it.
template <AnyTensor Host>
Host lift(Tensor result) {
  if constexpr (HostTensor<Host>) {
    return Adapter<Host>::from_tensor(std::move(result));
  } else {
    return result;
  }
}

}  // namespace topcell
