#pragma once

#include <topcell/tensor.h>

namespace topcell::detail {

enum class Recurrent : uint8_t { lstm, gru };

/// Every state of an LSTM or a GRU, from one node whatever the length. The gates are in PyTorch's order.
/// `projected` is the input's part of them, [time, batch, gates × hidden]; `weight` and `bias` make the state's part.
/// `start` is [1, batch, hidden], or for an LSTM h and c in [2, batch, hidden]. The result stacks it and what follows.
Tensor recurrent_states(Recurrent kind, const Tensor& projected, const Tensor& weight, const Tensor& bias,
                        const Tensor& start);

}  // namespace topcell::detail
