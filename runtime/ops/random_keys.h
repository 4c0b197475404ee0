#pragma once

// What another family needs to draw random numbers of its own.

#include <topcell/op/shape.h>
#include <topcell/random.h>

#include <optional>

#include "kernels/families/random.h"

namespace topcell::op {

/// The next key of that generator, or of the default one.
Tensor draw_key(const std::optional<Generator>& generator);
void require_key(const Shaped& key);
/// Of a contiguous tensor.
kernels::Key key_in(const Tensor& key);
/// Gives `p`, and fails unless it is in [0, 1].
double probability(double p);
/// `dropout` by a key that was drawn before. `p` is 0-d.
Tensor dropout_by_key(const Tensor& input, const Tensor& key, const Tensor& p);

}  // namespace topcell::op
