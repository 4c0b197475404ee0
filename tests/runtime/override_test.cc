#include <topcell/graph.h>

#include <list>
#include <map>
#include <thread>

#include "runtime/dispatch/op_table.h"
#include "tests/support/checked_cell.h"

#include <topcell/adapter.h>

namespace topcell::testing {
namespace {

using Counts = std::map<std::string, int>;

/// Overrides every op with one that counts its calls.
class Census {
 public:
  Census() {
    for (const OpEntry& entry : op_table().ops) {
      overrides_.emplace_back(entry.name, [this](const OpCall& call) {
        ++counts_[std::string(call.name())];
        return call.original();
      });
    }
  }
  Counts take() { return std::exchange(counts_, {}); }

 private:
  Counts counts_;
  std::list<OpOverride> overrides_;
};

OpOverride::Function times(double factor) {
  return [factor](const OpCall& call) { return call.original()[0] * factor; };
}

double relu_of_one() { return relu(scalar(1.0)).item<double>(); }

TEST(OpOverride, ReachesEveryOpOfTheTable) {
  for (const OpEntry& entry : op_table().ops) {
    OpProbe probe{.parameters = std::vector<ParameterUse>(entry.parameter_names().size()), .blank = ones(1)};
    const OpOverride scope(entry.name, [](const OpCall& call) -> Tensors { throw Error(std::string(call.name())); });
    EXPECT_EQ(error_of([&] { entry.function(Arguments(entry, probe)); }), entry.name);
  }
}

TEST(OpOverride, ReachesEachWayToWriteAnOp) {
  const Tensor x = ones({2, 1});
  const Tensor rows = zeros(1, {int64});
  Census census;
  const Tensors results{-x + 1,
                        x.sum(),
                        max(x),
                        max(x, 0).values,
                        max(x, x),
                        round(x),
                        round(x, 1),
                        squeeze(x),
                        x.squeeze(1),
                        embedding(rows, x),
                        split(x, 1)[0],
                        split(x, {1, 1})[0],
                        reshape(x, {size_of(x), 1}),
                        embedding(rows, x, 0)};
  const Counts expected{{"add", 1},   {"embedding", 2}, {"max", 2},   {"maximum", 1}, {"neg", 1}, {"reshape", 1},
                        {"round", 2}, {"size_of", 1},   {"split", 2}, {"squeeze", 2}, {"sum", 1}};
  EXPECT_EQ(census.take(), expected);
}

TEST(OpOverride, LastsForItsScopeAndItsThread) {
  {
    const OpOverride tripled("relu", times(3));
    EXPECT_EQ(relu_of_one(), 3);
    std::thread([] { EXPECT_EQ(relu_of_one(), 1); }).join();
  }
  EXPECT_EQ(relu_of_one(), 1);
}

TEST(OpOverride, NestsAndEndsInAnyOrder) {
  std::optional<OpOverride> outer(std::in_place, "relu", times(3));
  {
    const OpOverride inner("relu", [](const OpCall& call) { return relu(call.tensor("input")) + 1; });
    const OpOverride later("mul", [](const OpCall&) -> Tensors { throw Error("an earlier override sees this one"); });
    EXPECT_EQ(relu_of_one(), 4);
    outer.reset();
    EXPECT_EQ(relu_of_one(), 2);
  }
  EXPECT_EQ(relu_of_one(), 1);
}

TEST(OpOverride, MayEndInsideAnOverrideOrAHook) {
  std::optional<OpOverride> earlier(std::in_place, "relu", times(3)), once;
  once.emplace("relu", [&](const OpCall& call) {
    once.reset();
    return call.original()[0] + 1;
  });
  EXPECT_EQ(relu_of_one(), 4);
  EXPECT_EQ(relu_of_one(), 3);

  const Tensor w = parameter(scalar(1.0));
  Tape tape;
  const Tensor loss = hook(relu(w), [&](const Tensor& gradient) {
    earlier.reset();
    return gradient;
  });
  EXPECT_EQ(tape.gradient(loss, w)[w].item<double>(), 3);
  EXPECT_EQ(relu_of_one(), 1);
}

TEST(OpOverride, ReadsAndChangesArgumentsByName) {
  Draw draw;
  const Tensor x = draw.reals({1, 2, 5}), weight = draw.reals({3, 2, 3});
  const Tensor expected = conv1d(x, -weight, {}, {.stride = 2, .padding = 1});
  const OpOverride convolution("conv1d", [](const OpCall& call) {
    EXPECT_EQ(call.parameters().at(2), "bias");
    EXPECT_TRUE(!call.has("bias") && call.is_tensor("weight") && !call.is_tensor("groups"));
    EXPECT_EQ(call.ints("stride"), Ints(2));
    EXPECT_EQ(call.number("groups").as<int>(), 1);
    return call.with("weight", -call.tensor("weight")).with_ints("padding", 1).original();
  });
  EXPECT_TRUE(same_bits(conv1d(x, weight, {}, {.stride = 2}), expected));

  const OpOverride widening("to", [](const OpCall& call) {
    return (call.text("dtype") == "int32" ? call.with_text("dtype", "int64") : call).original();
  });
  EXPECT_EQ(x.to(int32).dtype(), int64);
  const OpOverride first_only("cat", [](const OpCall& call) {
    return call.with_tensors("tensors", call.tensors("tensors")[0]).with("dim", 1).original();
  });
  EXPECT_TRUE(same_bits(cat({x, weight}), x));
  const OpOverride flat("reshape", [](const OpCall& call) { return tensor(call.ints("shape")); });
  EXPECT_EQ(reshape(x, {5, -1}).to_vector<int>(), (std::vector{5, -1}));
  const OpOverride swapped("sub", [](const OpCall& call) { return call.operand("other") - call.operand("input"); });
  EXPECT_TRUE(same_bits(x - 1, -x + 1));
}

TEST(OpOverride, TheOriginalKeepsWhatTheTableHasNoParameterFor) {
  const Tensor x = Draw().reals({1, 2, 4, 4}, 0, 1);
  const auto run = [&] {
    const Generator generator(5);
    const RandomOptions options{float64, generator};
    const Tensor mean = zeros(2, {float64});
    batch_norm(x, mean, ones(2, {float64}), {}, {}, {.training = true});
    return Tensors{mean,
                   rand(3, options),
                   randn(3, options),
                   randint(0, 99, 3, options),
                   rand_like(x, options),
                   randn_like(x, options),
                   randint_like(x, 0, 99, options),
                   randperm(9, options),
                   bernoulli(x, options),
                   multinomial(x(0, 0), 9, {true, generator}),
                   dropout(x, 0.5, {.generator = generator}),
                   scaled_dot_product_attention(x, x, x, {.dropout_p = 0.5, .generator = generator}),
                   interpolate(x, {.scale_factor = {2, 1.5}})};
  };
  const Tensors expected = run();
  const Census census;
  const Tensors actual = run();
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
}

TEST(OpOverride, ReachesIntoLayersButNotIntoOps) {
  const nn::TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 8, .dropout = 0});
  const nn::BatchNorm1d norm(4);
  const Tensor x = randn({3, 4});
  Census census;
  l1_loss(norm(x), x);
  EXPECT_EQ(census.take(), (Counts{{"batch_norm", 1}, {"l1_loss", 1}}));
  layer(x);
  Counts counts = census.take();
  EXPECT_EQ(counts["layer_norm"], 2);
  EXPECT_EQ(counts["scaled_dot_product_attention"], 1);
}

