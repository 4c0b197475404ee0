// `c_call/…`: one op on 16 floats through `topcell_op_call`, beside the same call in C++. Each result is released.

#include <topcell/c.h>
#include <topcell/creation.h>
#include <topcell/ops.h>

#include "bench/suite.h"

namespace topcell::bench {
namespace {

void require_ok(topcell_status status) {
  if (status != TOPCELL_OK) throw Error(topcell_last_error());
}

/// A tensor stands among the arguments as null, and each is then the same matrix.
void time_c_call(benchmark::State& state, const char* name, std::vector<topcell_argument> arguments) {
  const int64_t shape[] = {4, 4};
  const topcell_argument sizes = topcell_arg_integers(nullptr, shape, 2);
  topcell_tensor* x = nullptr;
  require_ok(topcell_call("ones", &sizes, 1, &x, 1, nullptr));
  for (topcell_argument& argument : arguments) {
    if (argument.kind == TOPCELL_KIND_TENSOR) argument.value.tensor = x;
  }
  const topcell_op* op = nullptr;
  require_ok(topcell_op_find(name, &op));
  while (state.KeepRunning()) {
    topcell_tensor* result = nullptr;
    require_ok(topcell_op_call(op, arguments.data(), arguments.size(), &result, 1, nullptr));
    topcell_tensor_release(result);
  }
  topcell_tensor_release(x);
}

template <class InCpp>
void add_c_call(const char* name, const std::vector<topcell_argument>& arguments, InCpp in_cpp) {
  const auto time_cpp_call = [in_cpp](benchmark::State& state) {
    const Tensor x = ones({4, 4});
    while (state.KeepRunning()) in_cpp(x);
  };
  add({"c_call", name, "cpp"}, time_cpp_call, benchmark::kNanosecond);
  add(
      {"c_call", name, "c"}, [=](benchmark::State& state) { time_c_call(state, name, arguments); },
      benchmark::kNanosecond);
}

}  // namespace

void add_c_call_benchmarks() {
  const topcell_argument matrix = topcell_arg_tensor(nullptr, nullptr);
  add_c_call("relu", {matrix}, [](const Tensor& x) { return relu(x); });
  add_c_call("add", {matrix, matrix}, [](const Tensor& x) { return x + x; });
  add_c_call("mul", {matrix, topcell_arg_real(nullptr, 0.5)}, [](const Tensor& x) { return x * 0.5; });
  add_c_call("matmul", {matrix, matrix}, [](const Tensor& x) { return matmul(x, x); });
  add_c_call("softmax", {matrix, topcell_arg_integer("dim", 1)}, [](const Tensor& x) { return softmax(x, 1); });
}

}  // namespace topcell::bench
