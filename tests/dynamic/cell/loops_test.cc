#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;
using ::testing::HasSubstr;

/// Loops as programs write them. Each takes the number of turns.
class Loops : public ::testing::Test {
 protected:
  using Program = std::function<Tensor(int turns)>;

  Tensor turn(const Tensor& h) const { return tanh(linear(h, w, b)) * 0.5 + h; }
  Tensor plain(int turns, Tensor h) const {
    for (int t = 0; t < turns; ++t) h = turn(h);
    return h;
  }
  Outcome step(const Program& program, int turns) {
    return cell.step({}, {w, b, rows}, [&] { return program(turns); });
  }

  /// After the count has changed once, no other count builds anything or takes more memory.
  void expect_one_path(const Program& program) {
    EXPECT_EQ(step(program, 40), recorded);
    EXPECT_EQ(step(program, 57), rebuilt) << cell.explain();
    step(program, 58);
    const int64_t bytes = cell.stats().bytes;
    for (const int turns : {41, 42, 43, 44, 99, 30, 58, 120}) EXPECT_EQ(step(program, turns), reused) << cell.explain();
    EXPECT_LE(cell.stats().bytes, bytes + 20'000);
    // Too few turns for a stretch are a path of their own, and just as right.
    for (int turns = 1; turns < 14; ++turns) step(program, turns);
  }

  CheckedCell cell;
  const Tensor w = parameter(cell.draw.reals({3, 3})), b = parameter(cell.draw.reals({3}));
  const Tensor rows = parameter(cell.draw.reals({120, 2, 3})), x = cell.draw.reals({2, 3});
};

TEST_F(Loops, SayWhichCountChanged) {
  const Program program = [&](int turns) { return sum(plain(turns, exp(x))); };
  for (int i = 0; i < 3; ++i) step(program, 40);
  EXPECT_EQ(step(program, 57), rebuilt);
  EXPECT_EQ(cell.last_text(), "train, step 4: rebuilt in 41 µs. The loop at op 1 (model.cc:31) ran 40 times, now 57.");
  EXPECT_EQ(step(program, 40), reused);
  EXPECT_EQ(cell.explain().misses.size(), 2);
}

TEST_F(Loops, ArePlain) {
  expect_one_path([&](int turns) { return sum(plain(turns, x)); });
}

TEST_F(Loops, MayHaveOtherFirstAndLastTurns) {
  expect_one_path([&](int turns) {
    Tensor h = x;
    for (int t = 0; t < turns; ++t) h = t == 0 ? sin(h * b) : t + 1 == turns ? matmul(h, w) : turn(h);
    return h;
  });
}

TEST_F(Loops, MayMoveAnIndex) {
  expect_one_path([&](int turns) {
    Tensor h = x;
    for (int t = 0; t < turns; ++t) h = turn(h + rows(t)) * select(rows, 0, turns - 1 - t);
    return h;
  });
}

TEST_F(Loops, MayUnbindAndStack) {
  expect_one_path([&](int turns) {
    Tensors states = x;
    for (const Tensor& row : unbind(slice(rows, 0, 0, turns))) states.push_back(turn(states[states.size() - 1] + row));
    return stack(states);
  });
}

TEST_F(Loops, MayReadAWeightThatTheStepComputedAndEarlierStates) {
  expect_one_path([&](int turns) {
    const Tensor tied = transpose(w) * 0.5;
    Tensor older = x, h = x, total = sum(matmul(x, tied));
    for (int t = 0; t < turns; ++t) {
      older = std::exchange(h, tanh(matmul(h, tied) + older));
      total = total + mean(h * h);
    }
    return total + sum(tied);
  });
}

TEST_F(Loops, MayMultiplyAStateThatTheyHaveReadBefore) {
  expect_one_path([&](int turns) {
    Tensor h = w * 0.5;
    for (int t = 0; t < turns; ++t) {
      const Tensor kept = h * 0.5;
      h = kept + tanh(matmul(w, h));
    }
    return h;
  });
}

TEST_F(Loops, ThatCannotBeFoldedSaySoAndAreSavedWhole) {
  const Program program = [&](int turns) {
    Tensor older = w * 0.5, h = sin(w);
    for (int t = 0; t < turns; ++t) {
      const Tensor kept = h * 0.5;
      older = std::exchange(h, kept + tanh(matmul(w, older)));
    }
    return h;
  };
  EXPECT_EQ(step(program, 40), recorded);
  EXPECT_EQ(step(program, 57), interpreted);
  EXPECT_THAT(cell.last_text(), HasSubstr("cannot be folded"));
  for (const Outcome outcome : {recorded, reused}) EXPECT_EQ(step(program, 57), outcome);
}

TEST_F(Loops, ThatNoGradientPassesThroughAreNotFolded) {
  const Program program = [&](int turns) {
    Tensor h = x;
    for (int t = 0; t < turns; ++t) h = sin(h) * 0.5 + h;
    return turn(h);
  };
  for (const Outcome outcome : {recorded, reused}) {
    for (const int turns : {50, 57}) EXPECT_EQ(step(program, turns), outcome);
  }
}

TEST_F(Loops, StayWithinAnyBudgetWithoutBuildingAgainAndAgain) {
  for (int64_t budget = 20'000; budget < 200'000; budget += 3'001) {
    const Cell small("small", {.budget = budget});
    for (int i = 0; i < 12; ++i) {
      Tape tape(small);
      tape.gradient(sum(plain(40, ones({i == 0 ? 2 : 5, 3}, {float64}))), w);
      ASSERT_LE(small.stats().bytes, budget);
    }
    EXPECT_LE(small.stats().recorded + small.stats().rebuilt, 2) << budget;
  }
}

TEST_F(Loops, MayDrawAndHoldUntrackedOps) {
  expect_one_path([&](int turns) {
    const Generator generator(5);
    Tensor h = x;
    for (int t = 0; t < turns; ++t)
      h = dropout(turn(h), 0.1, {.generator = generator}) + where(h > 0, exp(x), detach(h));
    return h;
  });
}

TEST_F(Loops, MayBeSeveral) {
  expect_one_path([&](int turns) {
    Tensor h = plain(50, x);
    for (int t = 0; t < turns; ++t) h = sin(h) * b - cos(h) * 0.1;
    return h;
  });
}

TEST_F(Loops, MayBeNested) {
  for (const bool inner_count_varies : {false, true}) {
    cell.clear();
    const Program program = [&](int turns) {
      Tensor h = x;
      for (int t = 0; t < turns / 4; ++t) h = exp(-abs(plain(inner_count_varies ? 12 + (t * turns) % 17 : 5, h)));
      return h;
    };
    for (const int turns : {40, 57}) step(program, turns);
    for (const int turns : {31, 64, 45, 99}) EXPECT_EQ(step(program, turns), reused) << cell.explain();
  }
}

TEST_F(Loops, MayBeDifferentiatedTwice) {
  const Program program = [&](int turns) {
    Tape inner;
    return sum(square(inner.gradient(sum(plain(turns, x)), b, {.differentiable = true})[0]));
  };
  for (const int turns : {40, 57}) step(program, turns);
  for (const int turns : {31, 64, 45}) EXPECT_EQ(step(program, turns), reused) << cell.explain();
}

TEST_F(Loops, WidenOverSizesToo) {
  for (int64_t batch = 1; batch < 12; ++batch) {
    const Tensor start = cell.draw.reals({batch, 3});
    const Outcome outcome = step([&](int turns) { return plain(turns, start); }, 40 + static_cast<int>(batch));
    EXPECT_TRUE(batch < 4 || outcome == reused) << cell.explain();
  }
}

TEST_F(Loops, OfADeclaredCellAreNotRebuiltForASize) {
  cell.set_inputs({Spec(float64, {unknown, 3})});
  for (int64_t batch = 1; batch < 6; ++batch) {
    const Tensor start = cell.draw.reals({batch, 3});
    const Outcome outcome = cell.step(start, {w, b}, [&] { return plain(40 + static_cast<int>(batch), start); });
    EXPECT_EQ(outcome, batch == 1 ? recorded : batch == 2 ? rebuilt : reused);
  }
}

TEST_F(Loops, GiveTheGradientsOfValuesInside) {
  for (const int turns : {40, 57, 58, 59}) {
    const auto gradients = [&](Tape tape) {
      Tensors states = turn(x);
      for (int t = 0; t < turns; ++t) states.push_back(turn(states[t]));
      const Tensor loss = sum(states[turns]) + sum(states[turns / 2]);
      tape.gradient(loss, w, {.keep = true});
      return tape.gradient(loss, join(states, w)).values();
    };
    const Tensors cached = gradients(Tape(cell)), expected = gradients(Tape());
    for (size_t i = 0; i < cached.size(); ++i) EXPECT_TRUE(same_bits(cached[i], expected[i])) << i;
  }
}

TEST_F(Loops, NoticeAWriteAsAnUncachedTapeDoes) {
  const Program program = [&](int turns) { return sum(plain(turns, x)); };
  for (const int turns : {40, 57}) step(program, turns);
  const Tensor scale = ones({3}, {float64});
  for (const int written_at : {0, 20, 45}) {
    const auto error_on = [&](Tape tape) {
      Tensor h = x;
      for (int t = 0; t < 50; ++t) {
        h = tanh(linear(h, w, b)) * (t >= written_at - 3 && t < written_at + 3 ? scale : b) + h;
        if (t == written_at) scale.copy_from(2);
      }
      return error_of([&] { tape.gradient(sum(h), w); });
    };
    EXPECT_THAT(error_on(Tape(cell)), HasSubstr("was written"));
    EXPECT_EQ(error_on(Tape(cell)), error_on(Tape()));
  }
}

TEST_F(Loops, WithClosuresOrCheckpointsStayWhole) {
  const auto hooked = [&](const Tensor& h) { return turn(hook(h, [](const Tensor& dy) { return dy * 0.9; })); };
  const auto recomputed = [&](const Tensor& h) { return checkpoint([&](const Tensor& y) { return turn(y); }, h); };
  for (const auto& body : std::vector<std::function<Tensor(const Tensor&)>>{hooked, recomputed}) {
    const Program program = [&](int turns) {
      Tensor h = x * b;
      for (int t = 0; t < turns; ++t) h = body(h);
      return h;
    };
    for (const int turns : {40, 57, 58}) EXPECT_EQ(step(program, turns), recorded);
  }
}

TEST_F(Loops, ThatAreFoldedServeASealedCell) {
  const Program program = [&](int turns) { return sum(plain(turns, x)); };
  for (const int turns : {40, 57}) step(program, turns);
  cell.seal({.throw_on_miss = true});
  EXPECT_EQ(step(program, 77), reused);
  const Tensor taller = ones({5, 3}, {float64});
  Tape uncached;
  Tape tape(cell);
  const Tensor loss = sum(plain(78, taller));
  EXPECT_THAT(error_of([&] { tape.gradient(loss, {w, b, rows}); }),
              HasSubstr("A value in a loop was float64[2, 3], is float64[5, 3]"));
  cell.clear();
  EXPECT_TRUE(same_bits(tape.gradient(loss, w)[0], uncached.gradient(loss, w)[0]));
}

TEST_F(Loops, TooLongForTheBudgetAreFoldedAtOnce) {
  CheckedCell small({.budget = 1 << 20});
  for (const Outcome outcome : {recorded, reused}) {
    EXPECT_EQ(small.step({}, w, [&] { return plain(8000, x); }), outcome);
  }
  EXPECT_LT(small.stats().bytes, 100'000);
  EXPECT_EQ(small.last_miss().cause, Miss::Cause::first_step);

  small.clear();
  const auto mostly_without_loops = [&] {
    Draw dice;
    Tensor h = plain(20, x);
    for (int i = 0; i < 30'000; ++i) h = dice.bits() % 2 ? tanh(h) : dice.bits() % 2 ? sin(h) : -h;
    return h;
  };
  EXPECT_EQ(small.step({}, w, mostly_without_loops), interpreted);
  EXPECT_EQ(small.last_miss().cause, Miss::Cause::over_budget);
  EXPECT_EQ(small.stats().build_seconds, 0);
}

TEST_F(Loops, AreFoldedForSeveralThreadsAtOnce) {
  const auto work = [&](int first) {
    for (int turns = first; turns < first + 20; ++turns) {
      Tape uncached;
      Tape tape(cell);
      const Tensor loss = sum(plain(turns, x));
      EXPECT_TRUE(same_bits(tape.gradient(loss, w)[0], uncached.gradient(loss, w)[0]));
    }
  };
  const std::jthread other(work, 40);
  work(70);
}

/// A turn of random ops on the latest few values, on invariants and on a moving row. In some programs a few turns are
/// wired otherwise, which the ops alone do not show.
TEST_F(Loops, GiveTheUncachedBitsForRandomBodies) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    cell.clear();
    const Program program = [&](int turns) {
      const Tensor tied = w * w;
      std::vector<Tensor> values(6, x * b);
      for (int t = 0; t < turns; ++t) {
        Draw dice(seed);
        for (uint64_t count = 4 + dice.bits() % 9; count > 0; --count) {
          const uint64_t shift = seed % 3 == 0 && t % 11 == 5;
          const Tensor p = values.end()[-1], q = values[values.size() - 1 - (dice.bits() + shift) % 6];
          const std::function<Tensor()> choices[] = {
              [&] { return tanh(p * q); },
              [&] { return p - q * 0.5; },
              [&] { return sin(matmul(p, w)); },
              [&] { return linear(q, tied, b) * 0.1 + p; },
              [&] { return tanh(matmul(matmul(p, transpose(q)), p)); },
              [&] { return p + rows(t); },
              [&] { return p * sigmoid(sum(q, {1}, true)); },
              [&] { return cat({slice(p, 1, 0, 1), slice(q, 1, 1, 3)}, 1); },
              [&] { return p + select(tied, 0, t % 3); },
              [&] { return p * detach(cos(q)); },
              [&] { return softmax(p + values[0], 1); },
          };
          values.push_back(choices[dice.bits() % std::size(choices)]());
        }
      }
      return values.back() + values[values.size() / 2];
    };
    for (const int turns : {40, 33, 47, 26}) step(program, turns);
    EXPECT_GT(cell.stats().rebuilt, 0) << cell.explain();
  }
}

TEST(Credit, RunsOutWhereBuildsAreNotRepaidAndComesBackSlowly) {
  // Each path comes twice, so the cell never backs off. It has no loop to fold.
  CheckedCell cell;
  const auto step = [&](uint64_t number) {
    Tape tape(cell);
    Draw dice(number);
    Tensor h = cell.bias;
    for (int i = 0; i < 100; ++i) h = dice.bits() % 2 ? tanh(h) : sin(h);
    tape.gradient(sum(h), cell.bias);
    return tape.outcome();
  };
  for (uint64_t i = 0; i < 1000; ++i) step(i / 2);
  const int64_t built = cell.stats().recorded;
  EXPECT_THAT(built, ::testing::AllOf(::testing::Gt(200), ::testing::Lt(300)));
  EXPECT_EQ(std::ranges::count(cell.explain().misses, Miss::Cause::unrepaid, &Miss::cause), 1);
  EXPECT_EQ(step(0), reused);

  int refused = 0;
  while (step(5000) == interpreted) ASSERT_LT(++refused, 1000);
  EXPECT_EQ(step(5000), reused);
}

}  // namespace
}  // namespace topcell::testing
