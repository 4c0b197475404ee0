#pragma once

// What `cases.cc` needs of a library, beyond the names that both have.

#include <topcell/topcell.h>

namespace library {

using namespace topcell;
using Shape = std::vector<int64_t>;

inline Tensor normal(const Shape& shape, bool doubles) { return randn(Ints(shape)).to(doubles ? float64 : float32); }
inline Tensor indices(const Shape& shape, int64_t end) { return randint(0, end, Ints(shape)); }
inline Tensor trainable(const Tensor& tensor) { return parameter(tensor); }
inline Tensor half_spectrum(const Tensor& signals) { return fft::rfft(signals); }
inline Tensor rows_of(const Tensor& table, const Tensor& index) { return embedding(index, table); }

inline Tensor convolved(const Tensor& input, const Tensor& weight, int64_t stride, int64_t groups) {
  const ConvOptions options{.stride = stride, .padding = weight.size(-1) / 2, .groups = groups};
  return input.rank() == 3 ? conv1d(input, weight, {}, options) : conv2d(input, weight, {}, options);
}

inline Tensor batch_normalized(const Tensors& x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); }
inline Tensor rms_normalized(const Tensors& x) { return rms_norm(x[0], x[1].size(0), x[1]); }
inline Tensor attended(const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); }

inline Tensor cholesky_factor(const Tensors& x) { return linalg::cholesky(x[0]); }
inline Tensor solution(const Tensors& x) { return linalg::solve(x[0], x[1]); }
inline Tensor eigenvectors(const Tensors& x) { return linalg::eigh(x[0]).eigenvectors; }
inline Tensor log_determinant(const Tensors& x) { return linalg::slogdet(x[0]).logabsdet; }

/// A function that runs `op` and takes its gradients.
inline auto with_gradients(const auto& op, const Tensors& operands, const Tensor& seed) {
  return [=, cell = std::make_shared<Cell>("op")] {
    Tape tape(*cell);
    tape.gradient(op(operands), operands, {.seeds = {seed}});
  };
}

}  // namespace library
