#include <topcell/ops/arithmetic.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/sums.h>
#include <topcell/scopes.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"

namespace topcell {
namespace op {
namespace {

struct Isfinite : UnaryPredicate {
  static constexpr const char* name = "isfinite";
};
struct Isinf : UnaryPredicate {
  static constexpr const char* name = "isinf";
};
struct Isnan : UnaryPredicate {
  static constexpr const char* name = "isnan";
};
struct Signbit : UnaryPredicate {
  static constexpr const char* name = "signbit";
};

struct Bitwise : Binary {
  static constexpr bool differentiable = false;
};

struct BitwiseAnd : Bitwise {
  static constexpr const char* name = "bitwise_and";
};
struct BitwiseOr : Bitwise {
  static constexpr const char* name = "bitwise_or";
};
struct BitwiseXor : Bitwise {
  static constexpr const char* name = "bitwise_xor";
};
struct LeftShift : Bitwise {
  static constexpr const char* name = "bitwise_left_shift";
};
struct RightShift : Bitwise {
  static constexpr const char* name = "bitwise_right_shift";
};

struct BitwiseNot : Unary {
  static constexpr const char* name = "bitwise_not";
  static constexpr bool differentiable = false;
};

template <class Op>
Tensor call_logical(const char* name, const Operand& a, const Operand& b) {
  return public_op(name, a, b).run([&] {
    const Tensor left = promoted(a, boolean);
    return call(Op{}, left, promoted(b, boolean));
  });
}

bool is_all_true(const Tensor& flags) { return sum(~flags).item<int64_t>() == 0; }

}  // namespace
}  // namespace op

using namespace op;

Tensor isfinite(Input input) { return call_elementwise(detail::definition<Isfinite>, input); }
Tensor isinf(Input input) { return call_elementwise(detail::definition<Isinf>, input); }
Tensor isnan(Input input) { return call_elementwise(detail::definition<Isnan>, input); }
Tensor signbit(Input input) { return call_elementwise(detail::definition<Signbit>, input); }

Tensor bitwise_and(Operand input, Operand other) {
  return call_elementwise(detail::definition<BitwiseAnd>, input, other);
}
Tensor bitwise_or(Operand input, Operand other) {
  return call_elementwise(detail::definition<BitwiseOr>, input, other);
}
Tensor bitwise_xor(Operand input, Operand other) {
  return call_elementwise(detail::definition<BitwiseXor>, input, other);
}
Tensor bitwise_not(Input input) { return call_elementwise(detail::definition<BitwiseNot>, input); }
Tensor bitwise_left_shift(Operand input, Operand other) {
  return call_elementwise(detail::definition<LeftShift>, input, other);
}
Tensor bitwise_right_shift(Operand input, Operand other) {
  return call_elementwise(detail::definition<RightShift>, input, other);
}

Tensor logical_and(Operand input, Operand other) { return call_logical<BitwiseAnd>("logical_and", input, other); }
Tensor logical_or(Operand input, Operand other) { return call_logical<BitwiseOr>("logical_or", input, other); }
Tensor logical_xor(Operand input, Operand other) { return call_logical<BitwiseXor>("logical_xor", input, other); }

Tensor logical_not(Input input) {
  return public_op("logical_not", input).run([&] { return ~promoted(*input, boolean); });
}

Tensor masked_fill(Input input, const Tensor& mask, Operand value) {
  return public_op("masked_fill", input, mask, value).run([&] {
    require(mask.dtype() == boolean, "the mask must be bool, not {}", mask.dtype());
    require(ErrorKind::shape, !value.tensor() || value.tensor()->rank() == 0, "the value must be a number or 0-d");
    return where(mask, fitted(value, input->dtype()), *input);
  });
}

bool equal(Input input, const Tensor& other) {
  const Call scope("equal", input, other);
  const Pause pause;
  return input->shape() == other.shape() && is_all_true(*input == other);
}

Tensor isclose(Input input, const Tensor& other, AllcloseOptions options) {
  return public_op("isclose", input, other).with(options.rtol, options.atol, options.equal_nan).run([&] {
    require_same(input->dtype(), other.dtype(), "the operands");
    require(options.rtol >= 0 && options.atol >= 0, "the tolerances must not be negative");
    const DType wide = promote_types(other.dtype(), float64);
    const Tensor a = promoted(*input, wide);
    const Tensor b = promoted(other, wide);
    const Tensor distance = abs(a - b);
    const Tensor close = (a == b) | (isfinite(distance) & (distance <= options.atol + options.rtol * abs(b)));
    return options.equal_nan ? close | (isnan(a) & isnan(b)) : close;
  });
}

bool allclose(Input input, const Tensor& other, AllcloseOptions options) {
  const Call scope("allclose", input, other);
  const Pause pause;
  return is_all_true(isclose(input, other, options));
}

OpFamily logic_ops() {
  return {{unary_entry<isfinite>("isfinite"),
           unary_entry<isinf>("isinf"),
           unary_entry<isnan>("isnan"),
           unary_entry<signbit>("signbit"),
           unary_entry<bitwise_not>("bitwise_not"),
           unary_entry<logical_not>("logical_not"),
           binary_entry<bitwise_and>("bitwise_and"),
           binary_entry<bitwise_or>("bitwise_or"),
           binary_entry<bitwise_xor>("bitwise_xor"),
           binary_entry<bitwise_left_shift>("bitwise_left_shift"),
           binary_entry<bitwise_right_shift>("bitwise_right_shift"),
           binary_entry<logical_and>("logical_and"),
           binary_entry<logical_or>("logical_or"),
           binary_entry<logical_xor>("logical_xor"),
           {"isclose", "input, other, rtol, atol, equal_nan",
            [](const Arguments& a) -> Tensors {
              return isclose(a.tensor(0), a.tensor(1), {a.real(2, 1e-5), a.real(3, 1e-8), a.flag(4)});
            }},
           {"masked_fill", "input, mask, value",
            [](const Arguments& a) -> Tensors { return masked_fill(a.tensor(0), a.tensor(1), a.operand(2)); }}},
          primitives<Isfinite, Isinf, Isnan, Signbit, BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot, LeftShift,
                     RightShift>()};
}

}  // namespace topcell
