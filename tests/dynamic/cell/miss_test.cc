#include <topcell/switches.h>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;
using enum Miss::Cause;
using ::testing::HasSubstr;
using Forward = std::function<Tensor()>;

/// Pairs of steps that differ in one thing that the node check compares.
class NodeCheck : public ::testing::Test {
 protected:
  /// Gives the reason for the second, after checking that each has its own graph.
  std::string difference(const Forward& first, const Forward& second) {
    cell_.clear();
    const auto step = [&](const Forward& forward) { return cell_.step({x_, y_}, {x_, y_, cell_.bias}, forward); };
    EXPECT_EQ(step(first), recorded);
    EXPECT_EQ(step(second), recorded);
    for (const Forward& forward : {first, second}) EXPECT_EQ(step(forward), reused);
    return cell_.last_text().substr(std::string_view("train, step 2: new path ").size());
  }

  CheckedCell cell_;
  const Tensor x_ = cell_.draw.reals({3, 3});
  const Tensor y_ = cell_.draw.reals({3, 3});
};

TEST_F(NodeCheck, ThePrimitive) {
  EXPECT_EQ(difference([&] { return relu(x_ * y_); }, [&] { return tanh(x_ * y_); }),
            "at op 1 (model.cc:31): was relu, is tanh.");
  EXPECT_EQ(cell_.last_text(), "train, step 2: new path at op 1 (model.cc:31): was relu, is tanh.");
}

TEST_F(NodeCheck, APrimitiveGoesByTheNameOfItsCall) {
  EXPECT_EQ(difference([&] { return mse_loss(x_, y_); }, [&] { return l1_loss(x_, y_); }),
            "at op 0 (model.cc:31): was mse_loss, is l1_loss.");
  EXPECT_EQ(difference([&] { return exp(x_).mean(); }, [&] { return exp(x_).var(); }),
            "at op 2 (model.cc:31): was mean, is var.");
  EXPECT_EQ(difference([&] { return x_ * y_; }, [&] { return x_ * ones({3}); }),
            "at op 0 (model.cc:31): was mul, is mul with other options, dtypes or ranks.");
}

TEST_F(NodeCheck, TheNameOfACallNeedNotOutliveItsStep) {
  std::string name = "first";
  const auto named = [&](const char* text, Tensor (*function)(Input)) {
    return [&, text, function] {
      name = text;
      const op::TransparentCall call(name.c_str(), Location::here());
      return function(x_);
    };
  };
  EXPECT_EQ(difference(named("first", sin), named("other", cos)), "at op 0 (model.cc:31): was first, is other.");
}

TEST_F(NodeCheck, TheAttributes) {
  EXPECT_EQ(difference([&] { return sum(x_, 0); }, [&] { return sum(x_, 1); }),
            "at op 0 (model.cc:31): was sum(dims=[0], keepdim=false), is sum(dims=[1], keepdim=false).");
}

TEST_F(NodeCheck, TheNumberOfInputs) {
  EXPECT_EQ(difference([&] { return cat({x_, y_}); }, [&] { return cat({x_, y_, x_}); }),
            "at op 0 (model.cc:31): the number of inputs of cat was 2, is 3.");
}

TEST_F(NodeCheck, TheNumberOfResults) {
  EXPECT_EQ(difference([&] { return split(x_, {1, 2})[0]; }, [&] { return split(x_, {1, 1, 1})[0]; }),
            "at op 0 (model.cc:31): the number of results of split was 2, is 3.");
}

TEST_F(NodeCheck, TheWiring) {
  EXPECT_EQ(difference([&] { return x_ - y_; }, [&] { return y_ - x_; }),
            "at op 0 (model.cc:31): input 0 of sub was argument 0, is argument 1.");
  EXPECT_EQ(difference([&] { return exp(chunk(x_, 3)[0]); }, [&] { return exp(chunk(x_, 3)[2]); }),
            "at op 1 (model.cc:31): input 0 of exp was result 0 of op 0, is result 2 of op 0.");
}

TEST_F(NodeCheck, AliasingOfOutsideTensors) {
  const Tensor a = cell_.draw.reals({3});
  const Tensor b = cell_.draw.reals({3});
  EXPECT_EQ(difference([&] { return x_ * a * b; }, [&] { return x_ * b * b; }),
            "at op 1 (model.cc:31): input 1 of mul was a constant not used before, is constant 0.");
}

