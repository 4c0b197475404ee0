#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;
using Numbers = std::vector<double>;

static_assert(std::movable<Tape> && !std::is_copy_constructible_v<Tape> && !std::is_copy_assignable_v<Tape>);
static_assert(!std::is_convertible_v<const Cell&, Tape>);

/// Each rule must hold with no cell, and on a cell that is cold, warm and optimised.
class Tapes : public ::testing::Test {
 protected:
  void with_each_tape(const std::function<void(Tape&)>& check) {
    const Cell cell;
    for (int warmth = 0; warmth < 4; ++warmth) {
      Tape tape = warmth == 0 ? Tape() : Tape(cell);
      check(tape);
    }
  }

  const Tensor a_ = parameter(tensor({1.0, 2.0}));
  const Tensor b_ = parameter(tensor({3.0, 4.0}));
};

TEST_F(Tapes, NothingIsRecordedOutsideOneOrDuringAPause) {
  const Tensor before = a_ * 2;
  with_each_tape([&](Tape& tape) {
    Tensor paused;
    {
      const Pause pause;
      paused = a_ * 3;
      Tape inner;
      EXPECT_EQ(doubles(inner.gradient(sum(a_ * a_), a_)[0]), (Numbers{2, 4}));
    }
    EXPECT_FALSE(tape.tracks(before) || tape.tracks(paused));
    EXPECT_EQ(doubles(tape.gradient(sum(a_ * (before + paused)), a_)[0]), (Numbers{5, 10}));
  });
}

TEST_F(Tapes, WhatIsNotTrackedKeepsNothingAlive) {
  const Tensor x = ones({2});
  const Tape tape;
  const Tensor product = x * exp(x);
  EXPECT_FALSE(tape.tracks(product) || tape.tracks(a_ > 0) || tape.tracks(detach(a_)));
  EXPECT_TRUE(tape.tracks(a_) && tape.tracks(a_ + x));
  EXPECT_EQ(x.body().references + product.body().references, 2);
}

TEST_F(Tapes, WatchingComesBeforeTheFirstUse) {
  const Tensor x = tensor({5.0, 6.0});
  const Tensor used = ones({2});
  const Cell cell;
  Tape tape(cell, {x, used});
  const Tensor derived = exp({used, {"model.cc", 7}}) * 0 + 2;
  tape.watch({x, derived, x});
  EXPECT_EQ(error_of([&] { tape.watch(used); }),
            "watch: float32[2] was already used by exp (model.cc:7); watch it before its first use");
  EXPECT_EQ(error_of([&] { tape.watch(scalar(1)); }), "watch: only a floating tensor has a gradient, not int64[]");
  const Gradients gradients = tape.gradient(sum(x * derived), {x, derived});
  EXPECT_EQ(doubles(gradients[x]), (Numbers{2, 2}));
  EXPECT_EQ(doubles(gradients[derived]), (Numbers{5, 6}));
  EXPECT_EQ(error_of([&] { tape.watch(x); }), "watch: this tape has stopped recording");
}

TEST_F(Tapes, AGradientEndsTheRecordingUnlessKept) {
  with_each_tape([&](Tape& tape) {
    const Tensor product = exp(a_ * 0) * a_ * b_;
    EXPECT_EQ(doubles(tape.gradient(sum(product), a_, {.keep = true})[0]), (Numbers{3, 4}));
    const Tensor loss = sum(product * 2);
    EXPECT_EQ(doubles(tape.gradient(loss, {b_, product})[0]), (Numbers{2, 4}));
    EXPECT_FALSE(tape.tracks(a_ * 2));
    EXPECT_THAT(error_of([&] { tape.gradient(loss, a_); }), HasSubstr("pass .keep = true"));
  });
}

TEST_F(Tapes, SeedsWeighEachOutput) {
  with_each_tape([&](Tape& tape) {
    const Tensor product = a_ * b_;
    const Tensor seed = tensor({10, 100});
    const Gradients gradients = tape.gradient({product, sum(product), a_, product}, {a_, product},
                                              {.seeds = {seed, Tensor(), seed, ones({2})}});
    EXPECT_EQ(doubles(gradients[a_]), (Numbers{46, 508}));
    EXPECT_EQ(doubles(gradients[product]), (Numbers{12, 102}));
  });
}

