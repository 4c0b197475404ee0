#pragma once

#include <map>

#include "dynamic/widening/declaration.h"
#include "dynamic/widening/width.h"
#include "runtime/shapes/size_emitter.h"

namespace topcell {

/// Decides, for each size that no shape rule derives, whether a new graph takes it as a number or as a symbol. Such
/// sizes are those of arguments and other outside tensors, and those that come from data. A size is named by its
/// position in one list, from which a guard will read the symbols' values.
class SizeBinder {
 public:
  /// `sizes` is the list as it is now. `earlier` is the list of the fixed graph that was outgrown, or else empty.
  SizeBinder(SizeEmitter& emitter, Width width, Extents sizes, Extents earlier)
      : emitter_(emitter), width_(width), sizes_(sizes), earlier_(earlier) {}

  /// Binds what `specs` say of the arguments. `first_positions` tells where each argument's sizes begin in the list.
  void declare(const std::vector<Spec>& specs, std::span<const size_t> first_positions);
  /// Binds a size to the number that it is now.
  void keep(size_t position) { given_.emplace(position, sizes_[position]); }

  /// What `declare` or `keep` has bound the size to, or null.
  const op::Size* given(size_t position) const;
  /// What `given` has for the size, or else a number or a symbol, as the width decides.
  op::Size bind(size_t position);

 private:
  op::Size new_symbol(size_t position, const SymbolOptions& options = {}) {
    return emitter_.leaf(static_cast<int64_t>(position), options);
  }

  SizeEmitter& emitter_;
  Width width_;
  Extents sizes_;
  Extents earlier_;
  std::map<size_t, op::Size> given_;
  std::map<std::pair<int64_t, int64_t>, op::Size> symbols_by_change_;
};

}  // namespace topcell
