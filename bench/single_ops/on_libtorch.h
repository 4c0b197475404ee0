#pragma once

// The twin of `on_topcell.h`.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

namespace library {

using namespace at;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

inline void set_thread_count(int count) { set_num_threads(count); }
inline Tensor contiguous(const Tensor& tensor) { return tensor.contiguous(); }
inline Tensor normal(const Shape& shape, bool doubles) { return randn(shape, doubles ? kDouble : kFloat); }
inline Tensor indices(const Shape& shape, int64_t end) { return randint(0, end, shape, kLong); }
inline Tensor trainable(const Tensor& tensor) { return tensor.detach().requires_grad_(); }
inline Tensor half_spectrum(const Tensor& signals) { return fft_rfft(signals); }
inline Tensor rows_of(const Tensor& table, const Tensor& index) { return embedding(table, index); }

inline Tensor convolved(const Tensor& input, const Tensor& weight, int64_t stride, int64_t groups) {
  const int64_t padding = weight.size(-1) / 2;
  return input.dim() == 3 ? conv1d(input, weight, {}, stride, padding, 1, groups)
                          : conv2d(input, weight, {}, stride, padding, 1, groups);
}

inline Tensor batch_normalized(const Tensors& x) {
  return batch_norm(x[0], x[1], x[2], {}, {}, true, 0.1, 1e-5, false);
}
inline Tensor rms_normalized(const Tensors& x) { return rms_norm(x[0], x[1].size(0), x[1]); }
inline Tensor attended(const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true); }

inline Tensor cholesky_factor(const Tensors& x) { return linalg_cholesky(x[0]); }
inline Tensor solution(const Tensors& x) { return linalg_solve(x[0], x[1]); }
inline Tensor eigenvectors(const Tensors& x) { return std::get<1>(linalg_eigh(x[0])); }
inline Tensor log_determinant(const Tensors& x) { return std::get<1>(linalg_slogdet(x[0])); }

/// By `backward`, which like a tape gives each operand a dense gradient of its own.
inline auto with_gradients(const auto& op, const Tensors& operands, const Tensor& seed) {
  return [=] {
    op(operands).backward(seed);
    for (const Tensor& operand : operands) operand.mutable_grad().reset();
  };
}

}  // namespace library
