#include <gmock/gmock.h>
#include <topcell/error.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <numbers>

#include "kernels/layout/map.h"
#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

using Real = long double;
using testing::ElementsAre;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (T x : std::vector<T>{0,
                            Limits::denorm_min(),
                            Limits::min() / 3,
                            Limits::min(),
                            1e-20,
                            0.5,
                            1,
                            1.5,
                            2,
                            2.5,
                            3,
                            9,
                            88.7,
                            88.8,
                            89.4,
                            103,
                            709.7,
                            709.8,
                            710.4,
                            745,
                            1e10,
                            Limits::max(),
                            Limits::infinity()}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

// Every pair of special values, then numbers near 1, spread evenly, and of every magnitude.
template <class T>
std::array<std::vector<T>, 2> operands() {
  std::array<std::vector<T>, 2> result;
  for (T a : special_values<T>()) {
    for (T b : special_values<T>()) result[0].push_back(a), result[1].push_back(b);
  }
  std::mt19937_64 engine(1);
  std::uniform_real_distribution<T> uniform(-1, 1);
  for (auto& values : result) {
    for (int i = 0; i < 400; ++i) {
      const T any_size = std::ldexp(uniform(engine), uniform(engine) * std::numeric_limits<T>::max_exponent);
      values.insert(values.end(), {uniform(engine) * 2, uniform(engine) * 15, uniform(engine) * 110, any_size});
    }
  }
  return result;
}

template <class Out, class T>
std::vector<Out> run(std::string_view name, const std::vector<T>& a, const std::vector<T>& b = {}) {
  std::vector<Out> out(a.size());
  const void* inputs[] = {a.data(), b.data()};
  map_loop(find_map(name), dtype_of<T>)(out.data(), inputs, 0, a.size());
  return out;
}

Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real cumulative(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }
Real density(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<Real>); }
Real gate_scale() { return 2 * std::sqrt(2 / std::numbers::pi_v<Real>); }
Real gate_argument(Real x) { return gate_scale() * (x + 0.044715L * x * x * x); }
Real gated_slope(Real v, Real x_dv) { return sigmoid(v) * (1 + x_dv * sigmoid(-v)); }
Real floor_remainder(Real a, Real b) {
  const Real r = std::fmod(a, b);
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

struct MapCase {
  std::string_view name;
  double ulps;
  Real (*reference)(Real a, Real b);
  // What the error is relative to, where a formula cancels or magnifies its argument's rounding.
  Real (*scale)(Real a, Real b, Real result) = [](Real, Real, Real result) { return std::abs(result); };
  // Beyond this, the formula overflows on the way, in PyTorch too.
  Real largest_operand = INFINITY;
};

Real of_dy(Real dy, Real, Real) { return std::abs(dy); }
// A factor that is denormal has lost digits before x multiplies it.
Real of_gated(Real, Real, Real result) { return std::max<Real>(std::abs(result), 1e-36); }

const MapCase map_cases[] = {
    {"neg", 0, [](Real x, Real) { return -x; }},
    {"abs", 0, [](Real x, Real) { return std::abs(x); }},
    {"sign", 0, [](Real x, Real) -> Real { return x > 0   ? 1
                                                  : x < 0 ? -1
                                                          : 0; }},
    {"relu", 0, [](Real x, Real) { return x < 0 ? 0 : x; }},
    {"square", 1, [](Real x, Real) { return x * x; }},
    {"reciprocal", 1, [](Real x, Real) { return 1 / x; }},
    {"sqrt", 1, [](Real x, Real) { return std::sqrt(x); }},
    {"rsqrt", 2, [](Real x, Real) { return 1 / std::sqrt(x); }},
    {"exp", 1, [](Real x, Real) { return std::exp(x); }},
    {"expm1", 2, [](Real x, Real) { return std::expm1(x); }},
    {"log", 2, [](Real x, Real) { return std::log(x); }},
    {"log1p", 2, [](Real x, Real) { return std::log1p(x); }},
    {"log2", 2, [](Real x, Real) { return std::log2(x); }},
    {"log10", 2, [](Real x, Real) { return std::log10(x); }},
    {"asinh", 2, [](Real x, Real) { return std::asinh(x); }},
    {"acosh", 2, [](Real x, Real) { return std::acosh(x); }},
    {"atanh", 2, [](Real x, Real) { return std::atanh(x); }},
    {"hypot", 1, [](Real a, Real b) { return std::hypot(a, b); }},
    {"fmod", 0, [](Real a, Real b) { return std::fmod(a, b); }},
    {"trunc", 0, [](Real x, Real) { return std::trunc(x); }},
    {"softsign", 1, [](Real x, Real) { return x / (1 + std::abs(x)); }},
    {"sin", 2, [](Real x, Real) { return std::sin(x); }},
    {"cos", 2, [](Real x, Real) { return std::cos(x); }},
    {"tan", 2, [](Real x, Real) { return std::tan(x); }},
    {"asin", 2, [](Real x, Real) { return std::asin(x); }},
    {"acos", 2, [](Real x, Real) { return std::acos(x); }},
    {"atan", 2, [](Real x, Real) { return std::atan(x); }},
    {"sinh", 2, [](Real x, Real) { return std::sinh(x); }},
    {"cosh", 2, [](Real x, Real) { return std::cosh(x); }},
    {"tanh", 3, [](Real x, Real) { return std::tanh(x); }},
    {"erf", 3, [](Real x, Real) { return std::erf(x); }},
    {"sigmoid", 3, [](Real x, Real) { return sigmoid(x); }},
    {"silu", 4, [](Real x, Real) { return x * sigmoid(x); }, of_gated},
    {"gelu", 5, [](Real x, Real) { return x * cumulative(x); },
     [](Real x, Real, Real result) {
       return of_gated(x, 0, result) * (x < 0 ? 1 + std::min<Real>(x * x, 1600) / 4 : 1);
     }},
    {"gelu_tanh", 4, [](Real x, Real) { return x * sigmoid(gate_argument(x)); },
     [](Real x, Real, Real result) {
       return of_gated(x, 0, result) * (1 + std::clamp<Real>(-gate_argument(x), 0, 800));
     }},
    {"softplus", 4, [](Real x, Real) { return (x < 0 ? 0 : x) + std::log1p(std::exp(-std::abs(x))); }},
    {"elu", 3, [](Real x, Real alpha) { return x > 0 ? x : alpha * std::expm1(x); }},
    {"leaky_relu", 1, [](Real x, Real slope) { return x > 0 ? x : slope * x; }},
    {"floor", 0, [](Real x, Real) { return std::floor(x); }},
    {"ceil", 0, [](Real x, Real) { return std::ceil(x); }},
    {"round", 0, [](Real x, Real) { return std::rint(x); }},
    {"add", 1, [](Real a, Real b) { return a + b; }},
    {"sub", 1, [](Real a, Real b) { return a - b; }},
    {"mul", 1, [](Real a, Real b) { return a * b; }},
    {"weigh", 1, [](Real a, Real b) { return a == 0 ? 0 : a * b; }},
    {"add_mask", 1, [](Real a, Real b) { return std::isinf(b) && b < 0 ? b : a + b; }},
    {"div", 1, [](Real a, Real b) { return a / b; }},
    {"pow", 1, [](Real a, Real b) { return std::pow(a, b); }},
    {"atan2", 2, [](Real a, Real b) { return std::atan2(a, b); }},
    {"maximum", 0, [](Real a, Real b) { return std::isnan(a) || a > b ? a : b; }},
    {"minimum", 0, [](Real a, Real b) { return std::isnan(a) || a < b ? a : b; }},
    {"remainder", 1, floor_remainder},
    {"relu_backward", 0, [](Real dy, Real y) { return y <= 0 ? 0 : dy; }},
    {"tanh_backward", 2, [](Real dy, Real y) { return dy * (1 - y * y); },
     [](Real dy, Real y, Real) { return std::abs(dy) * (1 + y * y); }, 1e10},
    {"sigmoid_backward", 2, [](Real dy, Real y) { return dy * (1 - y) * y; }, of_gated, 1e10},
    {"silu_backward", 3, [](Real dy, Real x) { return dy * gated_slope(x, x); }, of_dy, 1e11},
    {"gelu_backward", 3, [](Real dy, Real x) { return dy * (cumulative(x) + x * density(x)); }, of_dy, 1e11},
    {"gelu_tanh_backward", 3,
     [](Real dy, Real x) { return dy * gated_slope(gate_argument(x), x * gate_scale() * (1 + 3 * 0.044715L * x * x)); },
     of_dy, 1e11},
};

template <class T>
void expect_as_reference(const MapCase& c) {
  using Limits = std::numeric_limits<T>;
  static const auto both = operands<T>();
  const auto& [a, b] = both;
  std::vector<Real> exact(a.size());
  std::ranges::transform(a, b, exact.begin(), c.reference);
  for_each_isa([&] {
    const std::vector<T> out = run<T>(c.name, a, b);
    for (size_t i = 0; i < a.size(); ++i) {
      if (std::max(std::abs(a[i]), std::abs(b[i])) > c.largest_operand) continue;
      const T want = static_cast<T>(exact[i]), got = out[i];
      const Real scale = c.scale(a[i], b[i], exact[i]);
      const bool near = std::abs(got - exact[i]) <= c.ulps * (scale * Limits::epsilon() + Limits::denorm_min());
      const bool same_zero = exact[i] != 0 || c.name.ends_with("backward") || std::signbit(got) == std::signbit(want);
      const bool right = std::isnan(want) ? std::isnan(got) : std::isinf(want) ? got == want : near && same_zero;
      if (!right)
        FAIL() << std::setprecision(17) << c.name << "(" << a[i] << ", " << b[i] << ") is " << got << ", not " << want
               << ", in " << sizeof(T) << " bytes";
    }
  });
}

TEST(MapFunctions, FloatsMatchLibm) {
  for (const MapCase& c : map_cases) {
    expect_as_reference<float>(c);
    expect_as_reference<double>(c);
  }
}

TEST(MapFunctions, WholePowersAndTheirLogarithmsAreExact) {
  const std::vector<double> counts{0, 1, 4, 7, 15, 22}, tens{1, 10, 1e4, 1e7, 1e15, 1e22};
  for_each_isa([&] {
    EXPECT_EQ(run<double>("pow", std::vector(6, 10.0), counts), tens);
    EXPECT_EQ(run<double>("log10", tens), counts);
    EXPECT_THAT(run<double>("log2", std::vector{0x1p-1070, 0.125, 1.0, 0x1p1000}), ElementsAre(-1070, -3, 0, 1000));
  });
}

// Each short window is a tail, at its own alignment; the long run had the same elements in its body.
template <class T>
void expect_same_bits_anywhere(std::string_view name) {
  static const auto both = operands<T>();
  const auto& [a, b] = both;
  const std::vector<T> whole = run<T>(name, a, b);
  const auto same = [](T x, T y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  };
  const MapLoop loop = map_loop(find_map(name), dtype_of<T>);
  for (size_t at = 0, count = 1; at + count <= a.size(); at += count, count = count % 19 + 1) {
    std::array<T, 20> out;
    out.fill(7);
    const void* inputs[] = {&a[at], &b[at]};
    loop(out.data(), inputs, 0, count);
    ASSERT_TRUE(std::equal(&out[0], &out[count], &whole[at], same)) << name << " at " << at;
    loop(out.data(), inputs, 3, count);
    ASSERT_TRUE(same(out[count - 1], whole[at])) << name << " repeated at " << at;
    ASSERT_EQ(out[count], 7) << name << " wrote past its end";
  }
}

TEST(MapFunctions, BitsDoNotDependOnPlace) {
  for_each_isa([] {
    for (const MapCase& c : map_cases) {
      expect_same_bits_anywhere<float>(c.name);
      expect_same_bits_anywhere<double>(c.name);
    }
  });
}

TEST(MapFunctions, GeluKeepsItsDigitsInTheTail) {
  std::vector<float> x;
  for (const double number : random_numbers(5000, 1)) x.push_back(6.4 * number - 6.4);
  for_each_isa([&] {
    const auto y = run<float>("gelu", x);
    for (size_t i = 0; i < x.size(); ++i) ASSERT_NEAR(y[i] / (x[i] * cumulative(x[i])), 1, 5 * 0x1p-23) << x[i];
  });
}

template <class T>
void expect_accurate_quarter_turns(double tolerance) {
  std::vector<T> x;
  for (int64_t quarter = 1; quarter < 2'000'000; quarter += 1 + quarter / 500)
    x.push_back(quarter * std::numbers::pi / 2);
  const auto sines = run<T>("sin", x), cosines = run<T>("cos", x);
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_NEAR(sines[i] / std::sin(Real(x[i])), 1, tolerance) << x[i];
    ASSERT_NEAR(cosines[i] / std::cos(Real(x[i])), 1, tolerance) << x[i];
    ASSERT_LE(std::max(std::abs(sines[i]), std::abs(cosines[i])), 1) << x[i];
  }
}

