// The table of ops compares the two directions for each op. These tests are about the rest of forward mode, and about
// the ways that `jacobian` takes.

#include <topcell/op.h>

#include "dynamic/functional/derivatives.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

Tensor jacobian_by_loop(const UnaryFunction& function, const Tensor& x) {
  return jacobian_row_by_row(detail::on_lists(function), x)[0][0];
}

void expect_one_jacobian(const UnaryFunction& function, const Tensor& x) {
  const Tensor expected = jacobian_by_loop(function, x);
  const std::vector<UnaryFunction> ways{jacfwd(function), jacrev(function),
                                        [&](const Tensor& v) { return jacobian(function, v); }};
  for (size_t way = 0; way < ways.size(); ++way) {
    SCOPED_TRACE("way " + std::to_string(way));
    EXPECT_TRUE(close_to(ways[way](x), expected));
    EXPECT_TRUE(close_to(jit(ways[way])(x), expected));
    EXPECT_TRUE(close_to(vmap(ways[way])(stack({x, x}))(1), expected));
    const Tensor second = jacobian_by_loop([&](const Tensor& v) { return jacobian_by_loop(function, v); }, x);
    EXPECT_TRUE(close_to(jacfwd(ways[way])(x), second));
    EXPECT_TRUE(close_to(jacrev(ways[way])(x), second));
  }
}

/// From 2 numbers to 6, so that `jacobian` takes columns.
Tensor spread(const Tensor& x) { return softmax(outer(arange(3, {float64}), sin(x)) * sum(x), 0); }

TEST(Jacobians, AgreeThroughCheckpointsJitAndLoops) {
  const Tensor x = Draw().reals({2});
  expect_one_jacobian(spread, x);
  expect_one_jacobian([](const Tensor& v) { return checkpoint(UnaryFunction(spread), v * v) * v; }, x);
  const auto jitted = jit(spread);
  expect_one_jacobian([&](const Tensor& v) { return jitted(v); }, x);
  const auto looping = jit([](const Tensor& v) {
    const auto turn = [&](const Tensors& carry, const Tensors& entries) {
      const auto bend = [&](const Tensors& s) { return sin(s[0] * v); };
      const Tensors next = cond(entries[0] > 0, bend, [](const Tensors& s) { return s[0] * s[0]; }, carry);
      return Scanned{next, next};
    };
    return scan(turn, v, arange(3)).outputs[0];
  });
  expect_one_jacobian([&](const Tensor& v) { return looping(v); }, x);
}

TEST(Jacobians, HaveABlockForEachOutputAndInput) {
  const Tensor a = Draw().reals({2, 1}), b = ones({3}), counts = tensor({1, 2, 3});
  const auto function = [](const Tensors& v) -> Tensors {
    return {v[0] * v[1] * v[2], v[2] + 1, sum(v[1]), v[0] * ones({9, 1, 1})};
  };
  const std::vector<Tensors> expected = jacobian_row_by_row(function, {a, b, counts});
  const Tensors inputs{a, b, counts};
  for (const auto& blocks : {jacfwd(function)(inputs), jacrev(function)(inputs), jacobian(function, inputs)}) {
    for (size_t k = 0; k < 4; ++k) {
      for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(same_bits(blocks[k][i] + 0, expected[k][i] + 0)) << k << ", " << i;
    }
  }
  EXPECT_TRUE(same_bits(jacfwd([](const Tensor& v, double scale) { return v * scale; })(b, 2.0), 2 * eye(3)));
  EXPECT_THAT(error_of([&] { grad([](const Tensor& v) { return v; })(b); }), HasSubstr("must give one number"));
}

TEST(Jacobians, AreBuiltInChunksOfBoundedMemory) {
  const Tensor x = Draw().reals({40}), wide = ones({1 << 11, 1}, {float64});
  const auto function = [&](const Tensor& v) { return mean(wide * v * v, 0); };
  const auto passes_for = [](const std::function<void()>& work) {
    const Profiler profiler;
    work();
    const std::vector<ProfileRow> rows = profiler.rows();
    return std::ranges::find(rows, "gradient", &ProfileRow::name)->calls;
  };
  // The largest value has 81,920 elements, so 12 rows fit a chunk. The first has 8.
  EXPECT_EQ(passes_for([&] { EXPECT_TRUE(close_to(jacobian(function, x), diag(2 * x))); }), 4);
  // The weights of attention appear only in its gradient. There are 96² of them, so 113 rows fit.
  const auto attends = [](const Tensor& v) { return scaled_dot_product_attention(v, v, v); };
  EXPECT_EQ(passes_for([&] { jacobian(attends, ones({96, 2})); }), 3);
  const auto with_constant = [](const Tensors& v) -> Tensors { return {sum(v[0]), arange(5000)}; };
  EXPECT_EQ(passes_for([&] { jacrev(with_constant)(Tensors(x)); }), 1);
}

TEST(Jacobians, KeepTheInputsPrecisionAndMeetNoOverride) {
  const Tensor x = ones({1}, {float64});
  const auto to_halves = [](const Tensor& v) { return to(expand(v * 1e-9, {5}), float16); };
  EXPECT_TRUE(same_bits(jacobian(to_halves, x), full({5, 1}, 1e-9, {float64})));
  const OpOverride wrong("reshape", [](const OpCall& call) { return call.original()[0] + 1; });
  const auto twice = [](const Tensor& v) { return v * 2; };
  for (const Tensor& matrix : {jacobian(twice, ones({2})), jacfwd(twice)(ones({2}))}) {
    EXPECT_TRUE(same_bits(matrix, 2 * eye(2)));
  }
}