TEST(OpOverride, DoesNotReachABackwardPassOrAnOptimizer) {
  const Tensor w = parameter(ones({2, 2}));
  optim::Adam adam(w);
  optim::LBFGS lbfgs(w);
  Cell cell;
  Census census;
  static_cast<void>(adam.state());
  static_cast<void>(lbfgs.state());
  for (const bool differentiable : {false, false, false, true}) {
    Tape tape(cell);
    const Tensor loss = sum(hook(matmul(w, w), [](const Tensor& gradient) { return gradient * 2; }));
    Gradients gradients = tape.gradient(loss, w, {.differentiable = differentiable});
    gradients += gradients * 2;
    adam.step(gradients);
    EXPECT_EQ(Gradients(w, Tensor())[0].shape(), w.shape());
    EXPECT_EQ(census.take(), (Counts{{"matmul", 1}, {"sum", 1}}));
  }
  cell.seal();
  graphs_of(cell, {.optimize = true});
  auto objective = value_and_grad([&] { return mse_loss(w, w); }, w);
  const auto evaluations = static_cast<int>(lbfgs.step(objective).evaluations);
  EXPECT_EQ(census.take(), (Counts{{"mse_loss", evaluations}}));
}

TEST(OpOverride, ACellSeesWhatRan) {
  CheckedCell cell;
  const Tensor x = parameter(tensor({-1.0, 2.0}));
  const auto step = [&] { return cell.step({}, x, [&] { return sum(relu(x)); }); };
  EXPECT_EQ(step(), Outcome::recorded);
  {
    const OpOverride same("relu", &OpCall::original);
    EXPECT_EQ(step(), Outcome::reused);
  }
  for (const Outcome outcome : {Outcome::recorded, Outcome::reused}) {
    const OpOverride squared("relu", [](const OpCall& call) { return square(call.tensor("input")); });
    EXPECT_EQ(step(), outcome);
    EXPECT_EQ(doubles(cell.gradients[0]), (std::vector{-2.0, 4.0}));
  }
  EXPECT_EQ(step(), Outcome::reused);
  EXPECT_EQ(doubles(cell.gradients[0]), (std::vector{0.0, 1.0}));
}

