#pragma once

// The decoder of Llama and Qwen2, for one sequence, with the names that transformers gives its weights.
// The matrices have the files' dtype. What flows between them is small, and stays in float32.

#include <topcell/topcell.h>

#include <optional>
#include <vector>

#include "llama/config.h"
#include "llama/rotary.h"

namespace nn = topcell::nn;

/// `W x + b`, to which low-rank adaptation adds `B A x`.
struct Projection : nn::Linear {
  Projection(int64_t in, int64_t out, bool has_bias, tc::DType dtype)
      : Linear(in, out, {.bias = has_bias, .dtype = dtype}) {}

  tc::Tensor operator()(const tc::Tensor& x) const {
    const tc::Tensor y = Linear::operator()(x.to(weight.dtype())).to(tc::float32);
    return lora_a ? y + (*lora_b)((*lora_a)(x)) : y;
  }

  /// B starts as zeros, so the model starts as it was.
  void adapt(int64_t rank) {
    lora_a = &add("lora_A", Linear(weight.size(1), rank, {.bias = false}));
    lora_b = &add("lora_B", Linear(rank, weight.size(0), {.bias = false}));
    lora_b->weight.copy_from(0);
  }

  const Linear* lora_a = nullptr;
  const Linear* lora_b = nullptr;
};

/// Causal attention, in which each group of query heads shares one head of keys and values.
struct Attention : nn::Module {
  Attention(const Config& config, std::optional<int64_t> window) : config(config), window(window) {}

  tc::Tensor operator()(const tc::Tensor& x, const Rotation& rotate, nn::KeyValueCache& cache) const {
    const tc::Tensor q = rotate(split_heads(q_proj(x))), k = rotate(split_heads(k_proj(x))), v = split_heads(v_proj(x));
    cache.keys = cache.keys.defined() ? tc::cat({cache.keys, k}, -2) : k;
    cache.values = cache.values.defined() ? tc::cat({cache.values, v}, -2) : v;
    const tc::Tensor heads =
        tc::scaled_dot_product_attention(q, cache.keys, cache.values, mask(x.size(0), cache.keys.size(-2)));
    return o_proj(heads.permute({2, 0, 1, 3}).flatten(1));
  }

  /// [time, features] to [groups, heads of a group, time, head_dim].
  tc::Tensor split_heads(const tc::Tensor& x) const {
    return x.reshape({tc::size_of(x, 0), config.num_key_value_heads, -1, config.head_dim}).permute({1, 2, 0, 3});
  }

  /// The queries are the last of the keys' tokens. Each sees itself and those before it, as far as the window goes.
  tc::AttentionOptions mask(int64_t queries, int64_t keys) const {
    const int64_t reach = window.value_or(keys);
    if (keys <= reach && (queries == keys || queries == 1)) return {.is_causal = queries == keys};
    const tc::Tensor distance = tc::arange(keys - queries, keys).unsqueeze(1) - tc::arange(keys);
    return {.attn_mask = (distance >= 0) & (distance < reach)};
  }

  const Config& config;
  std::optional<int64_t> window;
  int64_t width = config.hidden_size;
  int64_t query_width = config.num_attention_heads * config.head_dim;
  int64_t key_width = config.num_key_value_heads * config.head_dim;
  Projection& q_proj = add("q_proj", Projection(width, query_width, config.query_key_value_bias, config.dtype));
  Projection& k_proj = add("k_proj", Projection(width, key_width, config.query_key_value_bias, config.dtype));
  Projection& v_proj = add("v_proj", Projection(width, key_width, config.query_key_value_bias, config.dtype));
  Projection& o_proj = add("o_proj", Projection(query_width, width, config.output_bias, config.dtype));
};

/// SwiGLU.
struct FeedForward : nn::Module {
  explicit FeedForward(const Config& config) : config(config) {}

  tc::Tensor operator()(const tc::Tensor& x) const { return down_proj(tc::silu(gate_proj(x)) * up_proj(x)); }

  const Config& config;
  int64_t width = config.hidden_size, inner_width = config.intermediate_size;
  Projection& gate_proj = add("gate_proj", Projection(width, inner_width, config.mlp_bias, config.dtype));
  Projection& up_proj = add("up_proj", Projection(width, inner_width, config.mlp_bias, config.dtype));
  Projection& down_proj = add("down_proj", Projection(inner_width, width, config.mlp_bias, config.dtype));
};

inline nn::RMSNorm norm_for(const Config& config) {
  return nn::RMSNorm(config.hidden_size, {.eps = config.rms_norm_eps});
}

struct Block : nn::Module {
  Block(const Config& config, std::optional<int64_t> window)
      : attention_norm(add("input_layernorm", norm_for(config))),
        attention(add("self_attn", Attention(config, window))),
        feed_forward_norm(add("post_attention_layernorm", norm_for(config))),
        feed_forward(add("mlp", FeedForward(config))) {}

  tc::Tensor operator()(const tc::Tensor& x, const Rotation& rotate, nn::KeyValueCache& cache) const {
    const tc::Tensor h = x + attention(attention_norm(x), rotate, cache);
    return h + feed_forward(feed_forward_norm(h));
  }

  nn::RMSNorm& attention_norm;
  Attention& attention;
  nn::RMSNorm& feed_forward_norm;
  FeedForward& feed_forward;
};

/// What the model keeps of the tokens that it has read.
struct Context {
  int64_t length = 0;
  std::vector<nn::KeyValueCache> layers = {};
};

struct Llama : nn::Module {
  /// `config` must outlive the model.
  explicit Llama(const Config& config) : config(config) {
    for (const std::optional<int64_t> window : config.sliding_windows) blocks.push_back(Block(config, window));
    if (config.tie_word_embeddings) tie(head.weight, embedding.weight);
  }

  /// Reads the `ids` that follow the context, and adds them to it. Gives [time, hidden_size], of which `head` makes
  /// logits.
  tc::Tensor operator()(const tc::Tensor& ids, Context& context) const {
    const Rotation rotate(config, context.length, context.length + ids.numel());
    context.length += ids.numel();
    context.layers.resize(blocks.size());
    tc::Tensor x = embedding(ids).to(tc::float32);
    for (size_t i = 0; i < blocks.size(); ++i) x = blocks[i](x, rotate, context.layers[i]);
    return norm(x);
  }

  /// Freezes the weights, and gives the queries and the values adapters, as the paper on LoRA does.
  void adapt(int64_t rank) {
    set_trainable(false);
    for (Block& block : blocks) {
      block.attention.q_proj.adapt(rank);
      block.attention.v_proj.adapt(rank);
    }
  }

  const Config& config;
  nn::Module& decoder = add("model", nn::Module());
  nn::Embedding& embedding =
      decoder.add("embed_tokens", nn::Embedding(config.vocab_size, config.hidden_size, {.dtype = config.dtype}));
  nn::ModuleList<Block>& blocks = decoder.add("layers", nn::ModuleList<Block>());
  nn::RMSNorm& norm = decoder.add("norm", norm_for(config));
  Projection& head = add("lm_head", Projection(config.hidden_size, config.vocab_size, false, config.dtype));
};
