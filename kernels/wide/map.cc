#include "kernels/wide/map.h"

#include <tuple>

#include "kernels/wide/packet_doubled.h"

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

  template <class Place>
  Packet<T> at(Place place) const {
    place.at &= moves_;
    return place.load(data_);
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
template <class T, class Place, class Result>
[[gnu::always_inline]] inline void store_result(void* out, Place place, Result result) {
  if constexpr (std::is_same_v<LaneOf<Result>, T>) {
    place.store(static_cast<T*>(out), result);
  } else {
    const Bools<T> bools = resize_lanes<int8_t>(result & 1);
    std::memcpy(static_cast<bool*>(out) + place.at, &bools, place.count);
  }
}

template <class T, class Function>
[[gnu::flatten]] void loop(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  T copies[2][lanes<T>];
  const Operand<T> a(inputs, repeated, 0, copies[0]);
  if constexpr (arity<Function, Packet<T>> == 1) {
    for_packets<T>(count, [=](auto place) { store_result<T>(out, place, Function{}(a.at(place))); });
  } else {
    const Operand<T> b(inputs, repeated, 1, copies[1]);
    for_packets<T>(count, [=](auto place) { store_result<T>(out, place, Function{}(a.at(place), b.at(place))); });
  }
}

template <class T>
[[gnu::flatten]] void where(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  T copies[2][lanes<T>];
  const Operand<T> a(inputs, repeated, 1, copies[0]), b(inputs, repeated, 2, copies[1]);
  const auto* condition = static_cast<const int8_t*>(inputs[0]);
  for_packets<T>(count, [=](auto place) {
    Bools<T> bools = Bools<T>{} + *condition;
    if (!(repeated & 1)) std::memcpy(&bools, condition + place.at, place.count);
    place.store(static_cast<T*>(out), resize_lanes<T>(bools) != 0 ? a.at(place) : b.at(place));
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

// An exponent takes the same formula whether or not it is repeated, and so gives the same bits.
template <class T>
void power(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  const auto *bases = static_cast<const T*>(inputs[0]), *exponents = static_cast<const T*>(inputs[1]);
  if (const MapLoop whole = repeated & 2 ? power_loop(*exponents) : nullptr) return whole(out, inputs, repeated, count);
  for (int64_t i = 0; i < count; ++i) {
    const T base = bases[repeated & 1 ? 0 : i], exponent = exponents[repeated & 2 ? 0 : i];
    const void* const operand = &base;
    T* const result = static_cast<T*>(out) + i;
    if (const MapLoop one = power_loop(exponent)) {
      one(result, &operand, 1, 1);
    } else {
      *result = sizeof(T) == 4 ? __builtin_powf(base, exponent) : __builtin_pow(base, exponent);
    }
  }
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
  const P e = packet_exp(-packet_abs(v)), larger = 1 / (e + 1), smaller = e * larger;
  return multiply_add(x_dv * smaller, larger, v < 0 ? smaller : larger);
}

// Beyond ±40, the 1 or the exponential is lost in the rounding.
template <class P>
P packet_expm1(P x) {
  const SplitExp<P> split(with_sign_of(x, at_most(packet_abs(x), 40)));
  const P scale = power_of_two(split.n);
  return with_sign_of(x, packet_abs(multiply_add(scale, split.excess, scale - 1)));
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
  return (x < 0 ? P{} : x) + packet_log1p(packet_exp(-packet_abs(x)));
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

constexpr auto larger_of = [](auto a, auto b) { return maximum(a, b); };
constexpr auto smaller_of = [](auto a, auto b) { return minimum(a, b); };

// A dtype that a function lacks here falls to its row in kernels/map_functions.cc.
constexpr MapRow map_rows[] = {
    {},
    floats("neg", [](auto x) { return -x; }),
    floats("abs", [](auto x) { return packet_abs(x); }),
    floats("sign", []<class P>(P x) { return x > 0   ? constant<P>(1)
                                             : x < 0 ? constant<P>(-1)
                                                     : P{}; }),
    floats("relu", []<class P>(P x) { return x < 0 ? P{} : x; }),
    floats("square", [](auto x) { return x * x; }),
    floats("reciprocal", [](auto x) { return 1 / x; }),
    floats("sqrt", [](auto x) { return square_root(x); }),
    floats("rsqrt", [](auto x) { return 1 / square_root(x); }),
    floats("exp", [](auto x) { return packet_exp(x); }),
    floats("log", [](auto x) { return packet_log(x); }),
    floats("expm1", [](auto x) { return x > 40 ? packet_exp(x) : packet_expm1(x); }),
    floats("log1p", [](auto x) { return packet_log1p(x); }),
    float32_only("log2",
                 [](auto x) { return in_doubles(x, [](auto d) { return packet_log(d) * std::numbers::log2e; }); }),
    float32_only("sin", [](auto x) { return shifted_sine(x, 0); }),
    float32_only("cos", [](auto x) { return shifted_sine(x, 0.5); }),
    floats("round", [](auto x) { return nearest(x); }),
    floats("floor", [](auto x) { return packet_floor(x); }),
    floats("ceil", [](auto x) { return -packet_floor(-x); }),
    floats("tanh", [](auto x) { return packet_tanh(x); }),
    floats("sigmoid", [](auto x) { return packet_sigmoid(x); }),
    floats("silu", [](auto x) { return x * packet_sigmoid(x); }),
    floats("gelu_tanh", [](auto x) { return x * packet_sigmoid(gelu_gate(x)); }),
    floats("softplus", [](auto x) { return softplus(x); }),
    float32_only("erf", [](auto x) { return packet_erf(x); }),
    float32_only("gelu", [](auto x) { return x * PacketNormal(x).cumulative; }),

    floats("add", [](auto a, auto b) { return a + b; }),
    floats("sub", [](auto a, auto b) { return a - b; }),
    floats("mul", [](auto a, auto b) { return a * b; }),
    floats("div", [](auto a, auto b) { return a / b; }),
    floats("maximum", larger_of),
    floats("clamp_min", larger_of),
    floats("minimum", smaller_of),
    floats("clamp_max", smaller_of),
    row("pow", power<float>, power<double>),
    floats("leaky_relu", [](auto x, auto slope) { return x > 0 ? x : x * slope; }),
    floats("elu", [](auto x, auto alpha) { return x > 0 ? x : alpha * packet_expm1(x); }),
    float32_only("eq", [](auto a, auto b) { return a == b; }),
    float32_only("ne", [](auto a, auto b) { return a != b; }),
    float32_only("lt", [](auto a, auto b) { return a < b; }),
    float32_only("le", [](auto a, auto b) { return a <= b; }),
    float32_only("gt", [](auto a, auto b) { return a > b; }),
    float32_only("ge", [](auto a, auto b) { return a >= b; }),
    row("where", where<float>, nullptr),

    floats("relu_backward", []<class P>(P dy, P y) { return y <= 0 ? P{} : dy; }),
    floats("tanh_backward", []<class P>(P dy, P y) { return dy * multiply_add(-y, y, constant<P>(1)); }),
    floats("sigmoid_backward", [](auto dy, auto y) { return dy * ((1 - y) * y); }),
    floats("silu_backward", [](auto dy, auto x) { return dy * gated_slope(x, x); }),
    floats("gelu_tanh_backward",
           []<class P>(P dy, P x) {
             const P dv = multiply_add(x * x, constant<P>(3 * gelu_cubic), constant<P>(gelu_linear));
             return dy * gated_slope(gelu_gate(x), x * dv);
           }),
    float32_only("gelu_backward",
                 [](auto dy, auto x) {
                   const PacketNormal normal(x);
                   return dy * multiply_add(x, normal.density, normal.cumulative);
                 }),
};

}  // namespace

TOPCELL_DEFINE_WIDE(MapTable, map){map_rows};

}  // namespace topcell::kernels
