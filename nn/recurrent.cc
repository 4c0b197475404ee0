#include <topcell/creation.h>
#include <topcell/nn/recurrent.h>
#include <topcell/ops.h>

#include "nn/fresh.h"
#include "nn/limits.h"

namespace topcell::nn {
namespace {

const char* layer_name(bool is_lstm) { return is_lstm ? "LSTM" : "GRU"; }

template <class Options>
Gates add_gates(Module& module, const char* layer, const std::string& suffix, int64_t gates, int64_t input_size,
                int64_t hidden_size, const Options& options) {
  const op::Call call(layer, Location{});
  require_at_least(1, hidden_size, "hidden_size");
  const int64_t rows = checked_product(gates, hidden_size);
  const auto add = [&](const char* name, const Ints& shape, bool wanted) -> const Tensor& {
    return module.add_parameter(name + suffix, wanted ? Fresh(layer, options).uniform(shape, hidden_size) : Tensor());
  };
  return {add("weight_ih", {rows, input_size}, true), add("weight_hh", {rows, hidden_size}, true),
          add("bias_ih", rows, options.bias), add("bias_hh", rows, options.bias)};
}

int64_t hidden_size_of(const Gates& gates) { return gates.weight_hh.size(1); }

/// The input's part of the gates. An LSTM only ever adds its two biases, so both go here.
Tensor project(const Gates& gates, const Tensor& input, bool is_lstm) {
  return linear(input, gates.weight_ih,
                is_lstm && gates.bias_ih.defined() ? gates.bias_ih + gates.bias_hh : gates.bias_ih);
}

/// c' = σ(f) c + σ(i) tanh(g), h' = σ(o) tanh(c')
LSTMState lstm_step(const Gates& gates, const Tensor& projected, const LSTMState& state) {
  const int64_t n = hidden_size_of(gates);
  const Tensors ifgo = split(projected + linear(state.h, gates.weight_hh), {n, n, n, n}, -1);
  const Tensor kept = sigmoid(ifgo[1]) * state.c;
  const Tensor candidate = tanh(ifgo[2]);
  const Tensor c = kept + sigmoid(ifgo[0]) * candidate;
  const Tensor squashed = tanh(c);
  return {sigmoid(ifgo[3]) * squashed, c};
}

/// n = tanh(x_n + r h_n), h' = (1 - z) n + z h
Tensor gru_step(const Gates& gates, const Tensor& projected, const Tensor& h) {
  const int64_t n = hidden_size_of(gates);
  const Tensors from_input = split(projected, {2 * n, n}, -1);
  const Tensors from_state = split(linear(h, gates.weight_hh, gates.bias_hh), {2 * n, n}, -1);
  const Tensors rz = split(sigmoid(from_input[0] + from_state[0]), {n, n}, -1);
  const Tensor candidate = tanh(from_input[1] + rz[0] * from_state[1]);
  return candidate + rz[1] * (h - candidate);
}

/// Zeros, or `given` once it is known to have `shape`. The batch's size is not read: `reshape` checks it.
Tensor state_or_zeros(const Tensor& given, const Sizes& shape, const Gates& gates) {
  if (!given.defined()) return expand(scalar(0, {gates.weight_hh.dtype()}), shape);
  if (given.rank() != shape.tensor().size(0) || given.size(-1) != hidden_size_of(gates)) {
    op::fail("the state must have shape {}, but is {}", shape, given);
  }
  return reshape(given, shape);
}

Tensor cell_state(const Tensor& given, const Tensor& input, const Gates& gates) {
  if (input.rank() != 1 && input.rank() != 2) op::fail("the input must have rank 1 or 2");
  const int64_t hidden = hidden_size_of(gates);
  return state_or_zeros(given, input.rank() == 1 ? Sizes(hidden) : Sizes{size_of(input, 0), hidden}, gates);
}

void require_both_or_neither(const LSTMState& state) {
  if (state.h.defined() != state.c.defined()) op::fail("the state needs both h and c, or neither");
}

/// One direction of one layer. It gives `h` at each time, and leaves the last state in `state`.
Tensor scan(const Gates& gates, const Tensor& input, LSTMState& state, bool reverse) {
  const bool is_lstm = state.c.defined();
  const Tensors projected = unbind(project(gates, input, is_lstm));
  if (projected.empty()) op::fail("the sequence is empty");
  detail::PoolVector<Tensor> outputs(projected.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t t = reverse ? outputs.size() - 1 - i : i;
    state = is_lstm ? lstm_step(gates, projected[t], state) : LSTMState{gru_step(gates, projected[t], state.h)};
    outputs[t] = state.h;
  }
  return stack(Tensors(std::move(outputs)));
}

}  // namespace

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options)
    : Gates(add_gates(*this, "LSTMCell", "", 4, input_size, hidden_size, options)) {}

