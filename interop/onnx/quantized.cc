// Integers that stand for the reals (q - zero_point) · scale. Products of them are summed in float64, which is exact.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// Undefined `zero`s stand for 0, here and below.
Tensor less_zero_point(const Tensor& q, const Tensor& zero, DType dtype) {
  const Tensor wide = to(q, dtype);
  return zero.defined() ? wide - to(zero, dtype) : wide;
}

Tensor dequantized(const Tensor& q, const Tensor& scale, const Tensor& zero) {
  return less_zero_point(q, zero, float32) * scale;
}

/// Of reals that are already in units of the scale. Halves go to the even number, and the dtype's ends hold the rest.
Tensor saturated(const Tensor& steps, const Tensor& zero, DType dtype) {
  op::require(dtype == uint8 || dtype == int8 || dtype == int16, "cannot quantise to {}", dtype);
  const auto [lowest, highest] = limits_of(dtype);
  const Tensor whole = round(widened(steps));
  return to(clamp(zero.defined() ? whole + zero : whole, lowest, highest), dtype);
}

/// A scale or a zero point: one for all, or a list for the dimension that has `later` others after it.
Tensor per_entry(const Tensor& factor, int later) {
  if (!factor.defined() || factor.rank() != 1) return factor;
  return is_certain(same(size_at(factor, 0), 1)) ? reshape(factor, {}) : with_trailing_dims(factor, later);
}

/// How `QuantizeLinear` and its inverse share out their scales and zero points.
class Granularity {
 public:
  explicit Granularity(NodeReader& node) : axis_(node.integer("axis", 1)), block_(node.integer("block_size", 0)) {}

  /// Shaped to broadcast to `x`.
  Tensor operator()(const Tensor& factor, const Tensor& x) const {
    if (!factor.defined() || factor.rank() == 0) return factor;
    if (factor.rank() == 1 && is_certain(same(size_at(factor, 0), 1))) return per_entry(factor, 0);
    const int dim = dim_named(x, axis_);
    if (block_ <= 0) return per_entry(factor, x.rank() - 1 - dim);
    return index_select(factor, dim, floor_divide(arange(size_of(x, dim)), block_));
  }

 private:
  int64_t axis_, block_;
};

/// `uint8` elements, a scale and a zero point that cover the range of `x` and 0.
Tensors dynamically_quantized(const Tensor& x) {
  const Tensor lowest = minimum(min(x), 0);
  const Tensor range = maximum(max(x), 0) - lowest;
  const Tensor step = range / 255;
  const Tensor scale = where(range == 0, 1, step);
  const Tensor zero = saturated(-lowest / scale, {}, uint8);
  return {saturated(x / scale, zero, uint8), scale, zero};
}

Tensor with_rounding_error(const Tensor& x) {
  const Tensors parts = dynamically_quantized(x);
  return dequantized(parts[0], parts[1], parts[2]);
}

Values applied_to(const Operator& function, const Tensors& inputs) {
  Values values = inputs;
  return function({values, false});
}

Tensor integer_product(const Tensor& a, const Tensor& a_zero, const Tensor& b, const Tensor& b_zero) {
  const Tensor left = less_zero_point(a, per_entry(a_zero, 1), float64);
  return matmul(left, less_zero_point(b, b_zero, float64));
}

Tensor integer_convolution(const Operator& convolve, const Tensor& x, const Tensor& x_zero, const Tensor& weight,
                           const Tensor& weight_zero, const Tensor& bias) {
  return applied_to(convolve, {less_zero_point(x, x_zero, float64),
                               less_zero_point(weight, per_entry(weight_zero, weight.rank() - 1), float64),
                               bias.defined() ? to(bias, float64) : bias})[0]
      .tensor;
}

}  // namespace

Operator bind_quantize(NodeReader& node) {
  node.flag("saturate");  // of 8-bit floats alone
  return [spread = Granularity(node), target = node.dtype("output_dtype"),
          precision = node.dtype("precision")](const Operands& in) -> Tensors {
    const DType real = precision.value_or(in[1].dtype());
    const Tensor scale = in_dtype(spread(in[1], in[0]), real);
    const Tensor steps = in_dtype(in[0], real) / scale;
    return saturated(steps, spread(in[2], in[0]), in.has(2) ? in[2].dtype() : target.value_or(uint8));
  };
}

