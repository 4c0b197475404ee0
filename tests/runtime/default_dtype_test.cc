#include <gmock/gmock.h>
#include <topcell/graph.h>

#include <thread>

#include "runtime/dispatch/op_table.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

DType default_on_another_thread() {
  DType seen = boolean;
  std::thread([&] { seen = zeros({1}).dtype(); }).join();
  return seen;
}

TEST(DefaultDType, AScopeSetsItForOneThreadAndACallForAll) {
  {
    const DefaultDType doubles(float64);
    EXPECT_EQ(default_dtype(), float64);
    EXPECT_EQ(default_on_another_thread(), float32);
  }
  EXPECT_EQ(default_dtype(), float32);

  set_default_dtype(float64);
  EXPECT_EQ(default_on_another_thread(), float64);
  {
    const DefaultDType singles(float32);
    EXPECT_EQ(default_dtype(), float32);
  }
  EXPECT_EQ(default_dtype(), float64);
  set_default_dtype(float32);
}

TEST(DefaultDType, IsOneOfTwo) {
  EXPECT_EQ(error_of([] { set_default_dtype(int32); }), "the default dtype must be float32 or float64, not int32");
  EXPECT_THROW(const DefaultDType halves(float16), Error);
  EXPECT_EQ(default_dtype(), float32);
}

TEST(DefaultDType, IsThatOfNewReals) {
  const DefaultDType doubles(float64);
  const Tensors made{zeros({2}),
                     ones({2}),
                     full({2}, 0.5),
                     arange(0.5),
                     arange(0, 0.5),
                     arange(0, 1, 0.5),
                     linspace(0, 1, 3),
                     eye(2),
                     eye(2, 3),
                     rand({2}),
                     randn({2}),
                     fft::fftfreq(4),
                     distributions::Normal(0, 1).sample(),
                     distributions::StudentT(3).log_prob(0.5)};
  for (size_t i = 0; i < made.size(); ++i) EXPECT_EQ(made[i].dtype(), float64) << i;
  for (const Tensor& tenth : {scalar(0.1), tensor({0.1}), full({1}, 0.1), arange(1, 2) * 0.1, arange(1, 2) / 10}) {
    EXPECT_EQ(tenth.item<double>(), 0.1);
  }
  EXPECT_EQ(full({2}, 1).dtype(), int64);
  EXPECT_EQ(tensor(std::vector{0.5F}).dtype(), float32);
}

TEST(DefaultDType, IsThatOfLayers) {
  const DefaultDType doubles(float64);
  nn::Module layers;
  layers.add("dense", nn::Sequential(nn::Linear(2, 2), nn::PReLU(), nn::Embedding(2, 2)));
  layers.add("windows", nn::Sequential(nn::Conv1d(1, 1, 1), nn::ConvTranspose2d(1, 1, 1)));
  layers.add("norms", nn::Sequential(nn::LayerNorm(2), nn::RMSNorm(2), nn::GroupNorm(1, 2), nn::BatchNorm1d(2),
                                     nn::InstanceNorm1d(2, {.affine = true, .track_running_stats = true})));
  layers.add("lstm", nn::LSTM(2, 2));
  layers.add("cell", nn::GRUCell(2, 2));
  layers.add("encoder", nn::TransformerEncoderLayer(2, 1));
  for (const auto& [name, tensor] : layers.state()) EXPECT_NE(tensor.dtype(), float32) << name;
}

/// The results of an op of the table, or none if it refuses the arguments.
Tensors results_under(DType dtype, const OpEntry& entry, const std::vector<Argument>& arguments) try {
  const DefaultDType scope(dtype);
  manual_seed(0);
  return arguments.size() <= entry.parameter_names().size() ? entry.call(arguments) : Tensors();
} catch (const Error&) {
  return {};
}

std::vector<std::vector<Argument>> simple_calls_on(const Tensor& x) {
  return {{x}, {x, x}, {x, x, x}, {x, Scalar(0.5)}, {Scalar(0.5), x}, {x, Scalar(1)}, {x, x, Scalar(0.5)}};
}

