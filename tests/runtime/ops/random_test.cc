#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

constexpr int64_t many = 200'001;

double mean_of(const Tensor& x) { return mean(to(x, float64)).item<double>(); }

/// Five standard errors of a mean of `many` numbers with that variance.
double margin(double variance) { return 5 * std::sqrt(variance / many); }

TEST(Random, UniformNumbersHaveTheirMoments) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = rand({many}, {dtype, Generator(1)});
    EXPECT_EQ(x.dtype(), dtype);
    EXPECT_EQ(mean_of((x >= 0) * (x < 1)), 1);
    EXPECT_NEAR(mean_of(x), 0.5, margin(1 / 12.0));
    EXPECT_NEAR(mean_of(x * x), 1 / 3.0, margin(4 / 45.0));
    for (const int lag : {1, 64, 128, 256})
      EXPECT_NEAR(mean_of((x - 0.5) * (roll(x, lag) - 0.5)), 0, margin(1 / 144.0));
  }
}

TEST(Random, NormalNumbersHaveTheirMoments) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = randn({many}, {dtype, Generator(2)});
    EXPECT_NEAR(mean_of(x), 0, margin(1));
    EXPECT_NEAR(mean_of(x * x), 1, margin(2));
    EXPECT_NEAR(mean_of(x * x * x), 0, margin(15));
    EXPECT_NEAR(mean_of(x * x * x * x), 3, margin(96));
    EXPECT_NEAR(mean_of(x < -2), 0.02275, margin(0.0223));
    for (const int lag : {1, 64, 128}) {
      EXPECT_NEAR(mean_of(x * roll(x, lag)), 0, margin(1));
      EXPECT_NEAR(mean_of((x * x - 1) * roll(x * x - 1, lag)), 0, margin(4));
    }
  }
}

TEST(Random, NormalNumbersAreBoxAndMullersOfTheUniformOnes) {
  for (const auto& [dtype, half, tolerance] : {std::tuple(float32, 128, 2e-6), std::tuple(float64, 64, 1e-14)}) {
    const auto u = doubles(rand({2 * half}, {dtype, Generator(3)}));
    const auto x = doubles(randn({2 * half}, {dtype, Generator(3)}));
    for (int i = 0; i < half; ++i) {
      const double radius = std::sqrt(-2 * std::log(1 - u[i]));
      EXPECT_NEAR(std::abs(x[i]), radius * std::sin(M_PI * u[half + i]), tolerance);
      EXPECT_NEAR(std::abs(x[half + i]), radius * std::abs(std::cos(M_PI * u[half + i])), tolerance);
    }
  }
}

TEST(Random, TheBitsArePhiloxs) {
  // The published answer for a key and a counter of zeros.
  const uint32_t words[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  const auto x = doubles(rand({256}, {.generator = Generator(0)}));
  for (int w = 0; w < 4; ++w) EXPECT_EQ(x[w / 2 * 128 + w % 2], (words[w] >> 8) * 0x1p-24);
}

TEST(Random, DiscreteDrawsHaveTheirFrequencies) {
  manual_seed(4);
  const auto frequencies = [](const Tensor& x) { return mean(to(one_hot(x, 4), float64), 0); };
  const double tolerance = margin(0.25);
  EXPECT_TRUE(close_to(frequencies(randint(-1, 3, {many}) + 1), full({4}, 0.25), tolerance));
  EXPECT_NEAR(mean_of(randint(INT64_MIN, INT64_MAX, {many}) < 0), 0.5, tolerance);
  EXPECT_NEAR(mean_of(bernoulli(full({many}, 0.3))), 0.3, tolerance);

  const Tensor weights = tensor({0.0, 1.0, 3.0, 4.0});
  EXPECT_TRUE(close_to(frequencies(multinomial(weights, many, {.replacement = true})), weights / 8, tolerance));
  const Tensor distinct = multinomial(expand(weights, {many, 4}), 3);
  EXPECT_TRUE(close_to(frequencies(distinct(Slice(), 0)), weights / 8, tolerance));
  EXPECT_NEAR(mean_of(distinct(Slice(), 1) == 1), 3 / 8.0 / 5 + 4 / 8.0 / 4, tolerance);
  EXPECT_EQ(mean_of(sum(distinct * distinct, 1) == 14), 1);
}

TEST(Random, EveryPermutationIsAsLikely) {
  manual_seed(5);
  std::map<std::vector<int64_t>, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[randperm(3).to_vector<int64_t>()];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) {
    EXPECT_THAT(order, ::testing::UnorderedElementsAre(0, 1, 2));
    EXPECT_NEAR(count, 1000, 145);
  }
}

TEST(Random, ASeedOrAStateRepeatsTheStream) {
  manual_seed(6);
  const Tensor first = rand({9});
  const Tensor state = default_generator().get_state();
  const Tensor second = rand({9});
  EXPECT_FALSE(same_bits(first, second));

  const Generator own(6);
  EXPECT_TRUE(same_bits(rand({9}, {.generator = own}), first));
  EXPECT_TRUE(same_bits(rand({9}, {.generator = own}), second));
  own.set_state(state);
  EXPECT_TRUE(same_bits(rand({9}, {.generator = own}), second));
  EXPECT_FALSE(same_bits(rand({9}, {.generator = Generator(7)}), first));
  EXPECT_THAT(error_of([&] { own.set_state(zeros({2})); }), HasSubstr("int64[2]"));
}

