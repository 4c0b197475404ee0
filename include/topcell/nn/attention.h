#pragma once

// Sequences are [time, batch, features], or with `batch_first` [batch, time, features]. The batch may be left out.

#include <topcell/nn/linear.h>
#include <topcell/nn/normalization.h>
#include <topcell/nn/stateless.h>

namespace topcell::nn {

/// One layer's projected keys and values so far, as [batch, heads, time, head width]. It starts empty.
struct KeyValueCache {
  Tensor keys = {};
  Tensor values = {};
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

struct MultiheadAttentionOptions {
  /// Applied to the attention weights.
  double dropout = 0;
  bool bias = true;
  /// The features of keys and of values. If left out: `embed_dim`.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  bool batch_first = false;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// It gives the output alone, as PyTorch's does without `need_weights`.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});
  Tensor operator()(Input query, const Tensor& key, const Tensor& value, const AttendOptions& options = {}) const;
  /// Self-attention.
  Tensor operator()(Input input, const AttendOptions& options = {}) const {
    return (*this)(input, input, input, options);
  }

  /// The three projections stacked; or, if `kdim` or `vdim` differs from `embed_dim`, the next three.
  const Tensor& in_proj_weight;
  const Tensor& q_proj_weight;
  const Tensor& k_proj_weight;
  const Tensor& v_proj_weight;
  const Tensor& in_proj_bias;
  Linear& out_proj;

 private:
  Tensors project(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Tensor split_heads(const Tensor& projected) const;
  Tensor merge_heads(const Tensor& heads, const Tensor& query) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

enum class Activation : uint8_t { relu, gelu };

struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Whether each norm comes before its block, and not after the residual sum.
  bool norm_first = false;
  bool bias = true;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// Self-attention and a two-layer net, each with a residual sum and a norm.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});
  Tensor operator()(Input input, const AttendOptions& options = {}) const;

  MultiheadAttention& self_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;

 private:
  Tensor feed_forward(const Tensor& input) const;

  Dropout& dropout_;
  Activation activation_;
  bool norm_first_;
};

}  // namespace topcell::nn
