#include <thread>

#include "dynamic/cell/tape_state.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// How many of a step's ops were prepared, and how many it had.
std::pair<int64_t, int64_t> prepared_share(const Cell& cell, const std::function<Tensor()>& forward,
                                           const Tensor& wrt) {
  Tape tape(cell);
  tape.gradient(sum(forward()), wrt);
  return {tape.state().prepared_count(), tape.node_count()};
}

TEST(PreparedOps, ServeEveryOpOfALoopOfAnyLength) {
  CheckedCell cell;
  const Tensor x = cell.draw.reals({2, 4});
  const auto loop = [&](int turns) {
    return [&, turns] {
      Tensor h = x;
      for (int t = 0; t < turns; ++t) h = cat({tanh(matmul(h, cell.weight) + cell.bias), slice(h, 1, 0, 1) * 2}, 1);
      return h;
    };
  };
  EXPECT_EQ(prepared_share(cell, loop(1), cell.weight).first, 0);
  for (int step = 0; step < 2; ++step) prepared_share(cell, loop(3), cell.weight);
  for (const int turns : {3, 50, 1, 20}) {
    const auto [prepared, all] = prepared_share(cell, loop(turns), cell.weight);
    EXPECT_EQ(prepared, all);
  }
  cell.clear();
  EXPECT_EQ(prepared_share(cell, loop(1), cell.weight).first, 0);
}

TEST(PreparedOps, AreNotMadeByACellThatIsOffOrSealedOrHasNoBudget) {
  const Tensor w = parameter(ones({3}));
  Cell off("off", {.cache = false}), sealed, poor("poor", {.budget = 0});
  sealed.seal();
  for (const Cell* cell : {&off, &sealed, &poor}) {
    for (int step = 0; step < 5; ++step) EXPECT_EQ(prepared_share(*cell, [&] { return sin(w); }, w).first, 0);
  }
}

TEST(PreparedOps, AreGivenUpWhereCallsDoNotRepeat) {
  const Tensor w = parameter(ones({3}));
  Cell cell;
  int64_t end = 3, steps_served = 0;
  const auto forward = [&] {
    Tensor y = w;
    for (int i = 0; i < 200; ++i) y = slice(y, 0, 0, ++end);
    return sin(sin(sin(y)));
  };
  for (int step = 0; step < 300; ++step) prepared_share(cell, forward, w);
  for (int step = 0; step < 100; ++step) steps_served += prepared_share(cell, forward, w).first != 0;
  EXPECT_LE(steps_served, 2);
}

/// A step of random ops, among which lie reads, writes, errors, inner tapes and other threads. `shape` draws the
/// program, and `accidents` what differs from one of its steps to the next.
class RandomStep {
 public:
  RandomStep(uint64_t shape, uint64_t accidents) : shape_(shape), accidents_(accidents) {}

  /// All that the step has shown: the tensors, and the messages of the errors.
  std::pair<Tensors, std::string> run(const Cell& cell) {
    Tape tape(cell);
    tape.watch(values_[0]);
    for (int op = 0; op < 25; ++op) {
      const uint64_t choice = happens(20) ? accidents_.bits() : shape_.bits();
      errors_ += error_of([&] { add_op(choice); });
      if (happens(8)) errors_ += error_of([&] { interrupt(); });
    }
    errors_ += error_of([&] {
      Tensor loss = sum(weight_);
      for (const Tensor& value : values_) loss = loss + sum(value * value);
      shown_ = join(shown_, loss, tape.gradient(loss, {weight_, values_[0]}).values());
    });
    return {shown_, errors_};
  }

 private:
  bool happens(int one_in) { return accidents_.bits() % one_in == 0; }

