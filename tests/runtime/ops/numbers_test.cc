#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

using X = const Tensor&;
using UnaryFunction = std::function<Tensor(X)>;

Tensor reals(const std::vector<double>& values) { return tensor(values); }

::testing::AssertionResult holds(X actual, const std::vector<double>& expected) {
  return close_to(flatten(actual), reals(expected));
}

UnaryFunction derivative(const UnaryFunction& function) {
  return [function](X x) {
    Tape tape;
    tape.watch(x);
    return tape.gradient(sum(function(x)), x, {.differentiable = true})[0];
  };
}

Tensor slopes(const UnaryFunction& function, const std::vector<double>& at) { return derivative(function)(reals(at)); }

auto refusal(const std::string& op, const std::string& rule) { return AllOf(StartsWith(op + "("), HasSubstr(rule)); }

TEST(Numbers, ALongFloat32MeanLosesNothing) { EXPECT_TRUE(holds(mean(ones({20'000'000, 2}), 0), {1, 1})); }

TEST(Numbers, NormsAndDeviationsOfZeroHaveZeroGradients) {
  for (const double ord : {2.0, 1.0, 0.0, 0.5, 3.0, -1.0, inf}) {
    EXPECT_TRUE(holds(slopes([&](X x) { return vector_norm(x, ord); }, {0, 0}), {0, 0})) << ord;
  }
  EXPECT_TRUE(holds(slopes([](X x) { return stddev(x); }, {3, 3}), {0, 0}));
}

TEST(Numbers, AProductOverNothingClearsReusedMemory) {
  const Tensor left = zeros({3, 0});
  const Tensor right = zeros({0, 2});
  full({3, 2}, nan);
  EXPECT_TRUE(same_bits(matmul(left, right), zeros({3, 2})));
}

TEST(Numbers, IntegerDivisionNeverRaisesASignal) {
  for (const DType dtype : {uint8, int32, int64}) {
    const Tensor x = tensor({4, 0}, {dtype});
    EXPECT_THAT(error_of([&] { floor_divide(1, x); }), refusal("floor_divide", "division by zero"));
    EXPECT_THAT(error_of([&] { x % 0; }), refusal("remainder", "division by zero"));
    EXPECT_TRUE(holds(x / 0, {inf, nan}));
  }
  for (const Tensor& lowest : {scalar(INT32_MIN, {int32}), scalar(INT64_MIN)}) {
    EXPECT_TRUE(same_bits(floor_divide(lowest, -1), lowest));
    EXPECT_TRUE(holds(lowest % -1, {0}));
  }
}

TEST(Numbers, NanCastToAnIntegerIsZero) {
  for (const DType dtype : {uint8, int32, int64}) EXPECT_TRUE(holds(to(reals({nan, 2.7}), dtype), {0, 2}));
}

TEST(Promotion, NumbersAndZeroDimensionalTensorsCountOnlyByTheirKind) {
  const auto list = [](DType dtype) { return ones(2, {dtype}); };
  const auto one = [](DType dtype) { return scalar(1, {dtype}); };
  const std::pair<Tensor, DType> cases[] = {
      {list(uint8) + list(int32), int32},
      {list(int64) + list(float32), float32},
      {list(float32) * list(float64), float64},
      {list(uint8) + 1, uint8},
      {list(boolean) + 1, int64},
      {list(boolean) + true, boolean},
      {list(int32) * 0.5, float32},
      {list(float32) + one(float64), float32},
      {list(int32) + one(int64), int32},
      {list(int32) + one(float64), float64},
      {one(int32) + one(int64), int64},
      {list(int64) / list(int64), float32},
      {list(float64) < 1, boolean},
      {where(list(boolean), list(int32), 0.5), float32},
      {sum(list(boolean)), int64},
      {prod(list(uint8)), int64},
      {cumsum(list(int32), 0), int64},
      {exp(list(int64)), float32},
      {floor(list(int32)), int32},
      {square(list(boolean)), int64},
      {clamp(list(int32), 0.5), float32},
      {masked_fill(list(int32), list(boolean), 0.5), int32},
      {all(list(uint8)), uint8},
      {any(list(float32)), boolean},
      {logsumexp(list(int32)), float32},
      {cat({list(int32), list(float64)}), float64},
  };
  for (const auto& entry : cases) EXPECT_EQ(entry.first.dtype(), entry.second) << "case " << &entry - cases;
}

