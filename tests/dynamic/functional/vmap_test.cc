// The table of ops maps each op. These tests are about how `vmap` meets everything else.

#include <topcell/op.h>

#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Tensor row_by_row(const UnaryFunction& function, const Tensor& batch) {
  Tensors rows;
  for (const Tensor& row : unbind(batch)) rows.push_back(function(row));
  return stack(rows);
}

/// The values, and the gradients of the first two orders, with the tapes outside `vmap` and inside it; also under
/// `jit`.
void expect_as_looped(const UnaryFunction& function, const Tensor& batch) {
  const auto slope = [](const UnaryFunction& of) -> UnaryFunction {
    return grad([of](const Tensor& x) { return sum(sin(of(x))); });
  };
  const UnaryFunction looped = [&](const Tensor& x) { return row_by_row(function, x); };
  const std::vector<std::pair<UnaryFunction, UnaryFunction>> pairs{
      {vmap(function), looped},
      {slope(vmap(function)), slope(looped)},
      {vmap(slope(function)), slope(looped)},
      {slope(slope(vmap(function))), slope(slope(looped))},
      {slope(vmap(slope(function))), slope(slope(looped))},
      {vmap(slope(slope(function))), slope(slope(looped))}};
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Tensor expected = pairs[i].second(batch);
    EXPECT_TRUE(close_to(pairs[i].first(batch), expected)) << "form " << i;
    EXPECT_TRUE(close_to(jit(pairs[i].first)(batch), expected)) << "form " << i << " under jit";
  }
  const Tensor tangent = cos(batch);
  EXPECT_TRUE(
      close_to(jvp(UnaryFunction(vmap(function)), batch, tangent).product, jvp(looped, batch, tangent).product));
  const auto push = [&](const Tensor& x, const Tensor& v) { return jvp(function, x, v).product; };
  EXPECT_TRUE(close_to(vmap(push)(batch, tangent), jvp(looped, batch, tangent).product));
}

Tensor bent(const Tensor& x) { return tanh(x * sum(x)) + softmax(x, 0); }

TEST(Vmap, PlacesTheBatchWhereTheDimsSay) {
  Draw draw;
  const Tensor a = draw.reals({3, 4}), b = draw.reals({4, 3}), c = draw.reals({4});
  const auto combine = [](const Tensor& x, const Tensors& rest) { return std::pair(x * rest[0], sum(rest[1])); };
  const auto [products, total] =
      vmap(combine, {.in_dims = {0, -1, unmapped}, .out_dims = {1, unmapped}})(a, Tensors{b, c});
  EXPECT_TRUE(same_bits(products, transpose(a) * b));
  EXPECT_TRUE(products.is_contiguous());
  EXPECT_TRUE(same_bits(total, sum(c)));
  EXPECT_TRUE(same_bits(vmap(combine, {.in_dims = {0, unmapped}})(a, Tensors{c, c}).second, expand(sum(c), {3})));
  EXPECT_EQ(vmap(bent)(zeros({0, 4})).shape(), Ints({0, 4}));
  EXPECT_EQ(vmap([](const Tensor& x) { return reshape(x, {2, -1}); })(zeros({0, 6})).shape(), Ints({0, 2, 3}));
}

TEST(Vmap, TakesEmptyListsAndNumbers) {
  const auto affine = [](const Tensors& p, const Tensors& /*buffers*/, const Tensor& x, double scale) {
    return (p[0] * x + p[1]) * scale;
  };
  const Tensors p{tensor({1.0, 2.0}), tensor({10.0, 20.0})};
  const auto mapped = vmap(affine, {.in_dims = {0, unmapped, 0, unmapped}});
  EXPECT_TRUE(same_bits(mapped(p, Tensors(), ones({2}), 2.0), tensor({22.0, 44.0})));
  const auto without_scale = [&](const Tensors& q, const Tensors& none, const Tensor& x) {
    return affine(q, none, x, 1);
  };
  EXPECT_TRUE(
      same_bits(vmap(without_scale, {.in_dims = {0, unmapped, 0}})(p, Tensors(), ones({2})), tensor({11.0, 22.0})));
}

