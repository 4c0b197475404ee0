#include <gtest/gtest.h>
#include <topcell/topcell.h>

#include "bench/allocations.h"

namespace topcell::bench {
namespace {

Tensor sum_of_every_decomposition(const Tensor& x) {
  const Tensor a = matmul(x, transpose(x)) + eye(x.size(0), {x.dtype()});
  const auto [lu, pivots] = linalg::lu_factor(a);
  return sum(linalg::cholesky_solve(x, linalg::cholesky(a))) + sum(linalg::lu_solve(lu, pivots, x)) +
         sum(linalg::solve(a, x)) + linalg::det(a) + linalg::slogdet(a).logabsdet + sum(linalg::eigh(a).eigenvectors) +
         sum(linalg::qr(x).q) + sum(linalg::svd(x).u) + sum(linalg::pinv(x)) + sum(linalg::matrix_exp(-a));
}

TEST(LinalgAllocations, AWarmStepOnUpTo16RowsCallsNoMalloc) {
  const int threads = thread_count();
  set_thread_count(1);
  for (const DType dtype : {float32, float64}) {
    for (const Ints& shape : {Ints{4, 4}, Ints{16, 16}, Ints{16, 100}}) {
      const Tensor x = parameter(randn(shape).to(dtype));
      const Cell cell;
      const auto step = [&] {
        Tape tape(cell);
        tape.gradient(sum_of_every_decomposition(x), x);
      };
      for (int warm_up = 0; warm_up < 8; ++warm_up) step();
      const int64_t before = allocation_count();
      step();
      EXPECT_EQ(allocation_count() - before, 0) << dtype << shape;
    }
  }
  set_thread_count(threads);
}

}  // namespace
}  // namespace topcell::bench
