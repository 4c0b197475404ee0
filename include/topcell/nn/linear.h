#pragma once

#include <topcell/nn/module.h>
#include <topcell/random.h>

namespace topcell::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// `input · transpose(weight) + bias`
class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;
  /// Undefined if the layer has none, here as in every layer.
  const Tensor& bias;
};

struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient.
  std::optional<int64_t> padding_idx = {};
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// The row of `weight` for each index.
class Embedding : public Module {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(Input indices) const;

  const Tensor& weight;

 private:
  std::optional<int64_t> padding_idx_;
};

}  // namespace topcell::nn
