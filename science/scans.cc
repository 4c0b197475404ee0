#include <topcell/ops/activations.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/scans.h>
#include <topcell/ops/slices.h>

#include <cmath>

#include "kernels/science/scans.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/resizing.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct ScanAlong {
  int dim = 0;

  void require_dim(const Shaped& x) const {
    require(dim == wrap_dim(dim, x.rank()), "dim {} must count from the front", dim);
  }
};

/// The position of the largest or the smallest so far.
struct RunningArgExtreme : ScanAlong {
  static constexpr const char* name = "running_arg_extreme";
  static constexpr bool differentiable = false;
  bool largest = false;

  void attributes(Fields& f) { f("dim", dim)("largest", largest); }
  TensorType infer(Shaped x) const {
    require_dim(x);
    return {int64, x};
  }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::running_arg_extreme(largest, mutable_data<int64_t>(out), x.body().data, lines_of(x, dim));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

/// y[i] = log(exp(y[i - 1]) + exp(x[i]))
struct LogCumsumExp : ScanAlong {
  static constexpr const char* name = "logcumsumexp";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | result};

  void attributes(Fields& f) { f("dim", dim); }
  TensorType infer(Shaped x) const {
    require_dim(x);
    require_floating(x.dtype);
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::log_cumsum_exp(out.body().data, x.body().data, lines_of(x, dim));
  }
  // The two terms of each y[i] share its gradient, and the share of y[i - 1] is handed on.
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    if (x.rank() == 0) return g.give(x, dy);
    const Tensor before = slice(pad_along(g.result(), dim, 1, 0, -HUGE_VAL), dim, 0, -1);
    // Of two equal infinities, the later one takes it all.
    const Tensor lead = where(isinf(x) & (x == before), HUGE_VAL, x - before);
    const Tensor handed_on = sigmoid(-lead);
    const Tensor total = dy + backward_recurrence(handed_on, handed_on * dy, dim);
    g.give(x, total * sigmoid(lead));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

ValuesAndIndices running_extreme(const char* name, bool largest, const Input& input, int64_t dim) {
  return public_op(name, input, dim).run([&]() -> ValuesAndIndices {
    const Tensor positions = call(RunningArgExtreme{{wrap_dim(dim, input->rank())}, largest}, *input);
    return {gather(input, dim, positions), positions};
  });
}

}  // namespace
}  // namespace op

using namespace op;

ValuesAndIndices cummax(Input input, int64_t dim) { return running_extreme("cummax", true, input, dim); }
ValuesAndIndices cummin(Input input, int64_t dim) { return running_extreme("cummin", false, input, dim); }

Tensor logcumsumexp(Input input, int64_t dim) {
  return public_op("logcumsumexp", input, dim).run([&] {
    return call(LogCumsumExp{{wrap_dim(dim, input->rank())}}, promoted(*input, as_floating(input->dtype())));
  });
}

Tensor diff(Input input, int64_t n, int64_t dim) {
  return public_op("diff", input, n, dim).run([&] {
    // Each round has nodes of its own, also once no entry is left.
    constexpr int64_t most_rounds = 1 << 16;
    require(n >= 0 && n <= most_rounds, "n must be between 0 and {}", most_rounds);
    const int along = existing_dim(input, dim);
    Tensor y = n == 0 ? clone(input) : *input;
    for (int64_t done = 0; done < n; ++done) {
      const Tensor later = slice(y, along, 1);
      const Tensor earlier = slice(y, along, 0, -1);
      y = y.dtype() == boolean ? later != earlier : later - earlier;
    }
    return y;
  });
}

OpFamily scan_ops() {
  using A = const Arguments&;
  return {
      {{"cummax", "input, dim", [](A a) { return both(cummax(a.tensor(0), a.integer(1))); }},
       {"cummin", "input, dim", [](A a) { return both(cummin(a.tensor(0), a.integer(1))); }},
       {"logcumsumexp", "input, dim", [](A a) -> Tensors { return logcumsumexp(a.tensor(0), a.integer(1)); }},
       {"diff", "input, n, dim", [](A a) -> Tensors { return diff(a.tensor(0), a.integer(1, 1), a.integer(2, -1)); }}},
      primitives<RunningArgExtreme, LogCumsumExp>()};
}

}  // namespace topcell
