#pragma once

/// \file
/// Element types.

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace topcell {

/// An element type. Ops on `float16` and `bfloat16` compute in `float32`, and round once.
enum class DType : uint8_t {
  boolean,
  uint8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  int16,
  complex64,
  complex128
};
using enum DType;

namespace detail {

/// In the order of promotion.
enum class NumberKind : uint8_t { flag, integer, real, complex };

struct DTypeTraits {
  const char* name;
  NumberKind kind;
  uint8_t bytes;
  bool is_signed;
  uint8_t digits;     // it holds every whole number from 0 to below 2^digits
  uint16_t range;     // no finite magnitude is above 2^range
  DType part;         // of the real and the imaginary part; any other dtype is its own part
  DType computed_as;  // kernels are not built for the narrow dtypes, which ops convert to this one and back
};

/// In the order of `DType`.
// clang-format off
inline constexpr DTypeTraits dtype_traits[] = {
    {"bool",       NumberKind::flag,     1, false,  1,    1, boolean,  boolean},
    {"uint8",      NumberKind::integer,  1, false,  8,    8, uint8,    uint8},
    {"int32",      NumberKind::integer,  4, true,  31,   31, int32,    int32},
    {"int64",      NumberKind::integer,  8, true,  63,   63, int64,    int64},
    {"float16",    NumberKind::real,     2, true,  11,   16, float16,  float32},
    {"bfloat16",   NumberKind::real,     2, true,   8,  128, bfloat16, float32},
    {"float32",    NumberKind::real,     4, true,  24,  128, float32,  float32},
    {"float64",    NumberKind::real,     8, true,  53, 1024, float64,  float64},
    {"int8",       NumberKind::integer,  1, true,   7,    7, int8,     int32},
    {"int16",      NumberKind::integer,  2, true,  15,   15, int16,    int32},
    {"complex64",  NumberKind::complex,  8, true,  24,  128, float32,  complex64},
    {"complex128", NumberKind::complex, 16, true,  53, 1024, float64,  complex128},
};
// clang-format on

inline constexpr int dtype_count = std::extent_v<decltype(dtype_traits)>;

constexpr const DTypeTraits& traits_of(DType dtype) { return dtype_traits[static_cast<int>(dtype)]; }
constexpr NumberKind kind_of(DType dtype) { return traits_of(dtype).kind; }
constexpr DType part_of(DType dtype) { return traits_of(dtype).part; }
constexpr DType computed_as(DType dtype) { return traits_of(dtype).computed_as; }

/// A dtype in the place of an op's options. As a plain `DType` the parameter would also take `{}`, for `boolean`.
template <class T>
concept BareDType = std::is_same_v<T, DType>;

/// `std::complex<float>` or `std::complex<double>`. It is known by its members, since `<complex>` is slow to compile.
template <class T>
concept ComplexNumber =
    (std::is_same_v<typename T::value_type, float> || std::is_same_v<typename T::value_type, double>) &&
    sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& number) { number.imag(); };

}  // namespace detail

/// The name used in text, where `boolean` is `bool`.
std::string_view name_of(DType dtype);
/// The dtype of that name; throws for any other text.
DType dtype_named(std::string_view name);
/// Writes its name.
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype of an op on both, as in PyTorch.
DType promote_types(DType a, DType b);

/// The dtype of reals where nothing else decides: of new tensors and layers, and of a real function of integers.
/// It is `float32` until it is set, and always inside an op or a gradient rule.
DType default_dtype();
/// Sets it to `float32` or `float64`, for every thread that has no `DefaultDType` open.
void set_default_dtype(DType dtype);

/// Whether it holds reals, of any width. A complex dtype does not.
constexpr bool is_floating(DType dtype) { return detail::kind_of(dtype) == detail::NumberKind::real; }
/// Whether it is `float16` or `bfloat16`.
constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }
/// Whether it is `complex64` or `complex128`.
constexpr bool is_complex(DType dtype) { return detail::kind_of(dtype) == detail::NumberKind::complex; }
/// Whether a tensor of it can have a gradient: it is floating or complex.
constexpr bool is_differentiable(DType dtype) { return detail::kind_of(dtype) >= detail::NumberKind::real; }

/// The bytes of one element.
constexpr int64_t item_size(DType dtype) { return detail::traits_of(dtype).bytes; }

/// A C++ type that has a dtype of the same layout.
template <class T>
concept Element = std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> || std::is_same_v<T, int8_t> ||
                  (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 2) || std::is_same_v<T, float> ||
                  std::is_same_v<T, double> || detail::ComplexNumber<T>;

/// The dtype of a C++ type.
template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>       ? boolean
                                  : std::is_same_v<T, uint8_t>  ? uint8
                                  : std::is_floating_point_v<T> ? (sizeof(T) == 4 ? float32 : float64)
                                  : detail::ComplexNumber<T>    ? (sizeof(T) == 8 ? complex64 : complex128)
                                  : sizeof(T) <= 2              ? (sizeof(T) == 1 ? int8 : int16)
                                                                : (sizeof(T) == 4 ? int32 : int64);

/// The most dimensions that a tensor can have.
inline constexpr int max_rank = 8;

}  // namespace topcell
