// A host whose own Eigen is built for another instruction set than the kernels run on.

#include <topcell/creation.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>

#include <Eigen/Core>

namespace tc = topcell;

namespace {

[[gnu::noinline]] bool results_agree() {
  constexpr int size = 67;
  const Eigen::MatrixXf own = Eigen::MatrixXf::Constant(size, size, 0.1F);
  const tc::Tensor ours = tc::full({size, size}, 0.1);
  const Eigen::MatrixXf expected = (own * own).array().tanh();
  const tc::Tensor actual = tc::tanh(tc::matmul(ours, ours));
  return expected.isApprox(Eigen::Map<const Eigen::MatrixXf>(actual.data<float>(), size, size));
}

}  // namespace

int main() {
#ifdef __AVX2__
  if (!__builtin_cpu_supports("avx2")) return 77;
#endif
  return results_agree() ? 0 : 1;
}
