#include <topcell/ops/activations.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include <numbers>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// `dy` times an activation's slope, as one op. `at` is the activation's input or its result, and `Op::curvature` is
/// the slope's derivative by it.
template <class Op>
struct ActivationBackward : Binary {
  static constexpr std::array<uint16_t, 2> keeps{input(1), input(0) | input(1)};

  void gradient(GradBuilder& g, const Tensor& seed, Value dy, Value at) const {
    g.wrt(dy, [&] { return call(Op{}, seed, at); });
    g.wrt(at, [&] { return seed * dy * Op::curvature(at); });
  }
};

struct ReluBackward : Binary {
  static constexpr const char* name = "relu_backward";
  static constexpr std::array keeps{input(1), nothing};

  void gradient(GradBuilder& g, const Tensor& seed, Value dy, Value y) const {
    g.wrt(dy, [&] { return call(*this, seed, y); });
    g.wrt(y, [] { return Tensor(); });
  }
};

struct TanhBackward : ActivationBackward<TanhBackward> {
  static constexpr const char* name = "tanh_backward";

  static Tensor curvature(const Tensor& y) { return -2 * y; }
};

struct SigmoidBackward : ActivationBackward<SigmoidBackward> {
  static constexpr const char* name = "sigmoid_backward";

  static Tensor curvature(const Tensor& y) { return 1 - 2 * y; }
};

struct SiluBackward : ActivationBackward<SiluBackward> {
  static constexpr const char* name = "silu_backward";

  static Tensor curvature(const Tensor& x) {
    const Tensor s = sigmoid(x);
    return s * sigmoid(-x) * (2 + x * (1 - 2 * s));
  }
};

/// Either gelu is straight long before ±100, and further out the powers of `x` would overflow.
Tensor within_bend(const Tensor& x) { return clamp(x, -100, 100); }

struct GeluBackward : ActivationBackward<GeluBackward> {
  static constexpr const char* name = "gelu_backward";

  static Tensor curvature(const Tensor& x) {
    const Tensor squared = square(within_bend(x));
    return exp(-0.5 * squared) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2) * (2 - squared);
  }
};

struct GeluTanhBackward : ActivationBackward<GeluTanhBackward> {
  static constexpr const char* name = "gelu_tanh_backward";

  // (x s)″ = s (1 - s) (2v′ + x v″ + x v′² (1 - 2s)), where s = sigmoid(v) and v = linear x + cubic x³.
  static Tensor curvature(const Tensor& at) {
    constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Tensor x = within_bend(at);
    const Tensor bend = linear * 0.044715 * square(x);
    const Tensor v = x * (linear + bend);
    const Tensor s = sigmoid(v);
    const Tensor dv = linear + 3 * bend;
    return s * sigmoid(-v) * (2 * dv + 6 * bend + x * square(dv) * (1 - 2 * s));
  }
};

struct Relu : Unary {
  static constexpr const char* name = "relu";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(ReluBackward{}, dy, g.result())); }
};

struct Tanh : Unary {
  static constexpr const char* name = "tanh";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(TanhBackward{}, dy, g.result())); }
};

struct Sigmoid : Unary {
  static constexpr const char* name = "sigmoid";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(SigmoidBackward{}, dy, g.result())); }
};

struct Silu : Unary {
  static constexpr const char* name = "silu";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(SiluBackward{}, dy, x)); }
};

struct Gelu : Unary {
  static constexpr const char* name = "gelu";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(GeluBackward{}, dy, x)); }
};

struct GeluTanh : Unary {
  static constexpr const char* name = "gelu_tanh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, call(GeluTanhBackward{}, dy, x)); }
};

/// log(1 + eˣ)
struct Softplus : Unary {
  static constexpr const char* name = "softplus";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * sigmoid(x)); }
};

struct LeakyRelu : Binary {
  static constexpr const char* name = "leaky_relu";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1), input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value slope) const {
    g.wrt(x, [&] { return where(x > 0, dy, dy * slope); });
    g.wrt(slope, [&] { return where(x > 0, 0, dy * x); });
  }
};