TEST(OpOverride, AJittedFunctionNeitherHidesNorKeepsIt) {
  const Tensor x = parameter(scalar(2.0));
  const auto value_and_slope = [&](const auto& function) {
    Tape tape;
    const Tensor y = function(x);
    return doubles(stack({y, tape.gradient(y, x)[0]}));
  };
  const auto warm = jit([](const Tensor& t) { return relu(t); });
  const auto cold = jit([](const Tensor& t) { return relu(t); });
  warm(x);
  for (double factor = 3; const auto& function : {std::function<Tensor(Tensor)>(std::ref(warm)), {std::ref(cold)}}) {
    const OpOverride scaled("relu", [&](const OpCall& call) { return call.original()[0] * factor; });
    EXPECT_EQ(value_and_slope(function), (std::vector{2 * factor, factor}));
    ++factor;
    EXPECT_EQ(value_and_slope(function), (std::vector{2 * factor, factor}));
  }
  EXPECT_EQ(value_and_slope(warm), (std::vector{2.0, 1.0}));
  EXPECT_EQ(value_and_slope(cold), (std::vector{2.0, 1.0}));
  EXPECT_EQ(warm.traces(), 1);
}

TEST(OpOverride, AGraphThatIsDerivedUnderItDoesNotKeepIt) {
  const FuncGraph graph = parse_graphs("topcell graph 1\nfunc @f(%x: float32[]) {\n  %y = relu(%x)\n  return %y\n}")[0];
  std::optional<OpOverride> tripled(std::in_place, "relu", times(3));
  EXPECT_EQ(graph(scalar(1.0))[0].item<double>(), 3);
  const FuncGraph slope = gradient_graph(graph);
  tripled.reset();
  EXPECT_EQ(slope(scalar(1.0))[0].item<double>(), 1);
}

TEST(OpOverride, ABlockIsRecomputedAsItFirstRan) {
  const Tensor x = parameter(scalar(2.0));
  const auto block = [](const Tensors& in) -> Tensors { return relu(in[0]); };
  Tape tape;
  const Tensor plain = checkpoint(block, x)[0];
  std::optional<OpOverride> outer(std::in_place, "relu", times(3));
  std::optional<OpOverride> inner(std::in_place, "relu", times(5));
  const Tensor overridden = checkpoint(block, x)[0];
  inner.reset();
  outer.emplace("relu", times(100));
  EXPECT_EQ(tape.gradient(plain + overridden, x)[0].item<double>(), 16);
}

TEST(OpOverride, AKernelOfTheHostsGetsASubstitutesElements) {
  const nn::Linear layer(1, 1, {.bias = false});
  const OpOverride by_hand("linear", [](const OpCall& call) { return scalar(call.tensor("weight").item<double>()); });
  EXPECT_EQ(nn::call_with(layer, full({1, 1}, 7.0), ones(1)).item<double>(), 7);
}

TEST(OpOverride, MistakesAreNamed) {
  const Tensor x = ones(2);
  const auto error_with = [&](const OpOverride::Function& function) {
    return error_of([&] {
      const OpOverride first("softmax", function), second("sort", function);
      sort(softmax(x, 0));
    });
  };
  EXPECT_EQ(error_of([] { const OpOverride scope("mat_mul", times(1)); }), "OpOverride(mat_mul): no op has this name");
  EXPECT_EQ(error_with({}), "OpOverride(softmax): the function is empty");
  EXPECT_EQ(error_with([](const OpCall&) { return Tensors(); }),
            "softmax(float32[2], 0): the override of softmax must give one tensor, but gave []");
  EXPECT_EQ(error_with([](const OpCall&) { return Tensor(); }),
            "softmax(float32[2], 0): the override of softmax gave [undefined]");
  EXPECT_EQ(error_with([&](const OpCall&) { return Tensors(x); }),
            "sort(float32[2], -1): its override must give values and indices, but gave [float32[2]]");
  EXPECT_EQ(error_with([](const OpCall& call) { return call.tensor("x"); }),
            "softmax has no parameter 'x'; it takes input, dim");
  EXPECT_EQ(error_with([](const OpCall& call) { return call.tensor("dim"); }),
            "softmax: argument 'dim' must be a tensor");
  EXPECT_THAT(error_with([](const OpCall& call) { return call.with("dim", 4).original(); }),
              ::testing::StartsWith("softmax(float32[2], 4): "));
  EXPECT_EQ(doubles(softmax(x, 0)), (std::vector{0.5, 0.5}));
}

}  // namespace
}  // namespace topcell::testing
