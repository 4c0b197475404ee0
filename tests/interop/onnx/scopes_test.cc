// Branches, loops, sequences and local functions.

#include "tests/interop/onnx/fixture.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class OnnxScopes : public Onnx {
 protected:
  /// Multiplies by `w` if the sum is positive, and else adds a weight that only the branch has.
  static ModelFile branching() {
    return {R"(g (float[n] x) => (float[n] y) {
      total = ReduceSum<keepdims = 0>(x)
      is_positive = Greater(total, zero)
      y = If<then_branch = yes () => (float[n] r) { r = Mul(x, w) },
             else_branch = no () => (float[n] r) <float[1] own = {5.0}> { r = Add(x, own) }>(is_positive)
    })",
            {{"w", full(1, 3.0)}, {"zero", scalar(0.0)}}};
  }

  /// `f0` calls `f1` twice, and so on; the last negates.
  static ModelFile doubling(int levels) {
    ModelFile file{"g (float[1] x) => (float[1] y) { y = own.f0(x) }"};
    for (int i = 0; i <= levels; ++i) {
      const std::string next = "own.f" + std::to_string(i + 1);
      const std::string twice = ("t = " + next).append("(a) b = ").append(next).append("(t)");
      const std::string body = i == levels ? "b = Neg(a)" : twice;
      file.functions.push_back("f" + std::to_string(i) + " (a) => (b) {" + body + "}");
    }
    return file;
  }
};

TEST_F(OnnxScopes, ABranchTrainsWhatItReadsAndWhatItHolds) {
  const Model model = load(branching());
  const Tensor w = tensor_named(model.state(), "w"), own = tensor_named(model.state(), "own");
  CheckedCell cell;
  const auto jitted = jit([&](const Tensor& x) { return model(x); });
  for (const double value : {2.0, -2.0, 4.0, -1.0}) {
    const Tensor x = full(2, value);
    cell.step(x, {w, own}, [&] { return sum(model(x)); });
    EXPECT_EQ(cell.gradients[w].item<double>(), value > 0 ? 2 * value : 0);
    EXPECT_EQ(cell.gradients[own].item<double>(), value > 0 ? 0 : 2);
    EXPECT_TRUE(equal(jitted(x), value > 0 ? x * 3 : x + 5));
  }
  EXPECT_THAT(error_of([&] { model.graph(); }), HasSubstr("a condition must be a constant"));
}

TEST_F(OnnxScopes, AGraphFollowsABranchThatSizesDecide) {
  const Model model = load({R"(g (float[n, 1] x) => (float[n] y) {
    shape = Shape(x)
    width = Gather(shape, one)
    is_one = Equal(width, one)
    is_other = Not(is_one)
    y = If<then_branch = yes () => (float r) { r = Gather(one, seven) },
           else_branch = no () => (float[n] r) { r = Squeeze(x, one) }>(is_other)
  })",
                            {{"one", tensor({1})}, {"seven", scalar(7)}}});
  EXPECT_EQ(model.graph()({ones({4, 1})})[0].shape(), Ints(4));
}

TEST_F(OnnxScopes, ALoopEndsByItsCountOrItsCondition) {
  const Model model = load({R"(g (int64 count, float[1] x) => (float[1] y, float[k, 1] all) {
    y, all = Loop<body = turn (int64 i, bool go, float[1] a) => (bool more, float[1] b, float[1] seen) {
      b = Mul(a, w)
      seen = Identity(b)
      more = Less(b, limit)
    }>(count, yes, x)
  })",
                            {{"w", full(1, 2.0)}, {"limit", scalar(10.0)}, {"yes", scalar(true)}}});
  EXPECT_THAT(doubles(model({scalar(2), ones(1)})[1]), ElementsAre(2, 4));
  EXPECT_EQ(model({scalar(0), ones(1)})[1].shape(), Ints({0, 1}));
  Tape tape;
  const Tensors results = model({scalar(100), ones(1)});
  EXPECT_THAT(doubles(results[1]), ElementsAre(2, 4, 8, 16));
  EXPECT_EQ(tape.gradient(sum(results[0]), model.parameters()[0])[0].item<float>(), 4 * 8);
}

