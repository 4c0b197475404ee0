#include <topcell/adapter.h>

#include "tests/support/checked_cell.h"

namespace hosts {

/// Its adapter gives a reference. It is copied before that is declared, as a host's own code would.
struct Array {
  explicit Array(tc::Tensor tensor) : tensor(std::move(tensor)) {}
  Array twin() const { return Array(*this); }

  tc::Tensor tensor;
};

/// Its adapter gives a tensor by value.
struct Shared {
  std::shared_ptr<tc::Tensor> tensor;
};

struct Subclass : tc::Tensor {};

}  // namespace hosts

template <>
struct topcell::Adapter<hosts::Array> {
  static const Tensor& to_tensor(const hosts::Array& host) { return host.tensor; }
  static hosts::Array from_tensor(Tensor tensor) { return hosts::Array(std::move(tensor)); }
};

template <>
struct topcell::Adapter<hosts::Shared> {
  static Tensor to_tensor(const hosts::Shared& host) { return *host.tensor; }
  static hosts::Shared from_tensor(Tensor tensor) { return {std::make_shared<Tensor>(std::move(tensor))}; }
};

template <>
struct topcell::Adapter<hosts::Subclass> {
  static Tensor to_tensor(const hosts::Subclass& host) { return host; }
  static hosts::Subclass from_tensor(Tensor tensor) { return {std::move(tensor)}; }
};