TEST(Random, ThreadsAndInstructionSetsChangeNoBit) {
  const auto draws = [] {
    manual_seed(8);
    return Tensors{rand({many}), randn({many}), randn({many}, {float64}), randint(0, 9, {many}),
                   dropout(ones({many}), 0.3)};
  };
  const Isa usual_isa = isa();
  const int usual_threads = thread_count();
  const Tensors expected = draws();
  for (const Isa ceiling : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    set_isa(ceiling);
    set_thread_count(ceiling == Isa::avx2 ? 2 : 1);
    const Tensors actual = draws();
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
  }
  set_isa(usual_isa);
  set_thread_count(usual_threads);
}

TEST(Random, ADrawIsAConstantThatMayBeWritten) {
  const Tensor w = parameter(full({3}, 0.5));
  const Tape tape;
  for (const Tensor& drawn : {rand_like(w), bernoulli(w), randperm(3), arange(3), eye(2), linspace(0, 1, 3)}) {
    EXPECT_FALSE(tape.tracks(drawn));
    EXPECT_EQ(error_of([&] { drawn.copy_from(0); }), "no error");
  }
}

TEST(Random, RefusesBadArguments) {
  EXPECT_THAT(error_of([] { rand({2}, {int32}); }), HasSubstr("rand([2]): needs float32 or float64"));
  EXPECT_THAT(error_of([] { randn({-1}); }), HasSubstr("must not be negative"));
  EXPECT_THAT(error_of([] { randint(3, 3, {2}); }), HasSubstr("low must be less than high"));
  EXPECT_THAT(error_of([] { randint(0, 257, {2}, {uint8}); }), HasSubstr("uint8 cannot hold"));
  EXPECT_THAT(error_of([] { randperm(-1); }), HasSubstr("must not be negative"));
  EXPECT_THAT(error_of([] { bernoulli(tensor({0.5, NAN})); }), HasSubstr("must be in [0, 1]"));
  EXPECT_THAT(error_of([] { dropout(ones({2}), 1.5); }), HasSubstr("must be in [0, 1]"));
  EXPECT_THAT(error_of([] { multinomial(tensor({1.0, -1.0}), 1); }), HasSubstr("not negative"));
  EXPECT_THAT(error_of([] { multinomial(tensor({1.0, 0.0}), 2); }), HasSubstr("2 or more positive weights"));
  EXPECT_THAT(error_of([] { multinomial(zeros({0}), 1); }), HasSubstr("1 or more positive weights"));
}

/// The masks of ten steps that each drop out twice.
std::vector<std::vector<double>> masks_of_steps(const Cell* cell) {
  manual_seed(9);
  const Tensor x = parameter(ones({1000}));
  std::vector<std::vector<double>> masks;
  for (int step = 0; step < 10; ++step) {
    Tape tape = cell ? Tape(*cell) : Tape();
    const Tensor first = dropout(x);
    const Tensor second = dropout(x);
    EXPECT_TRUE(same_bits(tape.gradient(sum(first + 3 * second), x)[0], first + 3 * second));
    masks.push_back(doubles(first));
    masks.push_back(doubles(second));
  }
  return masks;
}

TEST(Dropout, EachCallHasItsOwnMaskWithTheCacheOnOrOff) {
  const Cell cell;
  const auto masks = masks_of_steps(&cell);
  EXPECT_EQ(std::set(masks.begin(), masks.end()).size(), 20);
  EXPECT_EQ(cell.stats().reused, 9);
  EXPECT_EQ(masks, masks_of_steps(nullptr));
}

TEST(Dropout, TheRateIsAnOperand) {
  manual_seed(10);
  const Cell cell;
  const Tensor x = parameter(ones({many}));
  for (const double p : {0.2, 0.0, 1.0, 0.75}) {
    Tape tape(cell);
    const Tensor y = dropout(x, p);
    EXPECT_TRUE(same_bits(tape.gradient(sum(y), x)[0], y));
    EXPECT_NEAR(mean_of(y == 0), p, margin(p * (1 - p)));
    EXPECT_EQ(mean_of((y == 0) + (y == 1 / (1 - p))), 1);
  }
  EXPECT_EQ(cell.stats().reused, 3);
  EXPECT_TRUE(same_bits(dropout(x, 0.5, {.training = false}), x));
}

TEST(Dropout, AGraphDrawsAnewAtEachRunAsEagerCodeDoes) {
  const Generator own;
  const auto noisy = [&](const Tensor& x) { return dropout(x) + dropout(x, 0.3, {.generator = own}) * randn({100}); };
  const Tensor x = parameter(ones({100}));
  const auto steps = [&](const auto& function) {
    manual_seed(12);
    own.manual_seed(13);
    const Cell cell;
    Tensors results;
    for (int step = 0; step < 5; ++step) {
      Tape tape(cell);
      const Tensor y = function(x);
      results = join(results, y, tape.gradient(sum(y), x)[0]);
    }
    return stack(results);
  };
  EXPECT_TRUE(same_bits(steps(jit(noisy)), steps(noisy)));
}

}  // namespace
}  // namespace topcell::testing
