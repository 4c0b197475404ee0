#include <topcell/creation.h>
#include <topcell/nn/attention.h>
#include <topcell/nn/init.h>
#include <topcell/ops.h>

#include <cmath>

#include "nn/fresh.h"
#include "nn/limits.h"

namespace topcell::nn {
namespace {

constexpr const char* attention_name = "MultiheadAttention";

/// The weight that projects `features` into `count` embeddings, if these options call for it.
Tensor projection(int64_t count, int64_t embed_dim, std::optional<int64_t> features,
                  const MultiheadAttentionOptions& options) {
  const op::Call call(attention_name, Location{});
  const bool stacked = options.kdim.value_or(embed_dim) == embed_dim && options.vdim.value_or(embed_dim) == embed_dim;
  if (stacked != (count == 3)) return {};
  Tensor weight =
      Fresh(attention_name, options).unset({checked_product(count, embed_dim), features.value_or(embed_dim)});
  init::xavier_uniform(weight, {.generator = options.generator});
  return weight;
}

Tensor additive(const Tensor& mask, DType dtype) {
  if (mask.dtype() == boolean) return where(mask, scalar(-INFINITY, {dtype}), scalar(0, {dtype}));
  if (!is_floating(mask.dtype())) op::fail("a mask must be bool or floating, but is {}", mask);
  return mask.dtype() == dtype ? mask : to(mask, dtype);
}

/// The sum of the masks, for heads of shape [batch, heads, time, width]. `past` keys came before the queries; if it is
/// undefined, a causal mask is left to the op, which needs no memory for it.
Tensor joint_mask(const AttendOptions& options, const Tensor& query, const Tensor& key, bool batched,
                  const Tensor& past) {
  const Tensor batch = size_of(query, 0), queries = size_of(query, 2), keys = size_of(key, 2);
  Tensor total;
  const auto include = [&](const Tensor& mask) {
    total = total.defined() ? total + additive(mask, query.dtype()) : additive(mask, query.dtype());
  };
  // Expanding a mask checks its sizes without reading them.
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    if (mask.rank() != (batched ? 2 : 1)) op::fail("key_padding_mask must be [batch, keys], but is {}", mask);
    include(reshape(expand(mask, {batch, keys}), {batch, 1, 1, keys}));
  }
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    if (mask.rank() != 2 && mask.rank() != 3) op::fail("attn_mask must have rank 2 or 3, but is {}", mask);
    include(mask.rank() == 2 ? mask
                             : reshape(expand(mask, {size_of(query, {0, 1}), queries, keys}),
                                       {batch, size_of(query, 1), queries, keys}));
  }
  if (options.is_causal && past.defined()) include(triu(expand(scalar(true), {queries, keys}), past + 1));
  return total;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options)
    : in_proj_weight(add_parameter("in_proj_weight", projection(3, embed_dim, {}, options))),
      q_proj_weight(add_parameter("q_proj_weight", projection(1, embed_dim, {}, options))),
      k_proj_weight(add_parameter("k_proj_weight", projection(1, embed_dim, options.kdim, options))),
      v_proj_weight(add_parameter("v_proj_weight", projection(1, embed_dim, options.vdim, options))),
      in_proj_bias(add_parameter("in_proj_bias",
                                 options.bias ? Fresh(attention_name, options).filled(3 * embed_dim, 0) : Tensor())),
      out_proj(add("out_proj", Linear(embed_dim, embed_dim, {options.bias, options.dtype, options.generator}))),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  const op::Call call(attention_name, Location{}, embed_dim, num_heads);
  require_at_least(1, num_heads, "num_heads");
  require_at_least(1, embed_dim, "embed_dim");
  if (embed_dim % num_heads != 0) op::fail("num_heads must divide embed_dim");
  require_fraction(options.dropout, "dropout");
  if (options.bias) out_proj.bias.copy_from(0);
}