TEST(Vmap, ReducesElementsThatAreNumbers) {
  const std::vector<UnaryFunction> reductions{
      [](const Tensor& x) { return amax(x) * sum(x) * mean(x) + min(x) * prod(x) + logsumexp(x, {}); },
      [](const Tensor& x) { return var(x, {}, {.correction = 0}) + x * vector_norm(x); },
      [](const Tensor& x) { return softmax(x, 0) * cumsum(x, 0) * flip(x, {}) * squeeze(x) * size_of(x); }};
  for (const UnaryFunction& reduction : reductions) expect_as_looped(reduction, tensor({1, 2, 3}, {float64}));
}

TEST(Vmap, IndexesByAMappedNumberWithoutALoop) {
  const Tensor x = Draw().reals({3, 4, 2}), labels = tensor({2, -1, 0});
  const auto pick = [](const Tensor& v, const Tensor& i) { return v(i) * v(i, 1) + select(transpose(v), 1, i); };
  const Profiler profiler;
  const Tensor picked = vmap(pick)(x, labels);
  EXPECT_EQ(std::ranges::count(profiler.rows(), "vmap_loop", &ProfileRow::name), 0);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(same_bits(picked(i), pick(x(i), labels(i))));
}

TEST(Vmap, AWriteThroughAViewArrivesOrIsRefused) {
  const Tensor batch = Draw().reals({3, 2, 2}), weight = Draw(2).reals({2, 2});
  const auto written = [&](const UnaryFunction& make) -> UnaryFunction {
    return [make](const Tensor& x) {
      const Tensor made = make(x);
      flatten(made)(1).copy_from(x(0, 0));
      return made;
    };
  };
  for (const UnaryFunction& function : {written([](const Tensor& x) { return zeros_like(x); }),
                                        written([&](const Tensor& x) { return matmul(weight, x); }),
                                        written([](const Tensor& x) { return index_select(x, 1, argmax(x, 0)); })}) {
    EXPECT_TRUE(close_to(vmap(function)(batch), row_by_row(function, batch)));
  }
  const auto through_copy = written([](const Tensor& x) { return narrow(clone(x), 0, argmax(x(0)), 1); });
  EXPECT_THAT(error_of([&] { vmap(through_copy)(batch); }), HasSubstr("the write would be lost"));
  const auto puts = [](const Tensor& x) {
    const Tensor made = zeros_like(x);
    index_put(made, {argmax(x(0))}, x(1));
    return made;
  };
  EXPECT_TRUE(same_bits(vmap(puts)(batch), row_by_row(puts, batch)));
  EXPECT_THAT(error_of([&] { vmap([&](const Tensor& x) { return index_put(weight, {0}, x(0)), x; })(batch); }),
              HasSubstr("would write to this one target"));
}

TEST(Vmap, AWriteThroughAViewIsNotLostInABranch) {
  const auto writes_if_positive = vmap([](const Tensor& x, const Tensor& state) {
    const auto writes = [&](const Tensors&) {
      state(0).copy_from(1);
      return x;
    };
    return cond(x > 0, writes, [&](const Tensors&) { return x; })[0];
  });
  EXPECT_THAT(error_of([&] { writes_if_positive(tensor({1.0, -1.0}), zeros({2, 3})); }), HasSubstr("write"));
}

TEST(Vmap, AddsTheGradientsOfPartsInPlace) {
  const auto by_rows = [](const Tensor& x) {
    Tensor total = sum(slice(x, 0, 1));
    for (int i = 0; i < 3; ++i) total = total * sum(sin(x(i)) * x(Slice({}, {}, -1), 0)(i));
    return total;
  };
  expect_as_looped(by_rows, Draw().reals({2, 3, 2}));
}