TEST(MapFunctions, SinesKeepTheirDigitsAtTheirZeros) {
  for_each_isa([] {
    expect_accurate_quarter_turns<float>(0x1p-23);
    expect_accurate_quarter_turns<double>(0x1p-51);
    EXPECT_THAT(run<float>("cos", std::vector{0.0F, -0.0F, 1e-9F}), ElementsAre(1, 1, 1));
    EXPECT_THAT(run<double>("cos", std::vector{0.0, -0.0, 1e-20}), ElementsAre(1, 1, 1));
    EXPECT_THAT(run<float>("log2", std::vector{0x1p-140F, 0.125F, 1.0F, 0x1p100F}), ElementsAre(-140, -3, 0, 100));
  });
}

TEST(MapFunctions, LimitsAreExact) {
  const std::vector<float> x = {-INFINITY, -200, 200, INFINITY};
  for_each_isa([&] {
    EXPECT_THAT(run<float>("exp", x), ElementsAre(0, 0, INFINITY, INFINITY));
    EXPECT_THAT(run<float>("sigmoid", x), ElementsAre(0, 0, 1, 1));
    EXPECT_THAT(run<float>("tanh", x), ElementsAre(-1, -1, 1, 1));
    EXPECT_THAT(run<float>("erf", x), ElementsAre(-1, -1, 1, 1));
  });
}