TEST(Operators, TakeANumberOnEitherSideAndRebind) {
  const Tensor x = tensor({5, -3});
  EXPECT_TRUE(holds(stack({x % 3, 7 % x, 6 & x, x | 2, 1 ^ x, ~x}), {2, 0, 2, -2, 4, 4, 7, -1, 4, -4, -6, 2}));
  Tensor y = x;
  y %= 4;
  y |= 6;
  y &= 5;
  y ^= 1;
  EXPECT_TRUE(holds(y, {4, 4}));
  EXPECT_TRUE(holds(x, {5, -3}));
}

TEST(Refusals, NameTheOpAndTheRule) {
  const Tensor flags = ones(2, {boolean});
  const Tensor whole = ones(2, {int32});
  const Tensor x = ones({2, 3});
  const Tensor none = ones({0, 3});
  const std::tuple<const char*, const char*, std::function<void()>> cases[] = {
      {"add", "float32[2, 3], int32[2]", [&] { x + whole; }},
      {"sub", "bool", [&] { flags - true; }},
      {"sub", "bool", [&] { whole - flags; }},
      {"neg", "bool", [&] { -flags; }},
      {"relu", "complex64", [&] { relu(to(x, complex64)); }},
      {"where", "must be bool", [&] { where(whole, 1, 2); }},
      {"where", "does not fit in uint8", [&] { where(flags, to(whole, uint8), 256); }},
      {"mean", "int32", [&] { mean(whole); }},
      {"sum", "more than once", [&] { sum(x, {0, -2}); }},
      {"reshape", "6", [&] { reshape(x, 5); }},
      {"select", "out of range", [&] { select(x, 0, 2); }},
      {"matmul", "3 and 2", [&] { matmul(x, x); }},
      {"bitwise_and", "float32", [&] { x & 1; }},
      {"pow", "negative", [&] { pow(whole, -1); }},
      {"clamp", "limit", [&] { clamp(x, {}); }},
      {"clamp", "does not fit in int32", [&] { clamp(whole, 0, INT64_MAX); }},
      {"masked_fill", "does not fit in int32", [&] { masked_fill(whole, flags, -inf); }},
      {"masked_fill", "0-d", [&] { masked_fill(whole, flags, whole); }},
      {"gelu", "int32", [&] { gelu(whole); }},
      {"cross_entropy", "class indices must be int64", [&] { cross_entropy(x, ones(2)); }},
      {"std", "int32", [&] { stddev(whole); }},
      {"amax", "no elements", [&] { amax(none, 0); }},
      {"min", "no elements", [&] { min(none); }},
      {"argmax", "of 0 elements", [&] { argmax(none, 0); }},
      {"topk", "4 of 3", [&] { topk(x, 4); }},
      {"topk", "-1 of 3", [&] { topk(x, -1); }},
      {"sort", "out of range", [&] { sort(x, 2); }},
  };
  for (const auto& [op, rule, call] : cases) EXPECT_THAT(error_of(call), refusal(op, rule));
}

template <class Second>
concept MaxTakes = requires(Tensor x, Second second) { max(x, second); };
static_assert(MaxTakes<int> && !MaxTakes<double> && !MaxTakes<Tensor>);

