#include "interop/onnx/operators.h"

#include <topcell/creation.h>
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
  for (size_t i = 1; i < in.size(); ++i) result = Function(result, in[i]);
  return result;
}

/// For an op without attributes.
template <auto Function>
Operator plain(NodeReader& /*node*/) {
  return Function;
}

template <Tensor (*Function)(Input)>
constexpr auto unary = plain<apply_unary<Function>>;
/// It takes more than two inputs from left to right.
template <Tensor (*Function)(Operand, Operand)>
constexpr auto binary = plain<apply_binary<Function>>;

Tensors apply_div(In in) { return divided(in[0], in[1]); }
Values apply_identity(In in) { return std::move(in.values[0]); }
Tensors apply_matmul(In in) { return matmul(in[0], in[1]); }
Tensors apply_mean(In in) { return apply_binary<add>(in)[0] / in.size(); }
Tensors apply_size(In in) { return size_of(in[0]); }
Tensors apply_non_zero(In in) { return transpose(nonzero(in[0])); }
Tensors apply_prelu(In in) {
  const Tensor is_positive = in[0] > 0;
  return where(is_positive, in[0], in[0] * in[1]);
}
Tensors apply_tile(In in) {
  op::require_same(size_at(in[1], 0), in[0].rank(), "the number of repeats and the rank");
  return tile(in[0], in[1]);
}
Tensors apply_pow(In in) { return raised(in[0], in[1]); }
Ints spatial_dims(const Tensor& x) {
  op::require(x.rank() > 2, "the input needs a batch, channels and more dimensions");
  return counting(2, x.rank());
}
Tensors apply_global_average(In in) { return mean(in[0], spatial_dims(in[0]), true); }
Tensors apply_global_max(In in) { return amax(in[0], spatial_dims(in[0]), true); }

Operator bind_global_lp(NodeReader& node) {
  return [order = static_cast<double>(node.integer("p", 2))](In in) -> Tensors {
    return vector_norm(in[0], order, spatial_dims(in[0]), true);
  };
}
Operator bind_concat(NodeReader& node) {
  return [axis = node.required<int64_t>("axis")](In in) -> Tensors { return cat(in.tensors(), axis); };
}
Operator bind_einsum(NodeReader& node) {
  return
      [equation = node.required<std::string>("equation")](In in) -> Tensors { return einsum(equation, in.tensors()); };
}

template <Tensor (*Function)(Operand, Operand), SizeRule Rule>
Operator predicate(NodeReader& /*node*/) {
  return bind_predicate(Function, Rule);
}
op::Condition both_set(op::Size a, op::Size b) { return !same(a, 0) && !same(b, 0); }
op::Condition either_set(op::Size a, op::Size b) { return !same(a, 0) || !same(b, 0); }

Tensor hardmax(Input x, int64_t dim) {
  const Tensor positions = with_trailing_dims(arange(size_of(x, dim)), x->rank() - 1 - static_cast<int>(dim));
  return to(positions == argmax(x, dim, true), x->dtype());
}

template <bool IsLargest>
Tensor any_extreme(Input x, const Ints& dims, bool keepdim) {
  return extreme(x, dims, keepdim, IsLargest);
}
Tensor as_reals(const Tensor& x) { return is_floating(x.dtype()) ? widened(x) : to(x, float64); }

Tensor l1_norm(Input x, const Ints& dims, bool keepdim) { return sum(abs(x), dims, keepdim); }
Tensor l2_norm(Input x, const Ints& dims, bool keepdim) { return vector_norm(as_reals(*x), 2, dims, keepdim); }
Tensor log_of_sum(Input x, const Ints& dims, bool keepdim) { return log(sum(as_reals(*x), dims, keepdim)); }
Tensor log_of_sum_of_exps(Input x, const Ints& dims, bool keepdim) { return logsumexp(as_reals(*x), dims, keepdim); }
Tensor sum_of_squares(Input x, const Ints& dims, bool keepdim) { return sum(square(widened(x)), dims, keepdim); }
Tensor any_mean(Input x, const Ints& dims, bool keepdim) {
  return is_floating(x->dtype()) ? mean(x, dims, keepdim) : divided(sum(x, dims, keepdim), size_of(x, dims));
}

