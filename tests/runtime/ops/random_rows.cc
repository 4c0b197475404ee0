// A row gives the same result at each call, so these use what is certain about a draw, or a key of their own.

#include "runtime/dispatch/op_table.h"
#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

Tensor dropout_with_fixed_key(const Tensor& x) {
  const Tensor key = tensor({5, 9});
  const Tensor p = scalar(0.5, {float64});
  const Tensor* inputs[] = {&x, &key, &p};
  Tensor result;
  detail::execute({find_primitive("dropout"), nullptr}, op::Inputs(inputs), {&result, 1});
  return result;
}

Tensors summarised(In x) {
  scalar_summary("s", sum(x[0]));
  tensor_summary("t", x[0]);
  image_summary("i", x[0].unsqueeze(0).unsqueeze(0));
  histogram_summary("h", x[0]);
  return x[0] * 1;
}

const bool summaries = add_rows({{"summaries", matrices(1), summarised, itself}});

const bool draws = add_rows({
    {"rand", matrices(1), [](In x) { return x[0] * (rand_like(x[0]) < 1) * (randn(shape_of(x[0])) < 10); }, itself},
    {"randint", matrices(1), [](In x) { return x[0] * randint_like(x[0], 3, 4); }, [](In x) { return x[0] * 3; }},
    {"randperm", matrices(1), [](In x) { return x[0] * sum(randperm(size_of(x[0], 0))); },
     [](In x) { return x[0] * sum(arange(x[0].size(0))); }},
    {"bernoulli", matrices(1), [](In x) { return x[0] * bernoulli(to(x[0] > 0, float32)); },
     [](In x) { return x[0] * (x[0] > 0); }},
    {"multinomial",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m + 1}), d.integers({n}, m + 1)}; },
     [](In x) { return gather(x[0], 1, multinomial(to(one_hot(x[1], size_of(x[0], 1)), float32), 1)); },
     [](In x) { return gather(x[0], 1, unsqueeze(x[1], 1)); }},
    {"dropout", matrices(1), [](In x) { return dropout_with_fixed_key(x[0] * x[0]); },
     [](In x) { return where(dropout_with_fixed_key(ones_like(x[0])) > 0, 2 * x[0] * x[0], 0); }},
});

}  // namespace
}  // namespace topcell::testing
