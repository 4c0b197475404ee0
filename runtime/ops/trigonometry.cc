#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>

#include <cfloat>
#include <cmath>

#include "runtime/dispatch/op_table.h"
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

/// Near ±1 the difference cancels, and near 0 the derivative of its factors does.
Tensor one_minus_square(const Tensor& x) { return where(abs(x) < 0.5, 1 - square(x), (1 - x) * (1 + x)); }
Tensor arcsine_slope(const Tensor& x) { return rsqrt(one_minus_square(x)); }

/// The point (x, y) in units of its larger coordinate, whose squares are then in range.
class ScaledPoint {
 public:
  ScaledPoint(const Operand& x, const Tensor& y, const Tensor& larger)
      : unit_(y.dtype() == float32 ? clamp(detach(larger), FLT_MIN, FLT_MAX) : clamp(detach(larger), DBL_MIN, DBL_MAX)),
        x_(div(x, unit_)),
        y_(y / unit_),
        squared_radius_(square(x_) + square(y_)) {
    // The angle is taken as flat at the origin.
    squared_radius_ = where(squared_radius_ == 0, INFINITY, squared_radius_);
  }

  /// The angle's slopes, x / (x² + y²) and -y / (x² + y²), times `dy`.
  Tensor by_y(const Tensor& dy) const { return dy * (x_ / squared_radius_) / unit_; }
  Tensor by_x(const Tensor& dy) const { return dy * (-y_ / squared_radius_) / unit_; }

 private:
  Tensor unit_;
  Tensor x_;
  Tensor y_;
  Tensor squared_radius_;
};

struct Asin : Unary {
  static constexpr const char* name = "asin";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * arcsine_slope(x)); }
};

struct Acos : Unary {
  static constexpr const char* name = "acos";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * -arcsine_slope(x)); }
};

struct Atan : Unary {
  static constexpr const char* name = "atan";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, ScaledPoint(1, x, maximum(abs(x), 1)).by_y(dy));
  }
};

struct Atan2 : Binary {
  static constexpr const char* name = "atan2";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1)};

  void gradient(GradBuilder& g, const Tensor& dy, Value y, Value x) const {
    const ScaledPoint point(x, y, maximum(abs(x), abs(y)));
    g.wrt(y, [&] { return point.by_y(dy); });
    g.wrt(x, [&] { return point.by_x(dy); });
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

struct Asinh : Unary {
  static constexpr const char* name = "asinh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / hypot(x, 1)); }
};

struct Acosh : Unary {
  static constexpr const char* name = "acosh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * rsqrt(x - 1) * rsqrt(x + 1)); }
};

struct Atanh : Unary {
  static constexpr const char* name = "atanh";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / one_minus_square(x)); }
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
Tensor asinh(Input input) { return call_real(detail::definition<Asinh>, input); }
Tensor acosh(Input input) { return call_real(detail::definition<Acosh>, input); }
Tensor atanh(Input input) { return call_real(detail::definition<Atanh>, input); }
Tensor atan2(Operand input, Operand other) {
  return call_elementwise(detail::definition<Atan2>, input, other, Promotion::to_floating);
}

OpFamily trigonometry_ops() {
  return {{unary_entry<sin>("sin"), unary_entry<cos>("cos"), unary_entry<tan>("tan"), unary_entry<asin>("asin"),
           unary_entry<acos>("acos"), unary_entry<atan>("atan"), unary_entry<sinh>("sinh"), unary_entry<cosh>("cosh"),
           unary_entry<asinh>("asinh"), unary_entry<acosh>("acosh"), unary_entry<atanh>("atanh"),
           binary_entry<atan2>("atan2")},
          primitives<Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Atan2>()};
}

}  // namespace topcell
