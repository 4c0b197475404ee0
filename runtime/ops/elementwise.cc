#include "runtime/ops/elementwise.h"

#include <topcell/creation.h>
#include <topcell/ops/copies.h>

#include <algorithm>
#include <cmath>

#include "runtime/dispatch/public_op.h"
#include "runtime/tensor/fitting.h"

namespace topcell::op {
namespace {

using detail::kind_of;
using detail::NumberKind;

DType promote(DType dtype, Promotion promotion) {
  return promotion == Promotion::to_floating ? as_floating(dtype) : dtype;
}

template <class... T>
Tensor execute_on(const detail::Definition& definition, const T&... inputs) {
  const Tensor* pointers[] = {&inputs...};
  Tensor result;
  detail::execute({&definition, nullptr}, Inputs(pointers), {&result, 1});
  return result;
}

/// Whether an op in `dtype` would lose the operand, by wrapping it or by rounding it to an infinity or towards 0.
bool is_beyond(const Operand& operand, DType dtype, bool compares) {
  // A 0-d tensor's value is not known here. Arithmetic checks it when it runs, and a comparison always has an answer.
  if (operand.tensor())
    return compares && kind_of(dtype) == NumberKind::integer && !spans(dtype, operand.tensor()->dtype());
  if (dtype != float32) return !is_complex(dtype) && !fits_in(operand.number(), dtype);
  return !std::isnormal(operand.number().as<float>()) && std::isnormal(operand.number().as<double>());
}

/// Whether all are numbers, and a tensor stands for at least one of them.
[[gnu::noinline]] bool are_number_tensors(std::initializer_list<Operand> operands) {
  const auto is_number = [](const Operand& given) { return !given.tensor() || promotes_as_number(*given.tensor()); };
  return std::ranges::all_of(operands, is_number) && std::ranges::any_of(operands, &Operand::tensor);
}

DType widest_dtype(std::initializer_list<Operand> operands) {
  DType dtype = boolean;
  for (const Operand& operand : operands) {
    dtype = promote_types(dtype, operand.tensor() ? operand.tensor()->dtype() : operand.number().dtype());
  }
  return dtype;
}

/// As in C++, an op on numbers has their full precision and gives a number.
template <class... Operands>
[[gnu::noinline]] Tensor call_on_numbers(const detail::Definition& definition, Promotion promotion,
                                         const Operands&... operands) {
  const DType least = promotion == Promotion::to_floating ? float64 : boolean;
  const DType dtype = promote_types(least, widest_dtype({operands...}));
  Tensor result = execute_on(definition, promoted(operands, dtype)...);
  thread_state.numbers->add(result);
  return result;
}

[[gnu::always_inline]] inline Tensor call_binary(const detail::Definition& definition, const Operand& a,
                                                 const Operand& b, Promotion promotion) {
  if (thread_state.numbers && are_number_tensors({a, b})) [[unlikely]] {
    return call_on_numbers(definition, promotion, a, b);
  }
  if (a.tensor() && b.tensor() && promote(a.tensor()->dtype(), promotion) == a.tensor()->dtype() &&
      a.tensor()->dtype() == b.tensor()->dtype()) {
    return execute_on(definition, *a.tensor(), *b.tensor());
  }
  const DType dtype = promote(result_type({a, b}), promotion);
  const bool compares = definition.gives_boolean;
  const bool widens = is_beyond(a, dtype, compares) || is_beyond(b, dtype, compares);
  DType working = dtype;
  if (widens) working = is_floating(dtype) ? float64 : int64;
  const Tensor left = fitted(a, working);
  Tensor result = execute_on(definition, left, fitted(b, working));
  if (widens && !compares) result = fitted(result, dtype);
  return result;
}

}  // namespace

TensorType Binary::infer(Shaped a, Shaped b) const {
  require_same(a.dtype, b.dtype, "the operands");
  return {a.dtype, broadcast(a, b)};
}

void zip_values(SizeVector& out, const Values& a, const Values& b, Size (*function)(Size, Size)) {
  for (int64_t i = 0; i < (a.count() == 1 ? b.count() : a.count()); ++i) {
    out.push_back(function(a[a.count() == 1 ? 0 : i], b[b.count() == 1 ? 0 : i]));
  }
}

DType result_type(std::initializer_list<Operand> operands) {
  // By precedence: tensors with dimensions, 0-d tensors, numbers.
  DType widest[] = {boolean, boolean, boolean};
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    DType& group = widest[!tensor || promotes_as_number(*tensor) ? 2 : tensor->rank() == 0];
    group = promote_types(group, tensor ? tensor->dtype() : operand.number().dtype());
  }
  const auto [of_arrays, of_scalars, of_numbers] = widest;
  DType result = of_arrays;
  // Reals that become complex keep their precision.
  if (kind_of(of_scalars) > kind_of(result)) {
    result = is_floating(result) ? promote_types(result, complex64) : of_scalars;
  }
  if (kind_of(of_numbers) > kind_of(result)) result = of_numbers == float64 ? callers_default_dtype() : of_numbers;
  return result;
}

ResultType::ResultType(std::initializer_list<Operand> operands)
    : is_of_number_(thread_state.numbers && are_number_tensors(operands)),
      dtype_(is_of_number_ ? widest_dtype(operands) : result_type(operands)) {}

Tensor ResultType::given(Tensor result) const {
  if (is_of_number_) thread_state.numbers->add(result);
  return result;
}

Tensor promoted(const Operand& operand, DType dtype) {
  const Tensor* tensor = operand.tensor();
  if (!tensor) return scalar(operand.number(), {dtype});
  return tensor->dtype() == dtype ? *tensor : to(*tensor, dtype);
}

Tensor fitted(const Operand& operand, DType dtype) {
  if (operand.tensor() && kind_of(dtype) == NumberKind::integer) return narrowed(*operand.tensor(), dtype);
  return promoted(operand, dtype);
}

Tensor call_elementwise(const detail::Definition& definition, const Input& input, Promotion promotion) {
  return public_op(definition.name, input).run([&] {
    if (promotes_as_number(input)) [[unlikely]] {
      return call_on_numbers(definition, promotion, Operand(*input));
    }
    const DType dtype = promote(input->dtype(), promotion);
    return dtype == input->dtype() ? execute_on(definition, *input) : execute_on(definition, to(input, dtype));
  });
}

Tensor call_elementwise(const detail::Definition& definition, const Operand& a, const Operand& b, Promotion promotion) {
  return public_op(definition.name, a, b).run([&] { return call_binary(definition, a, b, promotion); });
}

Tensor promote_and_call(const detail::Definition& definition, const Operand& a, const Operand& b, Promotion promotion) {
  return call_binary(definition, a, b, promotion);
}

}  // namespace topcell::op
