#include "runtime/ops/softmax.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/softmax.h>
#include <topcell/ops/sums.h>

#include <cmath>

#include "kernels/families/softmax.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

TensorType floating_lines(const Shaped& x, int dim) {
  require_floating(x.dtype);
  require(dim == wrap_dim(dim, x.rank()), "dim must count from the front");
  return {x.dtype, x};
}

struct SoftmaxGradient {
  static constexpr const char* name = "softmax_gradient";
  static constexpr std::array keeps{nothing};
  int dim = 0;
  bool log = false;

  void attributes(Fields& f) { f("dim", dim)("log", log); }
  TensorType infer(Shaped dy, Shaped y) const {
    require_same(dy.dtype, y.dtype, "a result and its gradient");
    require_same(dy, y, "the shapes of a result and its gradient");
    return floating_lines(y, dim);
  }
  void compute(Tensor& out, const Tensor& dy, const Tensor& y) const {
    const auto kernel = log ? kernels::log_softmax_backward : kernels::softmax_backward;
    kernel(out.body().data, dy.body().data, y.body().data, lines_of(y, dim));
  }
  void gradient(GradBuilder& /*g*/, const Tensor& /*dz*/, Value /*dy*/, Value /*y*/) const {}
};

struct Softmax {
  static constexpr const char* name = "softmax";
  static constexpr std::array keeps{result};
  int dim = 0;
  bool zero_if_masked = false;

  void attributes(Fields& f) { f("dim", dim)("zero_if_masked", zero_if_masked); }
  TensorType infer(Shaped x) const { return floating_lines(x, dim); }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::softmax(out.body().data, x.body().data, lines_of(x, dim), zero_if_masked);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, g.is_recorded() ? softmax_gradient(dy, g.result(), dim) : call(SoftmaxGradient{dim}, dy, g.result()));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

struct LogSoftmax {
  static constexpr const char* name = "log_softmax";
  static constexpr std::array keeps{result};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x) const { return floating_lines(x, dim); }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::log_softmax(out.body().data, x.body().data, lines_of(x, dim));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    if (!g.is_recorded()) return g.give(x, call(SoftmaxGradient{.dim = dim, .log = true}, dy, g.result()));
    g.give(x, log_softmax_gradient(dy, g.result(), dim));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

}  // namespace

Tensor masked_softmax(const Tensor& scores) {
  return call(Softmax{.dim = scores.rank() - 1, .zero_if_masked = true}, scores);
}

Tensor softmax_gradient(const Tensor& dy, const Tensor& y, int dim) {
  return weigh(y, dy - sum(weigh(y, dy), dim, true));
}

Tensor log_softmax_gradient(const Tensor& dy, const Tensor& y, int dim) {
  const Tensor total = sum(dy, dim, true);
  // A line that nothing depends on gets zeros, even if it has no softmax.
  return dy - exp(where(isnan(y) & (total == 0), -INFINITY, y)) * total;
}

}  // namespace op

using namespace op;

Tensor softmax(Input input, int64_t dim) {
  return public_op("softmax", input, dim).run([&] { return call(Softmax{wrap_dim(dim, input->rank())}, *input); });
}

Tensor log_softmax(Input input, int64_t dim) {
  return public_op("log_softmax", input, dim).run([&] {
    return call(LogSoftmax{wrap_dim(dim, input->rank())}, *input);
  });
}

OpFamily softmax_ops() {
  using A = const Arguments&;
  return {{{"softmax", "input, dim", [](A a) -> Tensors { return softmax(a.tensor(0), a.integer(1)); }},
           {"log_softmax", "input, dim", [](A a) -> Tensors { return log_softmax(a.tensor(0), a.integer(1)); }}},
          primitives<Softmax, LogSoftmax, SoftmaxGradient>()};
}

}  // namespace topcell
