#pragma once

// The elementwise functions that cost less than loading and storing their operands. `map.cc` has a loop for each, and
// `fused.cc` chains them in registers.

#include <functional>

#include "kernels/wide/packet_math.h"

namespace topcell::kernels::cheap {

inline constexpr auto neg = [](auto x) { return -x; };
inline constexpr auto square = [](auto x) { return x * x; };
inline constexpr auto relu = []<class P>(P x) { return x < 0 ? P{} : x; };

inline constexpr std::plus<> add;
inline constexpr std::minus<> sub;
inline constexpr std::multiplies<> mul;
inline constexpr std::divides<> div;
inline constexpr auto relu_backward = []<class P>(P dy, P y) { return y <= 0 ? P{} : dy; };
inline constexpr auto tanh_backward = []<class P>(P dy, P y) { return dy * multiply_add(-y, y, constant<P>(1)); };
inline constexpr auto sigmoid_backward = [](auto dy, auto y) { return dy * ((1 - y) * y); };

}  // namespace topcell::kernels::cheap
