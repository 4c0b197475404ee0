#pragma once

/// \file
/// Attention layers.
/// Sequences are [time, batch, features], or with `batch_first` [batch, time, features]. The batch may be left out.

#include <topcell/nn/linear.h>
#include <topcell/nn/normalization.h>
#include <topcell/nn/stateless.h>

namespace topcell::nn {

/// One layer's projected keys and values so far, as [batch, heads, time, head width]. It starts empty.
struct KeyValueCache {
  Tensor keys = {};    ///< Undefined at first.
  Tensor values = {};  ///< Undefined at first.
};

/// What a query may see. A `boolean` mask is true where it may *not*, as in PyTorch's layers; any other is added.
struct AttendOptions {
  /// [batch, keys]
  Tensor key_padding_mask = {};
  /// [queries, keys] or [batch × heads, queries, keys]
  Tensor attn_mask = {};
  /// Whether query i sees only the cached keys and the new keys 0 to i. It needs no `attn_mask`.
  bool is_causal = false;
  /// For decoding: the new keys and values are appended to it, and the masks cover all of them.
  KeyValueCache* cache = nullptr;
};

/// For `MultiheadAttention`.
struct MultiheadAttentionOptions {
  /// Applied to the attention weights.
  double dropout = 0;
  /// Whether there are biases.
  bool bias = true;
  /// The features of a key. If left out: `embed_dim`.
  std::optional<int64_t> kdim = {};
  /// The same for a value.
  std::optional<int64_t> vdim = {};
  /// Whether sequences are [batch, time, features].
  bool batch_first = false;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// It gives the output alone, as PyTorch's does without `need_weights`.
class MultiheadAttention : public Module {
 public:
  /// The heads share `embed_dim` equally.
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});
  /// What each query takes from the values.
  Tensor operator()(Input query, const Tensor& key, const Tensor& value, const AttendOptions& options = {}) const;
  /// Self-attention.
  Tensor operator()(Input input, const AttendOptions& options = {}) const {
    return (*this)(input, input, input, options);
  }

  /// The three projections stacked; or, if `kdim` or `vdim` differs from `embed_dim`, undefined in favour of the next
  /// three.
  const Tensor& in_proj_weight;
  /// For queries.
  const Tensor& q_proj_weight;
  /// For keys.
  const Tensor& k_proj_weight;
  /// For values.
  const Tensor& v_proj_weight;
  /// The three biases, stacked.
  const Tensor& in_proj_bias;
  /// Applied to the joined heads.
  Linear& out_proj;

 private:
  Tensors project(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Tensor split_heads(const Tensor& projected) const;
  Tensor merge_heads(const Tensor& heads, const Tensor& query) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

/// The nonlinearity inside a `TransformerEncoderLayer`.
enum class Activation : uint8_t { relu, gelu };

/// For `TransformerEncoderLayer`.
struct TransformerEncoderLayerOptions {
  /// The hidden width of the two-layer net.
  int64_t dim_feedforward = 2048;
  /// Applied to the attention weights, inside that net, and after each block.
  double dropout = 0.1;
  /// Inside that net.
  Activation activation = Activation::relu;
  /// Added to each norm's variance.
  double layer_norm_eps = 1e-5;
  /// Whether sequences are [batch, time, features].
  bool batch_first = false;
  /// Whether each norm comes before its block, and not after the residual sum.
  bool norm_first = false;
  /// Whether there are biases.
  bool bias = true;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// Self-attention and a two-layer net, each with a residual sum and a norm.
class TransformerEncoderLayer : public Module {
 public:
  /// For `d_model` features, and `nhead` heads.
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});
  /// Gives the shape that it gets.
  Tensor operator()(Input input, const AttendOptions& options = {}) const;

  MultiheadAttention& self_attn;  ///< The first block.
  Linear& linear1;                ///< Widens, in the second block.
  Linear& linear2;                ///< Narrows again.
  LayerNorm& norm1;               ///< Of the first block.
  LayerNorm& norm2;               ///< Of the second.

 private:
  Tensor feed_forward(const Tensor& input) const;

  Dropout& dropout_;
  Activation activation_;
  bool norm_first_;
};

}  // namespace topcell::nn
