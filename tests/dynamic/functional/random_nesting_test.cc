// Random programs whose blocks are wrapped in `jit`, `checkpoint`, `call_with`, custom gradients, freezing, tapes and
// the like. Each block can also run plainly: as a function of explicit weights, with none of those that change nothing.

#include <topcell/topcell.h>

#include <memory>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

struct Weights {
  Tensor weight;
  Tensor bias;
  Tensor gain;
  bool is_bias_frozen = false;
};

/// What the wrapped blocks capture. The gain is not the module's, and so is left to a `Substitution`.
struct Net : nn::Module {
  explicit Net(Draw& draw)
      : weight(add_parameter("weight", draw.reals({3, 3}))),
        bias(add_parameter("bias", draw.reals({3}))),
        gain(parameter(draw.reals({}))) {}

  Tensors operator()(const ListFunction& function, const Tensors& in) const { return function(in); }
  Weights weights() const { return {weight, bias, gain}; }

  const Tensor& weight;
  const Tensor& bias;
  Tensor gain;
};

/// A random function from two [rows, 3] tensors to two more.
class Block {
 public:
  /// A block that `is_repeated` runs again inside a custom gradient, and must then give the same.
  Block(Draw& draw, const Net& net, int depth, bool is_repeated = false)
      : net_(net), wrapper_(static_cast<Wrapper>(draw.bits() % names.size())), is_repeated_(is_repeated) {
    if (is_repeated && wrapper_ == Wrapper::pause) wrapper_ = Wrapper::none;
    is_repeated |= wrapper_ == Wrapper::custom;
    for (uint64_t count = 1 + draw.bits() % 3; count > 0; --count) {
      const bool nests = depth > 0 && draw.bits() % 2 == 0;
      parts_.push_back({draw.bits(), nests ? std::make_unique<Block>(draw, net, depth - 1, is_repeated) : nullptr});
    }
  }

  Tensors wrapped(const Tensors& in) const {
    switch (wrapper_) {
      case Wrapper::jit: return jitted_(in);
      case Wrapper::checkpoint: return checkpoint(body_, in);
      case Wrapper::call_with: return nn::call_with(net_, other_parameters(net_.weights(), in), body_, in);
      case Wrapper::custom: return with_custom_gradient(in);
      case Wrapper::vmap: return as_first_of_two(in);
      case Wrapper::freeze: return with_frozen_bias(in);
      case Wrapper::tape: return inner_gradients(body_, in, is_repeated_ ? Tensor() : net_.bias, false);
      case Wrapper::substitution: {
        const Substitution other_gain(net_.gain, mean(in[0]));
        return body_(in);
      }
      default: return derived(body_, in);
    }
  }

  Tensors plain(const Tensors& in, Weights w) const {
    const ListFunction function = [&](const Tensors& values) { return body(values, &w); };
    if (wrapper_ == Wrapper::call_with) {
      const Tensors others = other_parameters(w, in);
      w.weight = others[0];
      w.bias = others[1];
    } else if (wrapper_ == Wrapper::freeze) {
      w.bias = detach(w.bias);
      w.is_bias_frozen = true;
    } else if (wrapper_ == Wrapper::substitution) {
      w.gain = mean(in[0]);
    } else if (wrapper_ == Wrapper::tape) {
      w.bias = clone(w.bias);
      return inner_gradients(function, in, is_repeated_ || w.is_bias_frozen ? Tensor() : w.bias, true);
    }
    return derived(function, in);
  }

  /// Such as `jit(3 vjp(0 7))`, where a number is an op.
  std::string text() const {
    std::string text = names[static_cast<size_t>(wrapper_)];
    for (const Part& part : parts_) {
      text += (&part == parts_.data() ? '(' : ' ') + (part.block ? part.block->text() : text_of(part.number / 4 % 12));
    }
    return text + ')';
  }

 private:
  enum class Wrapper : uint8_t {
    jit,
    checkpoint,
    call_with,
    custom,
    freeze,
    tape,
    substitution,
    vmap,
    vjp,
    jvp,
    pause,
    none
  };
  static constexpr std::array names{"jit",          "checkpoint", "call_with", "custom", "freeze", "tape",
                                    "substitution", "vmap",       "vjp",       "jvp",    "pause",  ""};

