#pragma once

#include "dynamic/widening/declaration.h"
#include "dynamic/widening/shape_program.h"
#include "dynamic/widening/width.h"
#include "grad/journal.h"

namespace topcell {

/// Declared inputs as one step met them: `specs` hold for the inputs of its marker node.
struct Declaration {
  Specs specs;
  int32_t node;
};

/// What a new top cell assumes of the sizes that no rule derives.
struct Widening {
  Width width = Width::fixed;
  /// For `unknown`: the path's sizes in the fixed top cell that was outgrown. If there was none, parameters keep their
  /// sizes, arguments keep those that `arguments` knows, and the rest are free.
  std::span<const op::Size> earlier = {};
  std::span<const Abstract> arguments = {};
  std::span<const Declaration> declarations = {};
};

/// The sizes of every value of a path, as numbers and symbols, and the guard that a step must pass.
class DynamicShape {
 public:
  DynamicShape(const Journal& journal, const Widening& widening);

  Width width() const { return width_; }
  SizeEmitter& emitter() const { return *emitter_; }
  /// Stands for `journal.sizes()`.
  std::span<const op::Size> sizes() const { return sizes_; }
  op::SizeList sizes(const Journal::Slot& slot) const { return sizes().subspan(slot.first_size, slot.info.rank); }
  const ShapeProgram& guard() const { return guard_; }
  size_t bytes() const { return emitter_->bytes() + sizes_.capacity() * sizeof(op::Size) + guard_.bytes(); }

 private:
  Width width_;
  std::unique_ptr<SizeEmitter> emitter_ = std::make_unique<SizeEmitter>();
  std::vector<op::Size> sizes_;
  ShapeProgram guard_;
};

}  // namespace topcell
