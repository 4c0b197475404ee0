// A host framework with a tensor type of its own, and Topcell behind it. It trains through a rebuild, and then
// overrides `matmul` to see what coarser weights would cost.

#include <topcell/adapter.h>
#include <topcell/topcell.h>

#include <iomanip>
#include <iostream>

#include "support/program.h"

namespace tc = topcell;

namespace host {

class Array {
 public:
  explicit Array(tc::Tensor tensor) : tensor_(std::move(tensor)) {}

  const tc::Tensor& backend() const { return tensor_; }
  double value() const { return tensor_.item<double>(); }

 private:
  tc::Tensor tensor_;
};

}  // namespace host

template <>
struct topcell::Adapter<host::Array> {
  static const Tensor& to_tensor(const host::Array& array) { return array.backend(); }
  static host::Array from_tensor(Tensor tensor) { return host::Array(std::move(tensor)); }
};

namespace host {

using tc::abs, tc::matmul, tc::max;  // these give an Array by themselves

Array operator-(const Array& a, const Array& b) { return tc::lift<Array>(tc::sub(a, b)); }
Array mean_square(const Array& a) { return tc::lift<Array>(tc::mean(tc::square(a))); }
Array normal(const tc::Ints& shape) { return tc::lift<Array>(tc::randn(shape, {.dtype = tc::float64})); }
Array variable(const Array& start) { return tc::lift<Array>(tc::parameter(start)); }

}  // namespace host

void fit_a_linear_map() {
  const host::Array truth = host::normal({4, 2});
  const host::Array weights = host::variable(host::normal({4, 2}));
  tc::optim::SGD sgd(weights, {.lr = 0.2});
  tc::Cell train("train");
  for (int step = 0; step < 200; ++step) {
    const host::Array x = host::normal({step < 100 ? 32 : 20, 4});
    tc::Tape tape(train, x);
    const host::Array loss = mean_square(matmul(x, weights) - matmul(x, truth));
    sgd.step(tape.gradient(loss, weights));
  }
  std::cout << train.stats() << std::fixed << std::setprecision(3);

  const host::Array x = host::normal({100, 4});
  const host::Array y = matmul(x, truth);
  const auto largest_error = [&] { return max(abs(matmul(x, weights) - y)).value(); };
  std::cout << "error with exact weights: " << largest_error() << '\n';

  const tc::OpOverride coarse("matmul", [](const tc::OpCall& call) {
    return call.with("other", tc::round(call.tensor("other") * 4) / 4).original();
  });
  std::cout << "error with weights in steps of 0.25: " << largest_error() << '\n';
}

int main(int argc, char** argv) {
  return run_program(argc, argv, "Trains with a host's own tensor type, and overrides an op.", {}, fit_a_linear_map);
}