TEST_F(Tapes, AMistakenRequestIsAnErrorAfterWhichTheTapeGoesOn) {
  with_each_tape([&](Tape& tape) {
    const Tensor x = ones({2});
    const Tensor product = a_ * x;
    const auto error = [&](const Tensors& outputs, const Tensors& wrt, const Tensors& seeds = {}) {
      return error_of([&] { tape.gradient(outputs, wrt, {.seeds = seeds}); });
    };
    EXPECT_THAT(error(sum(x), a_), HasSubstr("gradient: output 0, float32[], is not tracked"));
    EXPECT_THAT(error(product, a_), HasSubstr("output 0, float32[2], is not a scalar and has no seed"));
    EXPECT_THAT(error(product, {a_, x}, x),
                HasSubstr("entry 1 of wrt, float32[2], is neither tracked nor a parameter"));
    EXPECT_THAT(error(product, a_, ones({1})), HasSubstr("seed 0, float32[1], must have the shape of its output"));
    EXPECT_THAT(error(product, a_, {x, x}), HasSubstr("outputs and seeds must match, but are 1 and 2"));
    EXPECT_THAT(error(Tensor(), a_), HasSubstr("undefined"));
    EXPECT_EQ(doubles(tape.gradient(sum(product), a_)[0]), (Numbers{1, 1}));
  });
}

TEST_F(Tapes, UnreachedAndFrozenEntriesReadAsZeros) {
  const Tensor unused = parameter(ones({3}));
  b_.set_trainable(false);
  with_each_tape([&](Tape& tape) {
    const Gradients gradients = tape.gradient(sum(a_ * b_), {a_, b_, unused});
    EXPECT_TRUE(gradients.reached(a_) && !gradients.reached(b_) && !gradients.reached(unused));
    EXPECT_EQ(doubles(gradients[b_]), (Numbers{0, 0}));
    EXPECT_EQ(doubles(gradients[2]), (Numbers{0, 0, 0}));
    EXPECT_THAT(error_of([&] { gradients[ones({2})]; }), HasSubstr("was not asked for"));
  });
}

TEST_F(Tapes, GradientsAddByIdentityAndScale) {
  Gradients total({a_, b_}, {ones({2}), Tensor()});
  const Gradients other({b_, a_}, {tensor({2.0, 4.0}), ones({2})});
  total += other;
  total = total * 3 / 2;
  EXPECT_EQ(doubles(total[a_]), (Numbers{3, 3}));
  EXPECT_EQ(doubles(total[b_]), (Numbers{3, 6}));
  EXPECT_EQ(doubles(other[b_]), (Numbers{2, 4}));
}

TEST_F(Tapes, EachGradientIsContiguousAndSharesNothing) {
  const Tensor seed = ones({2});
  for (const bool seeded : {false, true}) {
    with_each_tape([&](Tape& tape) {
      const Tensor output = seeded ? a_ + b_ : sum(a_ + b_);
      const Tensors gradients = tape.gradient(output, {a_, b_, a_}, {.seeds = seeded ? seed : Tensor()}).values();
      for (const Tensor& gradient : gradients) gradient.copy_from(gradient * 0.5);
      for (const Tensor& gradient : gradients) EXPECT_TRUE(gradient.is_contiguous() && equal(gradient, seed / 2));
      EXPECT_EQ(doubles(seed), (Numbers{1, 1}));
    });
  }
}

TEST_F(Tapes, ABackwardPassOverwritesNothingThatTheUserHolds) {
  with_each_tape([&](Tape& tape) {
    const Tensor saved = a_ * b_;
    const Tensor view = saved(Slice(0, 1));
    tape.gradient(sum(saved * (saved + 1)), {a_, b_});
    EXPECT_EQ(doubles(saved), (Numbers{3, 8}));
    EXPECT_EQ(doubles(view), Numbers{3});
  });
}

TEST_F(Tapes, AResultOfAnEarlierOrAnotherThreadsTapeIsAConstant) {
  Tensor earlier = a_ * a_;
  with_each_tape([&](Tape& tape) {
    Tensor foreign;
    std::thread([&] {
      const Tape other;
      foreign = a_ * 10;
    }).join();
    const Tensor square = a_ * a_;
    EXPECT_EQ(doubles(tape.gradient(sum(square * earlier + a_ * foreign), a_)[0]), (Numbers{12, 36}));
    earlier = square;
  });
}

