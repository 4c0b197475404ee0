#include <topcell/op.h>

#include "checks.h"

namespace {

TEST(KeptTransforms, MapsAndDifferentiates) {
  const auto loss = [](const tc::Tensor& w, const tc::Tensor& x) { return tc::sum(w * w * x); };
  const std::vector<std::optional<int64_t>> dims{tc::unmapped, 0};
  const tc::VmapOptions options{.in_dims = dims, .out_dims = 0, .randomness = tc::Randomness::different};
  EXPECT_TRUE(holds(tc::vmap(tc::grad(loss), options)(reals({3}), reals({1, 2})), {6, 12}));
  const tc::VmapOptions same{tc::MappedDims{tc::unmapped, 0}, tc::MappedDims(), tc::Randomness::same};
  const tc::Vmapped<std::remove_const_t<decltype(loss)>> mapped(loss, same, tc::Location::here());
  EXPECT_TRUE(holds(mapped(reals({3}), reals({1, 2})), {9, 18}));
  EXPECT_TRUE(holds(tc::jacfwd(loss)(reals({3}), reals({2})), {12}));
  EXPECT_TRUE(holds(tc::hessian(loss)(reals({3}), reals({2})), {4}));
  EXPECT_EQ(tc::vmap([](const tc::Tensor&) { return tc::ones({}); }, {.out_dims = tc::unmapped})(reals({1})).rank(), 0);
  EXPECT_TRUE(holds(tc::jacrev(loss)(reals({3}), reals({2})), {12}));
}

TEST(KeptTransforms, StacksAnEnsemble) {
  std::vector<tc::nn::BatchNorm1d> members;
  members.emplace_back(1);
  members.emplace_back(1);
  const tc::nn::StackedState state = tc::nn::stack_state(members);
  EXPECT_EQ(tc::nn::stack_state({&members[0], &members[1]}).buffers.size(), members[0].buffers().size());
  const auto member = [&](const tc::Tensors& tensors) {
    return tc::nn::call_with(members[0], tensors, tc::ones({2, 1}));
  };
  EXPECT_TRUE(holds(tc::vmap(member)(tc::join(state.parameters, state.buffers)), {0, 0, 0, 0}));
  EXPECT_TRUE(holds(state.buffers[0], {0.1, 0.1}));
}

/// 2 x
struct Doubled {
  static constexpr const char* name = "doubled";
  static constexpr std::array linear_in{tc::op::input(0)};

  tc::Tensor produce(const tc::op::TensorType& /*type*/, const tc::Tensor& x) const {
    const tc::Pause pause;
    return 2 * x;
  }
  void gradient(tc::op::GradBuilder& g, const tc::Tensor& dy, tc::op::Value x) const { g.give(x, 2 * dy); }
  tc::op::Batched batch(const tc::op::Batch& b) const {
    EXPECT_TRUE(b.size() == 1 && b.is_mapped(0) && b.rank(0) == b.result_rank() && b.count().item<int>() == 2);
    if (b.rank(0) > 1) return {};
    if (b.rank(0) == 1) return tc::Tensors(2 * b[0]);
    return tc::op::call(*this, b.stacked(0));
  }
};

TEST(KeptTransforms, TakeTheRulesOfAnOwnOp) {
  const auto doubled = [](const tc::Tensor& x) { return tc::op::call(Doubled{}, x); };
  for (const tc::Ints& shape : {tc::Ints{2}, {2, 1}, {2, 1, 1}}) {
    EXPECT_TRUE(holds(tc::vmap(doubled)(tc::ones(shape)), {2, 2}));
  }
  EXPECT_TRUE(holds(tc::jvp(doubled, reals({1}), reals({5})).product, {10}));
}

}  // namespace