TEST_F(NodeCheck, TheKindOfAnInput) {
  const Tensor constant = cell_.draw.reals({3});
  cell_.bias.set_trainable(false);
  EXPECT_EQ(difference([&] { return x_ * cell_.bias; }, [&] { return x_ * constant; }),
            "at op 0 (model.cc:31): input 1 of mul was a parameter not used before, is a constant not used before.");
}

TEST_F(NodeCheck, TheDtype) {
  const auto scaled = [&](DType dtype) { return [&, dtype] { return x_ * ones({3}, {dtype}); }; };
  EXPECT_EQ(difference(scaled(float32), scaled(int32)),
            "at op 0 (model.cc:31): an input of mul was float32, is int32.");
}

TEST_F(NodeCheck, TheRank) {
  EXPECT_EQ(difference([&] { return x_ + ones({3}, {float64}); }, [&] { return x_ + ones({3, 1}, {float64}); }),
            "at op 0 (model.cc:31): input 1 of add was of rank 1, is of rank 2.");
}

TEST_F(NodeCheck, TheLengthOfAShape) {
  EXPECT_EQ(difference([&] { return reshape(x_, {9}); }, [&] { return reshape(x_, {9, 1}); }),
            "at op 0 (model.cc:31): input 1 of reshape was of length 1, is of length 2.");
}

TEST_F(NodeCheck, WhetherAnInputNeedsAGradient) {
  const Tensor other = parameter(cell_.draw.reals({3}));
  const auto with = [&](bool trainable) {
    return [&, trainable] {
      other.set_trainable(trainable);
      return x_ * other;
    };
  };
  EXPECT_EQ(difference(with(true), with(false)), "at op 0 (model.cc:31): input 1 of mul was tracked, is not tracked.");
}

TEST_F(NodeCheck, TheEndOfAStep) {
  const Forward shorter = [&] { return exp(x_); };
  const Forward longer = [&] { return sin(exp(x_)); };
  EXPECT_EQ(difference(shorter, longer), "at op 1 (model.cc:31): was the end of the step, is sin.");
  EXPECT_EQ(difference(longer, shorter), "at op 1: was sin, is the end of the step.");
}

TEST(Miss, TheArgumentsAreCompared) {
  CheckedCell cell;
  const auto step = [&](const Tensors& arguments) { cell.step(arguments, cell.bias, [&] { return sum(cell.bias); }); };
  step(zeros({2}));
  step(zeros({2}, {int64}));
  EXPECT_EQ(cell.last_text(), "train, step 2: new path: argument 0 was float32, is int64.");
  step({zeros({2}), zeros({2})});
  EXPECT_EQ(cell.last_text(), "train, step 3: new path: the number of arguments was 1, is 2.");
}

TEST(Miss, ANewPathHasTheUsersFileAndLine) {
  CheckedCell cell;
  cell.step({}, cell.bias, [&] { return sum(-cell.bias); });
  cell.step({}, cell.bias, [&] { return sum(exp(cell.bias)); });
  const int line = __LINE__ - 1;
  const Miss miss = cell.last_miss();
  EXPECT_EQ(std::tie(miss.cell, miss.step, miss.outcome, miss.cause), std::tuple("train", 2, recorded, new_path));
  EXPECT_EQ(std::tie(miss.node, miss.was, miss.is, miss.file, miss.line), std::tuple(0, "neg", "exp", __FILE__, line));
  EXPECT_GT(miss.build_seconds, 0);
}

TEST(Miss, TheFirstStepNewSizesAndANewRank) {
  CheckedCell cell;
  cell.batch(32);
  EXPECT_EQ(cell.last_miss().cause, first_step);
  EXPECT_EQ(cell.last_text(), "train, step 1: recorded in 41 µs. The cell held nothing.");
  cell.batch(32);
  cell.batch(17);
  const Miss miss = cell.last_miss();
  EXPECT_EQ(std::tie(miss.cause, miss.node, miss.subject), std::tuple(new_sizes, -1, "argument 0"));
  EXPECT_EQ(cell.last_text(),
            "train, step 3: rebuilt in 41 µs. Argument 0 was float64[32, 4], is float64[17, 4]; now float64[s0, 4].");
  cell.dense(cell.draw.reals({2, 5, 4}));
  EXPECT_EQ(cell.last_miss().cause, new_rank);
  EXPECT_EQ(cell.last_text(),
            "train, step 4: rebuilt in 41 µs. Argument 0 was float64[-1, 4], is float64[2, 5, 4]; now float64[-2].");
}

