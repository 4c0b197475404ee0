#include "kernels/layout/map_table.h"

#include <functional>
#include <tuple>

#include "kernels/layout/matrix.h"
#include "kernels/wide/cheap_functions.h"
#include "kernels/wide/packet_precise.h"

namespace topcell::kernels {
namespace {

// An operand of a loop. A repeated one is read from a packet of copies, so one loop serves every mix of operands.
template <class T>
class Operand {
 public:
  Operand(const void* const* inputs, unsigned repeated, int index, T* copies)
      : data_(static_cast<const T*>(inputs[index])) {
    if (repeated >> index & 1) {
      store(copies, broadcast(*data_));
      data_ = copies;
      moves_ = 0;
    }
  }

  template <class Cursor>
  Packet<T> at(Cursor cursor) const {
    cursor.at &= moves_;
    return cursor.load(data_);
  }

 private:
  const T* data_;
  int64_t moves_ = -1;
};

template <class T>
using Bools = typename VectorOf<int8_t, lanes<T>>::type;

// GCC converts in registers only if each step halves or doubles the width.
template <class To, class Vector>
[[gnu::always_inline]] inline auto resize_lanes(Vector vector) {
  constexpr int from = sizeof(LaneOf<Vector>);
  if constexpr (from == sizeof(To)) {
    return vector;
  } else {
    constexpr int next = from < sizeof(To) ? from * 2 : from / 2;
    using Next = std::tuple_element_t<std::countr_zero<unsigned>(next), std::tuple<int8_t, int16_t, int32_t, int64_t>>;
    return resize_lanes<To>(__builtin_convertvector(vector, typename VectorOf<Next, sizeof(Vector) / from>::type));
  }
}

// A function that returns a mask gives bools.
template <class T, class Cursor, class Result>
[[gnu::always_inline]] inline void store_result(void* out, Cursor cursor, Result result) {
  if constexpr (std::is_same_v<LaneOf<Result>, T>) {
    cursor.store(static_cast<T*>(out), result);
  } else {
    const Bools<T> bools = resize_lanes<int8_t>(result & 1);
    std::memcpy(static_cast<bool*>(out) + cursor.at, &bools, cursor.count);
  }
}

template <class T, class Function>
[[gnu::flatten]] void loop(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  T copies[2][lanes<T>];
  const Operand<T> a(inputs, repeated, 0, copies[0]);
  if constexpr (arity<Function, Packet<T>> == 1) {
    for_packets<T>(count, [=](auto cursor) { store_result<T>(out, cursor, Function{}(a.at(cursor))); });
  } else {
    const Operand<T> b(inputs, repeated, 1, copies[1]);
    for_packets<T>(count, [=](auto cursor) { store_result<T>(out, cursor, Function{}(a.at(cursor), b.at(cursor))); });
  }
}

template <class T, class Function>
[[gnu::flatten]] void by_rows(void* out, const void* const* inputs, unsigned repeated, int64_t count,
                              const Rows& rows) {
  const auto run = [&](auto read_a, auto read_b) {
    constexpr int64_t bytes = sizeof(T);
    const Matrix<T> to{static_cast<T*>(out), rows.out_stride / bytes};
    const Matrix<const T> a{static_cast<const T*>(inputs[0]), rows.input_strides[0] / bytes};
    const Matrix<const T> b{static_cast<const T*>(inputs[1]), rows.input_strides[1] / bytes};
    for (int64_t i = 0, end = rows.count; i < end; ++i) {
      const auto left = read_a(a.at(i));
      const auto right = read_b(b.at(i));
      for_packets<T>(count, [&](auto cursor) { cursor.store(to.at(i), Function{}(left(cursor), right(cursor))); });
    }
  };
  const auto each = [](const T* row) { return [=](auto cursor) { return cursor.load(row); }; };
  const auto first = [](const T* row) { return [copies = broadcast(*row)](auto) { return copies; }; };
  if (repeated & 1) return repeated & 2 ? run(first, first) : run(first, each);
  repeated & 2 ? run(each, first) : run(each, each);
}

template <class... Functions>
RowsLoop rows_loop(MapLoop one_row) {
  constexpr std::pair<MapLoop, RowsLoop> pairs[] = {{loop<float, Functions>, by_rows<float, Functions>}...,
                                                    {loop<double, Functions>, by_rows<double, Functions>}...};
  for (const auto& [single, several] : pairs) {
    if (single == one_row) return several;
  }
  return nullptr;
}

template <class T>
[[gnu::flatten]] void where(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  T copies[2][lanes<T>];
  const Operand<T> a(inputs, repeated, 1, copies[0]), b(inputs, repeated, 2, copies[1]);
  const auto* condition = static_cast<const int8_t*>(inputs[0]);
  for_packets<T>(count, [=](auto cursor) {
    Bools<T> bools = Bools<T>{} + *condition;
    if (!(repeated & 1)) std::memcpy(&bools, condition + cursor.at, cursor.count);
    cursor.store(static_cast<T*>(out), resize_lanes<T>(bools) != 0 ? a.at(cursor) : b.at(cursor));
  });
}

// As C's pow has it: +0 for -0, and +inf for -inf.
template <class P>
P half_power(P x) {
  return x == -infinity<LaneOf<P>> ? -x : packet_abs(square_root(x));
}

// The loop for one of the common exponents, or null.
template <class T>
MapLoop power_loop(T exponent) {
  using P = Packet<T>;
  const auto of = []<class Function>(Function) -> MapLoop { return loop<T, Function>; };
  if (exponent == 2) return of([](P x) { return x * x; });
  if (exponent == 1) return of([](P x) { return x; });
  if (exponent == 3) return of([](P x) { return x * x * x; });
  if (exponent == -1) return of([](P x) { return 1 / x; });
  if (exponent == T(0.5)) return of([](P x) { return half_power(x); });
  if (exponent == T(-0.5)) return of([](P x) { return 1 / half_power(x); });
  return nullptr;
}

template <class T>
T power_of(T base, T exponent) {
  const MapLoop common = power_loop(exponent);
  if (!common) return sizeof(T) == 4 ? __builtin_powf(base, exponent) : __builtin_pow(base, exponent);
  const void* const operand = &base;
  T result;
  common(&result, &operand, 1, 1);
  return result;
}

// A positive base to an uncommon exponent is e^(y log x).
template <class P>
P packet_power(P x, P y) {
  using T = LaneOf<P>;
  const P size = packet_abs(y);
  MaskOf<P> is_usual = (x > 0) & (x < infinity<T>)&(size < infinity<T>);
  P usual;
  if constexpr (sizeof(T) == 4) {
    usual = in_doubles([](auto base, auto exponent) { return packet_exp(exponent * packet_log(base)); }, x, y);
  } else {
    const precise::Pair exponent = precise::times(precise::log(x), {y, P{}});
    is_usual &= packet_abs(exponent.high) < 700;
    usual = precise::exp(exponent);
  }
  const auto may_be_common = (size == T(0.5)) | (size == 1) | (y == 2) | (y == 3);
  return mended(usual, ~is_usual | may_be_common, [&](int lane) { return power_of(x[lane], y[lane]); });
}

// An exponent takes the same formula whether or not it is repeated, and so gives the same bits.
template <class T>
void power(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  const auto* exponents = static_cast<const T*>(inputs[1]);
  if (const MapLoop whole = repeated & 2 ? power_loop(*exponents) : nullptr) return whole(out, inputs, repeated, count);
  loop<T, decltype([](Packet<T> x, Packet<T> y) { return packet_power(x, y); })>(out, inputs, repeated, count);
}

constexpr MapRow row(std::string_view name, MapLoop for_float32, MapLoop for_float64) {
  MapRow result{name, {}};
  result.loops[static_cast<int>(float32)] = for_float32;
  result.loops[static_cast<int>(float64)] = for_float64;
  return result;
}

template <class Function>
constexpr MapRow floats(std::string_view name, Function) {
  return row(name, loop<float, Function>, loop<double, Function>);
}

template <class Function>
constexpr MapRow float32_only(std::string_view name, Function) {
  return row(name, loop<float, Function>, nullptr);
}

template <class Single, class Double>
constexpr MapRow each_float(std::string_view name, Single, Double) {
  return row(name, loop<float, Single>, loop<double, Double>);
}

// gelu_tanh(x) = x (1 + tanh u) / 2 = x sigmoid(2u), where u = √(2/π) (x + 0.044715 x³).
constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = gelu_linear * 0.044715;

template <class P>
P gelu_gate(P x) {
  return x * multiply_add(x * x, constant<P>(gelu_cubic), constant<P>(gelu_linear));
}

// The derivative of x s, where s = sigmoid(v), is s + x v' s (1 - s). With e = exp(-|v|), s (1 - s) = e / (1 + e)².
template <class P>
P gated_slope(P v, P x_dv) {
  const P e = exp_of_negative(-packet_abs(v)), larger = 1 / (e + 1), smaller = e * larger;
  return multiply_add(x_dv * smaller, larger, v < 0 ? smaller : larger);
}

// Beyond ±40, the 1 or the exponential is lost in the rounding.
template <class P>
P packet_expm1(P x) {
  const SplitExp<P> split(with_sign_of(x, at_most(packet_abs(x), 40)));
  const P scale = power_of_two(split.n);
  return with_sign_of(x, packet_abs(multiply_add(scale, split.excess, scale - 1)));
}

// e^|x| / 2, which is finite a little further than e^|x| is: there it is e^(|x| - 64) times e⁶⁴ / 2.
template <class P>
P half_exp(P x) {
  const P size = packet_abs(x);
  return packet_exp(size > 80 ? size - 64 : size) * (size > 80 ? constant<P>(0x1.425982cf597cdp+91) : constant<P>(0.5));
}

// With m = e^|x| - 1, sinh |x| = (m + m / (m + 1)) / 2.
template <class P>
P packet_sinh(P x) {
  const P m = packet_expm1(packet_abs(x));
  return with_sign_of(x, packet_abs(x) > 40 ? half_exp(x) : (m + m / (m + 1)) * constant<P>(0.5));
}

template <class P>
P packet_cosh(P x) {
  const P half = half_exp(x);
  return half + constant<P>(0.25) / half;
}

// The second term restores what 1 + x rounded away.
template <class P>
P packet_log1p(P x) {
  const P sum = x + 1, lost = x - (sum - 1);
  return with_sign_of(x, packet_abs(packet_log(sum) + (packet_abs(lost) > 0 ? lost / sum : P{})));
}

// max(x, 0) + log(1 + exp(-|x|))
template <class P>
P softplus(P x) {
  const P e = exp_of_negative(-packet_abs(x));
  // 1 + e is split without being rounded. The series of a tiny e would underflow, which is slow.
  const auto is_large = e > constant<P>(std::numbers::sqrt2 - 1);
  const auto is_tiny = e < constant<P>(std::numeric_limits<LaneOf<P>>::epsilon() / 4);
  const SplitLog<P> sum{is_large ? constant<P>(1) : P{}, is_large ? (e - 1) * constant<P>(0.5) : is_tiny ? P{} : e};
  return (x < 0 ? P{} : x) + (is_tiny ? e : sum.log());
}

// To the nearest whole number, and from a half to the even one. From `whole` on, every number is one.
template <class P>
P nearest(P x) {
  const P whole = constant<P>(1 / std::numeric_limits<LaneOf<P>>::epsilon()), size = packet_abs(x);
  return size < whole ? with_sign_of(x, size + whole - whole) : x;
}

template <class P>
P packet_floor(P x) {
  const P near = nearest(x);
  return near > x ? near - 1 : near;
}

// Equal infinities have no difference, and are taken as 0 apart.
template <class P>
P log_add_exp(P a, P b) {
  return maximum(a, b) + packet_log1p(packet_exp(a == b ? P{} : -packet_abs(a - b)));
}

template <class P>
P hard_sigmoid(P x) {
  return at_most(cheap::relu(x + 3), 6) / 6;
}

using Add = std::remove_const_t<decltype(cheap::add)>;
using Subtract = std::remove_const_t<decltype(cheap::sub)>;
using Multiply = std::remove_const_t<decltype(cheap::mul)>;
using Divide = std::remove_const_t<decltype(cheap::div)>;
constexpr auto weigh = [](auto weight, auto term) { return weighed(weight, term); };
constexpr auto add_mask = []<class P>(P score, P mask) { return mask == -infinity<LaneOf<P>> ? mask : score + mask; };
using Weigh = std::remove_const_t<decltype(weigh)>;
using AddMask = std::remove_const_t<decltype(add_mask)>;
constexpr auto larger_of = [](auto a, auto b) { return maximum(a, b); };
constexpr auto smaller_of = [](auto a, auto b) { return minimum(a, b); };

// A dtype that a function lacks here falls to its row in kernels/families/map_functions.cc.
constexpr MapRow map_rows[] = {
    {},
    floats("neg", cheap::neg),
    floats("abs", [](auto x) { return packet_abs(x); }),
    floats("sign", []<class P>(P x) { return x > 0   ? constant<P>(1)
                                             : x < 0 ? constant<P>(-1)
                                                     : P{}; }),
    floats("relu", cheap::relu),
    floats("square", cheap::square),
    floats("reciprocal", [](auto x) { return 1 / x; }),
    floats("sqrt", [](auto x) { return square_root(x); }),
    floats("rsqrt", [](auto x) { return 1 / square_root(x); }),
    floats("exp", [](auto x) { return packet_exp(x); }),
    floats("log", [](auto x) { return packet_log(x); }),
    floats("expm1", [](auto x) { return x > 40 ? packet_exp(x) : packet_expm1(x); }),
    floats("log1p", [](auto x) { return packet_log1p(x); }),
    each_float(
        "log2", [](auto x) { return in_doubles([](auto d) { return packet_log(d) * std::numbers::log2e; }, x); },
        [](auto x) { return precise::log2(x); }),
    each_float(
        "log10", [](auto x) { return in_doubles([](auto d) { return packet_log(d) * std::numbers::log10e; }, x); },
        [](auto x) { return precise::log10(x); }),
    floats("sin", [](auto x) { return packet_sin(x); }),
    floats("cos", [](auto x) { return packet_cos(x); }),
    each_float(
        "tan", [](auto x) { return packet_sin(x) / packet_cos(x); }, [](auto x) { return precise::tan(x); }),
    each_float(
        "asin", [](auto x) { return in_doubles([](auto d) { return short_asin(d); }, x); },
        [](auto x) { return precise::asin(x); }),
    each_float(
        "acos", [](auto x) { return in_doubles([](auto d) { return short_acos(d); }, x); },
        [](auto x) { return precise::acos(x); }),
    each_float(
        "atan", [](auto x) { return in_doubles([](auto d) { return short_atan(d, constant<decltype(d)>(1)); }, x); },
        [](auto x) { return precise::atan(x); }),
    floats("sinh", [](auto x) { return packet_sinh(x); }),
    floats("cosh", [](auto x) { return packet_cosh(x); }),
    floats("round", [](auto x) { return nearest(x); }),
    floats("floor", [](auto x) { return packet_floor(x); }),
    floats("ceil", [](auto x) { return -packet_floor(-x); }),
    floats("trunc", [](auto x) { return with_sign_of(x, packet_floor(packet_abs(x))); }),
    floats("tanh", [](auto x) { return packet_tanh(x); }),
    floats("sigmoid", [](auto x) { return packet_sigmoid(x); }),
    floats("silu", [](auto x) { return x * packet_sigmoid(x); }),
    floats("gelu_tanh", [](auto x) { return x * packet_sigmoid(gelu_gate(x)); }),
    floats("softplus", [](auto x) { return softplus(x); }),
    floats("softsign", [](auto x) { return x / (1 + packet_abs(x)); }),
    floats("hardsigmoid", [](auto x) { return hard_sigmoid(x); }),
    floats("hardswish", [](auto x) { return x * hard_sigmoid(x); }),
    floats("erf", [](auto x) { return packet_erf(x); }),
    floats("gelu", [](auto x) { return x * PacketNormal(x).cumulative; }),

    floats("add", cheap::add),
    floats("sub", cheap::sub),
    floats("mul", cheap::mul),
    floats("div", cheap::div),
    floats("weigh", weigh),
    floats("add_mask", add_mask),
    floats("maximum", larger_of),
    floats("clamp_min", larger_of),
    floats("minimum", smaller_of),
    floats("clamp_max", smaller_of),
    floats("saturate_min", larger_of),
    floats("saturate_max", smaller_of),
    floats("logaddexp", [](auto a, auto b) { return log_add_exp(a, b); }),
    row("pow", power<float>, power<double>),
    each_float(
        "atan2", [](auto y, auto x) { return in_doubles([](auto a, auto b) { return precise::atan2(a, b); }, y, x); },
        [](auto y, auto x) { return precise::atan2(y, x); }),
    floats("leaky_relu", [](auto x, auto slope) { return x > 0 ? x : x * slope; }),
    floats("elu", [](auto x, auto alpha) { return x > 0 ? x : alpha * packet_expm1(x); }),
    float32_only("eq", [](auto a, auto b) { return a == b; }),
    float32_only("ne", [](auto a, auto b) { return a != b; }),
    float32_only("lt", [](auto a, auto b) { return a < b; }),
    float32_only("le", [](auto a, auto b) { return a <= b; }),
    float32_only("gt", [](auto a, auto b) { return a > b; }),
    float32_only("ge", [](auto a, auto b) { return a >= b; }),
    row("where", where<float>, nullptr),

    floats("relu_backward", cheap::relu_backward),
    floats("tanh_backward", cheap::tanh_backward),
    floats("sigmoid_backward", cheap::sigmoid_backward),
    floats("silu_backward", [](auto dy, auto x) { return dy * gated_slope(x, x); }),
    floats("gelu_tanh_backward",
           []<class P>(P dy, P unbounded) {
             // The slope is 0 or 1 long before ±100, and further out the cube would overflow.
             const P x = with_sign_of(unbounded, at_most(packet_abs(unbounded), 100));
             const P dv = multiply_add(x * x, constant<P>(3 * gelu_cubic), constant<P>(gelu_linear));
             return dy * gated_slope(gelu_gate(x), x * dv);
           }),
    floats("gelu_backward",
           [](auto dy, auto x) {
             const PacketNormal normal(x);
             return dy * multiply_add(x, normal.density, normal.cumulative);
           }),
};

}  // namespace

TOPCELL_DEFINE_WIDE(MapTable, map){map_rows, rows_loop<Add, Subtract, Multiply, Divide, Weigh, AddMask>};

}  // namespace topcell::kernels