template <class T>
void expect_predicates(const std::vector<T>& a, const std::vector<T>& b) {
  const std::pair<std::string_view, bool (*)(Real, Real)> predicates[] = {
      {"eq", [](Real x, Real y) { return x == y; }},
      {"ne", [](Real x, Real y) { return x != y; }},
      {"lt", [](Real x, Real y) { return x < y; }},
      {"le", [](Real x, Real y) { return x <= y; }},
      {"gt", [](Real x, Real y) { return x > y; }},
      {"ge", [](Real x, Real y) { return x >= y; }},
      {"isnan", [](Real x, Real) { return std::isnan(x); }},
      {"isinf", [](Real x, Real) { return std::isinf(x); }},
      {"isfinite", [](Real x, Real) { return std::isfinite(x); }}};
  for (const auto& [name, reference] : predicates) {
    std::vector<uint8_t> expected(a.size());
    std::ranges::transform(a, b, expected.begin(), reference);
    EXPECT_EQ(run<uint8_t>(name, a, b), expected) << name;
  }
}

TEST(MapFunctions, PredicatesGiveBools) {
  for_each_isa([] {
    expect_predicates(operands<float>()[0], operands<float>()[1]);
    expect_predicates(operands<double>()[0], operands<double>()[1]);
  });
  expect_predicates<int64_t>({INT64_MIN, 3, INT64_MAX}, {0, 3, INT64_MAX - 1});
  expect_predicates<uint8_t>({0, 3, 255}, {200, 3, 1});
}