  void add_op(uint64_t choice) {
    const Tensor a = values_[(choice >> 8) % values_.size()], b = values_[(choice >> 16) % values_.size()];
    const auto small = static_cast<int64_t>(accidents_.bits() % 3);
    Tensor made = a;
    switch (choice % 13) {
      case 0: made = tanh(a) * b; break;
      case 1: made = a + sum(b, -1, true) * small; break;
      case 2: made = a - mean(b, 0); break;
      case 3: made = cat({slice(a, 1, small), slice(b, 1, 0, small)}, 1); break;
      case 4: made = where(a > b, a, select(b, 0, small)); break;
      case 5: made = transpose(contiguous(transpose(a))); break;
      case 6: made = index_select(a, 1, remainder(arange(8) * 3, 8) + (happens(6) ? 1 : 0)); break;
      case 7: made = chunk(a, 2, 1)[small % 2] / (2 + sin(chunk(b, 2, 1)[0])); break;
      case 8: made = to(softmax(to(a, float32), -1), float64); break;
      case 9: made = reshape(transpose(a), {-1, 8}) + detach(b); break;
      case 10: made = dropout(a, 0.3, {.generator = generator_}); break;
      case 11: made = vjp([&](const Tensor& x) { return sum(sin(x * b)); }, a).product; break;
      default:
        for (int64_t turn = 0; turn < 2 + 3 * small; ++turn) made = tanh(linear(made, weight_));
    }
    if (made.size(-1) == 8) values_.push_back(made);
    if (choice % 3 == 0) shown_.push_back(made);
  }

  void interrupt() {
    const Tensor last = values_[values_.size() - 1];
    switch (accidents_.bits() % 6) {
      case 0: shown_.push_back(scalar(sum(last).item<double>(), {float64})); break;
      case 1: std::jthread([&] { shown_.push_back(last * 2); }); break;
      case 2: weight_.set_trainable(!weight_.is_trainable()); break;
      case 3: elements_[3] += 1; break;
      case 4: values_.push_back(values_[0] + ones({5})); break;
      default:
        if (happens(3)) std::jthread([&] { weight_.copy_from(detach(weight_) * 0.5); });
    }
  }

  Draw shape_;
  Draw accidents_;
  Generator generator_{1};
  std::vector<double> elements_ = doubles(accidents_.reals({8, 8}));
  const bool is_wrapped_ = happens(4);
  const Tensor weight_ = parameter(is_wrapped_ ? wrap(elements_.data(), {8, 8}) : accidents_.reals({8, 8}));
  Tensors values_{accidents_.reals({happens(4) ? 2 : 3, 8})};
  Tensors shown_;
  std::string errors_;
};

TEST(PreparedOps, ChangeNoBitAndNoError) {
  const Cell uncached("off", {.cache = false});
  for (uint64_t program = 1; program <= 25; ++program) {
    const Cell cell;
    for (uint64_t step = 1; step <= 12; ++step) {
      SCOPED_TRACE("program " + std::to_string(program) + ", step " + std::to_string(step));
      const auto [tensors, errors] = RandomStep(program, 100 * program + step).run(cell);
      const auto [expected, expected_errors] = RandomStep(program, 100 * program + step).run(uncached);
      ASSERT_EQ(errors, expected_errors);
      ASSERT_EQ(tensors.size(), expected.size());
      for (size_t i = 0; i < tensors.size(); ++i) ASSERT_TRUE(same_bits(tensors[i], expected[i])) << i;
    }
  }
}

TEST(PreparedOps, PackAWeightAnewWhenItIsWritten) {
  Draw draw;
  for (const int64_t columns : {9, 64}) {
    const Tensor x = draw.reals({3, columns}, -1, 1, float32);
    const Tensor first = draw.reals({columns, columns}, -1, 1, float32);
    const auto run = [&](const Cell& cell) {
      const Tensor w = parameter(clone(first));
      Tape tape(cell);
      Tensors seen;
      for (int turn = 0; turn < 24; ++turn) {
        if (turn == 8) w.copy_from(detach(w) * 2);
        if (turn < 16) {
          seen = join(seen, {linear(x, w), matmul(x, w)});
          continue;
        }
        const auto elements = w.write<float>();
        elements[turn] = 1;
        seen.push_back(linear(x, w));
      }
      tape.gradient(sum(w), w);
      return stack(seen);
    };
    const Tensor expected = run(Cell("off", {.cache = false}));
    const Cell cell;
    for (int step = 0; step < 4; ++step) EXPECT_TRUE(same_bits(run(cell), expected));
  }
}

TEST(PreparedOps, ServeThreadsThatShareACell) {
  const Cell cell, uncached("off", {.cache = false});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (uint64_t step = 1; step <= 8; ++step) {
        const Tensors shown = RandomStep(7, step).run(cell).first, expected = RandomStep(7, step).run(uncached).first;
        ASSERT_EQ(shown.size(), expected.size());
        for (size_t i = 0; i < shown.size(); ++i) ASSERT_TRUE(same_bits(shown[i], expected[i]));
      }
    });
  }
}

}  // namespace
}  // namespace topcell::testing