TEST_F(Tapes, OnlyAFinishedOneMayChangeThreads) {
  with_each_tape([&](Tape& tape) {
    const Tensor loss = sum(a_ * b_);
    std::thread([&] { EXPECT_THAT(error_of([&] { tape.finish(); }), HasSubstr("recording another thread")); }).join();
    tape.finish();
    std::thread([&] { EXPECT_EQ(doubles(tape.gradient(loss, a_)[0]), (Numbers{3, 4})); }).join();
  });
}

TEST_F(Tapes, AMovedOneGoesOnAndADroppedOneCountsNothing) {
  const Cell cell;
  {
    auto first = std::make_unique<Tape>(cell);
    const Tensor product = a_ * b_;
    Tape second = std::move(*first);
    EXPECT_EQ(error_of([&] { first->finish(); }), "this tape was moved from");
    EXPECT_TRUE(second.tracks(sum(product)));
  }
  EXPECT_EQ(cell.stats().steps + cell.stats().bytes, 0);
}

TEST_F(Tapes, AdamWLeavesABranchThatWasNotTakenAsItWas) {
  optim::AdamW adam({a_, b_}, {.lr = 0.1});
  with_each_tape([&](Tape& tape) { adam.step(tape.gradient(sum(a_ * b_), {a_, b_})); });
  const auto state_of_b = [&] {
    Numbers numbers = doubles(b_);
    const NamedTensors state = adam.state();
    for (const auto& [name, value] : state) {
      if (name.starts_with("1.")) std::ranges::copy(doubles(value), std::back_inserter(numbers));
    }
    return numbers;
  };
  const Numbers before = state_of_b();
  ASSERT_GT(before.size(), 2);
  with_each_tape([&](Tape& tape) { adam.step(tape.gradient(sum(a_), {a_, b_})); });
  EXPECT_EQ(state_of_b(), before);
}

TEST_F(Tapes, AGradientCanBeDifferentiatedAgainAndAgain) {
  const Tensor x = parameter(scalar(2.0));
  const auto slope = [&](Tape& tape, const Tensor& y) { return tape.gradient(y, x, {.differentiable = true})[0]; };
  with_each_tape([&](Tape& tape) {
    const Tensor y = x * x * x;
    EXPECT_EQ(tape.gradient(y + square(slope(tape, y)), x)[0].item<float>(), 300);
  });
  with_each_tape(
      [&](Tape& tape) { EXPECT_EQ(tape.gradient(slope(tape, slope(tape, x * x * x * x)), x)[0].item<float>(), 48); });
}

TEST_F(Tapes, AnOuterTapeSeesAnInnerGradientOnlyIfItIsDifferentiable) {
  for (const bool differentiable : {false, true}) {
    with_each_tape([&](Tape& outer) {
      Tape inner;
      const Tensor slope = inner.gradient(sum(a_ * a_ * b_), a_, {.differentiable = differentiable})[0];
      EXPECT_EQ(outer.tracks(slope), differentiable);
      EXPECT_EQ(doubles(outer.gradient(sum(slope * b_), b_)[0]), (differentiable ? Numbers{12, 32} : Numbers{6, 16}));
    });
  }
}

TEST_F(Tapes, TheOuterOneMayEndFirst) {
  with_each_tape([&](Tape& outer) {
    Tape inner;
    const Tensor loss = sum(exp(a_ * 0) * a_ * b_);
    EXPECT_EQ(doubles(outer.gradient(loss, a_)[0]), (Numbers{3, 4}));
    EXPECT_EQ(doubles(inner.gradient(loss * 2, a_)[0]), (Numbers{6, 8}));
  });
}

TEST_F(Tapes, ACustomGradientReplacesItsForwardsRules) {
  const auto forward = [](const Tensors& in) { return Tensors{in[0], in[0] * in[1]}; };
  const auto backward = [](const BackwardArguments& a) { return Tensors{a.seeds[0] * a.outputs[1] + a.seeds[1], {}}; };
  with_each_tape([&](Tape& tape) {
    const Gradients gradients = tape.gradient(sum(custom_gradient({a_, b_}, forward, backward)[0]), {a_, b_});
    EXPECT_EQ(doubles(gradients[a_]), (Numbers{3, 8}));
    EXPECT_EQ(doubles(gradients[b_]), (Numbers{0, 0}));
  });
}