TEST(MapFunctions, WhereRepeatsAnyOperand) {
  for_each_isa([] {
    for (const DType dtype : {float32, float64}) {
      const Numbers a = random_numbers(37, 1), b = random_numbers(37, 2);
      std::array<bool, 37> condition;
      std::ranges::transform(random_numbers(37, 3), condition.begin(), [](double x) { return x < 0; });
      for (unsigned repeated = 0; repeated < 8; ++repeated) {
        FloatArray left(dtype, {37}, a), right(dtype, {37}, b), out(dtype, {37});
        const void* inputs[] = {condition.data(), left.data(), right.data()};
        map_loop(find_map("where"), dtype)(out.data(), inputs, repeated, 37);
        Numbers expected;
        for (int i = 0; i < 37; ++i)
          expected.push_back(condition[repeated & 1 ? 0 : i] ? a[repeated & 2 ? 0 : i] : b[repeated & 4 ? 0 : i]);
        EXPECT_EQ(out.values(), expected);
      }
    }
  });
}

template <class T>
void expect_integer_rules() {
  constexpr T low = std::numeric_limits<T>::min(), high = std::numeric_limits<T>::max();
  const auto of = run<T, T>;
  const std::vector<T> a = {7, -7, 7, -7, 6, 5, low}, b = {2, 2, -2, -2, -3, 0, -1};
  EXPECT_THAT(of("floor_divide", a, b), ElementsAre(3, -4, -4, 3, -2, 0, low));
  EXPECT_THAT(of("remainder", a, b), ElementsAre(1, 1, -1, -1, 0, 0, 0));
  EXPECT_THAT(of("pow", {3, -2, 0, 2, 1, -1, -1, 0, 2}, {4, 3, 0, -1, -5, -3, -2, -1, 64}),
              ElementsAre(81, -8, 1, 0, 1, -1, 1, 0, 0));
  EXPECT_THAT(of("add", {high, 2}, {1, 3}), ElementsAre(low, 5));
  EXPECT_THAT(of("sub", {low, 2}, {1, 3}), ElementsAre(high, -1));
  EXPECT_THAT(of("mul", {high, -2}, {2, 3}), ElementsAre(-2, -6));
  EXPECT_THAT(of("maximum", {low, 4}, {1, 3}), ElementsAre(1, 4));
  EXPECT_THAT(of("minimum", {low, 4}, {1, 3}), ElementsAre(low, 3));
  EXPECT_THAT(of("bitwise_and", {12}, {10}), ElementsAre(8));
  EXPECT_THAT(of("bitwise_or", {12}, {10}), ElementsAre(14));
  EXPECT_THAT(of("bitwise_xor", {12}, {10}), ElementsAre(6));
  EXPECT_THAT(of("fmod", a, b), ElementsAre(1, -1, 1, -1, 0, 0, 0));
  constexpr T bits = 8 * sizeof(T);
  EXPECT_THAT(of("bitwise_left_shift", {-1, 1, 1, 1}, {3, bits - 1, bits, -1}), ElementsAre(-8, low, 0, 0));
  EXPECT_THAT(of("bitwise_right_shift", {-5, 5, -5, 5, -5}, {1, bits, bits, -1, -1}), ElementsAre(-3, 0, -1, 0, -1));
  const std::vector<T> x = {low, -3, 0, high};
  EXPECT_THAT(of("neg", x, {}), ElementsAre(low, 3, 0, -high));
  EXPECT_THAT(of("abs", x, {}), ElementsAre(low, 3, 0, high));
  EXPECT_THAT(of("sign", x, {}), ElementsAre(-1, -1, 0, 1));
  EXPECT_THAT(of("relu", x, {}), ElementsAre(0, 0, 0, high));
  EXPECT_THAT(of("square", x, {}), ElementsAre(0, 9, 0, 1));
  EXPECT_THAT(of("bitwise_not", x, {}), ElementsAre(high, 2, -1, low));
  for (const char* name : {"floor", "ceil", "round"}) EXPECT_EQ(of(name, x, {}), x);
}

