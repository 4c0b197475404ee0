// A backward pass that a user wrote is right or refused where it is differentiated or cached, and never zero or stale.

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <topcell/dlpack.h>
#include <topcell/op.h>

#include <cmath>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* no_derivative = "has no derivative";

using BackwardOfCube = std::function<Tensor(const Tensor& x, const Tensor& seed)>;

UnaryFunction cube_with(const BackwardOfCube& backward) {
  return [backward](const Tensor& x) {
    const auto on_the_host = [](const Tensors& in) { return scalar(std::pow(in[0].item<double>(), 3)); };
    const auto pull = [backward](const BackwardArguments& given) { return backward(given.inputs[0], given.seeds[0]); };
    return custom_gradient(x, on_the_host, pull)[0] + x * x;
  };
}

std::string hessian_error(const UnaryFunction& function) {
  return error_of([&] { hessian(function, scalar(2.0)); });
}

TEST(OpaqueBackward, IsRefusedOnlyForWhatItHides) {
  const Tensor two = scalar(2.0), one = scalar(1.0);
  const auto of_ops = cube_with([](const Tensor& x, const Tensor& seed) { return seed * 3 * x * x; });
  EXPECT_EQ(hessian(of_ops, two).item<int>(), 14);

  const auto reads_input =
      cube_with([](const Tensor& x, const Tensor& seed) { return seed * 3 * std::pow(x.detach().item<double>(), 2); });
  EXPECT_EQ(jvp(reads_input, two, one).product.item<int>(), 16);
  EXPECT_THAT(hessian_error(reads_input), HasSubstr(no_derivative));

  const auto reads_seed =
      cube_with([](const Tensor& x, const Tensor& seed) { return seed.item<double>() * 3 * x * x; });
  EXPECT_THAT(error_of([&] { jvp(reads_seed, two, one); }), HasSubstr(no_derivative));
  EXPECT_EQ(hessian(reads_seed, two).item<int>(), 14);
  EXPECT_EQ(vjp(reads_seed, two).product.item<int>(), 16);
}

TEST(OpaqueBackward, IsFoundWhateverItsWayAroundTheTape) {
  const Tensor scratch = zeros({});
  const BackwardOfCube ways[] = {[](const Tensor& x, const Tensor& seed) {
                                   const Pause pause;
                                   return seed * 3 * x * x;
                                 },
                                 [](const Tensor& x, const Tensor& seed) {
                                   const Tensor out = zeros_like(x);
                                   out.write<float>()[0] = 3 * *x.data<float>() * *x.data<float>();
                                   return out * seed;
                                 },
                                 [](const Tensor& x, const Tensor& seed) {
                                   const Tensor slope = x * 1;
                                   DLManagedTensor* managed = to_dlpack(slope);
                                   *static_cast<float*>(managed->dl_tensor.data) *= 6;
                                   managed->deleter(managed);
                                   return slope * seed;
                                 },
                                 [&](const Tensor& x, const Tensor& seed) {
                                   scratch.copy_from(detach(3 * x * x));
                                   return scratch * seed;
                                 },
                                 [](const Tensor& x, const Tensor& seed) {
                                   Tape tape;
                                   tape.watch(x);
                                   return tape.gradient(x * x * x, x)[0] * seed;
                                 }};
  for (const BackwardOfCube& way : ways) {
    EXPECT_EQ(vjp(cube_with(way), scalar(2.0)).product.item<int>(), 16);
    EXPECT_THAT(hessian_error(cube_with(way)), HasSubstr(no_derivative)) << &way - ways;
  }
}

