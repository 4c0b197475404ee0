#pragma once

/// \file
/// Attention.

#include <topcell/random.h>

#include <optional>

namespace topcell {

/// For `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. If `boolean`, it is true where a query sees a key; else it is added.
  Tensor attn_mask = {};
  /// The chance that a weight is dropped.
  std::optional<double> dropout_p = {};
  /// Whether query i sees only the keys 0 to i.
  bool is_causal = false;
  /// If left out: `1 / sqrt(width)`.
  std::optional<double> scale = {};
  /// For the dropout.
  std::optional<Generator> generator = {};
  /// Whether the key and the value may have fewer heads, in the third dimension from the end. Each of theirs then
  /// serves a run of the query's.
  bool enable_gqa = false;
};

/// `softmax(scale · query · transpose(key)) · value`, of [..., queries, width], [..., keys, width] and
/// [..., keys, value width], whose leading dimensions broadcast. A query that sees no key gives zeros.
/// Neither it nor its gradient holds all the weights in memory, unless that gradient is differentiated in turn.
Tensor scaled_dot_product_attention(Input query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace topcell
