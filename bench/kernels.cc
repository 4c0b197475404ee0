// `kernel/…`: single large ops, through the public API and with no tape.

#include <topcell/ops.h>
#include <topcell/random.h>

#include "bench/suite.h"

namespace topcell::bench {
namespace {

using benchmark::Counter;
using benchmark::State;
using KernelCall = Tensor (*)(const Tensors& operands);

/// `terms` is the number of multiply-adds in each element of the result. With none, the rate is that of the bytes of
/// the operands and the result.
void add_kernel(std::string_view name, const std::vector<std::vector<int64_t>>& shapes, KernelCall op,
                int64_t terms = 0, DType dtype = float32) {
  add({"kernel", name}, [=](State& state) {
    Tensors operands;
    for (const auto& shape : shapes) operands.push_back(randn(Ints(shape)).to(dtype));
    const int64_t results = op(operands).numel();
    int64_t elements = results;
    for (const Tensor& operand : operands) elements += operand.numel();
    for ([[maybe_unused]] const auto iteration : state) op(operands);
    const int64_t work = terms ? 2 * terms * results : elements * (dtype == float64 ? 8 : 4);
    state.counters[terms ? "GFLOP" : "GB"] = {static_cast<double>(work) * 1e-9, Counter::kIsIterationInvariantRate};
  });
}

void add_products() {
  const KernelCall product = [](const Tensors& x) { return matmul(x[0], x[1]); };
  add_kernel("matmul_64", {{64, 64}, {64, 64}}, product, 64);
  add_kernel("matmul_256", {{256, 256}, {256, 256}}, product, 256);
  add_kernel("matmul_1024", {{1024, 1024}, {1024, 1024}}, product, 1024);
  add_kernel("matmul_512_float64", {{512, 512}, {512, 512}}, product, 512, float64);
  add_kernel("matmul_row_by_512", {{1, 512}, {512, 512}}, product, 512);
  add_kernel("matmul_64_batch_of_64", {{64, 64, 64}, {64, 64, 64}}, product, 64);
  add_kernel("linear_128_784_256", {{128, 784}, {256, 784}}, [](const Tensors& x) { return linear(x[0], x[1]); }, 784);
  const KernelCall convolution = [](const Tensors& x) { return conv2d(x[0], x[1]); };
  add_kernel("conv2d_3x3", {{16, 32, 30, 30}, {64, 32, 3, 3}}, convolution, 32 * 9);
  add_kernel("conv2d_1x1", {{16, 64, 28, 28}, {64, 64, 1, 1}}, convolution, 64);
  // The scores take as many multiply-adds as their product with the values.
  const KernelCall attention = [](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2]); };
  add_kernel("attention", std::vector(3, std::vector<int64_t>{16, 4, 128, 32}), attention, 2 * 128);
}

void add_passes_over_memory() {
  const std::vector<int64_t> matrix = {512, 512};
  add_kernel("add", {matrix, matrix}, [](const Tensors& x) { return x[0] + x[1]; });
  add_kernel("add_row", {matrix, {512}}, [](const Tensors& x) { return x[0] + x[1]; });
  add_kernel("exp", {matrix}, [](const Tensors& x) { return exp(x[0]); });
  add_kernel("tanh", {matrix}, [](const Tensors& x) { return tanh(x[0]); });
  add_kernel("gelu", {matrix}, [](const Tensors& x) { return gelu(x[0]); });
  add_kernel("sum_dim_0", {matrix}, [](const Tensors& x) { return sum(x[0], 0); });
  add_kernel("sum_dim_1", {matrix}, [](const Tensors& x) { return sum(x[0], 1); });
  add_kernel("softmax", {matrix}, [](const Tensors& x) { return softmax(x[0], 1); });
  add_kernel("layer_norm", {matrix}, [](const Tensors& x) { return layer_norm(x[0], 512); });
  add_kernel("transposed_copy", {matrix}, [](const Tensors& x) { return contiguous(x[0].transpose(0, 1)); });
}

}  // namespace

void add_kernel_benchmarks() {
  add_products();
  add_passes_over_memory();
}

}  // namespace topcell::bench