// Outside the library's namespace, as a host is.
namespace {

using tc::Tensor;
using tc::testing::doubles;
using tc::testing::error_of;
using tc::testing::same_bits;

template <class T>
concept ClampsWith = requires(T limit) { tc::clamp(limit, limit); };
static_assert(ClampsWith<hosts::Array> && !ClampsWith<hosts::Shared>);
static_assert(!tc::HostTensor<Tensor> && !tc::HostTensor<int> && !std::is_convertible_v<Tensor, hosts::Array>);

template <class Expected, class Actual>
testing::AssertionResult gives(const Actual& actual, const Tensor& expected) {
  static_assert(std::same_as<Actual, Expected>);
  return same_bits(actual, expected);
}

template <class Host>
class Adapted : public testing::Test {
 protected:
  tc::testing::Draw draw;
  const Tensor a = draw.reals({3, 3}, -9, 9);
  const Tensor b = draw.reals({3, 3}, -9, 9);
  const Tensor c = draw.reals({3}, -9, 9);
};
using Hosts = testing::Types<hosts::Array, hosts::Shared, hosts::Subclass>;
TYPED_TEST_SUITE(Adapted, Hosts);

TYPED_TEST(Adapted, ResultsHaveTheTypeThatTheRulesSay) {
  using Host = TypeParam;
  const Tensor &a = this->a, &b = this->b, &c = this->c;
  const Host x = tc::lift<Host>(a), y = tc::lift<Host>(b);
  EXPECT_TRUE(gives<Host>(tc::matmul(x, y), tc::matmul(a, b)));
  EXPECT_TRUE(gives<Tensor>(tc::matmul(x, b), tc::matmul(a, b)));
  EXPECT_TRUE(gives<Tensor>(tc::matmul(a, y), tc::matmul(a, b)));

  EXPECT_TRUE(gives<Host>(~tc::lift<Host>(a > 0), a <= 0));
  EXPECT_TRUE(gives<Tensor>(~(a > 0), a <= 0));
  EXPECT_TRUE(gives<Host>(tc::abs(x), tc::abs(a)));
  EXPECT_TRUE(gives<Host>(tc::round(x), tc::round(a)));
  EXPECT_TRUE(gives<Host>(tc::round(x, 1), tc::round(a, 1)));

  EXPECT_TRUE(gives<Host>(tc::max(x), tc::max(a)));
  EXPECT_TRUE(gives<Host>(tc::min(x), tc::min(a)));
  EXPECT_TRUE(gives<Host>(tc::sum(x), tc::sum(a)));
  EXPECT_TRUE(gives<Host>(tc::sum(x, {1}, true), tc::sum(a, 1, true)));
  EXPECT_TRUE(gives<Host>(tc::max(x, 1).values, tc::amax(a, 1)));
  EXPECT_TRUE(gives<Host>(tc::min(x, 0, true).indices, tc::argmin(a, 0, true)));

  EXPECT_TRUE(gives<Host>(tc::max(a, y), tc::maximum(a, b)));
  EXPECT_TRUE(gives<Host>(tc::min(x, b, c), tc::minimum(tc::minimum(a, b), c)));
  EXPECT_TRUE(gives<Host>(tc::sum(a, c, y), a + c + b));
  EXPECT_TRUE(gives<Tensor>(tc::max(a, b), tc::maximum(a, b)));
  EXPECT_TRUE(gives<Tensor>(tc::sum(a, b, c), a + b + c));
  EXPECT_TRUE(gives<Host>(tc::max(std::vector{x, y}), tc::maximum(a, b)));
  EXPECT_TRUE(gives<Host>(tc::sum(std::array{x, y, x}), a + b + a));
  EXPECT_TRUE(gives<Tensor>(tc::min(tc::Tensors{x, b}), tc::minimum(a, b)));
}

TYPED_TEST(Adapted, AnyOpTakesItAndIsLifted) {
  using Host = TypeParam;
  const Tensor &a = this->a, &b = this->b, &c = this->c;
  const Host x = tc::lift<Host>(a), y = tc::lift<Host>(b), bias = tc::lift<Host>(c);
  EXPECT_TRUE(gives<Host>(tc::lift<Host>(tc::linear(x, y, bias)), tc::linear(a, b, c)));
  EXPECT_TRUE(gives<Tensor>(tc::where(tc::gt(x, 0), x, y), tc::where(a > 0, a, b)));
  EXPECT_TRUE(gives<Tensor>(a - y, a - b));
  EXPECT_TRUE(gives<Tensor>(tc::cat({x, b}, 1), tc::cat({a, b}, 1)));
  EXPECT_TRUE(gives<Tensor>(a(tc::lift<Host>(c > 0)), a(c > 0)));
  EXPECT_TRUE(gives<Host>(tc::lift<Host>(tc::unbind(x))[2], a(2)));
  EXPECT_TRUE(gives<Host>(tc::lift<Host>(tc::topk(x, 2)).indices, tc::topk(a, 2).indices));
  EXPECT_EQ(Tensor(tc::lift<Host>(tc::ones(2, {.dtype = tc::uint8}))).dtype(), tc::uint8);
  EXPECT_EQ(Tensor(x).id(), a.id());
  EXPECT_EQ(tc::reshape(x, -1).template data<double>(), a.data<double>());
}

TYPED_TEST(Adapted, GradientsFlowThroughItOnACell) {
  using Host = TypeParam;
  const auto loss = [](const auto& x, const auto& w) { return tc::sum(tc::max(tc::abs(tc::matmul(x, w)), x)); };
  const Host weight = tc::lift<Host>(tc::parameter(this->a));
  const tc::Cell cell;
  for (const int64_t rows : {2, 2, 5, 7}) {
    const Host x = tc::lift<Host>(this->draw.reals({rows, 3}));
    tc::Tape tape(cell, x);
    tape.watch(x);
    const tc::Gradients gradients = tape.gradient(loss(x, weight), {x, weight});
    tc::Tape plain;
    plain.watch(x);
    const tc::Gradients expected = plain.gradient(loss(Tensor(x), Tensor(weight)), std::vector{x, weight});
    EXPECT_TRUE(same_bits(gradients[x], expected[0]));
    EXPECT_TRUE(same_bits(gradients[weight], expected[1]));
  }
  EXPECT_EQ(cell.stats().reused, 2);
}

TYPED_TEST(Adapted, AJittedFunctionTakesAndGivesIt) {
  using Host = TypeParam;
  const auto product = tc::jit([](const Host& x, const Host& y) { return tc::matmul(x, y); });
  EXPECT_TRUE(gives<Host>(product(tc::lift<Host>(this->a), tc::lift<Host>(this->b)), tc::matmul(this->a, this->b)));
}

TEST(Adapter, ErrorsNameTheOpThatWasCalled) {
  const hosts::Array x(tc::ones(2)), y(tc::ones(3));
  EXPECT_THAT(error_of([&] { tc::max(x.twin(), y); }), testing::StartsWith("max([float32[2], float32[3]]): "));
  EXPECT_EQ(error_of([] { tc::sum(std::vector<hosts::Array>()); }), "sum([]): needs at least one tensor");
  EXPECT_EQ(doubles(tc::clamp(tc::zeros(2), x)), doubles(x));
}

}  // namespace
