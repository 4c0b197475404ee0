#pragma once

/// \file
/// Element types.

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace topcell {

/// An element type. `float16` and `bfloat16` are stored and cast only.
enum class DType : uint8_t { boolean, uint8, int32, int64, float16, bfloat16, float32, float64 };
using enum DType;

/// The name used in text, where `boolean` is `bool`.
std::string_view name_of(DType dtype);
/// The dtype of that name; throws for any other text.
DType dtype_named(std::string_view name);
/// Writes its name.
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype of an op on both, as in PyTorch.
DType promote_types(DType a, DType b);

/// Whether it holds reals, of any width.
constexpr bool is_floating(DType dtype) { return dtype >= float16 && dtype <= float64; }

/// The bytes of one element.
constexpr int64_t item_size(DType dtype) {
  // One byte for each dtype, from the lowest. An array would be built on the stack at each call.
  return int64_t{0x08'04'02'02'08'04'01'01} >> 8 * static_cast<int>(dtype) & 0xff;
}

/// A C++ type that has a dtype of the same layout.
template <class T>
concept Element = std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> || std::is_same_v<T, float> ||
                  std::is_same_v<T, double> || (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4);

/// The dtype of a C++ type.
template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>       ? boolean
                                  : std::is_floating_point_v<T> ? (sizeof(T) == 4 ? float32 : float64)
                                  : sizeof(T) == 1              ? uint8
                                  : sizeof(T) == 4              ? int32
                                                                : int64;

/// The most dimensions that a tensor can have.
inline constexpr int max_rank = 8;

}  // namespace topcell
