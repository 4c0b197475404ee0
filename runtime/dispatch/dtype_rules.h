#pragma once

// Note [Narrow dtypes]
// No kernel is built for `float16`, `bfloat16`, `int8` or `int16`, but for those that only move elements, and products.
// Any other op converts such inputs to the dtype that they are computed as, and its results back. The conversions are
// ordinary ops, so tapes, graphs and gradient rules need know nothing of this. It happens at two depths:
//
//   - A public op on halves is called again, through the table of ops, on `float32`. So however many primitives it is
//     composed of, its result is rounded once, and so are its gradients.
//   - A primitive that still meets a narrow dtype is run on converted inputs. That serves the integers, which wrap the
//     same at any depth, the primitives that gradient rules call, and the ops of a user's own.
//
// Complex inputs are refused at the same two depths, unless the op is known to be right for them.

#include <topcell/detail/definition.h>

#include "runtime/dispatch/op_table.h"

namespace topcell {

/// Some dtypes, with a bit for each.
using DTypeSet = unsigned;

template <class... DTypes>
constexpr DTypeSet dtype_set(DTypes... dtypes) {
  return ((1U << static_cast<int>(dtypes)) | ...);
}

inline constexpr DTypeSet half_dtypes = dtype_set(float16, bfloat16);
inline constexpr DTypeSet complex_dtypes = dtype_set(complex64, complex128);
inline constexpr DTypeSet narrow_dtypes = half_dtypes | dtype_set(int8, int16);

inline DTypeSet dtypes_in(const Tensor& tensor) { return tensor.defined() ? dtype_set(tensor.dtype()) : 0; }

inline DTypeSet dtypes_in(op::Inputs inputs) {
  DTypeSet all = 0;
  for (size_t i = 0; i < inputs.size(); ++i) all |= dtypes_in(inputs[i]);
  return all;
}

/// Those of the tensors in an argument of a public op.
template <class T>
DTypeSet dtypes_in(const T& argument) {
  DTypeSet all = 0;
  if constexpr (std::same_as<T, Input>) {
    all = dtypes_in(*argument);
  } else if constexpr (std::same_as<T, Operand>) {
    if (argument.tensor()) all = dtypes_in(*argument.tensor());
  } else if constexpr (std::same_as<T, std::optional<Operand>>) {
    if (argument) all = dtypes_in(*argument);
  } else if constexpr (std::same_as<T, Tensors>) {
    for (const Tensor& tensor : argument) all |= dtypes_in(tensor);
  }
  return all;
}

/// Whether the public op of this name goes through `call_widened`. Fails for a complex dtype that it does not take.
bool must_widen(std::string_view op, DTypeSet given);
/// Calls `op` with `float32` in place of each half, and rounds the results.
Tensors call_widened(const OpEntry& op, std::span<Argument> arguments, const Unlisted& unlisted);

/// Whether a primitive goes through `execute_widened`. Fails for a complex dtype that it does not take.
bool must_widen(const detail::Definition& primitive, DTypeSet given);
/// Executes `op` on its inputs as they are computed. A result goes back to the dtype of the first input that is
/// computed as the result's.
void execute_widened(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results);

}  // namespace topcell
