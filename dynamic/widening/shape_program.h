#pragma once

#include <optional>
#include <span>

#include "runtime/shapes/size_emitter.h"
#include "runtime/shapes/size_or_symbol.h"

namespace topcell {

/// A top cell's guard: a short program that works out every size of a step from the ones that are free, and compares.
class ShapeProgram {
 public:
  ShapeProgram() = default;
  ShapeProgram(const SizeEmitter& emitter, std::span<const op::Size> sizes);

  /// The position of the first of a step's sizes that breaks what was assumed, if any does.
  std::optional<size_t> first_breach(std::span<const int64_t> sizes) const;
  /// What a symbol is for these sizes.
  static int64_t value_of(op::Size symbol, std::span<const int64_t> sizes);
  size_t length() const { return instructions_.size(); }
  size_t bytes() const { return instructions_.capacity() * sizeof(Instruction) + expected_.capacity() * 8; }

 private:
  /// As an expression, but on registers; a leaf has its source and its bounds.
  using Instruction = SizeEmitter::Expression;

  /// Gives the position of a size that is out of its bounds.
  std::optional<size_t> run(std::span<const int64_t> sizes, std::span<int64_t> registers) const;

  std::vector<Instruction> instructions_;
  std::vector<SizeOrSymbol> expected_;  // for each size of a step; a symbol has the number of its register
};

}  // namespace topcell
