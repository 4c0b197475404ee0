#include "runtime/ops/elementwise.h"

#include <topcell/creation.h>
#include <topcell/ops/copies.h>

#include "runtime/overrides.h"

namespace topcell::op {
namespace {

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : dtype != boolean; }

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
    const DType number = operand.number().dtype() == float64 ? float32 : operand.number().dtype();
    DType& group = widest[tensor ? tensor->rank() == 0 : 2];
    group = promote_types(group, tensor ? tensor->dtype() : number);
  }
  DType result = widest[0];
  for (const DType dtype : widest) result = kind_of(dtype) > kind_of(result) ? dtype : result;
  return result;
}

Tensor promoted(const Operand& operand, DType dtype) {
  const Tensor* tensor = operand.tensor();
  if (!tensor) return scalar(operand.number(), {dtype});
  return tensor->dtype() == dtype ? *tensor : to(*tensor, dtype);
}

Tensor fitted(const Operand& operand, DType dtype) {
  if (!operand.tensor() && kind_of(dtype) == 1) {
    const double number = operand.number().as<double>();
    const double bound = dtype == uint8 ? 0x1p8 : dtype == int32 ? 0x1p31 : 0x1p63;
    const bool fits = number >= (dtype == uint8 ? 0 : -bound) && number < bound;
    require(fits || operand.number().dtype() == dtype, "{} does not fit in {}", operand, dtype);
  }
  return promoted(operand, dtype);
}

Tensor call_elementwise(const detail::Definition& definition, const Input& input, Promotion promotion) {
  const Call scope(definition.name, input);
  if (is_overridden(scope)) return redirect(scope, input);
  const DType dtype = promote(input->dtype(), promotion);
  return dtype == input->dtype() ? execute_on(definition, *input) : execute_on(definition, to(input, dtype));
}

Tensor call_elementwise(const detail::Definition& definition, const Operand& a, const Operand& b, Promotion promotion) {
  const Call scope(definition.name, a, b);
  if (is_overridden(scope)) return redirect(scope, a, b);
  if (a.tensor() && b.tensor() && promote(a.tensor()->dtype(), promotion) == a.tensor()->dtype() &&
      a.tensor()->dtype() == b.tensor()->dtype()) {
    return execute_on(definition, *a.tensor(), *b.tensor());
  }
  const DType dtype = promote(result_type({a, b}), promotion);
  const Tensor left = promoted(a, dtype);
  return execute_on(definition, left, promoted(b, dtype));
}

}  // namespace topcell::op