TEST(Miss, NewSizesInsideAStepNameTheirOp) {
  CheckedCell cell;
  for (const int length : {1, 2}) cell.step({}, cell.bias, [&] { return sum(narrow(exp(cell.bias), 0, 0, length)); });
  EXPECT_EQ(cell.last_text(),
            "train, step 2: rebuilt in 41 µs at op 1 (model.cc:31). The result of op 1 was float64[1], is float64[2]; "
            "now float64[s0].");
}

TEST(Miss, EachRequestHasItsOwnGraph) {
  CheckedCell cell;
  const Tensor a = parameter(tensor({2.0}));
  const Tensor b = parameter(tensor({3.0}));
  const auto step = [&](int output, const Tensor& wrt, const Tensor& seed, float expected) {
    Tape tape(cell);
    const Tensors outputs{a * b, a - b};
    EXPECT_EQ(tape.gradient(outputs[output], wrt, {.seeds = seed})[0].item<float>(), expected);
    return tape.outcome();
  };
  for (const Outcome outcome : {recorded, reused}) {
    EXPECT_EQ(step(0, a, {}, 3), outcome);
    EXPECT_EQ(step(0, b, {}, 2), outcome);
    EXPECT_EQ(step(1, b, {}, -1), outcome);
    EXPECT_EQ(step(1, b, tensor({5.0}), -5), outcome);
  }
  EXPECT_EQ(cell.last_miss().cause, new_request);
  EXPECT_EQ(cell.last_text(),
            "train, step 4: recorded in 41 µs. This path had no graph for these outputs, seeds and inputs.");
}

TEST(Miss, TheFirstAndTheLatestAreKept) {
  CheckedCell cell;
  for (int number = 0; number < 100; ++number) {
    for (int again = 0; again < 2; ++again) cell.path(number);
  }
  const Explanation explanation = cell.explain();
  ASSERT_EQ(explanation.misses.size(), 64);
  EXPECT_EQ(explanation.omitted, 36);
  EXPECT_EQ(explanation.misses.front().step, 1);
  EXPECT_EQ(explanation.misses.back().step, 199);
  EXPECT_THAT(text_of(explanation), HasSubstr(".\n(36 more)\ntrain, step 105: "));
}

TEST(Miss, TheCallbackAndTheLogGetEachAsItHappens) {
  CheckedCell cell;
  std::string heard;
  cell.on_miss([&](const Miss& miss) {
    EXPECT_EQ(cell.last_miss().step, miss.step);
    heard += text_of(miss) + '\n';
  });
  set_logs_retraces(true);
  ::testing::internal::CaptureStderr();
  for (const int rows : {2, 2, 3, 4}) cell.batch(rows);
  set_logs_retraces(false);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), heard);
  EXPECT_EQ(heard, text_of(cell.explain()));
  EXPECT_EQ(std::ranges::count(heard, '\n'), 2);
}

TEST(Miss, ACallbackThatThrowsLeavesTheCellSound) {
  CheckedCell cell;
  cell.on_miss([](const Miss&) { throw Error("no misses"); });
  EXPECT_EQ(error_of([&] { cell.batch(2); }), "no misses");
  EXPECT_EQ(cell.batch(2), reused);
}

TEST(Seal, AMissRunsUncachedAndNothingIsBuilt) {
  CheckedCell cell;
  cell.batch(32);
  cell.seal();
  const CellStats before = cell.stats();
  EXPECT_EQ(cell.batch(32), reused);
  EXPECT_EQ(cell.batch(17), interpreted);
  EXPECT_EQ(cell.last_text(),
            "train, step 3: interpreted, since the cell is sealed. Argument 0 was float64[32, 4], is float64[17, 4].");
  EXPECT_EQ(cell.path(0), interpreted);
  EXPECT_THAT(cell.last_text(), ::testing::EndsWith("was 1, is 0; interpreted, since the cell is sealed."));
  EXPECT_EQ(cell.batch(32), reused);
  EXPECT_EQ(cell.stats().build_seconds, before.build_seconds);
  EXPECT_EQ(cell.stats().bytes, before.bytes);
  cell.clear();
  EXPECT_EQ(cell.batch(17), recorded);
}

TEST(Seal, ByOptionAMissThrowsItsReason) {
  CheckedCell cell;
  cell.batch(32);
  cell.seal({.throw_on_miss = true});
  EXPECT_EQ(error_of([&] { cell.batch(17); }),
            "gradient: train, step 2: refused, since the cell is sealed. Argument 0 was float64[32, 4], is "
            "float64[17, 4].");
  EXPECT_EQ(cell.last_miss().outcome, none);
  EXPECT_EQ(cell.batch(32), reused);
  EXPECT_EQ(cell.stats().steps, 2);
}

}  // namespace
}  // namespace topcell::testing
