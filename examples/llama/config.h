#pragma once

// What a Hugging Face folder says of its model, under the names of config.json.

#include <topcell/dtype.h>

#include <optional>
#include <string>
#include <vector>

/// How positions become angles, and how those are stretched for a longer context than the model first had.
struct Rope {
  enum class Scaling : uint8_t { none, linear, dynamic, llama3, yarn };

  Scaling scaling;
  double theta;
  double factor;
  /// The context before it was stretched.
  double original_context;
  /// A pair that turns less often than the first in that context is slowed by all of `factor`, and one that turns more
  /// often than the second is not slowed.
  double few_turns, many_turns;
  /// Whether YaRN rounds those two bounds to whole pairs.
  bool truncate;
  /// Multiplies queries and keys.
  double attention_factor;
};

struct Config {
  int64_t vocab_size;
  int64_t hidden_size;
  int64_t intermediate_size;
  int64_t num_attention_heads;
  int64_t num_key_value_heads;
  int64_t head_dim;
  int64_t max_position_embeddings;
  /// For each layer, how many tokens a query sees, if not all before it.
  std::vector<std::optional<int64_t>> sliding_windows;
  double rms_norm_eps;
  Rope rope;
  bool query_key_value_bias, output_bias, mlp_bias;
  bool tie_word_embeddings;
  std::vector<int64_t> eos_token_ids;
  /// Of the matrices.
  topcell::DType dtype;
};

/// Throws for a model that is not of the Llama or the Qwen2 family.
Config read_config(const std::string& folder);