TEST_F(Tapes, ACustomGradientIsDifferentiableAndMayOpenATape) {
  const auto cube = [](const Tensors& in) { return in[0] * in[0] * in[0]; };
  with_each_tape([&](Tape& tape) {
    const auto backward = [](const BackwardArguments& a) { return a.seeds[0] * 3 * square(a.inputs[0]); };
    const Tensor slope = tape.gradient(sum(custom_gradient(a_, cube, backward)[0]), a_, {.differentiable = true})[0];
    EXPECT_EQ(doubles(tape.gradient(sum(slope), a_)[0]), (Numbers{6, 12}));
  });
  with_each_tape([&](Tape& tape) {
    const auto recompute = [&](const BackwardArguments& a) {
      Tape again;
      return again.gradient(cube(a.inputs), a.inputs, {.seeds = a.seeds}).values();
    };
    EXPECT_EQ(doubles(tape.gradient(sum(custom_gradient(a_, cube, recompute)[0]), a_)[0]), (Numbers{3, 12}));
  });
}

TEST_F(Tapes, WhatAClosureGivesIsChecked) {
  const auto check = [&](const std::function<Tensor(Tape&)>& forward, const std::string& rule) {
    with_each_tape(
        [&](Tape& tape) { EXPECT_THAT(error_of([&] { tape.gradient(sum(forward(tape)), a_); }), HasSubstr(rule)); });
  };
  check([&](Tape&) { return hook(a_, [](const Tensor&) { return ones({3}); }); },
        "a hook gave float32[3] as the gradient of float32[2]");
  check([&](Tape&) { return hook(a_, [](const Tensor&) { return Tensor(); }); }, "a hook gave no tensor");
  check([&](Tape& tape) { return hook(a_, [&](const Tensor&) { return tape.gradient(a_, a_)[0]; }); },
        "gradient: this tape");
  const auto too_many = [](const BackwardArguments& a) { return join(a.seeds, a.seeds); };
  check([&](Tape&) { return custom_gradient(a_, std::identity(), too_many)[0]; }, "gave 2 tensors for 1 inputs");
}

TEST_F(Tapes, AHookMayWriteToItsGradient) {
  with_each_tape([&](Tape& tape) {
    const Tensor hooked = hook(a_, [](const Tensor& gradient) { return gradient.copy_from(0), gradient; });
    const Gradients gradients = tape.gradient(sum((hooked + b_) * 2), {a_, b_});
    EXPECT_EQ(doubles(gradients[a_]), (Numbers{0, 0}));
    EXPECT_EQ(doubles(gradients[b_]), (Numbers{2, 2}));
  });
}

TEST_F(Tapes, AWriteThatAGradientWouldMissIsRefused) {
  with_each_tape([&](Tape& tape) {
    const Tensor computed = a_ * 2;
    for (const Tensor& target : {computed, computed(0), detach(computed), ones({2}) + 1}) {
      EXPECT_THAT(error_of([&] { target.copy_from(0); }), HasSubstr("computed on an open tape"));
    }
    EXPECT_THAT(error_of([&] { zeros({2}).copy_from(computed); }), HasSubstr("no gradient flows through a write"));
    tape.gradient(sum(computed), a_);
    computed.copy_from(0);
  });
}

TEST_F(Tapes, AnUnrecordedViewOfACopyingReshapeCannotBeWritten) {
  const Tape tape;
  const Tensor copied = flatten(expand(a_, {3, -1}));
  const Pause pause;
  EXPECT_THAT(error_of([&] { copied(0).copy_from(0); }), HasSubstr("computed on an open tape"));
}