constexpr OperatorEntry operators[] = {
    {"Abs", 6, 1, 1, unary<abs>},
    {"Acos", 7, 1, 1, unary<acos>},
    {"Acosh", 9, 1, 1, unary<acosh>},
    {"Add", 7, 2, 2, binary<add>},
    {"AffineGrid", 20, 2, 2, bind_affine_grid},
    {"And", 7, 2, 2, predicate<logical_and, both_set>},
    {"ArgMax", 1, 1, 1, [](NodeReader& node) { return bind_arg(node, argmax); }},
    {"ArgMin", 1, 1, 1, [](NodeReader& node) { return bind_arg(node, argmin); }},
    {"Asin", 7, 1, 1, unary<asin>},
    {"Asinh", 9, 1, 1, unary<asinh>},
    {"Atan", 7, 1, 1, unary<atan>},
    {"Atanh", 9, 1, 1, unary<atanh>},
    {"Attention", 23, 3, 7, bind_attention, 4},
    {"AveragePool", 7, 1, 1, bind_average_pool},
    {"BatchNormalization", 9, 5, 5, bind_batch_norm, 3},
    {"Bernoulli", 15, 1, 1, bind_bernoulli},
    {"BitCast", 26, 1, 1, bind_bit_cast},
    {"BitShift", 11, 2, 2, bind_bit_shift},
    {"BitwiseAnd", 18, 2, 2, binary<bitwise_and>},
    {"BitwiseNot", 18, 1, 1, unary<bitwise_not>},
    {"BitwiseOr", 18, 2, 2, binary<bitwise_or>},
    {"BitwiseXor", 18, 2, 2, binary<bitwise_xor>},
    {"BlackmanWindow", 17, 1, 1, [](NodeReader& node) { return bind_cosine_window(node, 0.42, 0.5, 0.08); }},
    {"Cast", 6, 1, 1, bind_cast},
    {"CastLike", 15, 2, 2, bind_cast_like},
    {"Ceil", 6, 1, 1, unary<ceil>},
    {"Celu", 12, 1, 1, bind_activation},
    {"CenterCropPad", 18, 2, 2, bind_center_crop_pad},
    {"Clip", 6, 1, 3, bind_clip},
    {"Col2Im", 18, 3, 3, bind_columns_to_image},
    {"Compress", 9, 2, 2, bind_compress},
    {"Concat", 4, 1, many, bind_concat},
    {"ConcatFromSequence", 11, 1, 1, bind_concat_from_sequence},
    {"Constant", 1, 0, 0, bind_constant},
    {"ConstantOfShape", 9, 1, 1, bind_constant_of_shape},
    {"Conv", 1, 2, 3, bind_conv},
    {"ConvInteger", 10, 2, 4, bind_conv_integer},
    {"ConvTranspose", 1, 2, 3, bind_conv_transpose},
    {"Cos", 7, 1, 1, unary<cos>},
    {"Cosh", 9, 1, 1, unary<cosh>},
    {"CumProd", 26, 2, 2, [](NodeReader& node) { return bind_cumulative(node, cumprod, 1); }},
    {"CumSum", 11, 2, 2, [](NodeReader& node) { return bind_cumulative(node, cumsum, 0); }},
    {"DFT", 17, 1, 3, bind_dft},
    {"DepthToSpace", 1, 1, 1, bind_depth_to_space},
    {"DequantizeLinear", 10, 2, 3, bind_dequantize},
    {"Div", 7, 2, 2, plain<apply_div>},
    {"Dropout", 7, 1, 3, bind_dropout, 2},
    {"DynamicQuantizeLinear", 11, 1, 1, plain<apply_dynamic_quantize>, 3},
    {"Einsum", 12, 1, many, bind_einsum},
    {"Elu", 6, 1, 1, bind_activation},
    {"Equal", 7, 2, 2, predicate<eq, op::same>},
    {"Erf", 9, 1, 1, unary<erf>},
    {"Exp", 6, 1, 1, unary<exp>},
    {"Expand", 8, 2, 2, bind_expand},
    {"EyeLike", 9, 1, 1, bind_eye_like},
    {"Flatten", 1, 1, 1, bind_flatten},
    {"Floor", 6, 1, 1, unary<floor>},
    {"GRU", 7, 3, 6, bind_gru, 2},
    {"Gather", 1, 2, 2, bind_gather},
    {"GatherElements", 11, 2, 2, bind_gather_elements},
    {"GatherND", 11, 2, 2, bind_gather_nd},
    {"Gelu", 20, 1, 1, bind_gelu},
    {"Gemm", 7, 2, 3, bind_gemm},
    {"GlobalAveragePool", 1, 1, 1, plain<apply_global_average>},
    {"GlobalLpPool", 2, 1, 1, bind_global_lp},
    {"GlobalMaxPool", 1, 1, 1, plain<apply_global_max>},
    {"Greater", 7, 2, 2, predicate<gt, (op::operator>)>},
    {"GreaterOrEqual", 12, 2, 2, predicate<ge, (op::operator>=)>},
    {"GridSample", 16, 2, 2, bind_grid_sample},
    {"GroupNormalization", 18, 3, 3, bind_group_norm},
    {"HammingWindow", 17, 1, 1, [](NodeReader& node) { return bind_cosine_window(node, 25.0 / 46, 21.0 / 46, 0); }},
    {"HannWindow", 17, 1, 1, [](NodeReader& node) { return bind_cosine_window(node, 0.5, 0.5, 0); }},
    {"HardSigmoid", 6, 1, 1, bind_activation},
    {"HardSwish", 14, 1, 1, unary<hardswish>},
    {"Hardmax", 1, 1, 1, [](NodeReader& node) { return bind_softmax(node, hardmax); }},
    {"Identity", 1, 1, 1, plain<apply_identity>},
    {"If", 1, 1, 1, bind_if, many},
    {"InstanceNormalization", 6, 3, 3, bind_instance_norm},
    {"IsInf", 10, 1, 1, bind_is_inf},
    {"IsNaN", 9, 1, 1, unary<isnan>},
    {"LRN", 1, 1, 1, bind_local_response_norm},
    {"LSTM", 7, 3, 8, [](NodeReader& node) { return bind_lstm(node); }, 3},
    {"LayerNormalization", 17, 2, 3, bind_layer_norm, 3},
    {"LeakyRelu", 6, 1, 1, bind_activation},
    {"Less", 7, 2, 2, predicate<lt, (op::operator<)>},
    {"LessOrEqual", 12, 2, 2, predicate<le, (op::operator<=)>},
    {"Log", 6, 1, 1, unary<log>},
    {"LogSoftmax", 1, 1, 1, [](NodeReader& node) { return bind_softmax(node, log_softmax); }},
    {"Loop", 1, 0, many, bind_loop, many},
    {"LpNormalization", 1, 1, 1, bind_lp_norm},
    {"LpPool", 2, 1, 1, bind_lp_pool},
    {"MatMul", 1, 2, 2, plain<apply_matmul>},
    {"MatMulInteger", 10, 2, 4, plain<apply_matmul_integer>},
    {"Max", 8, 1, many, binary<maximum>},
    {"MaxPool", 1, 1, 1, bind_max_pool, 2},
    {"MaxUnpool", 9, 2, 3, bind_max_unpool},
    {"Mean", 8, 1, many, plain<apply_mean>},
    {"MeanVarianceNormalization", 9, 1, 1, bind_mean_variance_norm},
    {"Min", 8, 1, many, binary<minimum>},
    {"Mish", 18, 1, 1, unary<mish>},
    {"Mod", 10, 2, 2, bind_mod},
    {"Mul", 7, 2, 2, binary<mul>},
    {"Multinomial", 7, 1, 1, bind_multinomial},
    {"Neg", 6, 1, 1, unary<neg>},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, [](NodeReader& node) { return bind_class_loss(node, false); }},
    {"NonMaxSuppression", 10, 2, 5, bind_non_max_suppression},
    {"NonZero", 9, 1, 1, plain<apply_non_zero>},
    {"Not", 1, 1, 1, predicate<eq, op::same>},
    {"OneHot", 9, 3, 3, bind_one_hot},
    {"Optional", 15, 0, 1, bind_optional},
    {"OptionalGetElement", 15, 1, 1, plain<apply_optional_get>},
    {"OptionalHasElement", 15, 0, 1, plain<apply_optional_has>},
    {"Or", 7, 2, 2, predicate<logical_or, either_set>},
    {"PRelu", 7, 2, 2, plain<apply_prelu>},
    {"Pad", 2, 1, 4, bind_pad},
    {"Pow", 7, 2, 2, plain<apply_pow>},
    {"QLinearConv", 10, 8, 9, bind_qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, bind_qlinear_matmul},
    {"QuantizeLinear", 10, 2, 3, bind_quantize},
    {"RMSNormalization", 23, 2, 2, bind_rms_norm},
    {"RNN", 7, 3, 6, bind_rnn, 2},
    {"RandomNormal", 1, 0, 0, [](NodeReader& node) { return bind_random(node, true); }},
    {"RandomNormalLike", 1, 1, 1, [](NodeReader& node) { return bind_random(node, true); }},
    {"RandomUniform", 1, 0, 0, [](NodeReader& node) { return bind_random(node, false); }},
    {"RandomUniformLike", 1, 1, 1, [](NodeReader& node) { return bind_random(node, false); }},
    {"Range", 11, 3, 3, bind_range},
    {"Reciprocal", 6, 1, 1, unary<reciprocal>},
    {"ReduceL1", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, l1_norm); }},
    {"ReduceL2", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, l2_norm); }},
    {"ReduceLogSum", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, log_of_sum); }},
    {"ReduceLogSumExp", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, log_of_sum_of_exps); }},
    {"ReduceMax", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, any_extreme<true>); }},
    {"ReduceMean", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, any_mean); }},
    {"ReduceMin", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, any_extreme<false>); }},
    {"ReduceProd", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, prod); }},
    {"ReduceSum", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, sum, 13); }},
    {"ReduceSumSquare", 1, 1, 2, [](NodeReader& node) { return bind_reduction(node, sum_of_squares); }},
    {"Relu", 6, 1, 1, unary<relu>},
    {"Reshape", 5, 2, 2, bind_reshape},
    {"Resize", 10, 1, 4, bind_resize},
    {"ReverseSequence", 10, 2, 2, bind_reverse_sequence},
    {"RoiAlign", 10, 3, 3, bind_roi_align},
    {"RotaryEmbedding", 23, 3, 4, bind_rotary_embedding},
    {"Round", 11, 1, 1, unary<round>},
    {"STFT", 17, 2, 4, bind_stft},
    {"Scan", 9, 1, many, bind_scan, many},
    {"Scatter", 9, 3, 3, bind_scatter_elements},
    {"ScatterElements", 11, 3, 3, bind_scatter_elements},
    {"ScatterND", 11, 3, 3, bind_scatter_nd},
    {"Selu", 6, 1, 1, bind_activation},
    {"SequenceAt", 11, 2, 2, plain<apply_sequence_at>},
    {"SequenceAt of SplitToSequence", 11, 3, 3, bind_piece},
    {"SequenceConstruct", 11, 1, many, bind_sequence},
    {"SequenceEmpty", 11, 0, 0, bind_sequence},
    {"SequenceErase", 11, 1, 2, plain<apply_sequence_erase>},
    {"SequenceInsert", 11, 2, 3, plain<apply_sequence_insert>},
    {"SequenceLength", 11, 1, 1, plain<apply_sequence_length>},
    {"SequenceMap", 17, 1, many, bind_sequence_map, many},
    {"Shape", 1, 1, 1, bind_shape},
    {"Shrink", 9, 1, 1, bind_activation},
    {"Sigmoid", 6, 1, 1, unary<sigmoid>},
    {"Sign", 9, 1, 1, unary<sign>},
    {"Sin", 7, 1, 1, unary<sin>},
    {"Sinh", 9, 1, 1, unary<sinh>},
    {"Size", 1, 1, 1, plain<apply_size>},
    {"Slice", 1, 1, 5, bind_slice},
    {"Softmax", 1, 1, 1, [](NodeReader& node) { return bind_softmax(node, softmax); }},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, [](NodeReader& node) { return bind_class_loss(node, true); }, 2},
    {"Softplus", 1, 1, 1, bind_activation},
    {"Softsign", 1, 1, 1, bind_activation},
    {"SpaceToDepth", 1, 1, 1, bind_space_to_depth},
    {"Split", 2, 1, 2, bind_split, many},
    {"SplitToSequence", 11, 1, 2, bind_split_to_sequence},
    {"Sqrt", 6, 1, 1, unary<sqrt>},
    {"Squeeze", 1, 1, 2, bind_squeeze},
    {"Sub", 7, 2, 2, binary<sub>},
    {"Sum", 8, 1, many, binary<add>},
    {"Swish", 24, 1, 1, bind_activation},
    {"Tan", 7, 1, 1, unary<tan>},
    {"Tanh", 6, 1, 1, unary<tanh>},
    {"TensorScatter", 24, 2, 3, bind_tensor_scatter},
    {"ThresholdedRelu", 10, 1, 1, bind_activation},
    {"Tile", 6, 2, 2, plain<apply_tile>},
    {"TopK", 1, 1, 2, bind_top_k, 2},
    {"Transpose", 1, 1, 1, bind_transpose},
    {"Trilu", 14, 1, 2, bind_trilu},
    {"Unique", 11, 1, 1, bind_unique, 4},
    {"Unsqueeze", 1, 1, 2, bind_unsqueeze},
    {"Upsample", 9, 2, 2, bind_resize},
    {"Where", 9, 3, 3, bind_where},
    {"Xor", 7, 2, 2, binary<logical_xor>},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, 12, bind_quantized_lstm, 3},
    {"com.microsoft.QGemm", 1, 6, 9, bind_qgemm},
    {"com.microsoft.QLinearAdd", 1, 2, 8, bind_requantized},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, bind_requantized},
    {"com.microsoft.QLinearConcat", 1, 5, many, bind_requantized},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 2, 5, bind_requantized},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, bind_requantized},
    {"com.microsoft.QLinearMul", 1, 2, 8, bind_requantized},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, bind_requantized},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, bind_requantized},
    {"com.microsoft.QLinearWhere", 1, 9, 9, bind_requantized},
};

}  // namespace

const OperatorEntry* find_operator(std::string_view name) {
  const auto* found = std::ranges::find(operators, name, &OperatorEntry::name);
  return found == std::end(operators) ? nullptr : found;
}

}  // namespace topcell::onnx