TEST(Vmap, Nests) {
  Draw draw;
  const Tensor a = draw.reals({3, 5}), b = draw.reals({4, 5});
  const auto against_all = [&](const Tensor& x) { return vmap([&](const Tensor& y) { return dot(x, y); })(b); };
  EXPECT_TRUE(close_to(vmap(against_all)(a), matmul(a, transpose(b))));
  expect_as_looped(vmap(bent), draw.reals({2, 3, 2}));
}

TEST(Vmap, MapsCheckpointsJitAndLoops) {
  const Tensor batch = Draw().reals({3, 4});
  expect_as_looped([](const Tensor& x) { return x * checkpoint(UnaryFunction(bent), exp(x)); }, batch);
  const auto jitted = jit(bent);
  expect_as_looped([&](const Tensor& x) { return jitted(x); }, batch);
  const auto running = [](const Tensor& x) {
    const auto turn = [&](const Tensors& carry, const Tensors& entries) {
      return Scanned{sin(carry[0] * entries[0] + entries[1] * sum(x)), carry[0]};
    };
    const Scanned all = scan(turn, ones({}, {float64}), {x, arange(4, {float64})}, {.reverse = true});
    return all.outputs[0] * all.carry[0];
  };
  expect_as_looped(running, batch);
  const auto mapped_turn = [](const Tensors& carry, const Tensors& /*entries*/) {
    return Scanned{vmap(bent)(carry[0])};
  };
  EXPECT_TRUE(close_to(jit([&](const Tensor& x) { return scan(mapped_turn, x, arange(2)).carry[0]; })(batch),
                       row_by_row(bent, row_by_row(bent, batch))));
}

TEST(Vmap, AnElementIsUntouchedByTheBranchThatItDoesNotTake) {
  const Tensor batch = tensor({{4.0, 1.0}, {0.0, -2.0}, {-1.0, -3.0}, {0.5, 2.0}}, {float64});
  const auto root_or_double = [](const Tensor& x) {
    // The first function captures its tensor, whose root or its slope is not finite for the other elements.
    return cond(all(x > 0), [&](const Tensors&) { return sqrt(x); }, [](const Tensors& v) { return 2 * v[0]; }, x)[0];
  };
  expect_as_looped(root_or_double, batch);
  expect_as_looped(vmap(root_or_double), reshape(batch, {2, 2, 2}));
  expect_as_looped(root_or_double, slice(batch, 0, 1, 3));
  const auto by_flag = [](const Tensor& x) {
    return cond(scalar(true), [](const Tensors& v) { return bent(v[0]); }, [](const Tensors& v) { return v; }, x)[0];
  };
  expect_as_looped(by_flag, batch);

  const Tensor table = tensor({10, 20});
  const auto look_up = [&](const Tensor& i) {
    return cond(i < 2, [&](const Tensors&) { return table(i); }, [&](const Tensors&) { return -i; })[0];
  };
  EXPECT_TRUE(same_bits(vmap(look_up)(tensor({7, 1, 0})), tensor({-7, 20, 10})));
}

