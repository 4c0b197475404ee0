#pragma once

#include <topcell/functional.h>
#include <topcell/tape.h>

namespace topcell {

/// One call of a function on a tape of its own, from which any number of gradients can be taken.
/// They are recorded if a tape around it is recording.
class Linearisation {
 public:
  Linearisation(const ListFunction& function, const Tensors& inputs);

  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  const Tape& tape() const { return tape_; }
  /// A gradient for each input, with zeros where none reaches it. `seeds` is as for `Tape::gradient`.
  Tensors pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last = false);

 private:
  Tape tape_;
  Tensors inputs_;
  Tensors outputs_;
};

/// The gradient of a scalar function by each input. It refers to `function`.
ListFunction gradient_of(const ListFunction& function);

/// `jacobian` with one backward pass for each element of the outputs, which runs each rule as a training step does.
std::vector<Tensors> jacobian_row_by_row(const ListFunction& function, const Tensors& inputs);

}  // namespace topcell