LSTMState LSTMCell::operator()(Input input, const LSTMState& state) const {
  const op::TransparentCall call("LSTMCell", input);
  require_both_or_neither(state);
  const LSTMState start{cell_state(state.h, input, *this), cell_state(state.c, input, *this)};
  return lstm_step(*this, project(*this, input, true), start);
}

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const LinearOptions& options)
    : Gates(add_gates(*this, "GRUCell", "", 3, input_size, hidden_size, options)) {}

Tensor GRUCell::operator()(Input input, const Tensor& h) const {
  const op::TransparentCall call("GRUCell", input);
  const Tensor start = cell_state(h, input, *this);
  return gru_step(*this, project(*this, input, false), start);
}

Recurrent::Recurrent(bool is_lstm, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : is_lstm_(is_lstm),
      batch_first_(options.batch_first),
      directions_(options.bidirectional ? 2 : 1),
      dropout_(add("dropout", Dropout(options.dropout, {options.generator}))) {
  const op::Call call(layer_name(is_lstm), Location{});
  require_at_least(1, options.num_layers, "num_layers");
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const std::string suffix = "_l" + op::to_text(layer) + (direction == 1 ? "_reverse" : "");
      gates_.push_back(add_gates(*this, layer_name(is_lstm), suffix, is_lstm ? 4 : 3,
                                 layer == 0 ? input_size : directions_ * hidden_size, hidden_size, options));
    }
  }
}

const Gates& Recurrent::gates(int64_t layer, bool reverse) const {
  const op::Call call("gates", Location{}, layer, reverse);
  if (layer < 0 || layer >= std::ssize(gates_) / directions_ || (reverse && directions_ == 1)) {
    op::fail("the {} has no such layer or direction", layer_name(is_lstm_));
  }
  return gates_[layer * directions_ + reverse];
}

OutputAndState<LSTMState> Recurrent::run(Input input, const LSTMState& state) const {
  const op::TransparentCall call(layer_name(is_lstm_), input);
  if (input->rank() != 2 && input->rank() != 3) op::fail("the input must have rank 2 or 3");
  if (is_lstm_) require_both_or_neither(state);
  const bool transposed = batch_first_ && input->rank() == 3;
  Tensor x = transposed ? transpose(input, 0, 1) : *input;

  const int64_t count = std::ssize(gates_), hidden = hidden_size_of(gates_[0]);
  const Sizes shape = x.rank() == 2 ? Sizes{count, hidden} : Sizes{count, size_of(x, 1), hidden};
  const auto starts = [&](const Tensor& given) {
    if (given.defined() && given.rank() > 0 && given.size(0) != count) {
      op::fail("the state must have shape {}, but is {}", shape, given);
    }
    return unbind(state_or_zeros(given, shape, gates_[0]));
  };
  const Tensors first_h = starts(state.h), first_c = is_lstm_ ? starts(state.c) : Tensors();

  Tensors last_h, last_c;
  for (int64_t first = 0; first < count; first += directions_) {
    if (first > 0) x = dropout_(x);
    Tensors outputs;
    for (int64_t i = first; i < first + directions_; ++i) {
      LSTMState current{first_h[i], is_lstm_ ? first_c[i] : Tensor()};
      outputs.push_back(scan(gates_[i], x, current, i != first));
      last_h.push_back(current.h);
      last_c.push_back(current.c);
    }
    x = directions_ == 1 ? outputs[0] : cat(outputs, -1);
  }
  return {transposed ? transpose(x, 0, 1) : x, {stack(last_h), is_lstm_ ? stack(last_c) : Tensor()}};
}

}  // namespace topcell::nn
