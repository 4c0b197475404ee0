#pragma once

// A cell takes [batch, features], and a layer [time, batch, features]; the batch may be left out. A state that is
// left out is zeros. A cell's state is [batch, hidden], and a layer's is [layers × directions, batch, hidden].

#include <topcell/nn/linear.h>
#include <topcell/nn/stateless.h>

namespace topcell::nn {

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  /// Whether the input and the output are [batch, time, features]. The state's shape does not change.
  bool batch_first = false;
  /// Applied between layers.
  double dropout = 0;
  bool bidirectional = false;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

struct LSTMState {
  Tensor h = {};
  Tensor c = {};
};

/// The last layer's `h` at each step, with the directions side by side, and the state after the last step.
template <class State>
struct OutputAndState {
  Tensor output;
  State state;
};

/// The parameters of a cell, or of one direction of one layer, with the gates stacked in PyTorch's order.
struct Gates {
  const Tensor& weight_ih;
  const Tensor& weight_hh;
  const Tensor& bias_ih;
  const Tensor& bias_hh;
};

/// One step of a long short-term memory.
class LSTMCell : public Module, public Gates {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options = {});
  LSTMState operator()(Input input, const LSTMState& state = {}) const;
};

/// One step of a gated recurrent unit.
class GRUCell : public Module, public Gates {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options = {});
  Tensor operator()(Input input, const Tensor& h = {}) const;
};

/// What `LSTM` and `GRU` share.
class Recurrent : public Module {
 public:
  /// The parameters whose names end in `_l<layer>`, or in `_l<layer>_reverse`.
  const Gates& gates(int64_t layer = 0, bool reverse = false) const;

 protected:
  Recurrent(bool is_lstm, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);
  /// A GRU leaves `c` undefined.
  OutputAndState<LSTMState> run(Input input, const LSTMState& state) const;

 private:
  bool is_lstm_;
  bool batch_first_;
  int64_t directions_;
  std::vector<Gates> gates_;
  Dropout& dropout_;
};

struct LSTM : Recurrent {
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(true, input_size, hidden_size, options) {}
  OutputAndState<LSTMState> operator()(Input input, const LSTMState& state = {}) const { return run(input, state); }
};

struct GRU : Recurrent {
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(false, input_size, hidden_size, options) {}
  OutputAndState<Tensor> operator()(Input input, const Tensor& h = {}) const {
    const auto [output, state] = run(input, {h});
    return {output, state.h};
  }
};

}  // namespace topcell::nn