TEST(Vmap, BranchesNestAndHideTheOthersFromAHook) {
  const auto inner_root = [](const Tensor& x) {
    const auto positive = [&](const Tensors&) {
      return cond(x > 2, [&](const Tensors&) { return sqrt(x); }, [&](const Tensors&) { return log(x); });
    };
    return cond(x > 0, positive, [&](const Tensors&) { return x * x; })[0];
  };
  const Tensor batch = tensor({-1, 4, 1}, {float64}), w = parameter(scalar(2, {float64}));
  expect_as_looped(inner_root, batch);
  const auto decayed = [&](const Tensor& x) {
    const auto with_hook = [&](const Tensors&) { return x * hook(w, [](const Tensor& dy) { return dy + 0.25; }); };
    return cond(x > 0, with_hook, [&](const Tensors&) { return x; })[0];
  };
  const auto captures = [&](const Tensor& x) {
    const auto positive = [&](const Tensors&) {
      return cond(x > 2, [&](const Tensors&) { return w * sqrt(x); }, [&](const Tensors&) { return w * x; });
    };
    return cond(x > 0, positive, [&](const Tensors&) { return w * 0; })[0];
  };
  Tape tape;
  EXPECT_EQ(tape.gradient(sum(vmap(decayed)(batch)), w, {.keep = true})[0].item<double>(), 5.5);
  EXPECT_EQ(tape.gradient(sum(vmap(captures)(batch)), w)[0].item<double>(), 3);
  const Tensor counter = buffer(zeros({}));
  const auto counts = [&](const Tensor& x) {
    return cond(x > 0, [&](const Tensors&) { return counter.copy_from(1), x; }, [&](const Tensors&) { return x; })[0];
  };
  EXPECT_THAT(error_of([&] { vmap(counts)(batch); }), HasSubstr("only some elements"));
}

TEST(Vmap, EachElementLeavesAWhileLoopInItsOwnTime) {
  const auto halved = [](const Tensor& x) {
    const auto is_large = [](const Tensors& v) { return sum(v[0]) > 1; };
    return while_loop(is_large, [](const Tensors& v) { return sqrt(v[0]) / 2; }, x)[0];
  };
  expect_as_looped(halved, tensor({{90.0, 4.0}, {0.1, 0.2}, {2.0, 1.0}}, {float64}));
}

TEST(Vmap, ClosuresGetOneElement) {
  const Tensor batch = Draw().reals({3, 4});
  const auto scaled_back = [](const Tensor& x) {
    const auto forward = [](const Tensors& v) { return v[0] * v[1]; };
    const auto backward = [](const BackwardArguments& given) -> Tensors {
      EXPECT_EQ(given.seeds[0].rank(), 1);
      return {given.seeds[0] * given.inputs[1], sum(given.seeds[0] * given.inputs[0])};
    };
    return custom_gradient({bent(x), scalar(3, {float64})}, forward, backward)[0];
  };
  expect_as_looped(scaled_back, batch);
  expect_as_looped([](const Tensor& x) { return hook(bent(x), [x](const Tensor& dy) { return dy * sum(x); }); }, batch);

  // A hook on a shared weight still clips each element's gradient, before they are added.
  const Tensor w = parameter(scalar(1.0));
  const auto clipped = [&](const Tensor& x) { return x * hook(w, [](const Tensor& dy) { return clamp(dy, -1, 1); }); };
  const Cell cell;
  for (int step = 0; step < 3; ++step) {
    Tape tape(cell);
    EXPECT_EQ(tape.gradient(sum(vmap(clipped)(tensor({5.0, 0.5, 7.0}))), w)[0].item<double>(), 2.5);
  }
}

TEST(Vmap, ACustomGradientStillMayNotCaptureWhatIsWanted) {
  const Tensor w = parameter(ones({3}));
  const auto same = [](const BackwardArguments& given) { return given.seeds; };
  const auto maps_inside = [&](const Tensor& x) {
    return custom_gradient(
        x, [&](const Tensors& v) { return v[0] * vmap(UnaryFunction(bent))(unsqueeze(w, 1))(0, 0); }, same)[0];
  };
  const auto captures = [&](const Tensor& x) {
    return custom_gradient(ones({}), [&](const Tensors& v) { return v[0] * x; }, same)[0];
  };
  for (const UnaryFunction& function : {UnaryFunction(maps_inside), UnaryFunction(vmap(captures))}) {
    Tape tape;
    const Tensor total = sum(function(w * 2));
    EXPECT_THAT(error_of([&] { tape.gradient(total, w); }), HasSubstr("captures a tensor"));
  }
}

