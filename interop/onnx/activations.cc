// Elementwise functions that have attributes.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) {
  // This is how PyTorch writes its own, which unlike `clamp` passes no gradient at its limits.
  if (alpha == 1.0F / 6 && beta == 0.5) return hardsigmoid(x);
  return clamp(x * alpha + beta, 0, 1);
}

Tensor shrunk(const Tensor& x, double limit, double bias) {
  const Tensor is_large = abs(x) > limit;
  return in_dtype(where(is_large, x - sign(x) * bias, 0), x.dtype());
}

// clang-format off
constexpr Activation activations[] = {
    {"Affine", {{"alpha", 1}, {"beta", 0}}, [](const Tensor& x, double a, double b) { return x * a + b; }},
    {"Celu", {{"alpha", 1}}, [](const Tensor& x, double a, double) { return celu(x, a); }},
    {"Elu", {{"alpha", 1}}, [](const Tensor& x, double a, double) { return elu(x, a); }},
    {"HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5}}, hard_sigmoid},
    {"LeakyRelu", {{"alpha", 0.01F}}, [](const Tensor& x, double a, double) { return leaky_relu(x, a); }},
    {"Relu", {}, [](const Tensor& x, double, double) { return relu(x); }},
    {"ScaledTanh", {{"alpha", 1}, {"beta", 1}}, [](const Tensor& x, double a, double b) { return a * tanh(x * b); }},
    {"Selu", {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
     [](const Tensor& x, double a, double b) { return elu(x, a) * b; }},
    {"Shrink", {{"lambd", 0.5}, {"bias", 0}}, shrunk},
    {"Sigmoid", {}, [](const Tensor& x, double, double) { return sigmoid(x); }},
    {"Softplus", {}, [](const Tensor& x, double, double) { return softplus(x); }},
    {"Softsign", {}, [](const Tensor& x, double, double) { return softsign(x); }},
    {"Swish", {{"alpha", 1}}, [](const Tensor& x, double a, double) { return a == 1 ? silu(x) : x * sigmoid(x * a); }},
    {"Tanh", {}, [](const Tensor& x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", {{"alpha", 1}}, [](const Tensor& x, double a, double) { return where(x > a, x, 0); }},
};
// clang-format on

}  // namespace

const Activation* find_activation(std::string_view name) {
  const auto* found = std::ranges::find(activations, name, &Activation::name);
  return found == std::end(activations) ? nullptr : found;
}

Operator bind_activation(NodeReader& node) {
  const Activation& activation = *find_activation(node.standard_op());
  const auto read = [&](const Activation::Number& number) {
    return number.name ? node.real(number.name, number.fallback) : 0;
  };
  return [apply = activation.apply, a = read(activation.numbers[0]),
          b = read(activation.numbers[1])](const Operands& in) -> Tensors { return apply(in[0], a, b); };
}

Operator bind_gelu(NodeReader& node) {
  const bool is_exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return [options = GeluOptions{is_exact ? Approximation::none : Approximation::tanh}](const Operands& in) -> Tensors {
    return gelu(in[0], options);
  };
}

Operator bind_clip(NodeReader& node) {
  const auto attribute = [&](const char* name) {
    const double* limit = node.opset < 11 ? node.find<double>(name) : nullptr;
    return limit ? scalar(*limit) : Tensor();
  };
  const Tensor limits[] = {attribute("min"), attribute("max")};
  const auto is_limit = [&](size_t i, double value) {
    const Tensor limit = node.has_input(i + 1) ? node.constant(i + 1) : limits[i];
    return limit.defined() && is_floating(limit.dtype()) && limit.item<double>() == value;
  };
  // This is how PyTorch writes ReLU6, which unlike `clamp` passes no gradient at its limits.
  if (node.from_pytorch && is_limit(0, 0) && is_limit(1, 6)) {
    return [](const Operands& in) -> Tensors { return relu6(in[0]); };
  }
  return [limits](const Operands& in) -> Tensors {
    const auto limit = [&](size_t i) {
      const Tensor& given = in.has(i + 1) ? in[i + 1] : limits[i];
      return given.defined() ? std::optional<Operand>(given) : std::nullopt;
    };
    return limit(0) || limit(1) ? clamp(in[0], limit(0), limit(1)) : in[0];
  };
}

}  // namespace topcell::onnx
