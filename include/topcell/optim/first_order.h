#pragma once

/// \file
/// SGD, Adam, AdamW and RMSprop.

#include <topcell/optim/optimizer.h>
#include <topcell/updates.h>

namespace topcell::optim {

/// The optimizer that applies the update of `updates.h` which takes these options.
template <class Options>
class FirstOrder final : public Optimizer {
 public:
  /// The parameters are group 0.
  explicit FirstOrder(const Tensors& parameters, const Options& options = {});
  /// Adds parameters with options of their own. What is left out takes its default, not group 0's value.
  void add_group(const Tensors& parameters, const Options& options);

 private:
  void update(const Update& update) override;

  std::vector<Options> options_;
};

extern template class FirstOrder<SGDOptions>;
extern template class FirstOrder<AdamOptions>;
extern template class FirstOrder<AdamWOptions>;
extern template class FirstOrder<RMSpropOptions>;

/// Stochastic gradient descent, with momentum if asked for.
using SGD = FirstOrder<SGDOptions>;
/// Adam, whose weight decay is added to the gradient.
using Adam = FirstOrder<AdamOptions>;
/// Adam, whose weight decay shrinks the weights.
using AdamW = FirstOrder<AdamWOptions>;
/// Divides by a running root mean square of the gradient.
using RMSprop = FirstOrder<RMSpropOptions>;

}  // namespace topcell::optim
