#include "grad/gradient_graph.h"

#include <topcell/op.h>

#include "dynamic/cell/dynamic_shape.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// One step on `a` and `b`, with every size unknown but for what `specs` declare.
class GeneralStep {
 public:
  GeneralStep(const Ints& a, const Ints& b, Tensor (*forward)(const Tensor&, const Tensor&),
              std::vector<Spec> specs = {})
      : arguments_{parameter(ones(a)), parameter(ones(b))} {
    journal_.open();
    output_ = journal_.find(forward(arguments_[0], arguments_[1]));
    journal_.close();
    const Declaration declaration{share(std::move(specs)), 0};
    shape_ = std::make_unique<DynamicShape>(
        journal_, Widening{.width = Width::general, .declarations = {&declaration, declaration.specs ? 1U : 0U}});
  }

  std::string output_shape() const { return op::to_text(shape_->sizes(journal_.slots()[output_])); }

  int64_t broadcasts_undone() {
    const GradientGraph built(journal_, {{{output_, true}}, {0, 1}}, shape_->emitter(), shape_->sizes());
    return std::ranges::count(built.graph().nodes, std::string_view("sum_to_size"),
                              [](const TypedNode& node) { return node.definition->name; });
  }

 private:
  op::Call call_{"test", Location{}};
  Tensors arguments_;
  Journal journal_{arguments_};
  int32_t output_;
  std::unique_ptr<DynamicShape> shape_;
};

Tensor product(const Tensor& a, const Tensor& b) { return a * b; }

TEST(GradientGraph, AnUndecidedBroadcastIsOneNodeForEachInput) {
  EXPECT_EQ(GeneralStep({2, 3}, {2, 3}, product).broadcasts_undone(), 2);
}

TEST(GradientGraph, ABroadcastThatTheRulesProveAbsentLeavesNoNode) {
  const auto residual = [](const Tensor& a, const Tensor& b) {
    const Tensor hidden = matmul(a, b);
    return hidden * tanh(hidden) + reshape(flatten(hidden), shape_of(hidden));
  };
  EXPECT_EQ(GeneralStep({2, 3}, {3, 4}, residual).broadcasts_undone(), 0);
}

TEST(GradientGraph, ADeclarationProvesABroadcastAbsent) {
  const Symbol rows("rows");
  EXPECT_EQ(GeneralStep({2}, {2}, product, {Spec(float32, {rows}), Spec(float32, {rows})}).broadcasts_undone(), 0);
  const Spec several(float32, {Symbol({.min = 2})});
  EXPECT_EQ(GeneralStep({2}, {2}, product, {several, Spec(float32, {unknown})}).broadcasts_undone(), 1);
}

TEST(DynamicShape, SizesCarriedIntoAReshapeStaySymbolic) {
  const auto regrouped = [](const Tensor& a, const Tensor& b) {
    return reshape(cat({a, b}), cat({unsqueeze(size_of(a, 1), 0), unsqueeze(size_of(a, 0) + size_of(b, 0), 0)}));
  };
  EXPECT_EQ(GeneralStep({2, 3}, {4, 3}, regrouped).output_shape(), "[s1, (s0+s2)]");
  const auto flat = [](const Tensor& a, const Tensor&) { return reshape(a, size_of(a, 0) * size_of(a, 1)); };
  EXPECT_EQ(GeneralStep({2, 3}, {}, flat).output_shape(), "[s0*s1]");
}

TEST(DynamicShape, ASizeThatDependsOnDataIsAFreshSymbol) {
  const auto picked = [](const Tensor& a, const Tensor&) { return masked_select(a, a > 0); };
  EXPECT_THAT(GeneralStep({2}, {}, picked).output_shape(), ::testing::MatchesRegex("\\[s[1-9]\\]"));
}

/// Has a rule for its first input alone.
struct Scaled {
  static constexpr const char* name = "scaled";

  op::TensorType infer(op::Shaped x, op::Unread /*scale*/) const { return {x.dtype, x}; }
  void compute(Tensor& out, const Tensor& x, const Tensor& scale) const {
    *op::mutable_data<float>(out) = x.item<float>() * scale.item<float>();
  }
  void gradient(op::GradBuilder& g, const Tensor& dy, Value x, Value scale) const {
    g.wrt(x, [&] { return dy * scale; });
  }
};

TEST(GradientGraph, AWantedInputWithNoRuleIsAnErrorAndSavesNothing) {
  const Tensor x = parameter(scalar(2.0));
  const Tensor scale = parameter(scalar(3.0));
  for (const bool cache : {false, true}) {
    CheckedCell cell({.cache = cache});
    const auto step = [&](const Tensor& wrt) { cell.step({}, wrt, [&] { return op::call(Scaled{}, x, scale); }); };
    EXPECT_EQ(error_of([&] { step(scale); }), "gradient: scaled has no gradient rule for input 1 of scaled");
    EXPECT_EQ(cell.stats().bytes, 0);
    step(x);
    EXPECT_EQ(cell.gradients[x].item<float>(), 3);
  }
}

}  // namespace
}  // namespace topcell::testing
