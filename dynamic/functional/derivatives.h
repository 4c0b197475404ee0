#pragma once

#include <topcell/functional.h>
#include <topcell/tape.h>

#include "runtime/graph/tracer.h"

namespace topcell {

/// One call of a function on a tape of its own, from which any number of gradients can be taken.
/// They are recorded if a tape around it is recording.
class Linearisation {
 public:
  Linearisation(const ListFunction& function, const Tensors& inputs);

  const Tensors& outputs() const { return outputs_; }
  /// A gradient for each input, undefined where none reaches it. `seeds` is as for `Tape::gradient`.
  Tensors pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last);
  /// The same, with zeros in place of what is undefined.
  Tensors dense_pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last);

 private:
  bool differentiable_ = may_be_differentiated();
  Tape tape_;
  Tensors inputs_;
  Tensors outputs_;
};

}  // namespace topcell