struct Elu : Binary {
  static constexpr const char* name = "elu";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1), nothing};

  // The clamp keeps the branch that is not taken finite, for the next order.
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value alpha) const {
    g.wrt(x, [&] { return dy * where(x > 0, 1, alpha * exp(clamp(x, {}, 0))); });
  }
};

/// Holds `x` to one side of a constant limit. Unlike `clamp`, it gives no gradient at the limit itself.
template <bool lower>
struct Saturation : Binary {
  static constexpr const char* name = lower ? "saturate_min" : "saturate_max";
  static constexpr std::array<uint16_t, 2> keeps{input(1) | result, nothing};

  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value limit) const {
    g.wrt(x, [&] { return where(g.result() == limit, 0, dy); });
  }
};

struct Hardsigmoid : Unary {
  static constexpr const char* name = "hardsigmoid";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, where(abs(x) < 3, dy / 6, 0)); }
};

struct Hardswish : Unary {
  static constexpr const char* name = "hardswish";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, where(x <= -3, 0, dy * where(x < 3, x / 3 + 0.5, 1)));
  }
};

/// The derivative of the composed form would cancel for a large `x`.
struct Softsign : Unary {
  static constexpr const char* name = "softsign";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    const Tensor divisor = 1 + abs(x);
    g.give(x, dy / divisor / divisor);
  }
};

/// The slopes of `prelu`, shaped to broadcast to its input.
Tensor slopes_by_channel(const Tensor& weight, const Tensor& x) {
  require(ErrorKind::shape, weight.rank() <= 1, "the weight must be 0-d or a vector");
  if (weight.rank() == 0) return weight;
  if (x.rank() < 2) return reshape(with_shape(weight, 1, Checked::weight), Ints());
  const Tensor slopes = broadcasting_to(weight, {size_of(x, 1)}, Checked::weight);
  return unsqueeze_dims(slopes, {DimSet::all(x.rank()).bits ^ 1U << 1});
}

template <class Op>
Tensor call_with_number(const Input& input, double number) {
  return public_op(Op::name, input, number).run([&] {
    require_floating(input->dtype());
    return call(Op{}, *input, promoted(number, input->dtype()));
  });
}

Approximation approximation_named(std::string_view name) {
  require(name == "none" || name == "tanh", "gelu's approximation is 'none' or 'tanh', not '{}'", name);
  return name == "tanh" ? Approximation::tanh : Approximation::none;
}

}  // namespace

Tensor log1p_exp(const Tensor& x) { return call(Softplus{}, x); }

}  // namespace op

using namespace op;

Tensor relu(Input input) { return call_elementwise(detail::definition<Relu>, input); }
Tensor silu(Input input) { return call_elementwise(detail::definition<Silu>, input); }
Tensor tanh(Input input) { return call_real(detail::definition<Tanh>, input); }
Tensor sigmoid(Input input) { return call_real(detail::definition<Sigmoid>, input); }
Tensor leaky_relu(Input input, double negative_slope) { return call_with_number<LeakyRelu>(input, negative_slope); }
Tensor elu(Input input, double alpha) { return call_with_number<Elu>(input, alpha); }
Tensor hardsigmoid(Input input) { return call_elementwise(detail::definition<Hardsigmoid>, input); }
Tensor hardswish(Input input) { return call_elementwise(detail::definition<Hardswish>, input); }
Tensor detail::softsign(Input input) { return call_real(detail::definition<Softsign>, input); }

Tensor relu6(Input input) {
  return public_op("relu6", input).run([&] { return hardtanh(input, 0, 6); });
}

Tensor hardtanh(Input input, Scalar min_val, Scalar max_val) {
  return public_op("hardtanh", input, min_val, max_val).run([&] {
    require(min_val.as<double>() <= max_val.as<double>(), "min_val must be at most max_val");
    const Tensor raised = call(Saturation<true>{}, *input, promoted(min_val, input->dtype()));
    return call(Saturation<false>{}, raised, promoted(max_val, input->dtype()));
  });
}

Tensor prelu(Input input, const Tensor& weight) {
  return public_op("prelu", input, weight).run([&] {
    require_floating(input->dtype());
    return call(LeakyRelu{}, *input, slopes_by_channel(weight, input));
  });
}