  struct Part {
    uint64_t number;
    std::unique_ptr<Block> block;
  };

  Tensor apply(uint64_t op, const Tensor& a, const Tensor& b, const Weights& w) const {
    switch (op) {
      case 0: return tanh(matmul(a, w.weight));
      case 1: return sin(linear(a, w.weight, w.bias));
      case 2: return a * w.gain * w.bias;
      case 3: return sigmoid(a * b);
      case 4: return a - mean(b, 0, true);
      case 5:
        if (is_repeated_ || wrapper_ == Wrapper::custom) return dropout(a, 0.25, {.generator = Generator(5)});
        return dropout(a, 0.25);
      case 6: return detach(a) * b;
      case 7: return clone(expand(w.bias, shape_of(a)));
      case 8: return softmax(a, 1) + b;
      case 9: return hook(a, [](const Tensor& gradient) { return gradient * 2; });
      case 10: return reshape(exp(transpose(a * 0.5)), shape_of(a));
      default: return a;
    }
  }

  /// Runs plainly if it is given weights.
  Tensors body(Tensors values, const Weights* w) const {
    for (const auto& [number, block] : parts_) {
      const Tensor a = values[number % 2], b = values[number / 2 % 2];
      if (block) {
        values = w ? block->plain({a, b}, *w) : block->wrapped({a, b});
      } else {
        values = {apply(number / 4 % 12, a, b, w ? *w : net_.weights()), values[number / 48 % 2]};
      }
    }
    return values;
  }

  static Tensors other_parameters(const Weights& w, const Tensors& in) {
    return {cos(w.weight) * mean(in[1]), sin(w.bias)};
  }

  /// The wrappers that are the same in a plain run.
  Tensors derived(const ListFunction& function, const Tensors& in) const {
    if (wrapper_ == Wrapper::vjp) return vjp(function, in, {in[1], cos(in[0])}).product;
    if (wrapper_ == Wrapper::jvp) return jvp(function, in, {in[1], cos(in[0])}).product;
    if (wrapper_ != Wrapper::pause) return function(in);
    Tensor constant;
    {
      const Pause pause;
      constant = detach(function(in)[0]);
    }
    return {in[0] * constant, in[1]};
  }

  Tensors as_first_of_two(const Tensors& in) const {
    const Tensors batches{stack({in[0], cos(in[0])}), stack({in[1], cos(in[1])})};
    const Tensors out = vmap(body_, {.randomness = Randomness::same})(batches);
    return {select(out[0], 0, 0), select(out[1], 0, 0)};
  }

  Tensors with_frozen_bias(const Tensors& in) const {
    const bool was_trainable = net_.bias.is_trainable();
    net_.bias.set_trainable(false);
    Tensors out = body_(in);
    net_.bias.set_trainable(was_trainable);
    return out;
  }

  Tensors with_custom_gradient(const Tensors& in) const {
    const ListFunction of_all = [this](const Tensors& all) {
      const Substitution given_gain(net_.gain, all[4]);
      return nn::call_with(net_, {all[2], all[3]}, body_, Tensors{all[0], all[1]});
    };
    return custom_gradient(
        join(in, net_.parameters(), net_.gain), [this](const Tensors& all) { return body_({all[0], all[1]}); },
        [of_all](const BackwardArguments& given) { return vjp(of_all, given.inputs, given.seeds).product; });
  }

  /// The gradients by the first input and, unless it is undefined, by the bias.
  static Tensors inner_gradients(const ListFunction& function, const Tensors& in, const Tensor& bias,
                                 bool watches_bias) {
    const Tensor a = clone(in[0]);
    Tape tape;
    tape.watch(a);
    if (bias.defined() && watches_bias) tape.watch(bias);
    const Tensors out = function({a, in[1]});
    const Tensor loss = sum(sin(out[0]) * out[1] + a);
    const Gradients slopes = tape.gradient(loss, bias.defined() ? Tensors{a, bias} : a, {.differentiable = true});
    return {sin(slopes[0]), bias.defined() ? out[1] + sin(slopes[1]) : out[1]};
  }