TEST(Vmap, ANewBatchSizeIsNoNewPath) {
  CheckedCell cell;
  const auto penalty = [&](const Tensor& x) {
    const auto loss = [&](const Tensor& v) { return logsumexp(reshape(matmul(v, cell.weight) + cell.bias, {-1}), 0); };
    return sum(square(grad(loss)(x)));
  };
  const auto jitted = jit(vmap(penalty));
  std::vector<Outcome> outcomes;
  for (const int64_t rows : {5, 5, 7, 2, 1, 0, 30}) {
    const Tensor x = cell.draw.reals({rows, 4});
    outcomes.push_back(cell.step(x, {cell.weight, cell.bias}, [&] { return sum(vmap(penalty)(x)); }));
    EXPECT_TRUE(close_to(jitted(x), vmap(penalty)(x)));
  }
  using enum Outcome;
  EXPECT_EQ(outcomes, std::vector({recorded, reused, rebuilt, reused, reused, reused, reused})) << cell.explain();
  EXPECT_EQ(jitted.traces(), 2) << jitted.explain();
}

TEST(Vmap, ATapeInsideGivesEachSampleItsGradientOfAParameter) {
  nn::Sequential net{nn::Embedding(5, 3), nn::LayerNorm(3), nn::Flatten(0), nn::Linear(6, 4)};
  net.to(float64);
  Draw draw;
  const Tensor words = draw.integers({3, 2}, 5), labels = draw.integers({3}, 4);
  const Cell cell;
  const auto gradients = [&](const Tensor& x, const Tensor& label) {
    Tape tape(cell, x);
    return tape.gradient(cross_entropy(net(x), label), net.parameters()).values();
  };
  const Tensors all = vmap(gradients)(words, labels);
  for (int64_t sample = 0; sample < 3; ++sample) {
    const Tensors alone = gradients(words(sample), labels(sample));
    for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(close_to(all[i](sample), alone[i]));
  }
}

TEST(Vmap, RunsAnEnsembleWithItsOwnStatistics) {
  std::vector<nn::Sequential> members;
  members.reserve(4);
  for (int i = 0; i < 3; ++i) members.push_back(nn::Sequential{nn::Linear(4, 2), nn::BatchNorm1d(2), nn::Tanh()});
  const nn::StackedState state = nn::stack_state(members);
  const Tensor x = Draw().reals({5, 4}, -1, 1, float32);
  const auto member = [&](const Tensors& tensors) { return nn::call_with(members[0], tensors, x); };
  const auto jitted = jit([&] { return vmap(member)(join(state.parameters, state.buffers)); });
  for (const bool uses_jit : {false, true, true}) {
    Tape tape;
    const Tensor outputs = uses_jit ? jitted() : vmap(member)(join(state.parameters, state.buffers));
    const Gradients gradients = tape.gradient(sum(exp(outputs)), state.parameters);
    for (int i = 0; i < 3; ++i) {
      Tape alone;
      const Gradients own = alone.gradient(sum(exp(members[i](x))), members[i].parameters());
      for (size_t k = 0; k < own.size(); ++k) EXPECT_TRUE(close_to(gradients[k](i), own[k], 1e-4));
      for (size_t k = 0; k < state.buffers.size(); ++k) {
        EXPECT_TRUE(close_to(state.buffers[k](i), members[i].buffers()[k], 1e-5));
      }
    }
  }
  members.push_back(nn::Sequential{nn::Linear(4, 3), nn::BatchNorm1d(3), nn::Tanh()});
  EXPECT_THAT(error_of([&] { nn::stack_state(members); }), HasSubstr("module 3 has '0.weight', float32[3, 4]"));
}

