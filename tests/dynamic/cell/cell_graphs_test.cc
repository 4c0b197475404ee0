#include <topcell/custom_gradient.h>
#include <topcell/jit.h>

#include "tests/support/graph_texts.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class CellGraphsTest : public ::testing::Test {
 protected:
  Tensor step(const Tensor& x, const std::function<Tensor(const Tensor&)>& activation) {
    Tape tape(cell_, x);
    return tape.gradient(sum(activation(x * w_)), w_)[0];
  }

  static Tensor squash(const Tensor& x) { return tanh(x); }

  Cell cell_;
  Draw draw_;
  Tensor w_ = parameter(draw_.reals(3));
};

TEST_F(CellGraphsTest, TheForwardGraphIsTheStep) {
  EXPECT_TRUE(graphs_of(cell_).empty());
  step(draw_.reals({2, 3}), squash);
  step(draw_.reals({4, 3}), squash);
  const std::vector<CellGraphs> graphs = graphs_of(cell_);
  ASSERT_EQ(graphs.size(), 1);
  EXPECT_EQ(printed(graphs[0].forward), R"(
func @forward(%argument0: float64[s0, 3], %parameter1: float64[3]) {
  %v2: float64[s0, 3] = prim.mul(%argument0, %parameter1)
  %v3: float64[s0, 3] = prim.tanh(%v2)
  %v4: float64[] = prim.sum(%v3, dims=[0, 1])
  return %v4
}
)");
}

TEST_F(CellGraphsTest, TheGradientGraphRunsFromItsText) {
  const Tensor x = draw_.reals({2, 3});
  const Tensor expected = step(x, squash);
  EXPECT_THAT(printed(graphs_of(cell_)[0].gradient), Not(HasSubstr("@fused")));
  const std::string on_request = printed(graphs_of(cell_, {.optimize = true})[0].gradient);
  EXPECT_THAT(on_request, HasSubstr("@fused"));
  EXPECT_THAT(on_request, HasSubstr("func @gradient(%v3: float64[2, 3], %argument0: float64[2, 3])"));
  EXPECT_TRUE(same_bits(parsed(on_request)({tanh(x * w_), x})[0], expected));
  step(x, squash);
  EXPECT_EQ(printed(graphs_of(cell_)[0].gradient), on_request);
}

TEST_F(CellGraphsTest, EachPathPrintsAndParsesEvenWithClosures) {
  const Tensor x = draw_.reals({2, 3});
  step(x, squash);
  step(x, [](const Tensor& y) { return hook(y, [](const Tensor& gradient) { return gradient; }); });
  step(x, [](const Tensor& y) {
    return custom_gradient(
        y, [](const Tensors& in) { return in; }, [](const BackwardArguments& a) { return a.seeds; })[0];
  });
  const auto jitted = jit(squash);
  step(x, std::cref(jitted));
  const std::vector<CellGraphs> graphs = graphs_of(cell_, {.optimize = true});
  ASSERT_EQ(graphs.size(), 4);
  EXPECT_TRUE(same_bits(graphs[3].forward({x, w_})[0], sum(tanh(x * w_))));
  for (size_t i = 0; i < 3; ++i) {
    for (const FuncGraph& graph : {graphs[i].forward, graphs[i].gradient}) {
      EXPECT_EQ(printed(parsed(printed(graph))), printed(graph));
      EXPECT_THAT(error_of([&] { parsed(printed(graph)).infer(); }), HasSubstr("neither run nor inferred"));
    }
  }
  EXPECT_THAT(printed(graphs[0].gradient), HasSubstr("prim.jit_backward(opaque, "));
}

}  // namespace
}  // namespace topcell::testing