Tensors MultiheadAttention::project(const Tensor& query, const Tensor& key, const Tensor& value) const {
  const Sizes thirds{embed_dim_, embed_dim_, embed_dim_};
  if (in_proj_weight.defined() && query.id() == key.id() && key.id() == value.id()) {
    return split(linear(query, in_proj_weight, in_proj_bias), thirds, -1);
  }
  const Tensors weights =
      in_proj_weight.defined() ? split(in_proj_weight, thirds) : Tensors{q_proj_weight, k_proj_weight, v_proj_weight};
  const Tensors biases = in_proj_bias.defined() ? split(in_proj_bias, thirds) : Tensors{Tensor(), Tensor(), Tensor()};
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

Tensor MultiheadAttention::split_heads(const Tensor& projected) const {
  const bool batched = projected.rank() == 3;
  const Tensor second = batched ? size_of(projected, 1) : scalar(1);
  const Tensor heads = reshape(projected, {size_of(projected, 0), second, num_heads_, embed_dim_ / num_heads_});
  return permute(heads, batched && options_.batch_first ? Ints{0, 2, 1, 3} : Ints{1, 2, 0, 3});
}

Tensor MultiheadAttention::merge_heads(const Tensor& heads, const Tensor& query) const {
  const Tensor merged = permute(heads, query.rank() == 3 && options_.batch_first ? Ints{0, 2, 1, 3} : Ints{2, 0, 1, 3});
  return reshape(merged, shape_of(query));
}

Tensor MultiheadAttention::operator()(Input query, const Tensor& key, const Tensor& value,
                                      const AttendOptions& options) const {
  const op::TransparentCall call(attention_name, query, key, value);
  if ((query->rank() != 2 && query->rank() != 3) || key.rank() != query->rank() || value.rank() != query->rank()) {
    op::fail("all three must have rank 2, or all rank 3");
  }
  const Tensors projected = project(query, key, value);
  const Tensor q = split_heads(projected[0]);
  KeyValueCache seen{split_heads(projected[1]), split_heads(projected[2])};
  KeyValueCache* const cache = options.cache;
  const bool has_past = cache && cache->keys.defined();
  if (has_past) seen = {cat({cache->keys, seen.keys}, 2), cat({cache->values, seen.values}, 2)};

  AttentionOptions attention{.is_causal = options.is_causal && !has_past};
  if (has_past || options.key_padding_mask.defined() || options.attn_mask.defined()) {
    const Tensor past = has_past ? size_of(cache->keys, 2) : Tensor();
    attention.attn_mask = joint_mask(options, q, seen.keys, query->rank() == 3, past);
  }
  if (options_.dropout > 0 && is_training()) {
    attention.dropout_p = options_.dropout;
    attention.generator = options_.generator;
  }
  Tensor output = out_proj(merge_heads(scaled_dot_product_attention(q, seen.keys, seen.values, attention), query));
  if (cache) *cache = seen;
  return output;
}

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : self_attn(add("self_attn", MultiheadAttention(d_model, nhead,
                                                    {.dropout = options.dropout,
                                                     .bias = options.bias,
                                                     .batch_first = options.batch_first,
                                                     .dtype = options.dtype,
                                                     .generator = options.generator}))),
      linear1(
          add("linear1", Linear(d_model, options.dim_feedforward, {options.bias, options.dtype, options.generator}))),
      linear2(
          add("linear2", Linear(options.dim_feedforward, d_model, {options.bias, options.dtype, options.generator}))),
      norm1(add("norm1", LayerNorm(d_model, {options.layer_norm_eps, true, options.bias, options.dtype}))),
      norm2(add("norm2", LayerNorm(d_model, {options.layer_norm_eps, true, options.bias, options.dtype}))),
      dropout_(add("dropout", Dropout(options.dropout, {options.generator}))),
      activation_(options.activation),
      norm_first_(options.norm_first) {}

Tensor TransformerEncoderLayer::feed_forward(const Tensor& input) const {
  const Tensor hidden = linear1(input);
  return dropout_(linear2(dropout_(activation_ == Activation::gelu ? gelu(hidden) : relu(hidden))));
}

Tensor TransformerEncoderLayer::operator()(Input input, const AttendOptions& options) const {
  const op::TransparentCall call("TransformerEncoderLayer", input);
  if (norm_first_) {
    const Tensor x = *input + dropout_(self_attn(norm1(input), options));
    return x + feed_forward(norm2(x));
  }
  const Tensor x = norm1(*input + dropout_(self_attn(input, options)));
  return norm2(x + feed_forward(x));
}

}  // namespace topcell::nn
