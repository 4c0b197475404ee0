#include <topcell/op.h>
#include <topcell/op/dependence.h>

#include "checks.h"

namespace {

namespace op = topcell::op;

/// `factor * x`, with one attribute of each kind.
struct Scale {
  static constexpr const char* name = "scale";
  static constexpr std::array keeps{op::nothing};

  double factor = 1;
  bool flag = false;
  int small = 0;
  int64_t large = 0;
  tc::DType dtype = tc::float32;
  op::DimSet dims = {};
  std::array<int, 2> list = {};

  void attributes(op::Fields& f) {
    f("factor", factor)("flag", flag)("small", small)("large", large)("dtype", dtype)("dims", dims)("list", list);
  }
  void compute(tc::Tensor& out, const tc::Tensor& x) const {
    for (int64_t i = 0; i < x.numel(); ++i)
      op::mutable_data<float>(out)[i] = static_cast<float>(factor) * x.data<float>()[i];
  }
  void gradient(op::GradBuilder& g, const tc::Tensor& dy, op::Value x) const {
    EXPECT_TRUE(x.dtype() == tc::float32 && x.rank() == 1 && !g.is_recorded());
    g.wrt(x, [&] { return op::call(*this, tc::reshape(dy, tc::shape_of(x))); });
  }
};

/// [m, k] x [k, n] -> [m, n]
struct Product {
  static constexpr const char* name = "product";
  static constexpr std::array keeps{op::input(1), op::input(0)};

  op::TensorType infer(op::Shaped a, op::Shaped b) const {
    op::require_floating(a.dtype);
    op::require_same(a.dtype, b.dtype, "the operands");
    op::require(a.rank() == 2, "needs a matrix, not {}", op::to_text(a));
    op::require_same(a[-1], b[0], "inner sizes");
    return {.dtype = a.dtype, .shape = {a[0], b[1]}};
  }
  tc::Tensor produce(const op::TensorType& /*type*/, const tc::Tensor& a, const tc::Tensor& b) const {
    const tc::Pause pause;
    return tc::matmul(a, b);
  }
  void gradient(op::GradBuilder& g, const tc::Tensor& dy, op::Value a, op::Value b) const {
    if (g.wants(a)) g.give(a, tc::matmul(dy, tc::transpose(b)));
    if (g.wants(b)) g.give_product(b, a.operator const tc::Tensor&(), dy);
  }
};

/// The exponential of each of two 0-d inputs.
struct Exponentials {
  static constexpr const char* name = "exponentials";
  static constexpr std::array keeps{op::result, op::everything};
  static_assert(op::result & op::later_results);
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = false;
  static constexpr bool has_effect = false;

  int result_count() const { return 2; }
  void infer(std::span<op::TensorType> types, const op::ShapedList& inputs) const {
    if (inputs.size() != 2) op::fail("takes 2 inputs, not {}", inputs.size());
    types[0] = {inputs[0].dtype, inputs[0]};
    types[1] = {inputs[1].dtype, inputs.from(1)[0]};
  }
  void compute(std::span<tc::Tensor> out, op::Inputs inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i)
      *op::mutable_data<float>(out[i]) = std::exp(*inputs.from(i)[0].data<float>());
  }
  void gradient(op::GradBuilder& g) const {
    for (int i = 0; i < g.input_count(); ++i) {
      g.is_reached(i) ? g.give(g.input(i), g.seed(i) * g.result(i)) : g.leave_unreached(g.input(i));
    }
  }
};

/// The elements of an `int64` vector, backwards. The second input is ignored.
struct Reversed {
  static constexpr const char* name = "reversed";
  static constexpr bool differentiable = false;

  op::TensorType infer(op::Values sizes, op::Unread /*ignored*/) const { return {tc::int64, {sizes.count()}}; }
  void values(op::SizeVector& out, const op::ValuesList& inputs) const {
    for (int64_t i = 1; i <= inputs[0].count() && inputs.size() == 2; ++i) out.push_back(inputs[0][-i]);
  }
  void compute(tc::Tensor& out, const tc::Tensor& sizes, const tc::Tensor& /*ignored*/) const {
    std::reverse_copy(sizes.data<int64_t>(), sizes.data<int64_t>() + sizes.numel(), op::mutable_data<int64_t>(out));
  }
};