Operator bind_dequantize(NodeReader& node) {
  return [spread = Granularity(node), target = node.dtype("output_dtype")](const Operands& in) -> Tensors {
    const Tensor scale = spread(in[1], in[0]);
    return in_dtype(dequantized(in[0], scale, spread(in[2], in[0])), target.value_or(scale.dtype()));
  };
}

Values apply_dynamic_quantize(const Operands& in) { return dynamically_quantized(in[0]); }

Values apply_matmul_integer(const Operands& in) {
  return Value{to(integer_product(in[0], in[2], in[1], in[3]), int32)};
}

// This and the ops below take each operand as its elements, its scale and its zero point.
Operator bind_qlinear_matmul(NodeReader& node) {
  // ONNX Runtime saturates a result that is out of range. ONNX's own cases for int8, which came with opset 21, wrap it.
  return [is_disputed = node.opset >= 21 && !node.from_quantizer](const Operands& in) -> Tensors {
    op::require(!is_disputed || in[7].dtype() != int8,
                "lacks an int8 result from opset 21 on, unless ONNX Runtime quantised the model");
    const Tensor scale = to(per_entry(in[1], 1), float32);
    const Tensor factor = scale * to(in[4], float32) / in[6];
    return saturated(integer_product(in[0], in[2], in[3], in[5]) * factor, in[7], in[7].dtype());
  };
}

Operator bind_conv_integer(NodeReader& node) {
  return [convolve = bind_conv(node)](const Operands& in) -> Tensors {
    return to(integer_convolution(convolve, in[0], in[2], in[1], in[3], {}), int32);
  };
}

Operator bind_qlinear_conv(NodeReader& node) {
  return [convolve = bind_conv(node)](const Operands& in) -> Tensors {
    const Tensor factor = in[1] * per_entry(in[4], in[0].rank() - 2) / in[6];
    return saturated(integer_convolution(convolve, in[0], in[2], in[3], in[5], in[8]) * factor, in[7], in[7].dtype());
  };
}

Operator bind_qgemm(NodeReader& node) {
  return [alpha = node.real("alpha", 1), transpose_a = node.flag("transA"),
          transpose_b = node.flag("transB")](const Operands& in) -> Tensors {
    const Tensor a = transpose_a ? transpose(in[0]) : in[0], b = transpose_b ? transpose(in[3]) : in[3];
    const Tensor scale = in[1] * in[4] * alpha;
    const Tensor product = integer_product(a, in[2], b, in[5]);
    const Tensor y = (in.has(6) ? product + in[6] : product) * scale;
    return in.has(7) ? saturated(y / in[7], in[8], in.has(8) ? in[8].dtype() : uint8) : to(y, float32);
  };
}

Operator bind_requantized(NodeReader& node) {
  const std::string_view name = node.standard_op();
  node.accept_only("channels_last", 0);
  node.integer("opset", 0);  // the model's own
  // A concatenation has the result's scale and zero point first, a choice has its condition, and the rest an operand.
  const size_t first = name == "Concat" ? 2 : name == "Where" ? 1 : 0;
  const size_t count = (node.input_count() - first - (name == "Concat" ? 0 : 1)) / 3;
  const size_t result = name == "Concat" ? 0 : first + 3 * count;
  return [=, function = find_operator(name)->bind(node)](const Operands& in) -> Tensors {
    Tensors operands = name == "Where" ? Tensors(in[0]) : Tensors();
    for (size_t i = first; i < first + 3 * count; i += 3) operands.push_back(dequantized(in[i], in[i + 1], in[i + 2]));
    return saturated(applied_to(function, operands)[0].tensor / in[result], in[result + 1], in[first].dtype());
  };
}

// The weights are stored transposed. After the usual inputs come their scales and zero points, for each direction.
Operator bind_quantized_lstm(NodeReader& node) {
  return [lstm = bind_lstm(node, with_rounding_error)](const Operands& in) {
    const auto weight = [&](size_t i, size_t scale) {
      const auto by_rows = [](const Tensor& factor) { return with_trailing_dims(factor, 3 - factor.rank()); };
      const Tensor factor = by_rows(in[scale]), zero = by_rows(in[scale + 1]);
      return dequantized(transpose(in[i]), factor, zero);
    };
    return applied_to(lstm, {in[0], weight(1, 8), weight(2, 10), in[3], in[4], in[5], in[6], in[7]});
  };
}

}  // namespace topcell::onnx
