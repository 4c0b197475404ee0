#pragma once

/// \file
/// Dense layers and embeddings.

#include <topcell/nn/module.h>
#include <topcell/random.h>

namespace topcell::nn {

/// For `Linear`, `LSTMCell` and `GRUCell`.
struct LinearOptions {
  bool bias = true;                         ///< Whether there are biases.
  DType dtype = default_dtype();            ///< Of the parameters.
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// `input · transpose(weight) + bias`
class Linear : public Module {
 public:
  /// Draws its parameters as PyTorch does.
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  /// [..., in] to [..., out].
  Tensor operator()(Input input) const;

  /// [out, in]
  const Tensor& weight;
  /// Undefined if the layer has none, here as in every layer.
  const Tensor& bias;
};

/// For `Embedding`.
struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient.
  std::optional<int64_t> padding_idx = {};
  /// Of the parameters.
  DType dtype = default_dtype();
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// The row of `weight` for each index.
class Embedding : public Module {
 public:
  /// Its weight starts standard normal.
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  /// [...] to [..., embedding_dim].
  Tensor operator()(Input indices) const;

  const Tensor& weight;  ///< [num_embeddings, embedding_dim]

 private:
  std::optional<int64_t> padding_idx_;
};

}  // namespace topcell::nn