TEST(Vmap, DrawsDifferUnlessTheSameAreAskedFor) {
  const Tensor batch = ones({3, 64});
  const auto attends = [](const Tensor& x) {
    const Tensor rows = reshape(x, {8, 8});
    return flatten(scaled_dot_product_attention(rows, rows, rows * eye(8), {.dropout_p = 0.5}));
  };
  const std::vector<UnaryFunction> draws{[](const Tensor& x) { return x * randn({64}); },
                                         [](const Tensor& x) { return dropout(x, 0.5); },
                                         [](const Tensor& x) { return x * dropout(ones({64}), 0.5); },
                                         [](const Tensor& x) { return x * bernoulli(detach(x) / 2); },
                                         [](const Tensor& x) { return x * randint_like(x, 0, 9); },
                                         [](const Tensor& x) { return x * randperm(64); },
                                         attends};
  for (const UnaryFunction& draw : draws) {
    for (const Tensor& drawn : {vmap(draw)(batch), jit(vmap(draw))(batch), vmap(vmap(draw))(unsqueeze(batch, 1))}) {
      EXPECT_FALSE(allclose(drawn(0), drawn(1)) || allclose(drawn(1), drawn(2)));
    }
    manual_seed(3);
    const Tensor same = vmap(draw, {.randomness = Randomness::same})(batch);
    manual_seed(3);
    EXPECT_TRUE(close_to(same, expand(draw(batch(0)), {3, 64}), 1e-6));
    // At these inputs each function is linear along x, so a gradient that made the same draw gives its value back.
    const auto [value, slope] = vmap([&](const Tensor& x) {
      const auto [y, pulled] = vjp(draw, x, ones({64}));
      return std::pair(sum(y), sum(pulled));
    })(batch);
    EXPECT_TRUE(close_to(slope, value, 1e-4));
  }
}

/// x², with no batching rule.
struct UsersSquare {
  static constexpr const char* name = "users_square";

  void compute(Tensor& out, const Tensor& x) const {
    for (int64_t i = 0; i < x.numel(); ++i)
      op::mutable_data<double>(out)[i] = x.data<double>()[i] * x.data<double>()[i];
  }
  void gradient(op::GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, 2 * dy * x); }
};

struct WronglyBatchedSquare : UsersSquare {
  op::Batched batch(const op::Batch& b) const { return sum(b[0], 0); }
};

TEST(Vmap, AnOpWithoutARuleIsLoopedOverInSight) {
  const auto squared = [](const Tensor& x) { return op::call(UsersSquare{}, x); };
  const Tensor batch = Draw().reals({3, 4});
  expect_as_looped(squared, batch);
  const auto loops_of = [&](const UnaryFunction& function) {
    const Profiler profiler;
    vmap(function)(batch);
    return std::ranges::count(profiler.rows(), "vmap_loop", &ProfileRow::name);
  };
  EXPECT_EQ(loops_of(squared), 1);
  EXPECT_EQ(loops_of(bent), 0);
  EXPECT_EQ(vmap(squared)(zeros({0, 4}, {float64})).shape(), Ints({0, 4}));
  EXPECT_THAT(error_of([&] { vmap([](const Tensor& x) { return op::call(WronglyBatchedSquare{}, x); })(batch); }),
              HasSubstr("the batching rule of users_square gave [float64[4]]"));
}

