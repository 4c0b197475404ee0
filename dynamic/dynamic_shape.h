#pragma once

#include "dynamic/declaration.h"
#include "dynamic/shape_program.h"
#include "grad/record.h"

namespace topcell {

/// How many of a path's sizes may change. Each step of widening serves all that the one before did.
enum class Width : uint8_t {
  fixed,    // none: a static top cell
  unknown,  // those that were seen to differ, with the equalities that were seen to hold
  general,  // all; only what the ops' rules prove is assumed
};

/// What to assume of the sizes that no rule derives: those of outside tensors, and those that come from operands or
/// data.
struct Widening {
  Width width = Width::fixed;
  /// For `unknown`: the path's sizes at an earlier step. With none, parameters keep their sizes, arguments keep those
  /// that `arguments` knows, and the rest are free.
  std::span<const op::Size> earlier = {};
  std::span<const Abstract> arguments = {};
  std::span<const Declaration> declarations = {};
};

/// The sizes of every value of a path, as numbers and symbols, and the guard that a step must pass.
class DynamicShape {
 public:
  DynamicShape(const Record& record, const Widening& widening);

  Width width() const { return width_; }
  SizeEmitter& emitter() const { return *emitter_; }
  /// Stands for `record.sizes()`.
  std::span<const op::Size> sizes() const { return sizes_; }
  op::SizeList sizes(const Record::Slot& slot) const { return sizes().subspan(slot.first_size, slot.info.rank); }
  const ShapeProgram& guard() const { return guard_; }
  size_t bytes() const { return emitter_->bytes() + sizes_.capacity() * sizeof(op::Size) + guard_.bytes(); }

 private:
  Width width_;
  std::unique_ptr<SizeEmitter> emitter_ = std::make_unique<SizeEmitter>();
  std::vector<op::Size> sizes_;
  ShapeProgram guard_;
};

}  // namespace topcell
