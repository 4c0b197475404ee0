#include "interop/onnx/operators.h"

#include <topcell/ops.h>

#include "interop/onnx/idioms.h"

namespace topcell::onnx {
namespace {

using In = const Operands&;
constexpr size_t many = OperatorEntry::many;

template <Tensor (*Function)(Input)>
Tensors apply_unary(In in) {
  return Function(in[0]);
}

template <Tensor (*Function)(Operand, Operand)>
Tensors apply_binary(In in) {
  Tensor result = in[0];
  for (size_t i = 1; i < in.tensors.size(); ++i) result = Function(result, in[i]);
  return result;
}

/// For an op without attributes.
template <Tensors (*Function)(In)>
Operator plain(NodeReader& /*node*/) {
  return Function;
}

template <Tensor (*Function)(Input)>
constexpr auto unary = plain<apply_unary<Function>>;
/// It takes more than two inputs from left to right.
template <Tensor (*Function)(Operand, Operand)>
constexpr auto binary = plain<apply_binary<Function>>;

Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

Tensors apply_div(In in) { return divided(in[0], in[1]); }
Tensors apply_hard_swish(In in) { return in[0] * hard_sigmoid(in[0], 1.0 / 6, 0.5); }
Tensors apply_identity(In in) { return in[0]; }
Tensors apply_matmul(In in) { return matmul(in[0], in[1]); }
Tensors apply_mean(In in) { return apply_binary<add>(in)[0] / in.tensors.size(); }
Tensors apply_size(In in) { return size_of(in[0]); }
Tensors apply_softplus(In in) { return softplus(in[0]); }
Tensors apply_tile(In in) {
  op::require_same(size_at(in[1], 0), in[0].rank(), "the number of repeats and the rank");
  return tile(in[0], in[1]);
}
Tensors apply_pow(In in) { return raised(in[0], in[1]); }
Tensors apply_global_average(In in) {
  op::require(in[0].rank() > 2, "the input needs a batch, channels and more dimensions");
  return mean(in[0], counting(2, in[0].rank()), true);
}

Operator bind_cast_like(NodeReader& node) {
  node.flag("saturate");  // of 8-bit floats alone
  return [](In in) -> Tensors { return to(in[0], in[1].dtype()); };
}
Operator bind_concat(NodeReader& node) {
  return [axis = node.required<int64_t>("axis")](In in) -> Tensors { return cat(in.tensors, axis); };
}
Operator bind_einsum(NodeReader& node) {
  return [equation = node.required<std::string>("equation")](In in) -> Tensors { return einsum(equation, in.tensors); };
}
Operator bind_elu(NodeReader& node) {
  return [alpha = node.real("alpha", 1)](In in) -> Tensors { return elu(in[0], alpha); };
}
Operator bind_hard_sigmoid(NodeReader& node) {
  return [alpha = node.real("alpha", 0.2F), beta = node.real("beta", 0.5)](In in) -> Tensors {
    return hard_sigmoid(in[0], alpha, beta);
  };
}
Operator bind_leaky_relu(NodeReader& node) {
  return [alpha = node.real("alpha", 0.01F)](In in) -> Tensors { return leaky_relu(in[0], alpha); };
}

Tensor as_reals(const Tensor& x) { return is_floating(x.dtype()) ? x : to(x, float64); }

Tensor l1_norm(Input x, const Ints& dims, bool keepdim) { return sum(abs(x), dims, keepdim); }
Tensor l2_norm(Input x, const Ints& dims, bool keepdim) { return vector_norm(as_reals(*x), 2, dims, keepdim); }
Tensor log_of_sum(Input x, const Ints& dims, bool keepdim) { return log(sum(as_reals(*x), dims, keepdim)); }
Tensor log_of_sum_of_exps(Input x, const Ints& dims, bool keepdim) { return logsumexp(as_reals(*x), dims, keepdim); }
Tensor sum_of_squares(Input x, const Ints& dims, bool keepdim) { return sum(square(x), dims, keepdim); }
Tensor any_mean(Input x, const Ints& dims, bool keepdim) {
  return is_floating(x->dtype()) ? mean(x, dims, keepdim) : divided(sum(x, dims, keepdim), size_of(x, dims));
}

constexpr OperatorEntry operators[] = {
    {"Abs", 6, 1, 1, unary<abs>},
    {"Acos", 7, 1, 1, unary<acos>},
    {"Add", 7, 2, 2, binary<add>},
    {"And", 7, 2, 2, binary<logical_and>},
    {"ArgMax", 11, 1, 1, [](NodeReader& node) { return bind_arg(node, argmax); }},
    {"ArgMin", 11, 1, 1, [](NodeReader& node) { return bind_arg(node, argmin); }},
    {"Asin", 7, 1, 1, unary<asin>},
    {"Atan", 7, 1, 1, unary<atan>},
    {"AveragePool", 11, 1, 1, bind_average_pool},
    {"BatchNormalization", 9, 5, 5, bind_batch_norm, 3},
    {"Cast", 9, 1, 1, bind_cast},
    {"CastLike", 15, 2, 2, bind_cast_like},
    {"Ceil", 6, 1, 1, unary<ceil>},
    {"Clip", 11, 1, 3, bind_clip},
    {"Concat", 11, 1, many, bind_concat},
    {"Constant", 11, 0, 0, bind_constant},
    {"ConstantOfShape", 9, 1, 1, bind_constant_of_shape},
    {"Conv", 11, 2, 3, bind_conv},
    {"ConvTranspose", 11, 2, 3, bind_conv_transpose},
    {"Cos", 7, 1, 1, unary<cos>},
    {"Cosh", 9, 1, 1, unary<cosh>},
    {"CumSum", 11, 2, 2, bind_cumsum},
    {"Div", 7, 2, 2, plain<apply_div>},
    {"Dropout", 10, 1, 3, bind_dropout, 2},
    {"Einsum", 12, 1, many, bind_einsum},
    {"Elu", 6, 1, 1, bind_elu},
    {"Equal", 11, 2, 2, bind_equal},
    {"Erf", 9, 1, 1, unary<erf>},
    {"Exp", 6, 1, 1, unary<exp>},
    {"Expand", 8, 2, 2, bind_expand},
    {"Flatten", 11, 1, 1, bind_flatten},
    {"Floor", 6, 1, 1, unary<floor>},
    {"GRU", 7, 3, 6, bind_gru, 2},
    {"Gather", 11, 2, 2, bind_gather},
    {"GatherElements", 11, 2, 2, bind_gather_elements},
    {"Gelu", 20, 1, 1, bind_gelu},
    {"Gemm", 11, 2, 3, bind_gemm},
    {"GlobalAveragePool", 1, 1, 1, plain<apply_global_average>},
    {"Greater", 9, 2, 2, binary<gt>},
    {"GreaterOrEqual", 12, 2, 2, binary<ge>},
    {"GroupNormalization", 21, 3, 3, bind_group_norm},
    {"HardSigmoid", 6, 1, 1, bind_hard_sigmoid},
    {"HardSwish", 14, 1, 1, plain<apply_hard_swish>},
    {"Identity", 1, 1, 1, plain<apply_identity>},
    {"InstanceNormalization", 6, 3, 3, bind_instance_norm},
    {"IsInf", 10, 1, 1, bind_is_inf},
    {"IsNaN", 9, 1, 1, unary<isnan>},
    {"LSTM", 7, 3, 8, bind_lstm, 3},
    {"LayerNormalization", 17, 2, 3, bind_layer_norm, 3},
    {"LeakyRelu", 6, 1, 1, bind_leaky_relu},
    {"Less", 9, 2, 2, binary<lt>},
    {"LessOrEqual", 12, 2, 2, binary<le>},
    {"Log", 6, 1, 1, unary<log>},
    {"LogSoftmax", 11, 1, 1, [](NodeReader& node) { return bind_softmax(node, log_softmax); }},
    {"MatMul", 9, 2, 2, plain<apply_matmul>},
    {"Max", 8, 1, many, binary<maximum>},
    {"MaxPool", 11, 1, 1, bind_max_pool, 2},
    {"Mean", 8, 1, many, plain<apply_mean>},
    {"Min", 8, 1, many, binary<minimum>},
    {"Mod", 10, 2, 2, bind_mod},
    {"Mul", 7, 2, 2, binary<mul>},
    {"Neg", 6, 1, 1, unary<neg>},
    {"Not", 1, 1, 1, unary<logical_not>},
    {"Or", 7, 2, 2, binary<logical_or>},
    {"Pad", 11, 2, 4, bind_pad},
    {"Pow", 7, 2, 2, plain<apply_pow>},
    {"Range", 11, 3, 3, bind_range},
    {"Reciprocal", 6, 1, 1, unary<reciprocal>},
    {"ReduceL1", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, l1_norm); }},
    {"ReduceL2", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, l2_norm); }},
    {"ReduceLogSum", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, log_of_sum); }},
    {"ReduceLogSumExp", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, log_of_sum_of_exps); }},
    {"ReduceMax", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, amax); }},
    {"ReduceMean", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, any_mean); }},
    {"ReduceMin", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, amin); }},
    {"ReduceProd", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, prod); }},
    {"ReduceSum", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, sum, 13); }},
    {"ReduceSumSquare", 11, 1, 2, [](NodeReader& node) { return bind_reduction(node, sum_of_squares); }},
    {"Relu", 6, 1, 1, unary<relu>},
    {"Reshape", 5, 2, 2, bind_reshape},
    {"Resize", 11, 1, 4, bind_resize},
    {"Round", 11, 1, 1, unary<round>},
    {"SequenceAt of SplitToSequence", 11, 3, 3, bind_piece},
    {"Shape", 1, 1, 1, bind_shape},
    {"Sigmoid", 6, 1, 1, unary<sigmoid>},
    {"Sign", 9, 1, 1, unary<sign>},
    {"Sin", 7, 1, 1, unary<sin>},
    {"Sinh", 9, 1, 1, unary<sinh>},
    {"Size", 1, 1, 1, plain<apply_size>},
    {"Slice", 11, 3, 5, bind_slice},
    {"Softmax", 11, 1, 1, [](NodeReader& node) { return bind_softmax(node, softmax); }},
    {"Softplus", 1, 1, 1, plain<apply_softplus>},
    {"Split", 11, 1, 2, bind_split, many},
    {"Sqrt", 6, 1, 1, unary<sqrt>},
    {"Squeeze", 11, 1, 2, bind_squeeze},
    {"Sub", 7, 2, 2, binary<sub>},
    {"Sum", 8, 1, many, binary<add>},
    {"Tan", 7, 1, 1, unary<tan>},
    {"Tanh", 6, 1, 1, unary<tanh>},
    {"Tile", 6, 2, 2, plain<apply_tile>},
    {"TopK", 11, 2, 2, bind_top_k, 2},
    {"Transpose", 1, 1, 1, bind_transpose},
    {"Trilu", 14, 1, 2, bind_trilu},
    {"Unsqueeze", 11, 1, 2, bind_unsqueeze},
    {"Where", 9, 3, 3, bind_where},
    {"Xor", 7, 2, 2, binary<logical_xor>},
};

}  // namespace

const OperatorEntry* find_operator(std::string_view name) {
  const auto* found = std::ranges::find(operators, name, &OperatorEntry::name);
  return found == std::end(operators) ? nullptr : found;
}

}  // namespace topcell::onnx
