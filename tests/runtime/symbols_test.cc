#include <gmock/gmock.h>
#include <topcell/op/dependence.h>

#include "dynamic/widening/shape_program.h"
#include "runtime/graph/tracer.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using detail::SizeOp;
using op::Size;
using op::to_text;

template <class T>
concept Comparable = requires(T a) { a == a; };
static_assert(!Comparable<Size> && !std::is_constructible_v<int64_t, Size> &&
              !std::is_constructible_v<bool, op::Condition>);

class Symbols : public ::testing::Test {
 protected:
  SizeEmitter emitter_;
  const Size a_ = emitter_.leaf(0);
  const Size b_ = emitter_.leaf(1);
};

TEST_F(Symbols, ConstantsFoldAndEqualExpressionsAreShared) {
  EXPECT_EQ(to_text((a_ + 2) * 3 - a_ - 6), "2*s0");
  EXPECT_EQ(to_text(a_ + b_ - b_), "s0");
  EXPECT_EQ(to_text(a_ - a_), "0");
  EXPECT_EQ(to_text(floor_div(a_ * b_ * 6, b_ * 2)), "3*s0");
  EXPECT_EQ(to_text(ceil_div(a_ * 4 + 1, 2)), "(2*s0+1)");
  EXPECT_TRUE(emitter_.proves_same(a_ * (b_ * 2), b_ * 2 * a_));
  EXPECT_TRUE(emitter_.proves_same(a_ + b_ + 1, b_ + 1 + a_));
  EXPECT_FALSE(emitter_.proves_same(a_ - b_, b_ - a_));
}

TEST_F(Symbols, RangesAndDivisorsDecideConditions) {
  const Size size = emitter_.leaf(2, {.min = 5, .max = 21, .divisor = 4, .remainder = 1});
  EXPECT_EQ(to_text(remainder_of(size, 2)), "1");
  EXPECT_EQ(to_text(same(size, 8).bit), "0");
  EXPECT_EQ(to_text((size > 4 && size < 22).bit), "1");
  EXPECT_EQ(to_text(least(size, 3)), "3");
  EXPECT_EQ(to_text(greatest(a_, a_ + 1)), "(s0+1)");
  EXPECT_EQ(to_text(choose(a_ < 0, b_, 7)), "7");
  EXPECT_EQ(to_text(choose(a_ < b_, a_, 7)), "((s0 < s1) ? s0 : 7)");
}

TEST_F(Symbols, BroadcastsFoldOnlyWhereProven) {
  EXPECT_EQ(to_text(broadcast(a_, 1)), "s0");
  EXPECT_EQ(to_text(broadcast(a_, 3)), "3");
  EXPECT_EQ(to_text(broadcast(a_, 0)), "0");
  EXPECT_EQ(to_text(broadcast(broadcast(a_, b_), a_)), "broadcast(s0, s1)");
  EXPECT_THAT(error_of([&] { broadcast(a_ * 2, b_ * 2 + 3); }), ::testing::HasSubstr("must match"));
}

TEST_F(Symbols, ARequiredEqualityIsLearntOnlyFromOpsThatRan) {
  emitter_.learns = false;
  require_same(a_, b_, "sizes");
  EXPECT_FALSE(emitter_.proves_same(a_, b_));
  emitter_.learns = true;
  require_same(a_, b_, "sizes");
  EXPECT_EQ(to_text(a_ + b_), "2*s0");
}

TEST_F(Symbols, AShapeProgramFindsTheFirstSizeThatBreaksIt) {
  const Size even = emitter_.leaf(2, {.min = 2, .max = 8, .divisor = 2});
  const Size sizes[] = {a_, b_, even, 3, a_ * b_, broadcast(a_, b_)};
  const ShapeProgram program(emitter_, sizes);
  const auto breach = [&](const std::vector<int64_t>& real) { return program.first_breach(real); };
  EXPECT_EQ(breach({1, 5, 8, 3, 5, 5}), std::nullopt);
  EXPECT_EQ(breach({1, 5, 10, 3, 5, 5}), 2);
  EXPECT_EQ(breach({1, 5, 7, 3, 5, 5}), 2);
  EXPECT_EQ(breach({1, 5, 8, 4, 5, 5}), 3);
  EXPECT_EQ(breach({1, 5, 8, 3, 6, 1}), 4);
  EXPECT_EQ(breach({0, 1, 8, 3, 0, 1}), 5);
}