TEST(MapFunctions, IntegersWrapAndNeverTrap) {
  expect_integer_rules<int32_t>();
  expect_integer_rules<int64_t>();
  EXPECT_THAT((run<uint8_t, uint8_t>("floor_divide", {255, 7}, {255, 255})), ElementsAre(1, 0));
}

TEST(MapFunctions, FloatsDivideDownwards) {
  const auto quotients = run<double, double>("floor_divide", {7.5, -7.5, 1, -1, 1, 1, -0.0, -1, INFINITY, 0},
                                             {2, 2, 0.1, INFINITY, 0, -0.0, 3, -3, 2, 0});
  EXPECT_TRUE(same_bits({quotients.begin(), quotients.end() - 2}, {3, -4, 9, -1, INFINITY, -INFINITY, -0.0, 0}));
  EXPECT_TRUE(std::isnan(quotients[8]) && std::isnan(quotients[9]));
}

TEST(MapFunctions, BoolArithmeticIsLogic) {
  const auto table = [](std::string_view name) {
    const bool a[] = {false, false, true, true}, b[] = {false, true, false, true};
    const void* inputs[] = {a, b};
    std::vector<uint8_t> out(4);
    map_loop(find_map(name), boolean)(out.data(), inputs, 0, 4);
    return out;
  };
  for (const char* name : {"add", "maximum", "bitwise_or"}) EXPECT_THAT(table(name), ElementsAre(0, 1, 1, 1));
  for (const char* name : {"mul", "minimum", "bitwise_and"}) EXPECT_THAT(table(name), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(table("bitwise_xor"), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(table("bitwise_not"), ElementsAre(1, 1, 0, 0));
}

TEST(MapFunctions, SaysWhatItLacks) {
  EXPECT_EQ(map_loop(find_map("exp"), int32), nullptr);
  EXPECT_EQ(map_loop(find_map("add"), float16), nullptr);
  EXPECT_EQ(map_loop(find_map("sub"), boolean), nullptr);
  EXPECT_THROW(find_map("frobnicate"), Error);
}

}  // namespace
}  // namespace topcell::kernels
