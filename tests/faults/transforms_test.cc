#include <topcell/topcell.h>

#include "tests/faults/shortage.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

TEST(Shortage, InAMappedGradientWithABranchAndALoop) {
  const Tensor batch = tensor({{1.0, 2.0}, {-1.0, 3.0}}), starts = tensor({1, 0});
  const auto loss = [](const Tensor& x, const Tensor& start) {
    const Tensors bent = cond(x(0) > 0, [&](const Tensors&) { return log(x); }, [&](const Tensors&) { return x * x; });
    return sum(narrow(bent[0], 0, start, 1));
  };
  fail_each_allocation(1, [&] { return [&](int) { return Tensors(vmap(grad(loss))(batch, starts)); }; });
}

TEST(Shortage, InAJacobianOfEitherDirection) {
  const Tensor x = tensor({1.0, 2.0});
  const auto spread = [](const Tensor& v) { return softmax(expand(sin(v), {3, 2}), 1); };
  fail_each_allocation(
      2, [&] { return [&](int i) { return Tensors(i == 0 ? jacfwd(spread)(x) : jacobian(spread, x)); }; });
}

}  // namespace
}  // namespace topcell::testing
