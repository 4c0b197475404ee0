#pragma once

#include <topcell/op/size.h>

#include "interop/onnx/node.h"

namespace topcell::onnx {

struct OperatorEntry {
  static constexpr size_t many = SIZE_MAX;

  std::string_view name;
  /// The opset that brought the op as it is at opset 9, or a later one that first has it.
  int64_t since;
  size_t least_inputs;
  size_t most_inputs;
  Operator (*bind)(NodeReader&);
  size_t most_outputs = 1;
};

inline constexpr int64_t newest_opset = 26;

/// Null if the library lacks it.
const OperatorEntry* find_operator(std::string_view name);

[[noreturn]] inline void fail_without_science() { op::fail("needs a library that is built with TOPCELL_SCIENCE"); }

// activations.cc
/// An elementwise function with up to two numbers, as an op or inside a recurrent layer.
struct Activation {
  struct Number {
    const char* name = nullptr;
    double fallback = 0;
  };

  std::string_view name;
  Number numbers[2];
  Tensor (*apply)(const Tensor& x, double first, double second);
};
/// Null if the library lacks it.
const Activation* find_activation(std::string_view name);
Operator bind_activation(NodeReader& node);
Operator bind_clip(NodeReader& node);
Operator bind_gelu(NodeReader& node);

// arithmetic.cc
using SizeRule = op::Condition (*)(op::Size, op::Size);
Tensor divided(const Tensor& a, const Tensor& b);
Tensor raised(const Tensor& base, const Tensor& exponent);
/// `amax` or `amin`, which of no elements is the dtype's opposite end.
Tensor extreme(const Tensor& x, const Ints& dims, bool keepdim, bool largest);
Operator bind_bit_cast(NodeReader& node);
Operator bind_bit_shift(NodeReader& node);
Operator bind_cast(NodeReader& node);
Operator bind_cast_like(NodeReader& node);
Operator bind_is_inf(NodeReader& node);
Operator bind_mod(NodeReader& node);
Operator bind_range(NodeReader& node);
Operator bind_top_k(NodeReader& node);
Operator bind_where(NodeReader& node);
Operator bind_arg(NodeReader& node, Tensor (*pick)(Input, std::optional<int64_t>, bool));
Operator bind_cumulative(NodeReader& node, Tensor (*accumulate)(Input, int64_t), int neutral);
/// `rule` is the same as `function`, for sizes. A node of one input has false as its second.
Operator bind_predicate(Tensor (*function)(Operand, Operand), SizeRule rule);
Operator bind_reduction(NodeReader& node, Tensor (*reduce)(Input, const Ints&, bool), int64_t axes_input_since = 18);

// attention.cc
Operator bind_attention(NodeReader& node);
Operator bind_rotary_embedding(NodeReader& node);
Operator bind_tensor_scatter(NodeReader& node);

// control.cc
Operator bind_if(NodeReader& node);
Operator bind_loop(NodeReader& node);
Operator bind_scan(NodeReader& node);
Operator bind_sequence_map(NodeReader& node);

// creation.cc
Operator bind_bernoulli(NodeReader& node);
Operator bind_constant(NodeReader& node);
Operator bind_constant_of_shape(NodeReader& node);
/// a - b cos(x) + c cos(2x), over one period.
Operator bind_cosine_window(NodeReader& node, double a, double b, double c);
Operator bind_eye_like(NodeReader& node);
Operator bind_multinomial(NodeReader& node);
Operator bind_random(NodeReader& node, bool is_normal);

// detection.cc
Operator bind_non_max_suppression(NodeReader& node);
Operator bind_roi_align(NodeReader& node);

// fourier.cc
Operator bind_dft(NodeReader& node);
Operator bind_stft(NodeReader& node);

// indexing.cc
Operator bind_compress(NodeReader& node);
Operator bind_gather(NodeReader& node);
Operator bind_gather_elements(NodeReader& node);
Operator bind_gather_nd(NodeReader& node);
Operator bind_one_hot(NodeReader& node);
Operator bind_reverse_sequence(NodeReader& node);
Operator bind_scatter_elements(NodeReader& node);
Operator bind_scatter_nd(NodeReader& node);
Operator bind_unique(NodeReader& node);

// layers.cc
Operator bind_batch_norm(NodeReader& node);
Operator bind_class_loss(NodeReader& node, bool takes_logits);
Operator bind_dropout(NodeReader& node);
Operator bind_gemm(NodeReader& node);
Operator bind_group_norm(NodeReader& node);
Operator bind_instance_norm(NodeReader& node);
Operator bind_layer_norm(NodeReader& node);
Operator bind_local_response_norm(NodeReader& node);
Operator bind_lp_norm(NodeReader& node);
Operator bind_mean_variance_norm(NodeReader& node);
Operator bind_rms_norm(NodeReader& node);
Operator bind_softmax(NodeReader& node, Tensor (*function)(Input, int64_t));

// layout.cc
Operator bind_center_crop_pad(NodeReader& node);
Operator bind_depth_to_space(NodeReader& node);
Operator bind_expand(NodeReader& node);
Operator bind_flatten(NodeReader& node);
Operator bind_pad(NodeReader& node);
Operator bind_reshape(NodeReader& node);
Operator bind_shape(NodeReader& node);
Operator bind_slice(NodeReader& node);
Operator bind_space_to_depth(NodeReader& node);
Operator bind_split(NodeReader& node);
Operator bind_squeeze(NodeReader& node);
Operator bind_transpose(NodeReader& node);
Operator bind_trilu(NodeReader& node);
Operator bind_unsqueeze(NodeReader& node);

// quantized.cc
Values apply_dynamic_quantize(const Operands& in);
Values apply_matmul_integer(const Operands& in);
Operator bind_conv_integer(NodeReader& node);
Operator bind_dequantize(NodeReader& node);
Operator bind_qgemm(NodeReader& node);
Operator bind_qlinear_conv(NodeReader& node);
Operator bind_qlinear_matmul(NodeReader& node);
Operator bind_quantize(NodeReader& node);
Operator bind_quantized_lstm(NodeReader& node);
/// For ONNX Runtime's `QLinearAdd` and its kin, each of which is the standard op in its name on quantised tensors.
Operator bind_requantized(NodeReader& node);

// recurrent.cc
Operator bind_gru(NodeReader& node);
/// If given, `rounded` is applied to the input and to each state before they meet their weights.
Operator bind_lstm(NodeReader& node, Tensor (*rounded)(const Tensor&) = nullptr);
Operator bind_rnn(NodeReader& node);

// resize.cc
Operator bind_resize(NodeReader& node);

// sampling.cc
Operator bind_affine_grid(NodeReader& node);
Operator bind_grid_sample(NodeReader& node);

// sequences.cc
Value sequence_of(const Tensors& tensors);
Values apply_optional_get(const Operands& in);
Values apply_optional_has(const Operands& in);
Values apply_sequence_at(const Operands& in);
Values apply_sequence_erase(const Operands& in);
Values apply_sequence_insert(const Operands& in);
Values apply_sequence_length(const Operands& in);
Operator bind_concat_from_sequence(NodeReader& node);
Operator bind_optional(NodeReader& node);
Operator bind_piece(NodeReader& node);
Operator bind_sequence(NodeReader& node);
Operator bind_split_to_sequence(NodeReader& node);

// windows.cc
Operator bind_average_pool(NodeReader& node);
Operator bind_columns_to_image(NodeReader& node);
Operator bind_conv(NodeReader& node);
Operator bind_conv_transpose(NodeReader& node);
Operator bind_lp_pool(NodeReader& node);
Operator bind_max_pool(NodeReader& node);
Operator bind_max_unpool(NodeReader& node);

}  // namespace topcell::onnx
