#pragma once

#include <topcell/op/call.h>

#include <algorithm>

namespace topcell {
class SizeEmitter;
}

namespace topcell::op {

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

/// An integer in a shape rule: a number when an op runs, and perhaps a symbol when a graph is built.
/// It has no `==` and no conversion to an integer, so a rule cannot branch on one unseen.
class Size {
 public:
  Size() = default;
  template <detail::WholeNumber T>
  constexpr Size(T number) : value_(static_cast<int64_t>(number)), emitter_(nullptr) {}

  /// For the library: expression number `value` of an emitter, or with none a constant.
  Size(SizeEmitter* emitter, int64_t value) : value_(value), emitter_(emitter) {}
  SizeEmitter* emitter() const { return emitter_; }
  int64_t raw() const { return value_; }

  static Size combine(SizeOp op, Size a, Size b) {
    int64_t result = 0;
    if (!a.emitter_ && !b.emitter_ && evaluate(op, a.value_, b.value_, result)) return result;
    return emit(op, a, b);
  }
  friend Size operator+(Size a, Size b) { return combine(SizeOp::add, a, b); }
  friend Size operator*(Size a, Size b) { return combine(SizeOp::mul, a, b); }
  friend Size operator-(Size a) { return a * -1; }
  friend Size operator-(Size a, Size b) { return a + -b; }

 private:
  static Size emit(SizeOp op, Size a, Size b);

  int64_t value_;
  SizeEmitter* emitter_;
};

/// In a rule's result: a size that depends on the inputs' elements.
inline constexpr Size from_data = -1;

/// The divisor must not be 0 wherever the quotient is used.
inline Size floor_div(Size a, Size b) { return Size::combine(SizeOp::floor_div, a, b); }
inline Size ceil_div(Size a, Size b) { return -floor_div(-a, b); }
inline Size remainder_of(Size a, Size b) { return a - floor_div(a, b) * b; }
inline Size least(Size a, Size b) { return Size::combine(SizeOp::min, a, b); }
inline Size greatest(Size a, Size b) { return Size::combine(SizeOp::max, a, b); }
/// The common size of two that are equal or of which one is 1; fails for others.
inline Size broadcast(Size a, Size b) { return Size::combine(SizeOp::broadcast, a, b); }

/// A boolean symbol. `require` and `choose` are the only ways to act on one.
struct Condition {
  Condition(bool known) : bit(int{known}) {}
  explicit Condition(Size zero_or_one) : bit(zero_or_one) {}
  friend Condition operator!(Condition a) { return Condition(1 - a.bit); }
  friend Condition operator&&(Condition a, Condition b) { return Condition(least(a.bit, b.bit)); }
  friend Condition operator||(Condition a, Condition b) { return Condition(greatest(a.bit, b.bit)); }

  Size bit;
};

inline Condition same(Size a, Size b) { return Condition(Size::combine(SizeOp::equal, a, b)); }
inline Condition operator<(Size a, Size b) { return Condition(Size::combine(SizeOp::less, a, b)); }
inline Condition operator>(Size a, Size b) { return b < a; }
inline Condition operator<=(Size a, Size b) { return !(b < a); }
inline Condition operator>=(Size a, Size b) { return !(a < b); }

Size choose_symbol(Condition condition, Size a, Size b);
/// `condition ? a : b`
inline Size choose(Condition condition, Size a, Size b) {
  return condition.bit.emitter() ? choose_symbol(condition, a, b) : condition.bit.raw() ? a : b;
}

/// Fails with `rule`, where each `{}` stands for a detail, if the condition is known to be false.
template <class... Details>
void require(Condition condition, std::string_view rule, const Details&... details) {
  if (!condition.bit.emitter() && !condition.bit.raw()) fail(rule, details...);
}

void require_same_slowly(Size a, Size b, std::string_view what);
/// Fails with "`what` must match, but are `a` and `b`". A graph may rely on the equality afterwards.
inline void require_same(Size a, Size b, std::string_view what) {
  if (a.emitter() || b.emitter() || a.raw() != b.raw()) require_same_slowly(a, b, what);
}

std::string to_text(Size size);

}  // namespace topcell::op
