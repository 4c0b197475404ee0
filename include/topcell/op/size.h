#pragma once

/// \file
/// The arithmetic of shape rules.

#include <topcell/op/call.h>

#include <algorithm>

namespace topcell {
class SizeEmitter;

namespace op {
class Size;
struct Condition;
}  // namespace op
}  // namespace topcell

namespace topcell::detail {

enum class SizeOp : uint8_t { constant, leaf, linear, select, add, mul, floor_div, min, max, broadcast, equal, less };

/// A binary `SizeOp` on numbers. False if it overflows or the sizes do not broadcast. Dividing by 0 gives 0.
constexpr bool evaluate(SizeOp op, int64_t a, int64_t b, int64_t& result) {
  switch (op) {
    case SizeOp::add: return !__builtin_add_overflow(a, b, &result);
    case SizeOp::mul: return !__builtin_mul_overflow(a, b, &result);
    case SizeOp::floor_div:
      if (b == 0 || b == -1) return !__builtin_mul_overflow(a, b, &result);
      result = a / b - (a % b != 0 && (a < 0) != (b < 0));
      return true;
    case SizeOp::min: result = std::min(a, b); return true;
    case SizeOp::max: result = std::max(a, b); return true;
    case SizeOp::broadcast: result = a == 1 ? b : a; return a == b || a == 1 || b == 1;
    case SizeOp::equal: result = a == b; return true;
    default: result = a < b; return true;
  }
}

op::Size choose_symbol(op::Condition condition, op::Size a, op::Size b);
void require_same_slowly(op::Size a, op::Size b, std::string_view what);

}  // namespace topcell::detail

namespace topcell::op {

/// An integer in a shape rule: a number when an op runs, and perhaps a symbol when a graph is built.
/// It has no `==` and no conversion to an integer, so a rule cannot branch on one unseen.
class Size {
 public:
  Size() = default;
  /// A constant.
  template <detail::WholeNumber T>
  constexpr Size(T number) : value_(static_cast<int64_t>(number)), emitter_(nullptr) {}

  /// \private Expression number `value` of an emitter, or with none a constant.
  Size(SizeEmitter* emitter, int64_t value) : value_(value), emitter_(emitter) {}
  /// \private
  SizeEmitter* emitter() const { return emitter_; }
  /// \private
  int64_t raw() const { return value_; }

  /// \private
  [[gnu::always_inline]] static Size combine(detail::SizeOp op, Size a, Size b) {
    int64_t result = 0;
    if (!a.emitter_ && !b.emitter_ && detail::evaluate(op, a.value_, b.value_, result)) return result;
    return emit(op, a, b);
  }
  ///@{
  /// Integer arithmetic, in which an overflow is an error.
  friend Size operator+(Size a, Size b) { return combine(detail::SizeOp::add, a, b); }
  friend Size operator*(Size a, Size b) { return combine(detail::SizeOp::mul, a, b); }
  friend Size operator-(Size a) { return a * -1; }
  friend Size operator-(Size a, Size b) { return a + -b; }
  ///@}

 private:
  static Size emit(detail::SizeOp op, Size a, Size b);

  int64_t value_;
  SizeEmitter* emitter_;
};

/// In a rule's result: a size that depends on the inputs' elements.
inline constexpr Size from_data = -1;

/// The divisor must not be 0 wherever the quotient is used.
inline Size floor_div(Size a, Size b) { return Size::combine(detail::SizeOp::floor_div, a, b); }
/// The same, rounded up.
inline Size ceil_div(Size a, Size b) { return -floor_div(-a, b); }
/// What `floor_div` leaves.
inline Size remainder_of(Size a, Size b) { return a - floor_div(a, b) * b; }
/// The smaller.
inline Size least(Size a, Size b) { return Size::combine(detail::SizeOp::min, a, b); }
/// The larger.
inline Size greatest(Size a, Size b) { return Size::combine(detail::SizeOp::max, a, b); }
/// The common size of two that are equal or of which one is 1; fails for others.
inline Size broadcast(Size a, Size b) { return Size::combine(detail::SizeOp::broadcast, a, b); }

/// A boolean symbol. `require` and `choose` are the only ways to act on one.
struct Condition {
  /// One that does not depend on sizes.
  Condition(bool known) : bit(int{known}) {}
  /// \private
  explicit Condition(Size zero_or_one) : bit(zero_or_one) {}
  ///@{
  /// Logic. Both sides are always evaluated.
  friend Condition operator!(Condition a) { return Condition(1 - a.bit); }
  friend Condition operator&&(Condition a, Condition b) { return Condition(least(a.bit, b.bit)); }
  friend Condition operator||(Condition a, Condition b) { return Condition(greatest(a.bit, b.bit)); }
  ///@}

  Size bit;  ///< \private
};

/// Whether they are equal.
inline Condition same(Size a, Size b) { return Condition(Size::combine(detail::SizeOp::equal, a, b)); }
///@{
/// Compares two sizes.
inline Condition operator<(Size a, Size b) { return Condition(Size::combine(detail::SizeOp::less, a, b)); }
inline Condition operator>(Size a, Size b) { return b < a; }
inline Condition operator<=(Size a, Size b) { return !(b < a); }
inline Condition operator>=(Size a, Size b) { return !(a < b); }
///@}

/// `condition ? a : b`
inline Size choose(Condition condition, Size a, Size b) {
  return condition.bit.emitter() ? detail::choose_symbol(condition, a, b) : condition.bit.raw() ? a : b;
}

/// Fails with `rule`, where each `{}` stands for a detail, if the condition is known to be false.
template <class... Details>
void require(Condition condition, std::string_view rule, const Details&... details) {
  if (!condition.bit.emitter() && !condition.bit.raw()) fail(rule, details...);
}
/// The same for an error of this kind.
template <class... Details>
void require(ErrorKind kind, Condition condition, std::string_view rule, const Details&... details) {
  if (!condition.bit.emitter() && !condition.bit.raw()) fail(kind, rule, details...);
}

/// Fails with "`what` must match, but are `a` and `b`". A graph may rely on the equality afterwards.
inline void require_same(Size a, Size b, std::string_view what) {
  if (a.emitter() || b.emitter() || a.raw() != b.raw()) detail::require_same_slowly(a, b, what);
}

/// A number, or a symbol's formula.
std::string to_text(Size size);

}  // namespace topcell::op