TEST_F(Tapes, AGradientRefusesWhatIsStillBeingWritten) {
  const Tensor x = buffer(tensor({0.0, 0.0}));
  const auto product = [&](const Tensor& factor) { return sum(a_ * factor); };
  const auto jitted = jit(product);
  const std::function<Tensor()> losses[] = {[&] { return product(x); }, [&] { return jitted(x); },
                                            [&] { return checkpoint(product, x); }};
  for (const auto& loss_of_x : losses) {
    with_each_tape([&](Tape& tape) {
      Tensor loss;
      const auto gradient = [&] { return doubles(tape.gradient(loss, a_, {.keep = true})[0]); };
      {
        const auto elements = x.write<float>();
        x.write<float>()[1] = 3;  // the end of one access leaves the other open
        loss = loss_of_x();
        elements[0] += 1;
        EXPECT_THAT(error_of(gradient), HasSubstr("needs a float32[2] that is still being written"));
      }
      EXPECT_THAT(error_of(gradient), HasSubstr("written after"));
      loss = loss_of_x();
      EXPECT_EQ(gradient(), doubles(x));
    });
  }
  const auto elements = x.write<float>();
  EXPECT_THAT(error_of([&] { x.set_dtype(float64); }), HasSubstr("still being written"));
}

TEST_F(Tapes, ThreadsMayWritePartsOfOneTensor) {
  const Tensor x = zeros({2});
  const auto count = [&](int64_t part) {
    for (int i = 0; i < 20000; ++i) ++x(part).write<float>()[0];
  };
  std::thread other(count, 0);
  count(1);
  other.join();
  Tape tape;
  EXPECT_EQ(doubles(tape.gradient(sum(a_ * x), a_)[0]), (Numbers{20000, 20000}));
}

TEST_F(Tapes, OnlyAWriteToWhatTheGradientReadsIsAnError) {
  const Tensor x = zeros({2});
  with_each_tape([&](Tape& tape) {
    x.copy_from(1);
    const Tensor first = sum(a_ * x);
    const Tensor shifted = sum(b_ + x);
    x.copy_from(5);
    const Tensor second = sum(a_ * x);
    EXPECT_EQ(doubles(tape.gradient(second + shifted, {a_, b_}, {.keep = true})[a_]), (Numbers{5, 5}));
    EXPECT_THAT(error_of([&] { tape.gradient(first + second, a_); }), HasSubstr("written after the op used it"));
  });
}

TEST_F(Tapes, GradientsFlowThroughASubstitution) {
  with_each_tape([&](Tape& tape) {
    Tensor loss;
    {
      const Substitution substitution(a_, b_ * 2);
      loss = sum(a_ * a_);
      std::thread([&] { EXPECT_EQ(sum(a_).item<float>(), 3); }).join();
    }
    const Gradients gradients = tape.gradient(loss + sum(a_), {a_, b_});
    EXPECT_EQ(doubles(gradients[a_]), (Numbers{1, 1}));
    EXPECT_EQ(doubles(gradients[b_]), (Numbers{24, 32}));
  });
  EXPECT_EQ(error_of([&] { const Substitution wrong(a_, ones({3})); }),
            "Substitution: entry 0, float32[3], cannot stand in for float32[2]");
}

TEST_F(Tapes, ValueAndGradWatchesWhatIsNoParameter) {
  const Tensor x = tensor({5.0, 6.0});
  auto step = value_and_grad([&](const Tensor& input, double scale) { return sum(input * a_) * scale; }, {a_, x});
  for (const double scale : {1, 2}) {
    const auto [value, gradients] = step(x, scale);
    EXPECT_EQ(value.item<double>(), 17 * scale);
    EXPECT_EQ(doubles(gradients[x]), (Numbers{scale, 2 * scale}));
  }
  EXPECT_EQ(text_of(step.cell().stats()), "value_and_grad: 2 steps, 1 recorded, 0 rebuilt, 1 reused, 0 interpreted\n");
}

TEST_F(Tapes, GradientsFindEachOfManySourcesAndCountARepeatedOneOnce) {
  Tensors sources, values;
  for (int i = 0; i < 100; ++i) {
    sources.push_back(zeros({}));
    values.push_back(scalar(i + 0.5));
  }
  const Gradients many(join(sources, sources[7]), join(values, values[7]));
  const Gradients total = Gradients({sources[7], sources[3]}, {values[0], Tensor()}) + many;
  EXPECT_EQ(total.size(), 100);
  for (size_t i = 0; i < sources.size(); ++i) {
    EXPECT_EQ(many.find(sources[i]), i);
    EXPECT_EQ(total[sources[i]].item<double>(), i == 7 ? 8 : i + 0.5);
  }
  EXPECT_EQ(many.find(values[0]), std::nullopt);
}

}  // namespace
}  // namespace topcell::testing