TEST(OpaqueBackward, IsFoundInWhatTheForwardFunctionLeft) {
  Tensor slope;
  double number = 0;
  const auto with = [](const ListFunction& forward, const UnaryFunction& backward) -> UnaryFunction {
    return [=](const Tensor& x) {
      return custom_gradient(x, forward, [=](const BackwardArguments& given) { return backward(given.seeds[0]); })[0];
    };
  };
  const auto by_tensor = [&](const Tensor& seed) { return seed * slope; };
  EXPECT_THAT(hessian_error(with([&](const Tensors& in) { return slope = exp(in[0]); }, by_tensor)),
              HasSubstr(no_derivative));
  EXPECT_THAT(hessian_error(with([&](const Tensors& in) { return scalar(number = std::exp(in[0].item<double>())); },
                                 [&](const Tensor& seed) { return seed * number; })),
              HasSubstr(no_derivative));
  slope = buffer(zeros({}));
  const auto jitted = jit(with([&](const Tensors& in) { return slope.copy_from(exp(in[0])), exp(in[0]); }, by_tensor));
  EXPECT_THAT(hessian_error(std::cref(jitted)), HasSubstr(no_derivative));
  // A mask has no derivative to lose.
  const auto rectified = with([&](const Tensors& in) { return in[0] * (slope = to(in[0] > 0, float32)); }, by_tensor);
  EXPECT_EQ(hessian([&](const Tensor& x) { return square(rectified(x)); }, scalar(2.0)).item<int>(), 2);
}

TEST(OpaqueBackward, HasTheDerivativeOfACustomGradientInsideIt) {
  const auto slope = [](const Tensor& x) {
    return custom_gradient(
        x, [](const Tensors& in) { return scalar(3 * std::pow(in[0].item<double>(), 2)); },
        [](const BackwardArguments& given) { return given.seeds[0] * (6 * given.inputs[0].item<double>()); })[0];
  };
  const auto cube = cube_with([&](const Tensor& x, const Tensor& seed) { return seed * slope(x); });
  EXPECT_EQ(hessian(cube, scalar(2.0)).item<int>(), 14);
}

TEST(OpaqueBackward, MayBranchOnItsSeedAndDeclareAConstant) {
  const auto skipping = cube_with(
      [](const Tensor& x, const Tensor& seed) { return (seed == 0).item<bool>() ? zeros_like(x) : seed * 3 * x * x; });
  EXPECT_EQ(jvp(skipping, scalar(2.0), scalar(1.0)).product.item<int>(), 16);
  const auto logging = cube_with([](const Tensor& x, const Tensor& seed) {
    EXPECT_EQ(x.item<int>(), 2);
    return seed * detach(scalar(3.0)) * x * x;
  });
  EXPECT_EQ(hessian(logging, scalar(2.0)).item<int>(), 14);
}

TEST(OpaqueBackward, AHookMayLookButNotRescale) {
  double seen = 0;
  const auto hooked = [&](bool rescales) -> UnaryFunction {
    return [&seen, rescales](const Tensor& x) {
      return pow(
          hook(x, [&seen, rescales](const Tensor& dy) { return seen = dy.item<double>(), rescales ? dy / seen : dy; }),
          3);
    };
  };
  EXPECT_EQ(hessian(hooked(false), scalar(2.0)).item<int>(), 12);
  EXPECT_THAT(hessian_error(hooked(true)), HasSubstr(no_derivative));
}

TEST(CapturingForward, IsRefusedIfTheCapturedTensorsGradientIsWanted) {
  const Tensor w = parameter(scalar(2.0)), x = parameter(scalar(3.0));
  const auto scaled_by = [&](const std::function<Tensor()>& scale) -> UnaryFunction {
    return [&w, scale](const Tensor& input) {
      return custom_gradient(
          input, [&](const Tensors& in) { return in[0] * scale(); },
          [&](const BackwardArguments& given) { return given.seeds[0] * w; })[0];
    };
  };
  const UnaryFunction capturing = scaled_by([&] { return exp(log(w)); });
  const auto jitted = jit(capturing);
  const Cell cell;
  for (const UnaryFunction& function :
       {capturing, UnaryFunction(std::cref(jitted)), scaled_by([&] { return scalar(w.item<double>()); })}) {
    Tape tape(cell);
    const Tensor y = function(x) + w;
    EXPECT_EQ(tape.gradient(y, x, {.keep = true})[0].item<int>(), 2);
    EXPECT_THAT(error_of([&] { tape.gradient(y, w); }), HasSubstr("pass it as an input, or detach it"));
  }
  Tape tape;
  EXPECT_EQ(tape.gradient(scaled_by([&] { return detach(w); })(x) + w, w)[0].item<int>(), 1);
}

