// Topcell's side of transforms.py, which has the same functions. For one case, it prints the median time of a call in
// microseconds, and the sum of the squares of its results.
//
//   topcell_transforms CASE

#include <fmt/core.h>
#include <topcell/topcell.h>

#include <algorithm>
#include <chrono>
#include <map>

namespace {

using namespace topcell;

/// Numbers in [-1, 1] that PyTorch can make too.
Tensor waves(const Ints& shape, double rate) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return reshape(sin(arange(count, {float64}) * rate), shape).to(float32);
}

std::function<Tensors()> fit_jacobian(bool chooses) {
  const Tensor t = linspace(0, 10, 2000), p = tensor({3.0, 0.4, 2.0, 4.0, 0.6, 1.5, 7.0, 0.9});
  const auto curve = [t](const Tensor& q) {
    const auto peak = [&](int first) { return q(first) * exp(-square((t - q(first + 1)) / q(first + 2))); };
    return q(0) * exp(-q(1) * t) + peak(2) + peak(5);
  };
  return [=] { return chooses ? jacobian(curve, p) : jacfwd(curve)(p); };
}

std::function<Tensors()> per_sample_gradients() {
  const Tensors weights{waves({64, 16}, 1.1) / 4, waves({64}, 1.2) / 4,    waves({64, 64}, 1.3) / 8,
                        waves({64}, 1.4) / 8,     waves({1, 64}, 1.5) / 8, waves({1}, 1.6)};
  const Tensor x = waves({32, 16}, 1.7), y = waves({32, 1}, 1.8);
  const auto loss = [](const Tensors& w, const Tensor& input, const Tensor& target) {
    const Tensor hidden = tanh(linear(tanh(linear(input, w[0], w[1])), w[2], w[3]));
    return mse_loss(linear(hidden, w[4], w[5]), target);
  };
  return [=] { return vmap(grad(loss), {.in_dims = {unmapped, 0, 0}})(weights, x, y); };
}

std::function<Tensors()> rosenbrock_hessian() {
  const auto rosenbrock = [](const Tensor& x) {
    const Tensor head = slice(x, 0, 0, -1);
    return sum(100 * square(slice(x, 0, 1) - square(head)) + square(1 - head));
  };
  return [=, x = waves({100}, 1.1)] { return hessian(rosenbrock, x); };
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::function<Tensors()>> cases{{"jacfwd", fit_jacobian(false)},
                                                              {"jacobian", fit_jacobian(true)},
                                                              {"per_sample", per_sample_gradients()},
                                                              {"hessian", rosenbrock_hessian()}};
  const auto found = argc == 2 ? cases.find(argv[1]) : cases.end();
  if (found == cases.end()) throw Error("usage: topcell_transforms jacfwd|jacobian|per_sample|hessian");
  std::vector<double> times(300);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    found->second();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  double squares = 0;
  for (const Tensor& result : found->second()) squares += sum(square(result.to(float64))).item<double>();
  fmt::print("{} {}\n", times[times.size() / 2], squares);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
