#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/likelihoods.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/views.h>

#include <cmath>
#include <numbers>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/losses.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"

namespace topcell {
namespace op {
namespace {

/// The variance of each element, in a shape that broadcasts to that of `x`.
Tensor variances_for(const Tensor& x, const Operand& var) {
  if (!var.tensor()) return promoted(var, x.dtype());
  const Tensor& given = *var.tensor();
  if (given.rank() == x.rank() - 1) return unsqueeze(with_shape(given, sizes_between(x, 0, -1), Checked::variance), -1);
  require(ErrorKind::shape, given.rank() == x.rank() || given.rank() == 0,
          "the variance must have the input's rank, or one less");
  return broadcasting_to(given, shape_of(x), Checked::variance);
}

}  // namespace
}  // namespace op

using namespace op;

Tensor gaussian_nll_loss(Input input, const Tensor& target, Operand var, GaussianNllLossOptions options) {
  return public_op("gaussian_nll_loss", input, target, var)
      .with(options.full, options.eps, reduction_name(options.reduction))
      .run([&] {
        require_floating(input->dtype());
        const Tensor given = variances_for(input, var);
        const Tensor checked = provided(given, ~(given < 0), Demand::nonnegative_variance);
        // The difference is 0, and carries the gradient.
        const Tensor variances = where(given < options.eps, checked - detach(checked) + options.eps, checked);
        const Tensor misfit = square(*input - target) / variances;
        const Tensor losses = (log(variances) + misfit) / 2;
        return reduced(options.full ? losses + std::log(2 * std::numbers::pi) / 2 : losses, options.reduction);
      });
}

Tensor poisson_nll_loss(Input input, const Tensor& target, PoissonNllLossOptions options) {
  return public_op("poisson_nll_loss", input, target)
      .with(options.log_input, options.full, options.eps, reduction_name(options.reduction))
      .run([&] {
        const DType dtype = as_floating(result_type({*input, target}));
        const Tensor x = promoted(*input, dtype);
        const Tensor counts = promoted(target, dtype);
        const Tensor rates = options.log_input ? exp(x) : x;
        Tensor losses = rates - weigh(counts, options.log_input ? x : log(x + options.eps));
        if (options.full) {
          const Tensor is_small = counts <= 1;
          const Tensor n = where(is_small, 1, counts);
          const Tensor logs = log(n);
          losses += where(is_small, 0, (n + 0.5) * logs - n + std::log(2 * std::numbers::pi) / 2);
        }
        return reduced(losses, options.reduction);
      });
}

OpFamily likelihood_ops() {
  using A = const Arguments&;
  return {{{"gaussian_nll_loss", "input, target, var, full, eps, reduction",
            [](A a) -> Tensors {
              return gaussian_nll_loss(a.tensor(0), a.tensor(1), a.operand(2),
                                       {a.flag(3), a.real(4, 1e-6), reduction_in(a, 5)});
            }},
           {"poisson_nll_loss", "input, target, log_input, full, eps, reduction",
            [](A a) -> Tensors {
              return poisson_nll_loss(a.tensor(0), a.tensor(1),
                                      {a.flag(2, true), a.flag(3), a.real(4, 1e-8), reduction_in(a, 5)});
            }}},
          {}};
}

}  // namespace topcell
