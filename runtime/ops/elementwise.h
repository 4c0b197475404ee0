#pragma once

// An elementwise op has no `compute`: its kernel is the function of the same name in `kernels/layout/map.h`.

#include <topcell/op.h>

#include "runtime/modes/promotion.h"

namespace topcell::op {

struct Unary {
  static constexpr bool elementwise = true;
};

struct Binary {
  static constexpr bool elementwise = true;

  TensorType infer(Shaped a, Shaped b) const;
};

struct UnaryPredicate : Unary {
  static constexpr bool gives_boolean = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped a) const { return {boolean, a}; }
};

struct BinaryPredicate : Binary {
  static constexpr bool gives_boolean = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped a, Shaped b) const { return {boolean, Binary::infer(a, b).shape}; }
};

/// A binary op's value rule.
void zip_values(SizeVector& out, const Values& a, const Values& b, Size (*function)(Size, Size));

/// PyTorch's promotion: numbers and then 0-d tensors count only if they are of a higher kind (`NumberKind`).
DType result_type(std::initializer_list<Operand> operands);
/// The default dtype in place of one that is neither floating nor complex.
inline DType as_floating(DType dtype) { return is_differentiable(dtype) ? dtype : callers_default_dtype(); }
/// An operand as a tensor of `dtype`: the tensor itself if it has it. A number that does not fit is an error.
Tensor promoted(const Operand& operand, DType dtype);
/// The same for a tensor, but an element that does not fit is an error.
Tensor narrowed(const Tensor& tensor, DType dtype);
/// An operand beside a tensor of `dtype`, which never wraps: a tensor is `narrowed` if `dtype` is an integer.
Tensor fitted(const Operand& operand, DType dtype);

/// weight · term, of floating tensors, but 0 where the weight is 0, whatever the term is.
Tensor weigh(const Tensor& weight, const Tensor& term);
/// log(1 + eˣ), with no threshold.
Tensor log1p_exp(const Tensor& x);

/// `result_type` for an op that only chooses among its operands. If all are numbers of a jitted function, so is its
/// result.
class ResultType {
 public:
  explicit ResultType(std::initializer_list<Operand> operands);

  DType dtype() const { return dtype_; }
  /// The op returns its result through this.
  Tensor given(Tensor result) const;

 private:
  bool is_of_number_;
  DType dtype_;
};

enum class Promotion { usual, to_floating };

/// The whole public function of an elementwise primitive: its scope, the promotion and the call.
Tensor call_elementwise(const detail::Definition& definition, const Input& input,
                        Promotion promotion = Promotion::usual);
Tensor call_elementwise(const detail::Definition& definition, const Operand& a, const Operand& b,
                        Promotion promotion = Promotion::usual);
/// The same for a real function, which takes integers in the default dtype.
inline Tensor call_real(const detail::Definition& definition, const Input& input) {
  return call_elementwise(definition, input, Promotion::to_floating);
}
/// The promotion and the call alone, for a public function that has opened its own scope.
Tensor promote_and_call(const detail::Definition& definition, const Operand& a, const Operand& b,
                        Promotion promotion = Promotion::usual);

}  // namespace topcell::op