TEST(DefaultDType, IsThatOfEveryRealFunctionOfIntegers) {
  int changed = 0;
  for (const OpEntry& entry : op_table().ops) {
    for (const std::vector<Argument>& arguments : simple_calls_on(tensor({{1, 2}, {2, 1}}))) {
      const Tensors singles = results_under(float32, entry, arguments);
      const Tensors doubles = results_under(float64, entry, arguments);
      ASSERT_EQ(doubles.size(), singles.size()) << entry.name;
      for (size_t i = 0; i < singles.size(); ++i) {
        const DType dtype = singles[i].dtype();
        EXPECT_EQ(doubles[i].dtype(), dtype == float32     ? float64
                                      : dtype == complex64 ? complex128
                                                           : dtype)
            << entry.name;
        changed += doubles[i].dtype() != dtype;
      }
    }
  }
  EXPECT_GT(changed, 100);
}

TEST(DefaultDType, ChangesNoOpOnReals) {
  int compared = 0;
  for (const OpEntry& entry : op_table().ops) {
    for (const std::vector<Argument>& arguments : simple_calls_on(tensor({{0.7, 0.1}, {0.1, 0.9}}))) {
      const Tensors singles = results_under(float32, entry, arguments);
      const Tensors doubles = results_under(float64, entry, arguments);
      ASSERT_EQ(doubles.size(), singles.size()) << entry.name;
      const bool makes_a_range = std::string_view(entry.name) == "arange" || std::string_view(entry.name) == "linspace";
      for (size_t i = 0; i < singles.size() && !makes_a_range; ++i, ++compared) {
        EXPECT_TRUE(same_bits(doubles[i], singles[i])) << entry.name;
      }
    }
  }
  EXPECT_GT(compared, 300);
}

TEST(DefaultDType, ChangesNoGradientOfAModelInFloat32) {
  nn::TransformerEncoderLayer encoder(4, 2, {.dim_feedforward = 4, .dropout = 0});
  const nn::GRU gru(4, 4);
  const Tensor x = randn({3, 2, 4});
  const Tensors wrt = join(encoder.parameters(), gru.parameters());
  const Cell cell;
  const auto gradients_under = [&](DType dtype, const Cell& of_step) {
    const DefaultDType scope(dtype);
    Tape tape(of_step);
    const Tensor y = gru(encoder(x, {.is_causal = true})).output;
    const Tensor loss = y.amax() + y.var() - distributions::Laplace(y, 2).log_prob(0.5).mean();
    return tape.gradient(loss, wrt).values();
  };
  const Tensors expected = gradients_under(float32, cell);
  for (const Tensors& given : {gradients_under(float64, cell), gradients_under(float64, Cell())}) {
    for (size_t i = 0; i < wrt.size(); ++i) EXPECT_TRUE(same_bits(given[i], expected[i])) << i;
  }
  EXPECT_EQ(cell.stats().reused, 1);
}

TEST(DefaultDType, ReachesTheUsersCodeWhereverItRuns) {
  const auto tenth_of = [](const Tensor& x) { return x * tensor({0.1}); };
  const auto jitted = jit(tenth_of);
  const Tensor x = parameter(ones({1}, float64));
  EXPECT_EQ(jitted(x).item<double>(), 0.1F);

  const DefaultDType doubles(float64);
  EXPECT_EQ(jitted(x).item<double>(), 0.1);
  EXPECT_EQ(checkpoint(tenth_of, x).item<double>(), 0.1);
  Tape tape;
  EXPECT_EQ(tape.gradient(sum(hook(x, tenth_of)), x)[0].item<double>(), 0.1);
  const OpOverride unchanged("exp", &OpCall::original);
  EXPECT_EQ(exp(arange(2)).dtype(), float64);
}

TEST(DefaultDType, LeavesTheMeaningOfGraphText) {
  const FuncGraph graph = parse_graphs("topcell graph 2\nfunc @f(%x) {\n  %y = exp(%x)\n  return %y\n}\n").front();
  const DefaultDType doubles(float64);
  EXPECT_EQ(graph(arange(2))[0].dtype(), float32);
}

}  // namespace
}  // namespace topcell::testing
