#pragma once

#include <cstdint>
#include <type_traits>

namespace topcell::kernels {

/// An integer as an unsigned one, whose overflow wraps and is not undefined. A float stays as it is.
template <class T>
constexpr auto wrapping(T x) {
  using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return static_cast<std::conditional_t<std::is_integral_v<T>, Unsigned, T>>(x);
}

}  // namespace topcell::kernels
