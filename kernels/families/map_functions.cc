#include <topcell/error.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "kernels/families/complex_math.h"
#include "kernels/families/wrapping.h"
#include "kernels/layout/map.h"
#include "kernels/layout/map_table.h"

namespace topcell::kernels {

// Those of kernels/science/special_maps.cc, where it is built.
#ifdef TOPCELL_SCIENCE
std::span<const MapRow> special_map_rows();
#else
static std::span<const MapRow> special_map_rows() { return {}; }
#endif

namespace {

template <class T>
class Operand {
 public:
  Operand(const void* const* inputs, unsigned repeated, int index)
      : data_(static_cast<const T*>(inputs[index])), step_(~repeated >> index & 1) {}

  T next() {
    const T value = *data_;
    data_ += step_;
    return value;
  }

 private:
  const T* data_;
  int64_t step_;
};

// A function that returns bool gives bools; any other result is converted to T.
template <class T, class Function>
void loop(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  const auto fill = [&](auto next) {
    using Result = std::conditional_t<std::is_same_v<decltype(next()), bool>, bool, T>;
    for (int64_t i = 0; i < count; ++i) static_cast<Result*>(out)[i] = static_cast<Result>(next());
  };
  Operand<T> a(inputs, repeated, 0);
  if constexpr (arity<Function, T> == 1) {
    fill([&] { return Function{}(a.next()); });
  } else {
    Operand<T> b(inputs, repeated, 1);
    fill([&] { return Function{}(a.next(), b.next()); });
  }
}

template <class T>
void where(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  Operand<bool> condition(inputs, repeated, 0);
  Operand<T> a(inputs, repeated, 1), b(inputs, repeated, 2);
  for (int64_t i = 0; i < count; ++i) {
    const T choices[] = {b.next(), a.next()};
    static_cast<T*>(out)[i] = choices[condition.next()];
  }
}

template <class... Types>
struct Over {
  template <class Function>
  constexpr MapRow operator()(std::string_view name, Function) const {
    MapRow row{name, {}};
    ((row.loops[static_cast<int>(dtype_of<Types>)] = loop<Types, Function>), ...);
    return row;
  }
};

constexpr Over<float, double> floats;
constexpr Over<uint8_t, int32_t, int64_t> integers;
constexpr Over<bool, uint8_t, int32_t, int64_t> integers_and_bool;
constexpr Over<uint8_t, int32_t, int64_t, float, double> numbers;
constexpr Over<bool, uint8_t, int32_t, int64_t, double> all_but_float32;
constexpr Over<bool, uint8_t, int32_t, int64_t, float, double> all;
constexpr Over<std::complex<float>, std::complex<double>> complexes;

constexpr MapRow complex_where_row() {
  MapRow row{"where", {}};
  row.loops[static_cast<int>(complex64)] = where<std::complex<float>>;
  row.loops[static_cast<int>(complex128)] = where<std::complex<double>>;
  return row;
}

// These are found by the names that the other tables have.
constexpr MapRow complex_rows[] = {
    complexes("add", [](auto a, auto b) { return a + b; }),
    complexes("sub", [](auto a, auto b) { return a - b; }),
    complexes("mul", [](auto a, auto b) { return complex_product(a, b); }),
    complexes("div", [](auto a, auto b) { return a / b; }),
    complexes("conj", [](auto z) { return std::conj(z); }),
    complexes("neg", [](auto z) { return -z; }),
    complexes("square", [](auto z) { return complex_product(z, z); }),
    complexes("reciprocal", []<class T>(T z) { return T(1) / z; }),
    complexes("sqrt", [](auto z) { return std::sqrt(z); }),
    complexes("exp", [](auto z) { return std::exp(z); }),
    complexes("log", [](auto z) { return std::log(z); }),
    complexes("pow", [](auto a, auto b) { return complex_power(a, b); }),
    complexes("eq", [](auto a, auto b) { return a == b; }),
    complexes("ne", [](auto a, auto b) { return a != b; }),
    complexes("isnan", [](auto z) { return std::isnan(z.real()) || std::isnan(z.imag()); }),
    complexes("isinf", [](auto z) { return std::isinf(z.real()) || std::isinf(z.imag()); }),
    complexes("isfinite", [](auto z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }),
    complex_where_row(),
};

MapLoop complex_loop(std::string_view name, DType operands) {
  for (const MapRow& row : complex_rows) {
    if (row.name == name) return row.loops[static_cast<int>(operands)];
  }
  return nullptr;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  }
  auto result = wrapping(T{1});
  for (auto square = wrapping(base); exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return result;
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

// The quotient is rounded down, so the remainder has the sign of b.
template <class T>
Division<T> divide(T a, T b) {
  Division<T> truncated;
  if constexpr (std::is_floating_point_v<T>) {
    const T remainder = std::fmod(a, b);
    if (b == 0) return {a / b, remainder};
    truncated = {std::copysign(std::rint((a - remainder) / b), a / b), remainder};
  } else {
    if (b == 0) return {0, 0};
    if (std::is_signed_v<T> && b == T(-1)) return {T(-wrapping(a)), 0};
    truncated = {T(a / b), T(a % b)};
  }
  const auto [quotient, remainder] = truncated;
  return remainder != 0 && (remainder > 0) != (b > 0) ? Division<T>{T(quotient - 1), T(remainder + b)} : truncated;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? 0 : a % b;
  }
}

// A negative count is a large unsigned one.
template <class T>
bool shifts_all_out(T count) {
  return wrapping(count) >= 8 * sizeof(T);
}

// Near 1/2 the quotient is near 1, and its rounding would be all of the logarithm.
double log_odds(double p) { return std::abs(p - 0.5) < 0.25 ? 2 * std::atanh(2 * p - 1) : std::log(p / (1 - p)); }

constexpr auto itself = [](auto x) { return x; };
constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto smaller = [](auto a, auto b) { return a < b ? a : b; };

// What is not vectorised in kernels/wide/map.cc. Row 0 is empty, and stands for the functions that are only there.
constexpr MapRow rows[] = {
    {},
    integers("neg", [](auto x) { return -wrapping(x); }),
    integers("abs", [](auto x) { return x > 0 ? wrapping(x) : -wrapping(x); }),
    integers("relu", [](auto x) { return x > 0 ? x : 0; }),
    integers("square", [](auto x) { return wrapping(x) * wrapping(x); }),
    integers_and_bool("sign", []<class T>(T x) { return (T{} < x) - (x < T{}); }),
    floats("log10", [](auto x) { return std::log10(x); }),
    floats("logit", [](double x) { return log_odds(x); }),
    floats("asinh", [](auto x) { return std::asinh(x); }),
    floats("acosh", [](auto x) { return std::acosh(x); }),
    floats("atanh", [](auto x) { return std::atanh(x); }),
    integers("floor", itself),
    integers("ceil", itself),
    integers("round", itself),
    integers("trunc", itself),
    integers_and_bool("bitwise_not", []<class T>(T x) { return x ^ static_cast<T>(-1); }),
    all("isnan", [](auto x) { return std::isnan(x); }),
    all("isinf", [](auto x) { return std::isinf(x); }),
    all("isfinite", [](auto x) { return std::isfinite(x); }),
    all("signbit", [](auto x) { return std::signbit(x); }),

    integers_and_bool("add", [](auto a, auto b) { return wrapping(a) + wrapping(b); }),
    integers("sub", [](auto a, auto b) { return wrapping(a) - wrapping(b); }),
    integers_and_bool("mul", [](auto a, auto b) { return wrapping(a) * wrapping(b); }),
    integers("pow", [](auto a, auto b) { return power(a, b); }),
    floats("hypot", [](auto a, auto b) { return std::hypot(a, b); }),
    integers_and_bool("maximum", larger),
    integers_and_bool("clamp_min", larger),
    integers_and_bool("minimum", smaller),
    integers_and_bool("clamp_max", smaller),
    integers("saturate_min", larger),
    integers("saturate_max", smaller),
    numbers("fmod", [](auto a, auto b) { return truncated_remainder(a, b); }),
    numbers("remainder", [](auto a, auto b) { return divide(a, b).remainder; }),
    numbers("floor_divide", [](auto a, auto b) { return divide(a, b).quotient; }),
    integers_and_bool("bitwise_and", [](auto a, auto b) { return a & b; }),
    integers_and_bool("bitwise_or", [](auto a, auto b) { return a | b; }),
    integers_and_bool("bitwise_xor", [](auto a, auto b) { return a ^ b; }),
    integers("bitwise_left_shift", [](auto a, auto b) { return shifts_all_out(b) ? 0 : wrapping(a) << b; }),
    integers("bitwise_right_shift", []<class T>(T a, T b) { return shifts_all_out(b) ? -std::signbit(a) : a >> b; }),
    all_but_float32("eq", [](auto a, auto b) { return a == b; }),
    all_but_float32("ne", [](auto a, auto b) { return a != b; }),
    all_but_float32("lt", [](auto a, auto b) { return a < b; }),
    all_but_float32("le", [](auto a, auto b) { return a <= b; }),
    all_but_float32("gt", [](auto a, auto b) { return a > b; }),
    all_but_float32("ge", [](auto a, auto b) { return a >= b; }),
    {"where", {where<bool>, where<uint8_t>, where<int32_t>, where<int64_t>, nullptr, nullptr, nullptr, where<double>}},
    {"conj", {}},
};

// A function's number holds its row in each table. That of a special function holds nothing else.
constexpr int row_bits = 8;
static_assert(std::size(rows) <= 1 << row_bits);

int row_named(std::span<const MapRow> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &MapRow::name);
  return found == table.end() ? 0 : static_cast<int>(found - table.begin());
}

}  // namespace

int find_map(std::string_view name) {
  if (const int special = row_named(special_map_rows(), name)) return special << 2 * row_bits;
  const int function = row_named(map_table().rows, name) << row_bits | row_named(rows, name);
  if (function == 0) throw Error("no elementwise function is named '" + std::string(name) + "'");
  return function;
}

MapLoop map_loop(int function, DType operands) {
  if (const int special = function >> 2 * row_bits)
    return special_map_rows()[special].loops[static_cast<int>(operands)];
  const MapLoop vectorised = map_table().rows[function >> row_bits].loops[static_cast<int>(operands)];
  if (vectorised) return vectorised;
  const MapRow& plain = rows[function & ((1 << row_bits) - 1)];
  if (!is_complex(operands)) return plain.loops[static_cast<int>(operands)];
  return complex_loop(plain.name.empty() ? map_table().rows[function >> row_bits].name : plain.name, operands);
}

}  // namespace topcell::kernels
