#pragma once

/// \file
/// Loops and branches that `jit` and graph text can hold. Anywhere else they are a plain `for`, `while` and `if`.

#include <topcell/functional.h>

namespace topcell {

/// What one turn of a `scan` gives, and what the whole scan does.
struct Scanned {
  Tensors carry;         ///< What the next turn starts from. Each tensor keeps its dtype and its shape.
  Tensors outputs = {};  ///< A turn's other results. The scan stacks them along a new first dimension.
};

/// One turn of a `scan`. It gets the carry, and one entry of each sequence.
using ScanFunction = std::function<Scanned(const Tensors& carry, const Tensors& entries)>;

/// For `scan`.
struct ScanOptions {
  /// Goes from the last entries to the first. The outputs stay in the order of the sequences.
  bool reverse = false;
};

/// Calls `turn` for each entry along the first dimension of the sequences, which must be equally long.
Scanned scan(const ScanFunction& turn, const Tensors& init, const Tensors& sequences, ScanOptions options = {},
             Location at = Location::here());

/// Replaces the carry by `body(carry)` for as long as `condition(carry)`, a `boolean` of one element, is true.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition, const ListFunction& body,
                   const Tensors& init, Location at = Location::here());

/// `if_true(operands)` or `if_false(operands)`, as `predicate`, a `boolean` of one element, says. Only that one runs.
Tensors cond(const Tensor& predicate, const ListFunction& if_true, const ListFunction& if_false,
             const Tensors& operands = {}, Location at = Location::here());

}  // namespace topcell