/// The identity, whose rule limits its seed by a number that it reads.
struct ReadsItsSeed {
  static constexpr const char* name = "reads_its_seed";

  Tensor produce(const op::TensorType& /*type*/, const Tensor& x) const {
    const Pause pause;
    return clone(x);
  }
  void gradient(op::GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, amax(abs(dy)).item<double>() > 0.1 ? dy / 2 : dy);
  }
};

TEST(Jacobians, FallBackToOnePassForEachRow) {
  const Tensor x = Draw().reals({2});
  int calls = 0;
  const auto clipping = [&](const Tensor& v) {
    return spread(hook(v, [&](const Tensor& dy) { return ++calls, clamp(dy, -0.1, 0.1); }));
  };
  const auto reading = [](const Tensor& v) { return spread(op::call(ReadsItsSeed{}, v)); };
  const auto of_rank_8 = [](const Tensor& v) { return flatten(exp(reshape(spread(v), {1, 1, 1, 1, 1, 1, 3, 2}))); };
  const auto with_infinite_slope = [&](const Tensor& v) { return expand(sqrt(v - x(0)), {5, 2}); };
  for (const UnaryFunction& function : std::vector<UnaryFunction>{clipping, reading, of_rank_8, with_infinite_slope}) {
    EXPECT_TRUE(close_to(jacobian(function, x), jacobian_by_loop(function, x)));
  }
  EXPECT_EQ(calls, 12);
  EXPECT_TRUE(close_to(jvp(of_rank_8, x, x).product, matmul(jacobian_by_loop(of_rank_8, x), x)));
}

TEST(Jacobians, AreFiniteUnderJitWhereTheRowsAre) {
  const auto tall = [](const Tensor& v) { return expand(sqrt(relu(v)), {5, 2}); };
  const auto jitted = jit([&](const Tensor& v) { return jacobian(tall, v); });
  EXPECT_TRUE(same_bits(jitted(tensor({-1.0, 1.0})), jacobian_by_loop(tall, tensor({-1.0, 1.0}))));
}

TEST(ForwardMode, IsNotClippedByAHook) {
  const UnaryFunction clips[] = {[](const Tensor& dy) { return clamp(dy, -1e-6, 1e-6); },
                                 [](const Tensor& dy) { return dy * clamp(1e-3 / sqrt(sum(dy * dy)), {}, 1.0); }};
  for (const UnaryFunction& clip : clips) {
    const Tensor x = ones(1000);
    EXPECT_TRUE(same_bits(jvp([&](const Tensor& v) { return hook(v, clip) * 3; }, x, x).product, 3 * x));
  }
}

TEST(ForwardMode, NeedsNoMoreMemoryForALongerProgram) {
  const Tensor x = ones({1 << 14});
  const auto bytes_after = [&](int length) {
    release_pool();
    int64_t most = 0;
    const auto chain = [&](Tensor v) {
      for (int i = 0; i < length; ++i) {
        v = softmax(reshape(sin(v) * v, {4, -1}), 0).flatten();
        most = std::max(most, pool_bytes());
      }
      return v;
    };
    jvp(chain, x, x);
    return most;
  };
  EXPECT_LE(bytes_after(200), bytes_after(20) * 5 / 4);
}

TEST(ForwardMode, CountsWhatATapeWould) {
  const Tensor x = scalar(3.0);
  const auto slope_of = [&](const UnaryFunction& function) {
    return jvp(function, x, ones({})).product.item<double>();
  };
  const auto paused = [](const Tensor& v) {
    const Pause pause;
    return v * v;
  };
  EXPECT_EQ(slope_of([&](const Tensor& v) { return v * paused(v) + detach(v) + v.item<float>(); }), 9);
  EXPECT_EQ(slope_of([&](const Tensor& v) { return v * x; }), 3);
  // The inner derivative must not take the outer tangent for its own.
  EXPECT_EQ(
      slope_of([&](const Tensor& v) { return v * jvp([&](const Tensor& u) { return v + u; }, v, ones({})).product; }),
      1);
  EXPECT_EQ(
      slope_of([](const Tensor& v) { return hook(v, [](const Tensor& dy) { return clamp(dy, -0.5, 0.5); }) / 4; }),
      0.25);
  EXPECT_EQ(jvp([](const Tensors& v) { return v[0]; }, {x, ones({2})}, {x, Tensor()}).product[0].item<double>(), 3);
  // An op without a derivative matters only if the result depends on it.
  EXPECT_EQ(slope_of([](const Tensor& v) { return v * detach(floor_divide(v, 2)); }), 1);
  EXPECT_THAT(error_of([&] { slope_of([](const Tensor& v) { return v * floor_divide(v, 2); }); }),
              HasSubstr("no gradient rule"));
  EXPECT_THAT(error_of([&] { slope_of([](const Tensor& v) { return zeros({}).copy_from(v), v; }); }),
              HasSubstr("detach"));
  EXPECT_THAT(error_of([&] { jvp([](const Tensor& v) { return v * v; }, x, ones({2})); }),
              HasSubstr("must have the shape of its input"));
}

TEST(ForwardMode, FollowsACopyOfTheHostsMemory) {
  std::vector<double> elements{2};
  const Tensor x = wrap(elements.data(), float64, {1});
  const auto slope = grad([](const Tensor& v) {
    Tensor y = square(flatten(v)) * flatten(v);
    for (int i = 0; i < 1000; ++i) y = y + 0;
    return y;
  });
  EXPECT_EQ(jvp(UnaryFunction(slope), x, ones({1})).product.item<double>(), 12);
}

}  // namespace
}  // namespace topcell::testing
