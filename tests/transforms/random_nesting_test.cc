// Random programs whose blocks nest `jit`, `checkpoint`, derivatives, substitutions and pauses in one another.

#include <topcell/topcell.h>

#include <memory>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// What the blocks of a program capture.
struct Surroundings {
  Tensor weight;
  Tensor bias;
  Tensor gain;
  bool is_plain = false;  // then `jit` and `checkpoint` are left out, which must change no gradient
};

/// A random function from two [rows, 3] tensors to two more.
class Block {
 public:
  Block(Draw& draw, const Surroundings& around, int depth) : around_(around), wrapper_(draw.bits() % 9) {
    for (uint64_t count = 1 + draw.bits() % 3; count > 0; --count) {
      const bool nests = depth > 0 && draw.bits() % 2 == 0;
      parts_.push_back({draw.bits(), nests ? std::make_unique<Block>(draw, around, depth - 1) : nullptr});
    }
  }

  Tensors operator()(const Tensors& in) const {
    switch (wrapper_) {
      case 0:
      case 1: return around_.is_plain ? body(in) : jitted_(in);
      case 2:
      case 3: return around_.is_plain ? body(in) : checkpoint(function_, in);
      case 4: return vjp(function_, in, {in[1], cos(in[0])}).product;
      case 5: return jvp(function_, in, {in[1], cos(in[0])}).product;
      case 6: {
        const Substitution shifted({around_.bias, around_.gain}, {sin(around_.bias), mean(in[0])});
        return body(in);
      }
      case 7: return {in[0] * paused_body(in)[0], in[1]};
      default: return body(in);
    }
  }

  /// Such as `jit(3 vjp(0 7))`, where a number is an op.
  std::string text() const {
    std::string text =
        std::array{"jit", "jit", "checkpoint", "checkpoint", "vjp", "jvp", "with", "pause", ""}[wrapper_];
    for (const Part& part : parts_) {
      text += (&part == parts_.data() ? '(' : ' ') + (part.block ? part.block->text() : text_of(part.number / 4 % 12));
    }
    return text + ')';
  }

 private:
  struct Part {
    uint64_t number;
    std::unique_ptr<Block> block;
  };

  Tensor apply(uint64_t op, const Tensor& a, const Tensor& b) const {
    switch (op) {
      case 0: return tanh(matmul(a, around_.weight));
      case 1: return sin(linear(a, around_.weight, around_.bias));
      case 2: return a * around_.gain + around_.bias;
      case 3: return sigmoid(a * b);
      case 4: return a - mean(b, 0, true);
      case 5: return dropout(a, 0.25);
      case 6: return detach(a) * b;
      case 7: return expand(around_.bias, shape_of(a));
      case 8: return softmax(a, 1) + b;
      case 9: return hook(a, [](const Tensor& gradient) { return gradient * 2; });
      case 10:
        return custom_gradient(
            a, [](const Tensors& inputs) { return sin(inputs[0]); },
            [](const BackwardArguments& given) { return given.seeds[0] * cos(given.inputs[0]); })[0];
      default: return a;
    }
  }

  Tensors body(Tensors values) const {
    for (const auto& [number, block] : parts_) {
      const Tensor a = values[number % 2], b = values[number / 2 % 2];
      values = block ? (*block)({a, b}) : Tensors{apply(number / 4 % 12, a, b), values[number / 48 % 2]};
    }
    return values;
  }

  Tensors paused_body(const Tensors& in) const {
    const Pause pause;
    return detach(body(in)[0]);
  }

  const Surroundings& around_;
  uint64_t wrapper_;
  std::vector<Part> parts_;
  ListFunction function_ = [this](const Tensors& in) { return body(in); };
  Jitted<ListFunction> jitted_ = jit(function_);
};

void check_nested_program(uint64_t seed) {
  Draw draw(seed);
  Surroundings around{parameter(draw.reals({3, 3})), parameter(draw.reals({3})), parameter(draw.reals({}))};
  const Block program(draw, around, 3);
  SCOPED_TRACE(program.text());
  CheckedCell cell;
  for (const int rows : {2, 2, 3, 1, 3}) {
    around.weight.set_trainable(draw.bits() % 5 != 0);
    const Tensor x = draw.reals({rows, 3});
    const Tensor y = draw.bits() % 5 == 0 ? x : draw.reals({rows, 3});
    const Tensors wrt{x, around.weight, around.bias, around.gain};
    const auto forward = [&] {
      manual_seed(rows);
      const Tensors outputs = program({x, y});
      return sum(sin(outputs[0]) * outputs[1] + x);
    };
    around.is_plain = false;
    cell.step({x, y}, wrt, forward);
    around.is_plain = true;
    Tape plain;
    const Gradients expected = differentiate(plain, wrt, forward);
    for (size_t i = 0; i < wrt.size(); ++i) ASSERT_TRUE(close_to(cell.gradients[i], expected[i])) << "gradient " << i;
  }

  // Differences know nothing of a detach, a hook or a pause.
  if (program.text().find_first_of("69") != std::string::npos || program.text().find("pause") != std::string::npos)
    return;
  const auto seeded = [&](const Tensors& in) {
    manual_seed(0);
    return sum(sin(stack(program({in[0], in[1]}))));
  };
  around.is_plain = false;
  EXPECT_EQ(gradcheck(seeded, {draw.reals({1, 3}), draw.reals({1, 3}), around.bias, around.gain}).mismatch, "");
}

TEST(RandomNesting, JitAndCheckpointChangeNoGradient) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(check_nested_program(seed));
  }
}

}  // namespace
}  // namespace topcell::testing
