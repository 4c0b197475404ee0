#pragma once

/// \file
/// Recurrent layers.
/// A cell takes [batch, features], and a layer [time, batch, features]; the batch may be left out. A state that is
/// left out is zeros. A cell's state is [batch, hidden], and a layer's is [layers × directions, batch, hidden].

#include <topcell/nn/linear.h>
#include <topcell/nn/stateless.h>

namespace topcell::nn {

/// For `LSTM` and `GRU`.
struct RecurrentOptions {
  /// Each takes the output of the one before.
  int64_t num_layers = 1;
  /// Whether there are biases.
  bool bias = true;
  /// Whether the input and the output are [batch, time, features]. The state's shape does not change.
  bool batch_first = false;
  /// Applied between layers.
  double dropout = 0;
  /// Whether each layer also runs backwards in time.
  bool bidirectional = false;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// If left out: the thread's default generator.
  std::optional<Generator> generator = {};
};

/// What an LSTM carries from step to step.
struct LSTMState {
  Tensor h = {};  ///< The hidden state, which is the output.
  Tensor c = {};  ///< The cell state.
};

/// The last layer's `h` at each step, with the directions side by side, and the state after the last step.
template <class State>
struct OutputAndState {
  Tensor output;  ///< [time, batch, directions × hidden], unless `batch_first`.
  State state;    ///< To give to the next call.
};

/// The parameters of a cell, or of one direction of one layer, with the gates stacked in PyTorch's order.
struct Gates {
  const Tensor& weight_ih;  ///< [gates × hidden, input]
  const Tensor& weight_hh;  ///< [gates × hidden, hidden]
  const Tensor& bias_ih;    ///< [gates × hidden]
  const Tensor& bias_hh;    ///< [gates × hidden]
};

/// One step of a long short-term memory.
class LSTMCell : public Module, public Gates {
 public:
  /// Draws its parameters as PyTorch does.
  LSTMCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options = {});
  /// The next state.
  LSTMState operator()(Input input, const LSTMState& state = {}) const;
};

/// One step of a gated recurrent unit.
class GRUCell : public Module, public Gates {
 public:
  /// Draws its parameters as PyTorch does.
  GRUCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options = {});
  /// The next state.
  Tensor operator()(Input input, const Tensor& h = {}) const;
};

/// What `LSTM` and `GRU` share.
class Recurrent : public Module {
 public:
  /// The parameters whose names end in `_l<layer>`, or in `_l<layer>_reverse`.
  const Gates& gates(int64_t layer = 0, bool reverse = false) const;

 protected:
  /// \private
  Recurrent(bool is_lstm, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);
  /// \private A GRU leaves `c` undefined.
  OutputAndState<LSTMState> run(Input input, const LSTMState& state) const;

 private:
  bool is_lstm_;
  bool batch_first_;
  int64_t directions_;
  std::vector<Gates> gates_;
  Dropout& dropout_;
};

/// Layers of long short-term memory.
struct LSTM : Recurrent {
  /// Draws its parameters as PyTorch does.
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(true, input_size, hidden_size, options) {}
  /// Runs over a whole sequence, from `state`.
  OutputAndState<LSTMState> operator()(Input input, const LSTMState& state = {}) const { return run(input, state); }
};

/// Layers of gated recurrent units.
struct GRU : Recurrent {
  /// Draws its parameters as PyTorch does.
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(false, input_size, hidden_size, options) {}
  /// Runs over a whole sequence, from `h`.
  OutputAndState<Tensor> operator()(Input input, const Tensor& h = {}) const {
    const auto [output, state] = run(input, {h});
    return {output, state.h};
  }
};

}  // namespace topcell::nn
