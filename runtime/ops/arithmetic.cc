#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/logic.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace op {
namespace {

struct Add : Binary {
  static constexpr const char* name = "add";
  static constexpr std::array keeps{nothing};

  void values(SizeVector& out, Values a, Values b) const {
    zip_values(out, a, b, [](Size x, Size y) { return x + y; });
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy; });
    g.wrt(b, [&] { return dy; });
  }
};

struct Sub : Binary {
  static constexpr const char* name = "sub";
  static constexpr std::array keeps{nothing};

  void values(SizeVector& out, Values a, Values b) const {
    zip_values(out, a, b, [](Size x, Size y) { return x - y; });
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy; });
    g.wrt(b, [&] { return -dy; });
  }
};

struct Mul : Binary {
  static constexpr const char* name = "mul";
  static constexpr std::array keeps{input(1), input(0)};

  void values(SizeVector& out, Values a, Values b) const {
    zip_values(out, a, b, [](Size x, Size y) { return x * y; });
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy * conj(b); });
    g.wrt(b, [&] { return dy * conj(a); });
  }
};

struct Weigh : Binary {
  static constexpr const char* name = "weigh";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1), input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value weight, Value term) const {
    g.wrt(weight, [&] { return weigh(dy, where((weight == 0) & ~isfinite(term), 0, term)); });
    g.wrt(term, [&] { return weigh(weight, dy); });
  }
};

struct Div : Binary {
  static constexpr const char* name = "div";
  static constexpr std::array<uint16_t, 2> keeps{input(1), input(1) | result};

  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy / conj(b); });
    g.wrt(b, [&] { return -(dy * conj(g.result() / b)); });
  }
};

struct Neg : Unary {
  static constexpr const char* name = "neg";
  static constexpr std::array keeps{nothing};

  void values(SizeVector& out, Values x) const {
    zip_values(out, x, x, [](Size size, Size) { return -size; });
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, -dy); }
};

struct Eq : BinaryPredicate {
  static constexpr const char* name = "eq";
};
struct Ne : BinaryPredicate {
  static constexpr const char* name = "ne";
};
struct Lt : BinaryPredicate {
  static constexpr const char* name = "lt";
};
struct Le : BinaryPredicate {
  static constexpr const char* name = "le";
};
struct Gt : BinaryPredicate {
  static constexpr const char* name = "gt";
};
struct Ge : BinaryPredicate {
  static constexpr const char* name = "ge";
};

struct Where {
  static constexpr const char* name = "where";
  static constexpr bool elementwise = true;
  static constexpr std::array keeps{input(0)};

  TensorType infer(Shaped condition, Shaped a, Shaped b) const {
    require(condition.dtype == boolean, "the condition must be bool, not {}", condition.dtype);
    require_same(a.dtype, b.dtype, "the operands");
    return {a.dtype, broadcast(broadcast(a, b), condition)};
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value condition, Value a, Value b) const {
    g.wrt(a, [&] { return where(condition, dy, 0); });
    g.wrt(b, [&] { return where(condition, 0, dy); });
  }
};

}  // namespace

Tensor weigh(const Tensor& weight, const Tensor& term) {
  return call_elementwise(detail::definition<Weigh>, weight, term);
}

const detail::Definition& add_definition() { return detail::definition<Add>; }

}  // namespace op

using namespace op;

Tensor add(Operand input, Operand other) { return call_elementwise(detail::definition<Add>, input, other); }
Tensor sub(Operand input, Operand other) {
  return public_op("sub", input, other).run([&] {
    const auto is_bool = [](const Operand& x) {
      return (x.tensor() ? x.tensor()->dtype() : x.number().dtype()) == boolean;
    };
    if (is_bool(input) || is_bool(other)) fail(ErrorKind::dtype, "is not defined for bool; to invert a mask, use ~");
    return promote_and_call(detail::definition<Sub>, input, other);
  });
}
Tensor mul(Operand input, Operand other) { return call_elementwise(detail::definition<Mul>, input, other); }
Tensor div(Operand input, Operand other) {
  return call_elementwise(detail::definition<Div>, input, other, Promotion::to_floating);
}
Tensor neg(Input input) { return call_elementwise(detail::definition<Neg>, input); }
Tensor eq(Operand input, Operand other) { return call_elementwise(detail::definition<Eq>, input, other); }
Tensor ne(Operand input, Operand other) { return call_elementwise(detail::definition<Ne>, input, other); }
Tensor lt(Operand input, Operand other) { return call_elementwise(detail::definition<Lt>, input, other); }
Tensor le(Operand input, Operand other) { return call_elementwise(detail::definition<Le>, input, other); }
Tensor gt(Operand input, Operand other) { return call_elementwise(detail::definition<Gt>, input, other); }
Tensor ge(Operand input, Operand other) { return call_elementwise(detail::definition<Ge>, input, other); }

Tensor where(Input condition, Operand input, Operand other) {
  return public_op("where", condition, input, other).run([&] {
    // A condition that is no number makes the result a tensor. One that is no mask is refused below.
    const ResultType type({*condition, input, other});
    const Tensor chosen = fitted(input, type.dtype());
    return type.given(call(Where{}, *condition, chosen, fitted(other, type.dtype())));
  });
}

OpFamily arithmetic_ops() {
  return {{binary_entry<add>("add"),
           binary_entry<sub>("sub"),
           binary_entry<mul>("mul"),
           binary_entry<div>("div"),
           unary_entry<neg>("neg"),
           binary_entry<eq>("eq"),
           binary_entry<ne>("ne"),
           binary_entry<lt>("lt"),
           binary_entry<le>("le"),
           binary_entry<gt>("gt"),
           binary_entry<ge>("ge"),
           {"where", "condition, input, other",
            [](const Arguments& a) -> Tensors { return where(a.tensor(0), a.operand(1), a.operand(2)); }}},
          primitives<Add, Sub, Mul, Weigh, Div, Neg, Eq, Ne, Lt, Le, Gt, Ge, Where>()};
}

}  // namespace topcell