TEST(Corners, HavePyTorchsGradients) {
  EXPECT_TRUE(holds(slopes(abs, {-1, 0, 1}), {-1, 0, 1}));
  EXPECT_TRUE(holds(slopes(relu, {-1, 0, 1, nan}), {0, 0, 1, 1}));
  EXPECT_TRUE(holds(slopes([](X x) { return leaky_relu(x, 0.25); }, {0}), {0.25}));
  EXPECT_TRUE(holds(slopes([](X x) { return maximum(x, 1); }, {0, 1, 2, nan}), {0, 0.5, 1, 1}));
  EXPECT_TRUE(holds(slopes([](X x) { return clamp(x, 0, 1); }, {-1, 0, 1, 2, nan}), {0, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(slopes([](X low) { return clamp(reals({0}), low, 2); }, {0, 1, 2, 3}), {0, 1, 0, 0}));
  EXPECT_TRUE(holds(slopes([](X x) { return amax(x); }, {2, 1, 2}), {0.5, 0, 0.5}));
  EXPECT_TRUE(holds(slopes([](X x) { return amax(x); }, {nan, 1}), {nan, nan}));
  EXPECT_TRUE(holds(slopes([](X x) { return max(x); }, {nan, 1, nan}), {0.5, 0, 0.5}));
  EXPECT_TRUE(holds(slopes([](X x) { return max(x, 0).values; }, {2, 1, 2}), {1, 0, 0}));
  EXPECT_TRUE(holds(slopes([](X x) { return prod(x); }, {2, 0, 3}), {0, 6, 0}));
  EXPECT_TRUE(holds(slopes([](X x) { return logsumexp(x); }, {-inf, 1000}), {0, 1}));
  EXPECT_TRUE(holds(slopes([](X x) { return softplus(x); }, {-1000, 0, 1000}), {0, 0.5, 1}));
  EXPECT_TRUE(holds(slopes([](X x) { return pow(0, x); }, {0, 2}), {0, 0}));
}

TEST(Corners, APolynomialHasEveryDerivativeAtZero) {
  UnaryFunction function = [](X x) { return pow(x, 2.0); };
  for (const double expected : {0, 2, 0, 0}) {
    function = derivative(function);
    EXPECT_TRUE(holds(function(reals({0})), {expected}));
  }
}

TEST(CustomGradient, ReadsTheElementsOfASubstitute) {
  const Tensor a = parameter(reals({1})), b = parameter(reals({2}));
  const Substitution swapped({a, b}, {b, a});
  const auto forward = [](const Tensors& x) -> Tensors { return {tensor(x[0].to_vector<double>()), x[0] * 1}; };
  const Tensors y = custom_gradient(a, forward, [](const BackwardArguments& from) -> Tensors { return from.seeds[0]; });
  EXPECT_TRUE(holds(cat(y), {2, 2}));
}

TEST(Pow, GivesTheSameBitsForANumberAndForATensorOfIt) {
  const Tensor x = Draw().reals(100, 0, 9, float32);
  for (const double exponent : {2.0, 1.0, 3.0, -1.0, 0.5, -0.5, 0.0, 1.7}) {
    EXPECT_TRUE(same_bits(pow(x, exponent), pow(x, full_like(x, exponent)))) << exponent;
    EXPECT_TRUE(
        close_to(pow(x, exponent), tabulate(100, [&](const Ints& i) { return std::pow(at(x, i), exponent); }), 1e-6));
  }
}

TEST(Order, IsStableAndPutsNanLast) {
  const Tensor x = reals({0.0, nan, -0.0, inf, -1, -nan, -inf, -1});
  EXPECT_TRUE(holds(argsort(x), {6, 4, 7, 0, 2, 3, 1, 5}));
  EXPECT_TRUE(holds(argsort(x, 0, {.descending = true}), {1, 5, 3, 0, 2, 4, 7, 6}));
  EXPECT_TRUE(holds(argsort(tensor({INT64_MAX, INT64_MAX - 1, INT64_MIN})), {2, 1, 0}));
  const auto [values, indices] = min(x, 0);
  EXPECT_TRUE(holds(values, {nan}));
  EXPECT_TRUE(holds(indices, {1}));
}

TEST(Order, TopkIsTheStartOfASort) {
  const Tensor x = Draw().integers({40, 500}, 100);
  for (const int k : {0, 3, 200, 500}) {
    EXPECT_TRUE(same_bits(topk(x, k, 1, {.largest = false}).indices, narrow(argsort(x), 1, 0, k))) << k;
  }
}

TEST(Predicates, CompareShapesTolerancesAndNan) {
  const Tensor x = reals({1, inf});
  EXPECT_TRUE(equal(x, clone(x)));
  EXPECT_FALSE(equal(x, unsqueeze(x, 0)));
  EXPECT_FALSE(equal(x, x + 1e-6));
  EXPECT_TRUE(allclose(x, x + 1e-6));
  EXPECT_FALSE(allclose(x, x + 1e-6, {.rtol = 0}));
  EXPECT_FALSE(allclose(reals({1, 1}), x));
  EXPECT_FALSE(allclose(x - x, x - x));
  EXPECT_TRUE(allclose(x - x, x - x, {.equal_nan = true}));
}

}  // namespace
}  // namespace topcell::testing
