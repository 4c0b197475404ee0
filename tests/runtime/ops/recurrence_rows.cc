#include <topcell/detail/recurrence.h>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

constexpr int64_t hidden_units = 2;

/// The reference is a cell whose input weight passes the projected input on as it is.
template <class Cell>
Row recurrence_row(const std::string& name, detail::Recurrent kind, int64_t gates, int64_t parts) {
  const int64_t rows = gates * hidden_units;
  const auto inputs = [=](Draw& d, int64_t n, int64_t m) -> Tensors {
    return {d.reals({n, m, rows}), d.reals({rows, hidden_units}), d.reals({rows}), d.reals({parts, m, hidden_units})};
  };
  const auto reference = [=](In x) -> Tensors {
    const Cell cell(rows, hidden_units, {.dtype = float64});
    const Tensors weights{eye(rows, {float64}), x[1], zeros(rows, {float64}), x[2]};
    Tensors states = x[3];
    for (const Tensor& step : unbind(x[0])) {
      const Tensors last = unbind(states[states.size() - 1]);
      if constexpr (std::same_as<Cell, nn::LSTMCell>) {
        const auto [h, c] = nn::call_with(cell, weights, step, nn::LSTMState{last[0], last[1]});
        states.push_back(stack({h, c}));
      } else {
        states.push_back(unsqueeze(nn::call_with(cell, weights, step, last[0]), 0));
      }
    }
    return stack(states);
  };
  Row row{name, inputs, [=](In x) { return detail::recurrent_states(kind, x[0], x[1], x[2], x[3]); }, reference};
  row.unrolls_recorded_gradient = true;
  return row;
}

const bool added_recurrences = add_rows({recurrence_row<nn::LSTMCell>("lstm_states", detail::Recurrent::lstm, 4, 2),
                                         recurrence_row<nn::GRUCell>("gru_states", detail::Recurrent::gru, 3, 1)});

}  // namespace
}  // namespace topcell::testing
