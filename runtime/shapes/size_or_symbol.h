#pragma once

#include <topcell/detail/pool.h>
#include <topcell/op/size.h>

#include <algorithm>
#include <map>

namespace topcell {

/// A size as graphs and guards keep it once their `SizeEmitter` is gone: a number, or else a numbered symbol.
class SizeOrSymbol {
 public:
  static SizeOrSymbol of_size(int64_t size) { return SizeOrSymbol(size); }
  static SizeOrSymbol of_symbol(int64_t number) { return SizeOrSymbol(-1 - number); }

  bool is_symbol() const { return code_ < 0; }
  /// The number, of one that is no symbol.
  int64_t size() const { return code_; }
  /// Which symbol it is, counted from 0.
  int64_t symbol() const { return -1 - code_; }

  auto operator<=>(const SizeOrSymbol&) const = default;

 private:
  explicit SizeOrSymbol(int64_t code) : code_(code) {}

  int64_t code_;  // no size is negative, so both kinds fit in one word
};

using SymbolicShape = detail::PoolVector<SizeOrSymbol>;

inline bool has_symbols(const SymbolicShape& shape) { return std::ranges::any_of(shape, &SizeOrSymbol::is_symbol); }

/// Numbers an emitter's symbols from 0, in the order in which they are met.
class SymbolNumbering {
 public:
  /// `size` is in its simplest form, as `SizeEmitter::find` gives it.
  SizeOrSymbol number(op::Size size) {
    if (!size.emitter()) return SizeOrSymbol::of_size(size.raw());
    return SizeOrSymbol::of_symbol(numbers_.try_emplace(size.raw(), std::ssize(numbers_)).first->second);
  }

 private:
  std::map<int64_t, int64_t> numbers_;
};

}  // namespace topcell
