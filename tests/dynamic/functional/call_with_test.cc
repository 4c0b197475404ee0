#include <gmock/gmock.h>

#include <map>
#include <optional>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

/// A module that runs whatever it is given.
struct Host : nn::Module {
  const Tensor& a = add_parameter("a", scalar(2.0));
  const Tensor& b = add_parameter("b", scalar(3.0));

  template <class Function, class... Arguments>
  auto operator()(const Function& function, const Arguments&... arguments) const {
    return function(arguments...);
  }
};

class CallWith : public ::testing::Test {
 protected:
  template <class Function, class... Arguments>
  auto with_others(const Function& function, const Arguments&... arguments) {
    return nn::call_with(net, others, function, arguments...);
  }

  Host net;
  Tensors others{scalar(5.0), scalar(7.0)};
};

TEST_F(CallWith, GivesTheReplacementsBackInAResultOfAnyKind) {
  struct Heads {
    std::optional<Tensor> first;
    std::map<int, std::vector<Tensor>> rest;
  };
  const Heads heads = with_others([&] { return Heads{net.a, {{1, {net.b, net.a * 2}}}}; });
  EXPECT_EQ(heads.first.value_or(net.a).id(), others[0].id());
  EXPECT_EQ(heads.rest.at(1)[0].id(), others[1].id());
  EXPECT_EQ(heads.rest.at(1)[1].item<int>(), 10);
  EXPECT_EQ(with_others([&] { return std::pair(1, net.b); }).second.item<int>(), 7);
  EXPECT_EQ(Tensor(net.a).item<int>(), 2);
}

TEST_F(CallWith, ReadsAndWritesTheReplacementsOnTheHost) {
  with_others([&] {
    EXPECT_EQ(net.a.item<int>(), 5);
    EXPECT_EQ(*net.b.data<float>(), 7);
    EXPECT_EQ(net.b.to_vector<double>()[0], 7);
    EXPECT_EQ(text_of(net.a), "5.");
    net.a.copy_from(net.b + 1);
    net.b.write<float>()[0] = 9;
  });
  EXPECT_TRUE(same_bits(stack(others), tensor({8.0, 9.0})));
  EXPECT_TRUE(same_bits(stack(net.parameters()), tensor({2.0, 3.0})));
}

TEST_F(CallWith, KeepsAnArgumentApartFromTheParameterThatItIs) {
  Tape tape;
  const Tensor y = with_others([&](const Tensor& x) { return x * net.a; }, net.a);
  EXPECT_EQ(y.item<int>(), 10);
  EXPECT_EQ(tape.gradient(y, net.a)[0].item<int>(), 5);
  const auto first_times_a = [&](const std::vector<Tensor>& list) { return list[0] * net.a; };
  EXPECT_EQ(with_others(first_times_a, std::vector{net.a}).item<int>(), 10);
  EXPECT_EQ(nn::call_with(net, {net.b, net.a}, [&] { return net.a - net.b; }).item<int>(), 1);
}

TEST_F(CallWith, DifferentiatesByTheReplacementsInAnInnerTape) {
  const auto slope = [&] {
    Tape inner;
    return inner.gradient(net.a * net.a * net.b, net.parameters(), {.differentiable = true})[net.a];
  };
  const auto jitted = jit([&](const Tensor& x) { return slope() * x; });
  EXPECT_EQ(jitted(ones({})).item<int>(), 12);
  for (const bool jits : {false, true}) {
    Tape outer;
    outer.watch(others);
    const Tensor first = jits ? with_others(jitted, ones({})) : with_others(slope);
    EXPECT_EQ(first.item<int>(), 70);
    EXPECT_TRUE(same_bits(stack(outer.gradient(first, others).values()), tensor({14.0, 10.0})));
  }
}

TEST_F(CallWith, FreezesTheReplacement) {
  Tape tape;
  tape.watch(others);
  const Tensor y = with_others([&] {
    net.a.set_trainable(false);
    EXPECT_FALSE(net.a.is_trainable());
    return net.a * net.b;
  });
  EXPECT_TRUE(net.a.is_trainable());
  EXPECT_TRUE(same_bits(stack(tape.gradient(y, others).values()), tensor({0.0, 5.0})));
}

TEST_F(CallWith, HoldsInClosuresThatRunLater) {
  const auto scaled = [&](const Tensor& x) {
    const auto forward = [](const Tensors& in) { return in[0]; };
    const Tensor y =
        custom_gradient(x, forward, [&](const BackwardArguments& given) { return given.seeds[0] * net.a; })[0];
    return hook(y, [&](const Tensor& gradient) { return gradient * net.b; });
  };
  const auto jitted = jit(scaled);
  const Tensor x = parameter(ones({}));
  Tape tape;
  EXPECT_EQ(tape.gradient(with_others(scaled, x) + with_others(jitted, x) + jitted(x), x)[0].item<int>(), 35 + 35 + 6);
}

TEST_F(CallWith, RefusesAViewThatTheModuleMadeAhead) {
  const Tensor kept = net.a.unsqueeze(0);
  EXPECT_THAT(error_of([&] { with_others([&] { return kept * 2; }); }), HasSubstr("make the view inside"));
  EXPECT_EQ(with_others([&](const Tensor& x) { return x * net.a.unsqueeze(0); }, kept).item<int>(), 10);
}

}  // namespace
}  // namespace topcell::testing