TEST(Vmap, NamesTheLineAndTheRemedyOfAMistake) {
  const Tensor batch = tensor({{1.0, 0.0}, {2.0, 3.0}});
  const auto error_in = [&](const UnaryFunction& function) { return whole_error_of([&] { vmap(function)(batch); }); };
  const auto here = HasSubstr("(vmap_test.cc:");
  EXPECT_THAT(error_in([](const Tensor& x) { return x * sum(x).item<float>(); }),
              AllOf(HasSubstr("item(float32[]): the elements"), HasSubstr("use ops such as where"), here));
  EXPECT_THAT(error_in([](const Tensor& x) { return x * *x.data<float>(); }), HasSubstr("cannot be read"));
  const auto of_sizes = AllOf(HasSubstr("the size of its result depends on"), HasSubstr("keep the size fixed"), here);
  EXPECT_THAT(error_in([](const Tensor& x) { return nonzero(x); }), AllOf(HasSubstr("nonzero(float32[2])"), of_sizes));
  EXPECT_THAT(error_in([](const Tensor& x) { return x(x > 0); }), of_sizes);
  EXPECT_THAT(error_in([](const Tensor& x) { return arange(to(sum(x), int64)); }), of_sizes);
  EXPECT_THAT(whole_error_of([&] { jit(vmap([](const Tensor& x) { return nonzero(x); }))(batch); }), of_sizes);
  EXPECT_THAT(error_in([](const Tensor& x) { return matmul(x, ones({3, 3})); }),
              HasSubstr("matmul(float32[2], float32[3, 3]): inner sizes must match, but are 2 and 3"));
  EXPECT_THAT(error_in([](const Tensor& x) { return index_select(x, 0, to(x, int64)); }), HasSubstr("index 3 is out"));
  nn::BatchNorm1d norm(1);
  EXPECT_THAT(error_in([&](const Tensor& x) { return norm(unsqueeze(x, 1)); }), AllOf(HasSubstr("eval mode"), here));

  const auto times = [](const Tensor& a, const Tensor& b) { return a * b; };
  EXPECT_THAT(whole_error_of([&] { vmap(times)(batch, ones({1})); }),
              AllOf(HasSubstr("are 2 and 1"), HasSubstr("in_dims"), here));
  EXPECT_THAT(whole_error_of([&] { vmap(times)(batch, ones({})); }), HasSubstr("has no dim 0 to map"));
  EXPECT_THAT(whole_error_of([&] { vmap(times, {.in_dims = {0, 0, 0}})(batch, batch); }), HasSubstr("3 entries for 2"));
  EXPECT_THAT(whole_error_of([&] { vmap(times, {.in_dims = {unmapped}})(batch, batch); }), HasSubstr("at least one"));
  EXPECT_THAT(whole_error_of([&] { vmap(times, {.out_dims = {unmapped}})(batch, batch); }), HasSubstr("needs a dim"));
}

TEST(Vmap, AMappedTensorIsValidOnlyInsideItsCall) {
  Tensor leaked;
  Tape outer;
  vmap([&](const Tensor& x) {
    std::thread([&] { EXPECT_THAT(whole_error_of([&] { exp(x); }), HasSubstr("valid only inside that call")); }).join();
    EXPECT_THAT(whole_error_of([&] { outer.watch(x); }), HasSubstr("this tape is outside vmap"));
    EXPECT_EQ(text_of(x), "float32[2]");
    return leaked = x;
  })(ones({3, 2}));
  const std::vector<std::function<void()>> uses{
      [&] { exp(leaked); },
      [&] { sum(leaked); },
      [&] { leaked.to_vector<float>(); },
      [&] { ones({2}).copy_from(leaked); },
      [&] { parameter(leaked); },
      [&] { jit(bent)(leaked); },
      [&] { jit([&] { return leaked * 2; })(); },
      [&] { vmap([&](const Tensor& x) { return x * leaked; })(ones({3, 2})); }};
  for (const auto& use : uses) EXPECT_THAT(whole_error_of(use), HasSubstr("vmap (vmap_test.cc:"));
}

TEST(Vmap, AWriteThatATapeInsideWouldMissIsRefused) {
  const auto overwrites = [](const Tensor& x) {
    const Tensor y = x * 2;
    {
      const Pause pause;
      y(0).copy_from(0);
    }
    return sum(y);
  };
  EXPECT_TRUE(same_bits(vmap(overwrites)(ones({2, 3})), tensor({4.0, 4.0})));
  EXPECT_THAT(whole_error_of([&] { vmap(grad(overwrites))(ones({2, 3})); }), HasSubstr("computed on an open tape"));
}

TEST(Vmap, ThreadsMapAtOnce) {
  const Tensor batch = Draw().reals({4, 3});
  const auto slopes = vmap(grad([](const Tensor& x) { return sum(bent(x)); }));
  const Tensor expected = slopes(batch);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(same_bits(slopes(batch), expected));
    });
  }
}

}  // namespace
}  // namespace topcell::testing
