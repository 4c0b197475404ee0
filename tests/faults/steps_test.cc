#include <topcell/topcell.h>

#include "tests/faults/shortage.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// A dense layer that Adam trains. A step gives all that it made and changed, and what the cell then holds.
struct Training {
  explicit Training(CellOptions options) : cell("train", options) {}

  Tensors step(const Tensor& x, const std::function<Tensor()>& forward) {
    manual_seed(1);
    Tape tape(cell, x);
    const Tensor loss = forward();
    const Gradients gradients = tape.gradient(loss, {weight, bias});
    Tensors results = join(loss, gradients.values(), weight, bias, scalar(cell.stats().top_cells));
    adam.step(gradients);
    return results;
  }
  Tensor layer(const Tensor& x) const { return tanh(matmul(x, weight) + bias); }

  Cell cell;
  const Tensor weight = parameter(randn({3, 3}, {.generator = Generator(1)}));
  const Tensor bias = parameter(randn(3, {.generator = Generator(2)}));
  optim::Adam adam{{weight, bias}, {.lr = 0.1}};
};

using Forward = std::function<Tensor(const Tensor& x, int step)>;

/// One step for each of `rows`. `prepare` gives the forward pass of a new training.
void train_short_of_memory(const Ints& rows, const std::function<Forward(Training&)>& prepare,
                           CellOptions options = {}) {
  Tensors batches;
  for (const int64_t count : rows) batches.push_back(Draw(batches.size()).reals({count, 3}, -1, 1, float32));
  fail_each_allocation(static_cast<int>(rows.size()), [&]() -> Steps {
    const auto training = std::make_shared<Training>(options);
    return [&batches, training, forward = prepare(*training)](int i) {
      return training->step(batches[i], [&] { return forward(batches[i], i); });
    };
  });
}

Forward dense_loss(Training& net) {
  return [&net](const Tensor& x, int) { return mean(square(net.layer(x))); };
}

TEST(Shortage, InStepsThatRecordReuseAndRebuild) { train_short_of_memory({2, 2, 2, 4, 5, 1}, dense_loss); }

TEST(Shortage, InInterpretedSteps) { train_short_of_memory({2, 4}, dense_loss, {.cache = false}); }

TEST(Shortage, InStaticTopCellsOfOnePath) { train_short_of_memory({2, 4, 2}, dense_loss, {.unknown_shapes = false}); }

TEST(Shortage, InStepsThatBranchAndLoop) {
  train_short_of_memory({2, 2, 2, 2}, [](Training& net) {
    return [&net](const Tensor& x, int step) {
      const Tensor hidden = net.layer(x);
      return sum(step == 1 ? relu(hidden) : step == 2 ? net.layer(hidden) : hidden);
    };
  });
}

TEST(Shortage, WithDeclaredInputsACallbackAndSizesAsOperands) {
  train_short_of_memory({2, 4}, [](Training& net) {
    net.cell.set_inputs({Spec(float32, {Symbol("rows"), 3})});
    net.cell.on_miss([](const Miss& miss) { static_cast<void>(Miss(miss)); });
    return [&net](const Tensor& x, int) { return sum(reshape(net.layer(x), {size_of(x, 0) * 3})); };
  });
}

TEST(Shortage, InAJittedFunction) {
  train_short_of_memory({2, 2, 4}, [](Training& net) {
    const UnaryFunction layer = [&net](const Tensor& x) { return dropout(net.layer(x), 0.25); };
    return [jitted = std::make_shared<Jitted<UnaryFunction>>(jit(layer))](const Tensor& x, int) {
      return sum((*jitted)(x));
    };
  });
}

TEST(Shortage, InHooksAndCustomGradients) {
  train_short_of_memory({2, 2}, [](Training& net) {
    return [&net](const Tensor& x, int step) {
      const Tensor hooked = hook(net.layer(x), [step](const Tensor& gradient) { return gradient * (step + 2); });
      return sum(custom_gradient(
          hooked, [](const Tensors& inputs) { return exp(inputs[0]); },
          [](const BackwardArguments& given) { return given.seeds[0] * given.outputs[0]; })[0]);
    };
  });
}

TEST(Shortage, InACheckpoint) {
  train_short_of_memory({2, 2}, [](Training& net) {
    return [&net](const Tensor& x, int) {
      return sum(checkpoint([&net](const Tensor& input) { return dropout(net.layer(input), 0.25); }, x));
    };
  });
}

TEST(Shortage, InSecondOrder) {
  train_short_of_memory({2, 2}, [](Training& net) {
    return [&net](const Tensor& x, int) {
      return sum(square(vjp([&net](const Tensor& input) { return sum(net.layer(input)); }, x).product));
    };
  });
}

TEST(Shortage, UnderAnOverrideAndASubstitution) {
  train_short_of_memory({2}, [](Training& net) {
    return [&net](const Tensor& x, int) {
      const OpOverride doubled("tanh", [](const OpCall& call) { return call.original()[0] * 2; });
      const Substitution shifted(net.bias, net.bias + 1);
      return sum(net.layer(x));
    };
  });
}

TEST(Shortage, InLayers) {
  const nn::Conv2d convolution(1, 2, 2);
  const nn::BatchNorm2d norm(2);
  const nn::GRU gru(4, 2);
  const nn::MultiheadAttention attention(2, 1);
  const Tensor images = Draw().reals({2, 1, 3, 3}, -1, 1, float32);
  const Tensor labels = tensor({0, 1});
  const Tensors parameters =
      join(convolution.parameters(), norm.parameters(), gru.parameters(), attention.parameters());
  fail_each_allocation(1, [&] {
    return [&](int) {
      Tape tape;
      const Tensor sequence = gru(flatten(norm(convolution(images)), 2)).output;
      return tape.gradient(cross_entropy(attention(sequence, sequence, sequence)(0), labels), parameters).values();
    };
  });
}

TEST(Shortage, OnAWorkerThread) {
  const int threads = thread_count();
  set_thread_count(2);
  const Tensor weight = parameter(Draw().reals({192, 192}));
  fail_each_allocation(1, [&] {
    return [&](int) {
      Tape tape;
      return Tensors(sum(tape.gradient(sum(matmul(weight, weight)), weight)[0], 0));
    };
  });
  set_thread_count(threads);
}

TEST(Shortage, InAGradientOfAKeptTapeWhichCanBeAskedAgain) {
  fail_each_allocation(3, []() -> Steps {
    const auto net = std::make_shared<Training>(CellOptions());
    const auto tape = std::make_shared<Tape>(net->cell);
    const Tensor loss = sum(net->layer(net->layer(net->weight)));
    tape->finish();
    return [net, tape, loss](int i) {
      return tape->gradient(loss, i == 2 ? net->bias : net->weight, {.keep = true}).values();
    };
  });
}

TEST(Shortage, InAnOpLeavesItsTapeRightOrRefusing) {
  const Tensor x = parameter(tensor({1.0, 2.0}));
  const auto long_chain = [&] {
    Tensor state = x;
    for (int i = 0; i < 20; ++i) state = state * x;
    return state;
  };
  fail_each_allocation(1, [&] {
    return [&](int) -> Tensors {
      Tape outer;
      Tape inner;
      std::exception_ptr failure;
      try {
        long_chain();
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      const Tensor loss = sum(x * x);
      const Tensors gradients{inner.gradient(loss, x)[0], outer.gradient(loss, x)[0]};
      for (const Tensor& gradient : gradients) EXPECT_EQ(gradient.data<float>()[1], 4);
      if (failure) std::rethrow_exception(failure);
      return gradients;
    };
  });
}

}  // namespace
}  // namespace topcell::testing