  const Net& net_;
  Wrapper wrapper_;
  bool is_repeated_;
  std::vector<Part> parts_;
  ListFunction body_ = [this](const Tensors& in) { return body(in, nullptr); };
  Jitted<ListFunction> jitted_ = jit(body_);
};

class NestedProgram {
 public:
  NestedProgram(uint64_t seed, int depth) : draw_(seed), net_(draw_), block_(draw_, net_, depth) {}

  std::string text() const { return block_.text(); }

  /// With `is_second`, the loss is a function of the first derivatives.
  void compare_with_the_plain_program(bool is_second) {
    CheckedCell cell;
    for (const int rows : {2, 2, 3, 1, 3}) {
      net_.weight.set_trainable(draw_.bits() % 5 != 0);
      const Tensor x = draw_.reals({rows, 3});
      const Tensor y = draw_.bits() % 5 == 0 ? x : draw_.reals({rows, 3});
      const Tensors wrt{x, net_.weight, net_.bias, net_.gain};
      const auto forward = [&](bool is_plain) {
        manual_seed(rows);
        return is_second ? loss_of_slopes(x, y, wrt, is_plain) : loss(x, y, is_plain);
      };
      cell.step({x, y}, wrt, [&] { return forward(false); });
      Tape plain;
      const Gradients expected = differentiate(plain, wrt, [&] { return forward(true); });
      for (size_t i = 0; i < wrt.size(); ++i) ASSERT_TRUE(close_to(cell.gradients[i], expected[i])) << "gradient " << i;
    }
  }

  void compare_with_differences() {
    // Differences know nothing of a detach, a hook, a freeze or a pause.
    for (const char* unseen : {"6", "9", "freeze", "pause"}) {
      if (text().find(unseen) != std::string::npos) return;
    }
    const auto seeded = [&](const Tensors& in) {
      manual_seed(0);
      return loss(in[0], in[1], false);
    };
    EXPECT_EQ(gradcheck(seeded, {draw_.reals({1, 3}), draw_.reals({1, 3}), net_.bias, net_.gain}).mismatch, "");
  }

 private:
  Tensor loss(const Tensor& x, const Tensor& y, bool is_plain) const {
    const Tensors outputs = is_plain ? block_.plain({x, y}, net_.weights()) : block_.wrapped({x, y});
    return sum(sin(outputs[0]) * outputs[1] + x * x);
  }

  Tensor loss_of_slopes(const Tensor& x, const Tensor& y, const Tensors& wrt, bool is_plain) const {
    Tape tape;
    tape.watch(x);
    Tensor total = zeros({}, {float64});
    for (const Tensor& slope : tape.gradient(loss(x, y, is_plain), wrt, {.differentiable = true}).values()) {
      total += sum(sin(slope));
    }
    return total;
  }

  Draw draw_;
  Net net_;
  Block block_;
};

// A sanitizer makes each program take about a second.
#ifdef TOPCELL_SANITIZED
constexpr uint64_t program_count = 40;
#else
constexpr uint64_t program_count = 300;
#endif

TEST(RandomNesting, WrappersChangeNoGradient) {
  for (uint64_t seed = 0; seed < program_count; ++seed) {
    NestedProgram program(seed, 3);
    SCOPED_TRACE(text_of(seed) + ": " + program.text());
    ASSERT_NO_THROW(program.compare_with_the_plain_program(false));
    ASSERT_NO_THROW(program.compare_with_differences());
    ASSERT_FALSE(HasFailure());
  }
}

TEST(RandomNesting, WrappersChangeNoSecondDerivative) {
  for (uint64_t seed = 1000; seed < 1000 + program_count; ++seed) {
    NestedProgram program(seed, 3);
    SCOPED_TRACE(text_of(seed) + ": " + program.text());
    ASSERT_NO_THROW(program.compare_with_the_plain_program(true));
    ASSERT_FALSE(HasFailure());
  }
}

}  // namespace
}  // namespace topcell::testing
