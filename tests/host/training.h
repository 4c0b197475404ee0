#pragma once

#include "tests/support/tensors.h"

namespace topcell::testing {

/// The weights of a small net after a few steps, through a rebuild. `model` picks its width and its activation. Its
/// products are large enough for several threads.
inline Tensor trained_weights(int model, int64_t width = 160) {
  width += 16 * model;
  Draw draw(model + 1);
  const Tensor first = parameter(draw.reals({width, width}, -0.1, 0.1, float32));
  const Tensor second = parameter(draw.reals({width, 4}, -0.1, 0.1, float32));
  optim::Adam adam({first, second}, {.lr = 1e-2});
  const Cell cell;
  for (const int64_t rows : {width, width, width - 3, width + 5}) {
    const Tensor x = draw.reals({rows, width}, -1, 1, float32);
    Tape tape(cell, x);
    const Tensor hidden = model % 2 ? relu(matmul(x, first)) : tanh(matmul(x, first));
    adam.step(tape.gradient(mean(square(matmul(hidden, second) - 1)), {first, second}));
  }
  return clone(first);
}

}  // namespace topcell::testing
