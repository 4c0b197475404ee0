#include <topcell/nn/init.h>
#include <topcell/nn/linear.h>
#include <topcell/op/call.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>

#include "nn/fresh.h"

namespace topcell::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_parameter("weight", Fresh("Linear", options).uniform({out_features, in_features}, in_features))),
      bias(add_parameter("bias",
                         options.bias ? Fresh("Linear", options).uniform(out_features, in_features) : Tensor())) {}

Tensor Linear::operator()(Input input) const { return linear(input, weight, bias); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(add_parameter("weight", Fresh("Embedding", options).unset({num_embeddings, embedding_dim}))),
      padding_idx_(options.padding_idx) {
  const op::Call call("Embedding", Location{}, num_embeddings, embedding_dim);
  init::normal(weight, 0, 1, {options.generator});
  const Pause pause;
  if (padding_idx_) select(weight, 0, *padding_idx_).copy_from(0);
}

Tensor Embedding::operator()(Input indices) const {
  return padding_idx_ ? embedding(indices, weight, *padding_idx_) : embedding(indices, weight);
}

}  // namespace topcell::nn
