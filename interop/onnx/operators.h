#pragma once

#include "interop/onnx/node.h"

namespace topcell::onnx {

struct OperatorEntry {
  static constexpr size_t many = SIZE_MAX;

  std::string_view name;
  /// The opset that brought the op as it is at opset 11, or a later one that first has it.
  int64_t since;
  size_t least_inputs;
  size_t most_inputs;
  Operator (*bind)(Node&);
  size_t most_outputs = 1;
};

inline constexpr int64_t newest_opset = 21;

/// Null if the library lacks it.
const OperatorEntry* find_operator(std::string_view name);

// arithmetic.cc
Tensor divided(const Tensor& a, const Tensor& b);
Tensor raised(const Tensor& base, const Tensor& exponent);
Operator bind_cast(Node& node);
Operator bind_clip(Node& node);
Operator bind_cumsum(Node& node);
Operator bind_equal(Node& node);
Operator bind_is_inf(Node& node);
Operator bind_mod(Node& node);
Operator bind_range(Node& node);
Operator bind_top_k(Node& node);
Operator bind_where(Node& node);
Operator bind_arg(Node& node, Tensor (*pick)(Input, std::optional<int64_t>, bool));
Operator bind_reduction(Node& node, Tensor (*reduce)(Input, const Ints&, bool), int64_t axes_input_since = 18);

// layers.cc
Operator bind_batch_norm(Node& node);
Operator bind_dropout(Node& node);
Operator bind_gelu(Node& node);
Operator bind_gemm(Node& node);
Operator bind_group_norm(Node& node);
Operator bind_instance_norm(Node& node);
Operator bind_layer_norm(Node& node);
Operator bind_softmax(Node& node, Tensor (*function)(Input, int64_t));

// layout.cc
Operator bind_constant(Node& node);
Operator bind_constant_of_shape(Node& node);
Operator bind_expand(Node& node);
Operator bind_flatten(Node& node);
Operator bind_gather(Node& node);
Operator bind_gather_elements(Node& node);
Operator bind_pad(Node& node);
Operator bind_piece(Node& node);
Operator bind_reshape(Node& node);
Operator bind_shape(Node& node);
Operator bind_slice(Node& node);
Operator bind_split(Node& node);
Operator bind_squeeze(Node& node);
Operator bind_transpose(Node& node);
Operator bind_trilu(Node& node);
Operator bind_unsqueeze(Node& node);

// recurrent.cc
Operator bind_gru(Node& node);
Operator bind_lstm(Node& node);

// resize.cc
Operator bind_resize(Node& node);

// windows.cc
Operator bind_average_pool(Node& node);
Operator bind_conv(Node& node);
Operator bind_conv_transpose(Node& node);
Operator bind_max_pool(Node& node);

}  // namespace topcell::onnx
