#pragma once

#include <topcell/abstract.h>
#include <topcell/op/size.h>

#include <array>
#include <vector>

namespace topcell {

/// Makes integer symbols. It folds what it can prove and shares equal expressions, so equal numbers mean equal sizes.
class SizeEmitter {
 public:
  using Size = op::Size;
  using SizeOp = detail::SizeOp;

  /// The ends of `int64_t` stand for no bound.
  struct Range {
    int64_t min = INT64_MIN;
    int64_t max = INT64_MAX;
  };

  /// The operands are earlier expressions, but for `constant` (the number), `leaf` (its source and its own number) and
  /// `linear` (an expression, a scale and an offset).
  struct Expression {
    SizeOp op;
    std::array<int64_t, 3> operands;

    bool operator==(const Expression&) const = default;
  };

  /// size = scale · base + offset, so the size is also `offset` more than a multiple of `scale`.
  struct Linear {
    Size base;
    int64_t scale;
    int64_t offset;
  };

  SizeEmitter() = default;
  SizeEmitter(const SizeEmitter&) = delete;
  SizeEmitter& operator=(const SizeEmitter&) = delete;

  /// A size that a shape program reads from entry `source` of its input.
  Size leaf(int64_t source, const SymbolOptions& options = {});
  /// An integer that no shape program can know: an operand's value, or a size that depends on data.
  Size opaque(Range range);
  Size emit(SizeOp op, Size a, Size b);
  Size select(Size condition, Size a, Size b);

  /// From now on `find` gives one answer for both.
  void assume_same(Size a, Size b);
  /// Whether a rule's `require_same` may be assumed. It may for ops that are known to have run.
  bool learns = true;

  /// The simplest size that is known to equal this one.
  Size find(Size size) const;
  bool proves_same(Size a, Size b) const;
  bool is_opaque(Size size) const { return size.emitter() && entries_[size.raw()].opaque; }
  Range range(Size size) const;
  Linear linear(Size size) const;

  int64_t count() const { return std::ssize(entries_); }
  const Expression& expression(int64_t number) const { return entries_[number].expression; }
  Range range_of(int64_t number) const { return entries_[number].range; }
  /// An expression's number, also for a constant.
  int64_t number_of(Size size);
  std::string text(Size size, int depth = 4) const;
  size_t bytes() const { return entries_.capacity() * sizeof(Entry) + numbers_.capacity() * sizeof(int32_t); }

 private:
  struct Entry {
    Expression expression;
    Range range;
    bool opaque;
    mutable int64_t same_as;
  };
  struct Factors;
  static constexpr int32_t vacant = -1;

  int32_t& bucket_of(const Expression& wanted);
  int64_t enter(const Expression& expression, Range range, bool opaque);
  Size size_at(int64_t number) const;
  Size intern(const Expression& expression, Range range, bool opaque);
  Size binary(SizeOp op, Size a, Size b, Range range);
  Size scaled(Size size, int64_t scale, int64_t offset);
  Size add(Size a, Size b);
  Size multiply(Size a, Size b);
  Size divide(Size a, Size b);
  Size broadcast(Size a, Size b);
  Range difference(Size a, Size b) const;
  bool may_equal(Size a, Size b) const;
  bool absorbs(Size whole, Size part, int depth) const;
  void collect(Size size, Factors& factors) const;
  Size product(Factors& factors);

  std::vector<Entry> entries_;
  std::vector<int32_t> numbers_;  // of the entries, by hash, with open addressing
  int64_t leaves_ = 0;
  int64_t opaques_ = 0;
};

}  // namespace topcell