TEST(OpaqueOverride, IsRefusedWhereItWouldCutOffAGradient) {
  const Tensor w = parameter(scalar(2.0));
  const auto slope_under = [&](std::string_view op, const OpOverride::Function& function) {
    const OpOverride override(op, function);
    Tape tape;
    return tape.gradient(relu(w) * ones_like(w) + w, w)[0].item<int>();
  };
  const auto element = [](const OpCall& call) { return call.tensor("input").item<double>(); };
  EXPECT_THAT(error_of([&] { slope_under("relu", [&](const OpCall& call) { return scalar(element(call)); }); }),
              HasSubstr(no_derivative));
  const auto partly_on_host = [&](const OpCall& call) { return sum(full({1}, element(call))) + w; };
  EXPECT_THAT(error_of([&] { slope_under("relu", partly_on_host); }), HasSubstr(no_derivative));
  EXPECT_EQ(slope_under("relu", [&](const OpCall& call) { return element(call) * call.original()[0]; }), 3);
  EXPECT_EQ(slope_under("relu", [](const OpCall& call) { return detach(call.tensor("input")); }), 1);
  for (const char* op : {"relu", "ones_like"}) {
    EXPECT_EQ(slope_under(op, [&](const OpCall& call) { return element(call), call.original(); }), 2);
  }
}

/// The identity, whose gradient is whatever `rule` gives.
struct Ruled {
  static constexpr const char* name = "ruled";
  static inline std::function<Tensor(const Tensor& dy, Value x)> rule;

  void compute(Tensor& out, const Tensor& x) const {
    std::copy_n(x.data<float>(), x.numel(), op::mutable_data<float>(out));
  }
  void gradient(op::GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, rule(dy, x)); }
};

TEST(OwnRule, ThatReadsAnOutsideTensorIsNotCached) {
  Tensor strength = scalar(1.0);
  const Tensor w = parameter(ones({}));
  const decltype(Ruled::rule) rules[] = {[&](const Tensor& dy, Value) { return dy * exp(log(strength)); },
                                         [&](const Tensor& dy, Value) { return dy * strength.item<float>(); }};
  for (const auto& rule : rules) {
    Ruled::rule = rule;
    const Cell cell;
    for (const double value : {1, 2, 3, 4}) {
      value == 3 ? static_cast<void>(strength = scalar(value)) : strength.copy_from(value);
      Tape tape(cell);
      EXPECT_FLOAT_EQ(tape.gradient(op::call(Ruled{}, w), w)[0].item<float>(), value);
    }
    EXPECT_EQ(cell.stats().interpreted, 4);
    EXPECT_THAT(text_of(cell.explain()), HasSubstr("reads a tensor that is no input of its op"));
  }
}

TEST(OwnRule, ReadsAnOutsideTensorAfreshUnderJit) {
  const Tensor strength = scalar(1.0), w = parameter(ones({}));
  const auto slope = [&](const auto& function) {
    Tape tape;
    return tape.gradient(function(w), w)[0].template item<float>();
  };
  const auto ruled = [](const Tensor& x) { return op::call(Ruled{}, x); };
  Ruled::rule = [&](const Tensor& dy, Value) { return dy * (strength + 1); };
  const auto jitted = jit(ruled);
  EXPECT_EQ(slope(jitted), 2);
  strength.copy_from(5);
  EXPECT_EQ(slope(jitted), 6);
  Ruled::rule = [&](const Tensor& dy, Value) { return dy * strength.item<float>(); };
  EXPECT_THAT(error_of([&] { slope(jit(ruled)); }), HasSubstr("make it an input of the op"));
}

TEST(OwnRule, OnTheHostHasNoSecondDerivative) {
  const auto ruled = [](const Tensor& x) { return op::call(Ruled{}, x); };
  Ruled::rule = [](const Tensor& dy, Value x) { return dy * square(x); };
  EXPECT_EQ(hessian(ruled, scalar(2.0)).item<int>(), 4);
  Ruled::rule = [](const Tensor& dy, Value x) { return dy * static_cast<const Tensor&>(x).item<float>(); };
  EXPECT_THAT(hessian_error(ruled), HasSubstr(no_derivative));
}

}  // namespace
}  // namespace topcell::testing
