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
  Operator (*bind)(NodeReader&);
  size_t most_outputs = 1;
};

inline constexpr int64_t newest_opset = 21;

/// Null if the library lacks it.
const OperatorEntry* find_operator(std::string_view name);

// arithmetic.cc
Tensor divided(const Tensor& a, const Tensor& b);
Tensor raised(const Tensor& base, const Tensor& exponent);
Operator bind_cast(NodeReader& node);
Operator bind_clip(NodeReader& node);
Operator bind_cumsum(NodeReader& node);
Operator bind_equal(NodeReader& node);
Operator bind_is_inf(NodeReader& node);
Operator bind_mod(NodeReader& node);
Operator bind_range(NodeReader& node);
Operator bind_top_k(NodeReader& node);
Operator bind_where(NodeReader& node);
Operator bind_arg(NodeReader& node, Tensor (*pick)(Input, std::optional<int64_t>, bool));
Operator bind_reduction(NodeReader& node, Tensor (*reduce)(Input, const Ints&, bool), int64_t axes_input_since = 18);

// layers.cc
Operator bind_batch_norm(NodeReader& node);
Operator bind_dropout(NodeReader& node);
Operator bind_gelu(NodeReader& node);
Operator bind_gemm(NodeReader& node);
Operator bind_group_norm(NodeReader& node);
Operator bind_instance_norm(NodeReader& node);
Operator bind_layer_norm(NodeReader& node);
Operator bind_softmax(NodeReader& node, Tensor (*function)(Input, int64_t));

// layout.cc
Operator bind_constant(NodeReader& node);
Operator bind_constant_of_shape(NodeReader& node);
Operator bind_expand(NodeReader& node);
Operator bind_flatten(NodeReader& node);
Operator bind_gather(NodeReader& node);
Operator bind_gather_elements(NodeReader& node);
Operator bind_pad(NodeReader& node);
Operator bind_piece(NodeReader& node);
Operator bind_reshape(NodeReader& node);
Operator bind_shape(NodeReader& node);
Operator bind_slice(NodeReader& node);
Operator bind_split(NodeReader& node);
Operator bind_squeeze(NodeReader& node);
Operator bind_transpose(NodeReader& node);
Operator bind_trilu(NodeReader& node);
Operator bind_unsqueeze(NodeReader& node);

// recurrent.cc
Operator bind_gru(NodeReader& node);
Operator bind_lstm(NodeReader& node);

// resize.cc
Operator bind_resize(NodeReader& node);

// windows.cc
Operator bind_average_pool(NodeReader& node);
Operator bind_conv(NodeReader& node);
Operator bind_conv_transpose(NodeReader& node);
Operator bind_max_pool(NodeReader& node);

}  // namespace topcell::onnx
