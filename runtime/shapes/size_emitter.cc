#include "runtime/shapes/size_emitter.h"

#include <fmt/format.h>

#include <numeric>

namespace topcell {
namespace {

using detail::SizeOp;
using op::Size;
using Range = SizeEmitter::Range;
__extension__ using Wide = __int128;

bool is_constant(Size size) { return !size.emitter(); }
bool is(Size size, int64_t number) { return is_constant(size) && size.raw() == number; }
bool identical(Size a, Size b) { return a.emitter() == b.emitter() && a.raw() == b.raw(); }
int64_t plus(int64_t a, int64_t b) { return (Size(a) + Size(b)).raw(); }
int64_t times(int64_t a, int64_t b) { return (Size(a) * Size(b)).raw(); }
int64_t floored(int64_t a, int64_t b) { return floor_div(Size(a), Size(b)).raw(); }

// A size that exists fits in 64 bits, so clamping a bound to them keeps it true.
int64_t clamped(Wide bound) { return static_cast<int64_t>(std::clamp<Wide>(bound, INT64_MIN, INT64_MAX)); }

Range sum_range(Range a, Range b) { return {clamped(Wide{a.min} + b.min), clamped(Wide{a.max} + b.max)}; }

Range product_range(Range a, Range b, int64_t offset = 0) {
  const auto [least, most] =
      std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return {clamped(least + offset), clamped(most + offset)};
}

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

}  // namespace

/// A product of a number and of expressions that are no products themselves.
struct SizeEmitter::Factors {
  static constexpr size_t most = 16;