Tensor celu(Input input, double alpha) {
  return public_op("celu", input, alpha).run([&] {
    require_floating(input->dtype());
    require(alpha != 0, "alpha must not be 0");
    const Tensor bent = alpha * expm1(clamp(input, {}, 0) / alpha);
    return where(*input > 0, *input, bent);
  });
}

Tensor selu(Input input) {
  return public_op("selu", input).run([&] { return 1.0507009873554805 * elu(input, 1.6732632423543772); });
}

Tensor logsigmoid(Input input) {
  return public_op("logsigmoid", input).run([&] {
    require_floating(input->dtype());
    return -log1p_exp(-input);
  });
}

Tensor mish(Input input) {
  return public_op("mish", input).run([&] { return *input * tanh(log1p_exp(input)); });
}

Tensor glu(Input input, int64_t dim) {
  return public_op("glu", input, dim).run([&] {
    require_floating(input->dtype());
    const int along = existing_dim(input, dim);
    // A graph leaves this check to `split`.
    require(ErrorKind::shape, is_placeholder(input) || input->size(along) % 2 == 0, "the size of dim {} must be even",
            dim);
    const Tensor half = floor_divide(size_of(input, along), 2);
    const Tensors halves = split(input, {half, half}, along);
    return halves[0] * sigmoid(halves[1]);
  });
}

Tensor gelu(Input input, GeluOptions options) {
  return public_op("gelu", input).with(options.approximate == Approximation::tanh ? "tanh" : "none").run([&] {
    return options.approximate == Approximation::tanh ? call(GeluTanh{}, *input) : call(Gelu{}, *input);
  });
}

Tensor softplus(Input input, SoftplusOptions options) {
  return public_op("softplus", input).with(options.beta, options.threshold).run([&] {
    require_floating(input->dtype());
    const Tensor scaled = *input * options.beta;
    const Tensor smooth = log1p_exp(scaled) / options.beta;
    return where(scaled > options.threshold, *input, smooth);
  });
}

OpFamily activation_ops() {
  using A = const Arguments&;
  return {
      {unary_entry<relu>("relu"),
       unary_entry<tanh>("tanh"),
       unary_entry<sigmoid>("sigmoid"),
       unary_entry<silu>("silu"),
       unary_entry<relu6>("relu6"),
       unary_entry<selu>("selu"),
       unary_entry<logsigmoid>("logsigmoid"),
       unary_entry<hardsigmoid>("hardsigmoid"),
       unary_entry<hardswish>("hardswish"),
       unary_entry<mish>("mish"),
       unary_entry<softsign>("softsign"),
       {"hardtanh", "input, min_val, max_val",
        [](A a) -> Tensors { return hardtanh(a.tensor(0), a.number(1, -1), a.number(2, 1)); }},
       {"prelu", "input, weight", [](A a) -> Tensors { return prelu(a.tensor(0), a.tensor(1)); }},
       {"celu", "input, alpha", [](A a) -> Tensors { return celu(a.tensor(0), a.real(1, 1)); }},
       {"glu", "input, dim", [](A a) -> Tensors { return glu(a.tensor(0), a.integer(1, -1)); }},
       {"leaky_relu", "input, negative_slope", [](A a) -> Tensors { return leaky_relu(a.tensor(0), a.real(1, 0.01)); }},
       {"elu", "input, alpha", [](A a) -> Tensors { return elu(a.tensor(0), a.real(1, 1)); }},
       {"gelu", "input, approximate",
        [](A a) -> Tensors { return gelu(a.tensor(0), {approximation_named(a.text(1, "none"))}); }},
       {"softplus", "input, beta, threshold",
        [](A a) -> Tensors { return softplus(a.tensor(0), {a.real(1, 1), a.real(2, 20)}); }}},
      primitives<Relu, ReluBackward, Tanh, TanhBackward, Sigmoid, SigmoidBackward, Silu, SiluBackward, Gelu,
                 GeluBackward, GeluTanh, GeluTanhBackward, Softplus, LeakyRelu, Elu, Saturation<true>,
                 Saturation<false>, Hardsigmoid, Hardswish, Softsign>()};
}

}  // namespace topcell
