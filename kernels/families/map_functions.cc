#include <topcell/error.h>

#include <cmath>
#include <string>

#include "kernels/families/wrapping.h"
#include "kernels/layout/map.h"
#include "kernels/layout/map_table.h"

namespace topcell::kernels {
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

constexpr Over<uint8_t, int32_t, int64_t> integers;
constexpr Over<bool, uint8_t, int32_t, int64_t> integers_and_bool;
constexpr Over<uint8_t, int32_t, int64_t, float, double> numbers;
constexpr Over<bool, uint8_t, int32_t, int64_t, double> all_but_float32;
constexpr Over<bool, uint8_t, int32_t, int64_t, float, double> all;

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
    integers("floor", itself),
    integers("ceil", itself),
    integers("round", itself),
    integers_and_bool("bitwise_not", []<class T>(T x) { return x ^ static_cast<T>(-1); }),
    all("isnan", [](auto x) { return std::isnan(x); }),
    all("isinf", [](auto x) { return std::isinf(x); }),
    all("isfinite", [](auto x) { return std::isfinite(x); }),

    integers_and_bool("add", [](auto a, auto b) { return wrapping(a) + wrapping(b); }),
    integers("sub", [](auto a, auto b) { return wrapping(a) - wrapping(b); }),
    integers_and_bool("mul", [](auto a, auto b) { return wrapping(a) * wrapping(b); }),
    integers("pow", [](auto a, auto b) { return power(a, b); }),
    integers_and_bool("maximum", larger),
    integers_and_bool("clamp_min", larger),
    integers_and_bool("minimum", smaller),
    integers_and_bool("clamp_max", smaller),
    numbers("remainder", [](auto a, auto b) { return divide(a, b).remainder; }),
    numbers("floor_divide", [](auto a, auto b) { return divide(a, b).quotient; }),
    integers_and_bool("bitwise_and", [](auto a, auto b) { return a & b; }),
    integers_and_bool("bitwise_or", [](auto a, auto b) { return a | b; }),
    integers_and_bool("bitwise_xor", [](auto a, auto b) { return a ^ b; }),
    all_but_float32("eq", [](auto a, auto b) { return a == b; }),
    all_but_float32("ne", [](auto a, auto b) { return a != b; }),
    all_but_float32("lt", [](auto a, auto b) { return a < b; }),
    all_but_float32("le", [](auto a, auto b) { return a <= b; }),
    all_but_float32("gt", [](auto a, auto b) { return a > b; }),
    all_but_float32("ge", [](auto a, auto b) { return a >= b; }),
    {"where", {where<bool>, where<uint8_t>, where<int32_t>, where<int64_t>, nullptr, nullptr, nullptr, where<double>}},
};

// A function's number holds its row in each table.
constexpr int row_bits = 8;
static_assert(std::size(rows) <= 1 << row_bits);

int row_named(std::span<const MapRow> table, std::string_view name) {
  int row = static_cast<int>(table.size()) - 1;
  while (row > 0 && table[row].name != name) --row;
  return row;
}

}  // namespace

int find_map(std::string_view name) {
  const int function = row_named(map_table().rows, name) << row_bits | row_named(rows, name);
  if (function == 0) throw Error("no elementwise function is named '" + std::string(name) + "'");
  return function;
}

MapLoop map_loop(int function, DType operands) {
  const MapLoop vectorised = map_table().rows[function >> row_bits].loops[static_cast<int>(operands)];
  return vectorised ? vectorised : rows[function & ((1 << row_bits) - 1)].loops[static_cast<int>(operands)];
}

}  // namespace topcell::kernels
