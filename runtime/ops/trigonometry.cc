#include <topcell/ops/arithmetic.h>
#include <topcell/ops/math.h>

#include "runtime/op_table.h"
#include "runtime/ops/elementwise.h"

namespace topcell {
namespace op {
namespace {

struct Sin : Unary {
  static constexpr const char* name = "sin";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * cos(x)); }
};

struct Cos : Unary {
  static constexpr const char* name = "cos";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * -sin(x)); }
};

struct Tan : Unary {
  static constexpr const char* name = "tan";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * (1 + square(g.result()))); }
};

struct Asin : Unary {
  static constexpr const char* name = "asin";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * rsqrt(1 - square(x))); }
};

struct Acos : Unary {
  static constexpr const char* name = "acos";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * -rsqrt(1 - square(x))); }
};

struct Atan : Unary {
  static constexpr const char* name = "atan";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / (1 + square(x))); }
};

struct Atan2 : Binary {
  static constexpr const char* name = "atan2";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1)};

  void gradient(GradBuilder& g, const Tensor& dy, Value y, Value x) const {
    const Tensor squared_radius = square(x) + square(y);
    const Tensor scale = dy / where(squared_radius == 0, 1, squared_radius);
    g.wrt(y, [&] { return scale * x; });
    g.wrt(x, [&] { return scale * -y; });
  }
};

struct Sinh : Unary {
  static constexpr const char* name = "sinh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * cosh(x)); }
};

struct Cosh : Unary {
  static constexpr const char* name = "cosh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * sinh(x)); }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor sin(Input input) { return call_real(detail::definition<Sin>, input); }
Tensor cos(Input input) { return call_real(detail::definition<Cos>, input); }
Tensor tan(Input input) { return call_real(detail::definition<Tan>, input); }
Tensor asin(Input input) { return call_real(detail::definition<Asin>, input); }
Tensor acos(Input input) { return call_real(detail::definition<Acos>, input); }
Tensor atan(Input input) { return call_real(detail::definition<Atan>, input); }
Tensor sinh(Input input) { return call_real(detail::definition<Sinh>, input); }
Tensor cosh(Input input) { return call_real(detail::definition<Cosh>, input); }
Tensor atan2(Operand input, Operand other) {
  return call_elementwise(detail::definition<Atan2>, input, other, Promotion::to_floating);
}

OpFamily trigonometry_ops() {
  return {{unary_entry<sin>("sin"), unary_entry<cos>("cos"), unary_entry<tan>("tan"), unary_entry<asin>("asin"),
           unary_entry<acos>("acos"), unary_entry<atan>("atan"), unary_entry<sinh>("sinh"), unary_entry<cosh>("cosh"),
           binary_entry<atan2>("atan2")},
          primitives<Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Atan2>()};
}

}  // namespace topcell