tc::Tensor product(tc::Input a, const tc::Tensor& b) {
  const op::Call scope("product", a, b);
  return op::call(Product{}, *a, b);
}

TEST(KeptOwnOps, AreCachedAndDifferentiated) {
  const tc::Tensor w = tc::parameter(tc::ones({2, 1}));
  auto step = tc::value_and_grad(
      [&](const tc::Tensor& x) { return tc::sum(op::call(Scale{.factor = 3}, product(x, w).flatten())); }, w);
  EXPECT_TRUE(holds(step(counting({2, 2})).gradients[w], {6, 12}));
  EXPECT_TRUE(holds(step(counting({3, 2})).gradients[w], {18, 27}));
  EXPECT_TRUE(holds(step(counting({1, 2})).gradients[w], {0, 3}));
  EXPECT_EQ(step.cell().stats().reused, 1);
}

TEST(KeptOwnOps, HaveListsAndValues) {
  const tc::Tensors both{tc::parameter(tc::scalar(0.0)), tc::parameter(tc::scalar(1.0))};
  tc::Tape tape;
  const tc::Gradients g = tape.gradient(op::call(Exponentials{}, both)[1], both);
  EXPECT_FALSE(g.reached(0));
  EXPECT_TRUE(holds(g[1], {std::exp(1)}));

  const auto turned =
      tc::jit([](const tc::Tensor& x) { return tc::reshape(x, op::call(Reversed{}, tc::shape_of(x), x)); });
  EXPECT_THAT(turned(tc::ones({2, 3})).shape(), ElementsAre(3, 2));
}

TEST(KeptOwnOps, Messages) {
  const tc::Tensor x = tc::ones({2, 3});
  EXPECT_THAT(refusal([&] { product(x, x); }), testing::AllOf(HasSubstr("product"), HasSubstr("inner sizes")));
  const op::TransparentCall layer("layer", tc::Location::here(), x);
  EXPECT_THAT(refusal([] { op::fail("{} is wrong", tc::Ints{4}); }),
              testing::AllOf(HasSubstr("layer"), HasSubstr("[4] is wrong")));
}

TEST(KeptOwnOps, Sizes) {
  const op::Size seven = 7;
  const op::Shape results{seven + 1,
                          seven * 2 - 4,
                          op::floor_div(-seven, 2),
                          op::ceil_div(seven, 2),
                          op::remainder_of(seven, 4),
                          op::least(seven, 2),
                          op::greatest(seven, 2),
                          op::broadcast(seven, 1)};
  EXPECT_EQ(op::to_text(results), "[8, 10, -4, 4, 3, 2, 7, 7]");
  const op::Condition all = op::same(seven, 7) && seven < 8 && seven <= 7 && (seven > 7 || !(seven >= 8));
  EXPECT_EQ(op::to_text(op::choose(all, 1, op::from_data)), "1");
}

TEST(KeptOwnOps, Shapes) {
  const int64_t numbers[] = {2, 1, 4};
  const op::SizeList list(numbers, 3);
  op::SizeVector sizes;
  list.part(1, 3).append_to(sizes);
  op::Shape shape;
  shape.push_back(list.product());
  shape.append(op::SizeList(sizes));
  shape[1] = shape.rank();
  EXPECT_EQ(op::to_text(shape.list()), "[8, 3, 4]");
  EXPECT_EQ(op::to_text(op::broadcast(list, op::Shape{3, 1}.operator op::SizeList())), "[2, 3, 4]");
  EXPECT_THROW(op::require_same(list, shape, "shapes"), tc::Error);
  EXPECT_THROW(op::require_broadcasts(list, shape, "shapes"), tc::Error);

  EXPECT_TRUE(op::DimSet::of({-1}, 3).has(op::wrap_dim(-1, 3)) && op::DimSet::all(2).bits == 3);
  EXPECT_EQ(op::dependence("reshape", 1), op::Dependence::value);
  EXPECT_THAT(op::dependence("mean", "input"),
              testing::AllOf(op::Dependence::shape, testing::Ne(op::Dependence::none)));
}

}  // namespace