  int64_t coefficient = 1;
  std::vector<int64_t> numbers;
};

/// The position in `numbers_` that holds the expression's number, or where it would go.
int32_t& SizeEmitter::bucket_of(const Expression& wanted) {
  auto hash = static_cast<uint64_t>(wanted.op);
  for (const int64_t operand : wanted.operands) hash = (hash + operand) * 0x9e3779b97f4a7c15ULL;
  for (size_t bucket = hash >> 32;; ++bucket) {
    int32_t& number = numbers_[bucket & (numbers_.size() - 1)];
    if (number == vacant || expression(number) == wanted) return number;
  }
}

int64_t SizeEmitter::enter(const Expression& expression, Range range, bool opaque) {
  if (2 * entries_.size() >= numbers_.size()) {
    numbers_.assign(std::max<size_t>(16, 4 * numbers_.size()), vacant);
    for (int32_t number = 0; number < count(); ++number) bucket_of(entries_[number].expression) = number;
  }
  int32_t& number = bucket_of(expression);
  if (number == vacant) {
    entries_.push_back({expression, range, opaque, count()});
    number = static_cast<int32_t>(count() - 1);
  }
  return number;
}

Size SizeEmitter::size_at(int64_t number) const {
  // Each search halves the chain that it follows.
  while (entries_[number].same_as != number) {
    int64_t& simpler = entries_[number].same_as;
    simpler = entries_[simpler].same_as;
    number = simpler;
  }
  const Expression& found = expression(number);
  return found.op == SizeOp::constant ? Size(found.operands[0]) : Size(const_cast<SizeEmitter*>(this), number);
}

Size SizeEmitter::find(Size size) const { return is_constant(size) ? size : size_at(size.raw()); }

bool SizeEmitter::proves_same(Size a, Size b) const { return identical(find(a), find(b)); }

Range SizeEmitter::range(Size size) const {
  size = find(size);
  return is_constant(size) ? Range{size.raw(), size.raw()} : range_of(size.raw());
}

SizeEmitter::Linear SizeEmitter::linear(Size size) const {
  size = find(size);
  if (is_constant(size)) return {0, 0, size.raw()};
  const Expression& found = expression(size.raw());
  if (found.op != SizeOp::linear) return {size, 1, 0};
  return {size_at(found.operands[0]), found.operands[1], found.operands[2]};
}

Size SizeEmitter::intern(const Expression& expression, Range range, bool opaque) {
  return range.min == range.max ? Size(range.min) : size_at(enter(expression, range, opaque));
}

int64_t SizeEmitter::number_of(Size size) {
  return is_constant(size) ? enter({SizeOp::constant, {size.raw(), 0, 0}}, range(size), false) : size.raw();
}

Size SizeEmitter::binary(SizeOp op, Size a, Size b, Range range) {
  Expression expression{op, {number_of(a), number_of(b), 0}};
  const bool commutes = op != SizeOp::floor_div && op != SizeOp::less;
  if (commutes && expression.operands[0] > expression.operands[1]) {
    std::swap(expression.operands[0], expression.operands[1]);
  }
  return intern(expression, range, is_opaque(a) || is_opaque(b));
}

Size SizeEmitter::leaf(int64_t source, const SymbolOptions& options) {
  const Size read = intern({SizeOp::leaf, {source, leaves_++, 0}}, {options.min, options.max}, false);
  if (options.divisor == 1) return read;
  // As divisor · k + remainder, everything about divisibility follows from the linear rules.
  return scaled(floor_div(read, options.divisor), options.divisor, options.remainder);
}

Size SizeEmitter::opaque(Range range) { return intern({SizeOp::leaf, {-1, opaques_++, 0}}, range, true); }

Size SizeEmitter::scaled(Size size, int64_t scale, int64_t offset) {
  const Linear inner = linear(size);
  offset = plus(times(inner.offset, scale), offset);
  scale = times(inner.scale, scale);
  if (is_constant(inner.base)) return plus(times(inner.base.raw(), scale), offset);
  if (scale == 1 && offset == 0) return inner.base;
  return intern({SizeOp::linear, {inner.base.raw(), scale, offset}},
                product_range(range(inner.base), {scale, scale}, offset), is_opaque(inner.base));
}

Size SizeEmitter::add(Size a, Size b) {
  if (is_constant(a)) return scaled(b, 1, a.raw());
  if (is_constant(b)) return scaled(a, 1, b.raw());
  const Linear x = linear(a);
  const Linear y = linear(b);
  const int64_t offset = plus(x.offset, y.offset);
  if (identical(x.base, y.base)) return scaled(x.base, plus(x.scale, y.scale), offset);
  const int64_t common = std::gcd(x.scale, y.scale);
  const Size left = scaled(x.base, x.scale / common, 0);
  const Size right = scaled(y.base, y.scale / common, 0);
  // (p + q) - q = p
  for (const auto& [sum, other] : {std::pair(left, right), std::pair(right, left)}) {
    if (is_constant(sum) || expression(sum.raw()).op != SizeOp::add) continue;
    const auto terms = expression(sum.raw()).operands;
    const Size cancelled = scaled(other, -1, 0);
    if (identical(size_at(terms[0]), cancelled)) return scaled(size_at(terms[1]), common, offset);
    if (identical(size_at(terms[1]), cancelled)) return scaled(size_at(terms[0]), common, offset);
  }
  return scaled(binary(SizeOp::add, left, right, sum_range(range(left), range(right))), common, offset);
}

void SizeEmitter::collect(Size size, Factors& factors) const {
  if (is_constant(size)) {
    factors.coefficient = times(factors.coefficient, size.raw());
    return;
  }
  const auto& [op, operands] = expression(size.raw());
  if (op == SizeOp::linear && operands[2] == 0) {
    collect(operands[1], factors);
    collect(Size(size.emitter(), operands[0]), factors);
  } else if (op == SizeOp::mul && factors.numbers.size() < Factors::most) {
    collect(Size(size.emitter(), operands[0]), factors);
    collect(Size(size.emitter(), operands[1]), factors);
  } else if (const Size found = find(size); is_constant(found)) {
    collect(found, factors);
  } else {
    factors.numbers.push_back(found.raw());
  }
}

Size SizeEmitter::product(Factors& factors) {
  std::ranges::sort(factors.numbers);
  Size product = 1;
  for (const int64_t number : factors.numbers) {
    const Size factor = size_at(number);
    product =
        is(product, 1) ? factor : binary(SizeOp::mul, product, factor, product_range(range(product), range(factor)));
  }
  return scaled(product, factors.coefficient, 0);
}

Size SizeEmitter::multiply(Size a, Size b) {
  if (is_constant(a)) return scaled(b, a.raw(), 0);
  if (is_constant(b)) return scaled(a, b.raw(), 0);
  Factors factors;
  collect(a, factors);
  collect(b, factors);
  return product(factors);
}

Size SizeEmitter::divide(Size a, Size b) {
  if (is(b, 0)) return 0;
  const Linear x = linear(a);
  if (is_constant(b) && (b.raw() == -1 || x.scale % b.raw() == 0)) {
    return scaled(x.base, floored(x.scale, b.raw()), floored(x.offset, b.raw()));
  }
  const Range top = range(a);
  if (is_constant(b) && b.raw() > 0) {
    return binary(SizeOp::floor_div, a, b, {floored(top.min, b.raw()), floored(top.max, b.raw())});
  }
  Factors above;
  Factors below;
  collect(a, above);
  collect(b, below);
  const bool cancels = std::ranges::all_of(below.numbers, [&](int64_t number) {
    const auto match = std::ranges::find(above.numbers, number);
    if (match == above.numbers.end()) return false;
    above.numbers.erase(match);
    return true;
  });
  if (cancels && !below.numbers.empty()) return floor_div(product(above), below.coefficient);
  return binary(SizeOp::floor_div, a, b, top.min >= 0 && range(b).min >= 0 ? Range{0, top.max} : Range{});
}

bool SizeEmitter::absorbs(Size whole, Size part, int depth) const {
  if (identical(whole, part)) return true;
  if (depth == 0 || is_constant(whole) || expression(whole.raw()).op != SizeOp::broadcast) return false;
  const auto operands = expression(whole.raw()).operands;
  return absorbs(size_at(operands[0]), part, depth - 1) || absorbs(size_at(operands[1]), part, depth - 1);
}

Size SizeEmitter::broadcast(Size a, Size b) {
  constexpr int search_depth = 6;
  const auto never_one = [&](Size size) { return !may_equal(size, 1); };
  if (is(b, 1) || absorbs(a, b, search_depth)) return a;
  if (is(a, 1) || absorbs(b, a, search_depth)) return b;
  if (never_one(a) && never_one(b)) detail::require_same_slowly(a, b, "sizes that are not 1");
  if (never_one(a)) return find(a);
  if (never_one(b)) return find(b);
  return binary(SizeOp::broadcast, a, b, hull(range(a), range(b)));
}

Range SizeEmitter::difference(Size a, Size b) const {
  const Linear x = linear(a);
  const Linear y = linear(b);
  int64_t scale = 0;
  int64_t offset = 0;
  if (identical(x.base, y.base) && !__builtin_sub_overflow(x.scale, y.scale, &scale) &&
      !__builtin_sub_overflow(x.offset, y.offset, &offset)) {
    return product_range(range(x.base), {scale, scale}, offset);
  }
  return {clamped(Wide{range(a).min} - range(b).max), clamped(Wide{range(a).max} - range(b).min)};
}

bool SizeEmitter::may_equal(Size a, Size b) const {
  const Range gap = difference(a, b);
  const Linear x = linear(a);
  const Linear y = linear(b);
  const int64_t divisor = std::gcd(x.scale, y.scale);
  return gap.min <= 0 && gap.max >= 0 && (divisor <= 1 || (Wide{x.offset} - y.offset) % divisor == 0);
}

Size SizeEmitter::emit(SizeOp op, Size a, Size b) {
  a = find(a);
  b = find(b);
  if (is_constant(a) && is_constant(b)) return Size::combine(op, a, b);
  switch (op) {
    case SizeOp::add: return add(a, b);
    case SizeOp::mul: return multiply(a, b);
    case SizeOp::floor_div: return divide(a, b);
    case SizeOp::broadcast: return broadcast(a, b);
    default: break;
  }
  const Range x = range(a);
  const Range y = range(b);
  const Range gap = difference(a, b);
  // A comparison is 0 or 1. Its range is {whether it must hold, whether it may hold}.
  if (op == SizeOp::less) return binary(op, a, b, {gap.max < 0, gap.min < 0});
  if (op == SizeOp::equal) return binary(op, a, b, {gap.min == 0 && gap.max == 0, may_equal(a, b)});
  const bool least = op == SizeOp::min;
  if (gap.max <= 0 || gap.min >= 0) return (gap.max <= 0) == least ? a : b;
  return binary(op, a, b,
                least ? Range{std::min(x.min, y.min), std::min(x.max, y.max)}
                      : Range{std::max(x.min, y.min), std::max(x.max, y.max)});
}

Size SizeEmitter::select(Size condition, Size a, Size b) {
  condition = find(condition);
  a = find(a);
  b = find(b);
  if (is_constant(condition)) return condition.raw() ? a : b;
  if (identical(a, b)) return a;
  return intern({SizeOp::select, {condition.raw(), number_of(a), number_of(b)}}, hull(range(a), range(b)),
                is_opaque(condition) || is_opaque(a) || is_opaque(b));
}

void SizeEmitter::assume_same(Size a, Size b) {
  a = find(a);
  b = find(b);
  const auto complexity = [&](Size size) { return std::tuple(!is_constant(size), is_opaque(size), size.raw()); };
  if (complexity(b) < complexity(a)) std::swap(a, b);
  if (is_constant(b)) return;
  const int64_t simpler = number_of(a);
  entries_[b.raw()].same_as = simpler;
}

std::string SizeEmitter::text(Size size, int depth) const {
  size = find(size);
  if (is_constant(size)) return fmt::to_string(size.raw());
  const auto [op, operands] = expression(size.raw());
  if (op == SizeOp::leaf) return fmt::format("{}{}", operands[0] < 0 ? 'v' : 's', operands[1]);
  if (depth == 0) return "...";
  const auto part = [&, operands = operands](int i) { return text(size_at(operands[i]), depth - 1); };
  if (op == SizeOp::select) return fmt::format("({} ? {} : {})", part(0), part(1), part(2));
  if (op == SizeOp::linear) {
    const std::string scaled = operands[1] == 1 ? part(0) : fmt::format("{}*{}", operands[1], part(0));
    return operands[2] == 0 ? scaled : fmt::format("({}{:+})", scaled, operands[2]);
  }
  constexpr std::array forms{"({}+{})",           "{}*{}",      "({}/{})",  "min({}, {})", "max({}, {})",
                             "broadcast({}, {})", "({} == {})", "({} < {})"};
  return fmt::format(fmt::runtime(forms[static_cast<int>(op) - static_cast<int>(SizeOp::add)]), part(0), part(1));
}

namespace op {

Size Size::emit(SizeOp op, Size a, Size b) {
  if (SizeEmitter* emitter = a.emitter_ ? a.emitter_ : b.emitter_) return emitter->emit(op, a, b);
  if (op == SizeOp::broadcast)
    fail(ErrorKind::shape, "sizes {} and {} do not broadcast: they must match, or one must be 1", a, b);
  fail("sizes overflow");
}

std::string to_text(Size size) { return size.emitter() ? size.emitter()->text(size) : fmt::to_string(size.raw()); }

}  // namespace op

Size detail::choose_symbol(op::Condition condition, Size a, Size b) {
  return condition.bit.emitter()->select(condition.bit, a, b);
}

void detail::require_same_slowly(Size a, Size b, std::string_view what) {
  SizeEmitter* emitter = a.emitter() ? a.emitter() : b.emitter();
  op::require(ErrorKind::shape, same(a, b), "{} must match, but are {} and {}", what, a, b);
  if (emitter && emitter->learns) emitter->assume_same(a, b);
}

}  // namespace topcell