TEST_F(OnnxScopes, AScanHasAxesAndDirections) {
  const Model model = load({R"(g (float[2] start, float[2, 3] x) => (float[2] y, float[2, 3] all) {
    y, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
                  scan_output_directions = [1],
                  body = turn (float[2] a, float[2] next) => (float[2] b, float[2] seen) {
      b = Add(a, next)
      seen = Identity(b)
    }>(start, x)
  })"});
  const Tensors inputs{zeros(2), tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}})};
  EXPECT_THAT(doubles(model(inputs)[1]), ElementsAre(6, 5, 3, 15, 11, 6));
  EXPECT_THAT(doubles(model.graph()(inputs)[0]), ElementsAre(6, 15));
}

TEST_F(OnnxScopes, ChangingASequenceLeavesItsOtherReadersAlone) {
  const Model model = load({R"(g (float[3] x) => (float[k] y, float[3] same, int64 count) {
    pieces = SplitToSequence(x)
    first = SequenceAt(pieces, zero)
    longer = SequenceInsert(pieces, first, back)
    shorter = SequenceErase(longer, zero)
    doubled = SequenceMap<body = each (float[1] a) => (float[1] b) { b = Add(a, a) }>(shorter)
    y = ConcatFromSequence<axis = 0>(doubled)
    same = ConcatFromSequence<axis = 0>(pieces)
    count = SequenceLength(longer)
  })",
                            {{"zero", scalar(0)}, {"back", scalar(-1)}}});
  const Tensors results = model({tensor({1.0, 2.0, 3.0})});
  EXPECT_THAT(doubles(results[0]), ElementsAre(4, 2, 6));
  EXPECT_THAT(doubles(results[1]), ElementsAre(1, 2, 3));
  EXPECT_EQ(results[2].item<int>(), 4);
}

TEST_F(OnnxScopes, NamesFaultsOfBodiesAndSequences) {
  const auto fault = [&](const std::string& nodes) {
    return error_of([&] { load({"g (float[1] x) => (float[1] y) {" + nodes + "}", {{"two", scalar(2)}}})(ones(1)); });
  };
  const std::string body = "y = Loop<body = b (int64 i, bool go, float a) => (bool go, float r) { r = ";
  EXPECT_THAT(fault(body + "Neg(a) }>()"), HasSubstr("it never ends"));
  EXPECT_THAT(fault(body + "Warp(a) }>(two, , x)"), HasSubstr("lacks: Warp"));
  EXPECT_THAT(fault(body + "Neg(z) }>(two, , x)"), HasSubstr("no value named 'z'"));
  EXPECT_THAT(fault(body + "Neg(y) }>(two, , x)"), HasSubstr("a cycle"));
  EXPECT_THAT(fault(body + "Neg(a) }>(two)"), HasSubstr("body needs 2 inputs and 2 outputs, but has 3 and 2"));
  EXPECT_THAT(fault("s = SequenceConstruct(x) y = Neg(s)"), HasSubstr("input 0 must be a tensor, but is a sequence"));
  EXPECT_THAT(fault("s = SequenceConstruct(x) y = SequenceAt(s, two)"), HasSubstr("no position 2 in a sequence of 1"));
  EXPECT_THAT(fault("y = SequenceConstruct(x)"), HasSubstr("output 'y' is no tensor"));
  EXPECT_THAT(fault("o = Optional() y = OptionalGetElement(o)"), HasSubstr("the optional is empty"));
}

TEST_F(OnnxScopes, AFunctionHasItsOwnNamesAndItsCallsAttributes) {
  const Model model =
      load({.text = "g (float[1] x) => (float[1] y) { t = own.leak<slope = 0.5>(x) u = own.outer(t) "
                    "y = Add(t, u) }",
            .functions = {"leak <slope> (a) => (b) { t = LeakyRelu<alpha: float = @slope>(a) b = Neg(t) }",
                          "outer (x) => (y) { t = Neg(x) y = own.leak(t) }"}});
  EXPECT_FLOAT_EQ(model(full(1, -8.0)).item<float>(), 4.04F);
}

TEST_F(OnnxScopes, RefusesFunctionsThatNeverEndOrMultiply) {
  EXPECT_EQ(load(doubling(3))(ones(1)).item<float>(), 1);
  EXPECT_THAT(refusal(doubling(25)), HasSubstr("expand to more than 1048576 nodes"));
  EXPECT_THAT(refusal({.text = doubling(0).text, .functions = {"f0 (a) => (b) { b = own.f0(a) }"}}),
              HasSubstr("or one calls itself"));
}

}  // namespace
}  // namespace topcell::testing
