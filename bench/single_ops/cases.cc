// `topcell_single_ops THREADS [PATTERN]` times single ops, alone and with their gradients, and prints a line for each:
// its name and its microseconds. It also compiles on libtorch, for `tools/compare-ops`.

#ifdef ON_LIBTORCH
#include "bench/single_ops/on_libtorch.h"
#else
#include "bench/single_ops/on_topcell.h"
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>

namespace library {
namespace {

using Op = std::function<Tensor(const Tensors& x)>;
using Shapes = std::vector<Shape>;

/// Only the cases whose names contain it are run.
std::string_view wanted;

std::string text_of(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

void print_fastest(const std::string& name, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  auto fastest = Clock::duration::max();
  const auto end = Clock::now() + std::chrono::milliseconds(15);
  for (int count = 0; count < 4 || Clock::now() < end; ++count) {
    const auto start = Clock::now();
    call();
    fastest = std::min(fastest, Clock::now() - start);
  }
  std::printf("%s %.2f\n", name.c_str(), std::chrono::duration<double, std::micro>(fastest).count());
}

/// `prepare` turns the first operand's random elements into what the op needs.
void measure(std::string name, const Shapes& shapes, const Op& op, bool doubles = false,
             Tensor (*prepare)(const Tensor&) = nullptr) {
  for (const Shape& shape : shapes) name += "/" + text_of(shape);
  if (doubles) name += "/float64";
  if (name.find(wanted) == std::string::npos) return;
  Tensors operands, parameters;
  for (const Shape& shape : shapes) {
    const auto draw = [&, prepares = prepare && operands.empty()] {
      return prepares ? prepare(normal(shape, doubles)) : normal(shape, doubles);
    };
    operands.push_back(draw());
    parameters.push_back(trainable(draw()));
  }
  print_fastest(name, [&] { op(operands); });
  print_fastest(name + "+gradient", with_gradients(op, parameters, contiguous(op(operands))));
}

void products() {
  const Op product = [](const Tensors& x) { return matmul(x[0], x[1]); };
  const Op transposed = [](const Tensors& x) { return matmul(x[0].transpose(-1, -2), x[1]); };
  const Op layer = [](const Tensors& x) { return linear(x[0], x[1]); };
  for (const Shape& size : Shapes{{1, 1024, 1024},
                                  {2, 1024, 1024},
                                  {8, 768, 3072},
                                  {16, 1024, 1024},
                                  {32, 4096, 256},
                                  {1024, 1024, 1},
                                  {1024, 1024, 4},
                                  {1024, 1024, 10},
                                  {20000, 16, 16},
                                  {20000, 3, 64},
                                  {16, 20000, 16},
                                  {1024, 1, 1024},
                                  {1024, 8, 1024},
                                  {1, 100000, 1},
                                  {67, 67, 67},
                                  {257, 129, 65},
                                  {512, 512, 512}}) {
    const int64_t m = size[0], k = size[1], n = size[2];
    measure("product/matmul", {{m, k}, {k, n}}, product);
    measure("product/linear", {{m, k}, {n, k}}, layer);
    measure("product/transposed", {{k, m}, {k, n}}, transposed);
    measure("product/linear", {{m, k}, {n, k}}, layer, true);
  }
  for (const Shapes& pair :
       {Shapes{{4096, 3, 3}, {4096, 3, 3}}, Shapes{{1024, 8, 8}, {1024, 8, 8}}, Shapes{{64, 128, 32}, {64, 32, 128}},
        Shapes{{256, 1, 64}, {256, 64, 100}}, Shapes{{32, 50, 64}, {64, 64}}, Shapes{{64, 64}, {32, 64, 50}}}) {
    measure("product/batched", pair, product);
  }
}

void convolutions() {
  const auto add = [](const Shape& input, const Shape& weight, int64_t stride = 1) {
    measure("convolution/stride_" + std::to_string(stride), {input, weight},
            [=](const Tensors& x) { return convolved(x[0], x[1], stride, input[1] / weight[1]); });
  };
  add({8, 64, 28, 28}, {64, 64, 3, 3});
  add({8, 256, 7, 7}, {256, 256, 3, 3});
  add({1, 32, 112, 112}, {32, 32, 3, 3});
  add({8, 64, 28, 28}, {128, 64, 3, 3}, 2);
  add({4, 3, 112, 112}, {64, 3, 7, 7}, 2);
  add({32, 1, 28, 28}, {6, 1, 5, 5});
  add({32, 6, 14, 14}, {16, 6, 5, 5});
  add({8, 64, 28, 28}, {128, 64, 1, 1});
  add({16, 512, 4, 4}, {256, 512, 1, 1});
  add({8, 64, 28, 28}, {128, 64, 1, 1}, 2);
  add({8, 32, 56, 56}, {32, 1, 3, 3});
  add({8, 256, 14, 14}, {256, 1, 3, 3});
  add({8, 96, 28, 28}, {96, 1, 7, 7});
  add({8, 64, 56, 56}, {64, 1, 3, 3}, 2);
  add({8, 128, 14, 14}, {128, 4, 3, 3});
  add({16, 64, 500}, {64, 64, 3});
  add({8, 1, 16000}, {32, 1, 9}, 4);
  add({16, 128, 256}, {128, 1, 15});
}

void reductions() {
  for (const Shape& shape : Shapes{{1024, 1024}, {100000, 3}, {3, 100000}, {20000, 20}, {32, 64, 28, 28}}) {
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      const std::string along = "_dim_" + std::to_string(dim);
      measure("reduction/sum" + along, {shape}, [=](const Tensors& x) { return sum(x[0], dim); });
      measure("reduction/amax" + along, {shape}, [=](const Tensors& x) { return amax(x[0], dim); });
      measure("softmax/softmax" + along, {shape}, [=](const Tensors& x) { return softmax(x[0], dim); });
      measure("softmax/log_softmax" + along, {shape}, [=](const Tensors& x) { return log_softmax(x[0], dim); });
    }
    measure("reduction/mean_all", {shape}, [](const Tensors& x) { return mean(x[0]); });
    measure("reduction/var_last", {shape}, [](const Tensors& x) { return var(x[0], {-1}); });
    measure("reduction/cumsum_last", {shape}, [](const Tensors& x) { return cumsum(x[0], -1); });
    measure("reduction/logsumexp_last", {shape}, [](const Tensors& x) { return logsumexp(x[0], -1); });
  }
  const Shape images = {32, 64, 28, 28};
  measure("reduction/sum_dims_023", {images}, [](const Tensors& x) { return sum(x[0], {0, 2, 3}); });
  measure("reduction/mean_dims_23", {images}, [](const Tensors& x) { return mean(x[0], {2, 3}); });
}

void broadcasts() {
  for (const Shapes& pair :
       {Shapes{{1024, 1024}, {1024, 1024}}, Shapes{{1024, 1024}, {1024}}, Shapes{{1024, 1024}, {1024, 1}},
        Shapes{{1024, 1}, {1, 1024}}, Shapes{{100000, 3}, {3}}, Shapes{{100000, 3}, {100000, 1}},
        Shapes{{20000, 20}, {20}}, Shapes{{10000, 32}, {10000, 1}}, Shapes{{32, 64, 28, 28}, {64, 1, 1}},
        Shapes{{32, 256, 7, 7}, {32, 256, 1, 1}}, Shapes{{300, 1, 3}, {1, 300, 3}},
        Shapes{{16, 8, 64, 64}, {16, 1, 1, 64}}}) {
    measure("broadcast/add", pair, [](const Tensors& x) { return x[0] + x[1]; });
    measure("broadcast/mul", pair, [](const Tensors& x) { return x[0] * x[1]; });
  }
}

void permutations() {
  for (const Shapes& pair : {Shapes{{1024, 1024}, {1, 0}}, Shapes{{300, 500}, {1, 0}}, Shapes{{100000, 3}, {1, 0}},
                             Shapes{{3, 100000}, {1, 0}}, Shapes{{32, 64, 28, 28}, {0, 2, 3, 1}},
                             Shapes{{32, 28, 28, 64}, {0, 3, 1, 2}}, Shapes{{8, 224, 224, 3}, {0, 3, 1, 2}},
                             Shapes{{16, 128, 8, 32}, {0, 2, 1, 3}}, Shapes{{20, 30, 40, 50}, {3, 2, 1, 0}}}) {
    const auto add = [order = pair[1], &pair](const std::string& name, Tensor (*op)(const Tensor&)) {
      measure(name + "_" + text_of(order), {pair[0]}, [=](const Tensors& x) { return op(permute(x[0], order)); });
    };
    add("copy/permuted", [](const Tensor& x) { return contiguous(x); });
    add("permuted/relu", [](const Tensor& x) { return relu(x); });
    add("permuted/sum_all", [](const Tensor& x) { return sum(x); });
    add("permuted/sum_first", [](const Tensor& x) { return sum(x, 0); });
    add("permuted/sum_last", [](const Tensor& x) { return sum(x, -1); });
    add("permuted/amax_all", [](const Tensor& x) { return amax(x); });
  }
  measure("copy/cat_rows", {{512, 512}, {512, 512}}, [](const Tensors& x) { return cat(x, 0); });
  measure("copy/cat_columns", {{512, 512}, {512, 512}}, [](const Tensors& x) { return cat(x, 1); });
  measure("copy/stack_last", {{200000}, {200000}}, [](const Tensors& x) { return stack(x, 1); });
  measure("copy/flip", {{1024, 1024}}, [](const Tensors& x) { return flip(x[0], 1); });
}

void layers() {
  for (const Shape& table : Shapes{{256, 128}, {30000, 256}, {1000, 8}}) {
    const Tensor index = indices({32, 128}, table[0]);
    measure("embedding/embedding", {table}, [=](const Tensors& x) { return rows_of(x[0], index); });
  }
  const Shape images = {32, 64, 28, 28};
  measure("layer/max_pool_2", {images}, [](const Tensors& x) { return max_pool2d(x[0], 2); });
  measure("layer/max_pool_3", {images}, [](const Tensors& x) { return max_pool2d(x[0], 3); });
  measure("layer/avg_pool_2", {images}, [](const Tensors& x) { return avg_pool2d(x[0], 2); });
  measure("layer/batch_norm", {images, {64}, {64}}, batch_normalized);
  measure("layer/batch_norm", {{32, 256, 7, 7}, {256}, {256}}, batch_normalized);
  measure("layer/batch_norm", {{512, 256}, {256}, {256}}, batch_normalized);
  measure("layer/group_norm", {images, {64}, {64}}, [](const Tensors& x) { return group_norm(x[0], 8, x[1], x[2]); });
  measure("layer/layer_norm", {{2048, 256}, {256}, {256}},
          [](const Tensors& x) { return layer_norm(x[0], 256, x[1], x[2]); });
  measure("layer/rms_norm", {{2048, 256}, {256}}, rms_normalized);
  measure("layer/attention", Shapes(3, {16, 4, 128, 32}), attended);
  measure("layer/attention", Shapes(3, {1, 8, 1024, 64}), attended);
}

void transforms() {
  for (const int64_t signals : {1, 64}) {
    for (const int64_t points : {1000, 1024, 1009}) {
      measure("fft/rfft", {{signals, points}}, [](const Tensors& x) { return half_spectrum(x[0]); });
    }
  }
}

void functions() {
  const auto add = [](const std::string& name, Tensor (*function)(const Tensor&)) {
    for (const bool doubles : {false, true}) {
      measure("function/" + name, {{100000}}, [=](const Tensors& x) { return function(x[0]); }, doubles);
    }
  };
  add("exp", [](const Tensor& x) { return exp(x); });
  add("expm1", [](const Tensor& x) { return expm1(x); });
  add("log", [](const Tensor& x) { return log(abs(x)); });
  add("log1p", [](const Tensor& x) { return log1p(abs(x)); });
  add("sqrt", [](const Tensor& x) { return sqrt(abs(x)); });
  add("pow", [](const Tensor& x) { return pow(abs(x), 1.7); });
  add("tanh", [](const Tensor& x) { return tanh(x); });
  add("sigmoid", [](const Tensor& x) { return sigmoid(x); });
  add("gelu", [](const Tensor& x) { return gelu(x); });
  add("silu", [](const Tensor& x) { return silu(x); });
  add("softplus", [](const Tensor& x) { return softplus(x); });
  add("elu", [](const Tensor& x) { return elu(x); });
  add("erf", [](const Tensor& x) { return erf(x); });
  add("sin", [](const Tensor& x) { return sin(x); });
  add("tan", [](const Tensor& x) { return tan(x); });
  add("asin", [](const Tensor& x) { return asin(tanh(x)); });
  add("atan", [](const Tensor& x) { return atan(x); });
  add("sinh", [](const Tensor& x) { return sinh(x); });
}

Tensor positive_definite(const Tensor& x) { return matmul(x, x.transpose(0, 1)) / x.size(0) + eye(x.size(0)); }

void linear_algebra() {
  for (const bool doubles : {false, true}) {
    for (const int64_t n : {4, 16, 512}) {
      measure("linalg/cholesky", {{n, n}}, cholesky_factor, doubles, positive_definite);
      measure("linalg/solve", {{n, n}, {n, 1}}, solution, doubles);
      measure("linalg/solve", {{n, n}, {n, n}}, solution, doubles);
      measure("linalg/eigh", {{n, n}}, eigenvectors, doubles, positive_definite);
      measure("linalg/slogdet", {{n, n}}, log_determinant, doubles);
    }
  }
}

}  // namespace
}  // namespace library

int main(int argc, char** argv) try {
  using namespace library;
  if (argc != 2 && argc != 3) throw std::invalid_argument("usage: topcell_single_ops THREADS [PATTERN]");
  set_thread_count(std::stoi(argv[1]));
  if (argc == 3) wanted = argv[2];
  for (const auto family :
       {products, convolutions, reductions, broadcasts, permutations, layers, functions, linear_algebra, transforms}) {
    family();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
