// Ops that make a tensor from attributes, a shape or random numbers.

#include <topcell/creation.h>
#include <topcell/ops.h>
#include <topcell/random.h>

#include <numbers>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

Tensor constant_value(NodeReader& node) {
  if (const auto* value = node.find<Tensor>("value")) return *value;
  if (const auto* value = node.find<double>("value_float")) return scalar(*value);
  if (const auto* value = node.find<std::vector<double>>("value_floats")) return tensor(*value, {float32});
  if (const auto* value = node.find<int64_t>("value_int")) return scalar(*value);
  if (const auto* value = node.find<Ints>("value_ints")) return tensor(*value);
  op::fail("lacks a value that is a dense tensor of numbers");
}

/// A node with a seed draws from a stream of its own.
RandomOptions drawing_options(NodeReader& node) {
  node.folds = false;
  RandomOptions options{node.dtype("dtype")};
  if (const auto* seed = node.find<double>("seed")) options.generator.emplace(Scalar(*seed).as<int64_t>());
  return options;
}

}  // namespace

Operator bind_constant(NodeReader& node) {
  return [value = constant_value(node)](const Operands&) -> Tensors { return value; };
}

Operator bind_constant_of_shape(NodeReader& node) {
  const Tensor value = node.get("value", scalar(0.0));
  return [number = only_number(value), dtype = value.dtype()](const Operands& in) -> Tensors {
    return full(in[0], number, {dtype});
  };
}

Operator bind_eye_like(NodeReader& node) {
  return [dtype = node.dtype("dtype"), diagonal = node.integer("k", 0)](const Operands& in) -> Tensors {
    op::require(in[0].rank() == 2, "needs a matrix, not {}", in[0]);
    const Tensor rows = unsqueeze(arange(size_of(in[0], 0)), 1);
    return to(arange(size_of(in[0], 1)) - rows == diagonal, dtype.value_or(in[0].dtype()));
  };
}

Operator bind_cosine_window(NodeReader& node, double a, double b, double c) {
  const DType dtype = node.dtype("output_datatype").value_or(float32);
  return [=, is_periodic = node.flag("periodic", true)](const Operands& in) -> Tensors {
    const Tensor size = in_dtype(reshape(in[0], {}), int64);
    const Tensor period = size - int{!is_periodic};
    const Tensor angles = arange(size, {float64}) * (2 * std::numbers::pi) / period;
    const Tensor first = a - b * cos(angles);
    return to(first + c * cos(2 * angles), dtype);
  };
}

Operator bind_random(NodeReader& node, bool is_normal) {
  const double offset = node.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  const Ints shape = node.has_input(0) ? Ints() : node.required<Ints>("shape");
  return [=, options = drawing_options(node)](const Operands& in) -> Tensors {
    if (in.has(0)) return (is_normal ? randn_like(in[0], options) : rand_like(in[0], options)) * scale + offset;
    return (is_normal ? randn(shape, options) : rand(shape, options)) * scale + offset;
  };
}

Operator bind_bernoulli(NodeReader& node) {
  return [options = drawing_options(node)](const Operands& in) -> Tensors {
    return in_dtype(bernoulli(in[0], {.generator = options.generator}), options.dtype.value_or(in[0].dtype()));
  };
}

Operator bind_multinomial(NodeReader& node) {
  return [options = drawing_options(node), count = node.integer("sample_size", 1)](const Operands& in) -> Tensors {
    return in_dtype(multinomial(softmax(in[0], -1), count, {true, options.generator}), options.dtype.value_or(int32));
  };
}

}  // namespace topcell::onnx