TEST_F(Symbols, SizesStaySymbolicThroughSelectCatAndArithmetic) {
  Tracer tracer(emitter_);
  const Tensor x = tracer.parameter({{float32, {a_, b_, 6}}});
  const Tensor shape = shape_of(x);
  const auto type = [&](const Tensor& tensor) { return to_text(tracer.type_of(tensor)); };
  EXPECT_EQ(type(reshape(x, {select(shape, 0, 1) * 2, select(shape, 0, 0), 3})), "float32[2*s1, s0, 3]");
  EXPECT_EQ(type(reshape(x, cat({slice(shape, 0, 0, 2), tensor({2, -1})}))), "float32[s0, s1, 2, 3]");
  EXPECT_EQ(type(reshape(x, {size_of(x, {0, 1}), 6})), "float32[s0*s1, 6]");
  EXPECT_EQ(type(slice(x, 1)), "float32[s0, s1, 6]");
}

TEST(Dependence, IsAskedByName) {
  using enum op::Dependence;
  EXPECT_EQ(op::dependence("reshape", 0), shape);
  EXPECT_EQ(op::dependence("reshape", 1), value);
  EXPECT_EQ(op::dependence("cat", 40), shape);
  EXPECT_EQ(op::dependence("hook", 0), none);
  EXPECT_EQ(error_of([] { op::dependence("reshape", 2); }), "dependence(reshape, 2): the op takes 2 inputs");
  EXPECT_EQ(error_of([] { op::dependence("nothing", 0); }), "dependence(nothing, 0): no primitive has this name");
}

/// Random expressions, each beside the number that it stands for. The emitter is told nothing false of them.
class Expressions {
 public:
  explicit Expressions(uint64_t seed) : draw_(seed) {
    for (int64_t source = 0; source < 3; ++source) {
      const int64_t number = leaves_.emplace_back(below(7));
      const int64_t divisor = 1 + below(2) * below(4);
      const SymbolOptions options{number * below(2), below(2) ? INT64_MAX : number + below(3), divisor,
                                  number % divisor};
      known_.emplace_back(emitter_.leaf(source, options), number);
    }
  }

  void add_one() {
    const auto [a, x] = pick();
    const auto [b, y] = pick();
    if (std::abs(x) > 1000 || std::abs(y) > 1000) return;
    const auto quotient = static_cast<double>(x) / static_cast<double>(y);
    const int64_t op = below(12);
    if (op == 0) known_.emplace_back(a + b, x + y);
    if (op == 1) known_.emplace_back(a - b, x - y);
    if (op == 2 || op == 3) known_.emplace_back(a * b, x * y);
    if (op == 4 && y != 0) known_.emplace_back(floor_div(a, b), std::floor(quotient));
    if (op == 5 && y != 0) known_.emplace_back(ceil_div(a, b), std::ceil(quotient));
    if (op == 6) known_.emplace_back(least(a, b), std::min(x, y));
    if (op == 7) known_.emplace_back(greatest(a, b), std::max(x, y));
    if (op == 8 && (x == y || x == 1 || y == 1)) known_.emplace_back(broadcast(a, b), x == 1 ? y : x);
    if (op == 9) known_.emplace_back((same(a, b) || a > b * 2).bit, x == y || x > y * 2);
    if (op == 10) known_.emplace_back(choose(a < b, a * 2, b - 1), x < y ? x * 2 : y - 1);
    if (op == 11 && x == y) require_same(a, b, "sizes");
  }

  void check() const {
    for (const auto& [size, number] : known_) {
      const auto [base, scale, offset] = emitter_.linear(size);
      ASSERT_EQ(value_of(size), number) << to_text(size);
      ASSERT_EQ(value_of(base) * scale + offset, number) << to_text(size);
      ASSERT_TRUE(emitter_.range(size).min <= number && number <= emitter_.range(size).max) << to_text(size);
    }
  }

 private:
  int64_t below(size_t count) { return static_cast<int64_t>(draw_.bits() % count); }

  std::pair<Size, int64_t> pick() {
    const int64_t number = below(9) - 3;
    return below(4) == 0 ? std::pair(Size(number), number) : known_[below(known_.size())];
  }

  int64_t value_of(Size size) const { return size.emitter() ? ShapeProgram::value_of(size, leaves_) : size.raw(); }

  Draw draw_;
  SizeEmitter emitter_;
  std::vector<int64_t> leaves_;
  std::vector<std::pair<Size, int64_t>> known_;
};

TEST(RandomSymbols, FoldsRangesAndShapeProgramsAgreeWithIntegers) {
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    Expressions expressions(seed);
    for (int i = 0; i < 30; ++i) expressions.add_one();
    ASSERT_NO_FATAL_FAILURE(expressions.check()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace topcell::testing
