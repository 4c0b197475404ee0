// Recurrent layers. Those that PyTorch has too are one op for all steps, and the host steps through the others.

#include <topcell/creation.h>
#include <topcell/detail/recurrence.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// The steps of a batch of sequences, [time, batch, ...], which may end early.
class Timeline {
 public:
  /// Undefined `lengths` stand for whole sequences.
  Timeline(const Tensor& x, const Tensor& lengths) {
    if (!lengths.defined()) return;
    lengths_ = to(lengths, int64);
    const Tensor times = unsqueeze(arange(size_of(x, 0)), 1);
    const Tensor is_within = times < lengths_;
    mirrored_ = where(is_within, lengths_ - 1 - times, times);
    is_within_ = unsqueeze(is_within, 2);
  }

  /// With zeros after each sequence's end.
  Tensor trimmed(const Tensor& x) const { return lengths_.defined() ? where(is_within_, x, 0) : x; }
  /// Each sequence from its end to its start.
  Tensor reversed(const Tensor& x) const { return lengths_.defined() ? at(x, mirrored_) : flip(x, 0); }
  /// Of states that begin with the one before the first step.
  Tensor last(const Tensor& states) const {
    return select(lengths_.defined() ? at(states, unsqueeze(lengths_, 0)) : states, 0, -1);
  }

 private:
  static Tensor at(const Tensor& x, const Tensor& times) {
    const Tensor width = size_of(x, 2);
    return gather(x, 0, expand(unsqueeze(times, 2), {-1, -1, width}));
  }

  Tensor lengths_, mirrored_, is_within_;
};

/// What sets a plain layer, a GRU and an LSTM apart.
struct CellKind {
  /// For each gate in PyTorch's order, its position in ONNX's.
  Ints gates;
  std::vector<std::string> activations;

  bool is_gru() const { return gates.size() == 3; }
  bool is_lstm() const { return gates.size() == 4; }
};

using GateFunction = std::function<Tensor(const Tensor&)>;

/// Each takes the next of the numbers that it needs from the node's two lists.
std::vector<GateFunction> gate_functions(NodeReader& node, const std::vector<std::string>& names) {
  const std::vector<double> lists[] = {node.get("activation_alpha", std::vector<double>()),
                                       node.get("activation_beta", std::vector<double>())};
  size_t taken[2] = {};
  std::vector<GateFunction> functions;
  for (const std::string& name : names) {
    const Activation* activation = find_activation(name);
    if (!activation) {
      node.lack("activation " + name);
      continue;
    }
    const auto next = [&](int i) {
      const Activation::Number& number = activation->numbers[i];
      return number.name && taken[i] < lists[i].size() ? lists[i][taken[i]++] : number.fallback;
    };
    functions.emplace_back(
        [activation, a = next(0), b = next(1)](const Tensor& x) { return activation->apply(x, a, b); });
  }
  return functions;
}

class RecurrentLayer {
 public:
  RecurrentLayer(NodeReader& node, CellKind kind, Tensor (*rounded)(const Tensor&) = nullptr)
      : kind_(std::move(kind)),
        hidden_(node.required<int64_t>("hidden_size")),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        batch_first_(node.opset >= 14 && node.flag("layout")),
        couples_gates_(kind_.is_lstm() && node.flag("input_forget")),
        resets_first_(kind_.is_gru() && !node.flag("linear_before_reset")),
        clip_(node.real("clip", 0)),
        rounded_(rounded) {
    std::vector<std::string> usual = kind_.activations;
    if (directions() == 2) usual.insert(usual.end(), kind_.activations.begin(), kind_.activations.end());
    const std::vector<std::string> names = node.get("activations", usual);
    op::require(names.size() >= usual.size(), "needs {} activations", usual.size());
    functions_ = gate_functions(node, names);
    is_fused_ = kind_.gates.size() > 1 && names == usual && !couples_gates_ && !resets_first_ && clip_ <= 0 &&
                !rounded_ && !node.has_input(7);
  }

  Tensors operator()(const Operands& in) const {
    for (const size_t i : {0, 1, 2}) op::require(in[i].rank() == 3, "{} needs 3 dimensions", in[i]);
    op::require_same(size_at(in[2], 0), directions(), "the directions and their weights");
    op::require_same(size_at(in[2], 2), hidden_, "hidden_size and the weights");
    const Timeline timeline(time_first(in[0]), in[4]);
    const Tensor x = timeline.trimmed(time_first(in[0]));
    std::vector<Tensors> outputs(1 + state_parts());
    for (int direction = 0; direction < directions(); ++direction) {
      const bool backwards = direction == 1 || direction_ == "reverse";
      const Tensors parts = unbind(states(in, backwards ? timeline.reversed(x) : x, direction), 1);
      const Tensor y = timeline.trimmed(slice(parts[0], 0, 1));
      outputs[0].push_back(backwards ? timeline.reversed(y) : y);
      for (size_t part = 0; part < parts.size(); ++part) outputs[1 + part].push_back(timeline.last(parts[part]));
    }
    const Tensor y = stack(outputs[0], 1);
    Tensors results = batch_first_ ? permute(y, {2, 0, 1, 3}) : y;
    for (size_t k = 1; k < outputs.size(); ++k) results.push_back(stack(outputs[k], int{batch_first_}));
    return results;
  }

 private:
  int directions() const { return direction_ == "bidirectional" ? 2 : 1; }
  int state_parts() const { return kind_.is_lstm() ? 2 : 1; }
  Tensor time_first(const Tensor& x) const { return batch_first_ ? transpose(x, 0, 1) : x; }

  Tensor reordered(const Tensor& stacked) const {
    const Tensors blocks = split(stacked, std::vector(kind_.gates.size(), hidden_));
    Tensors ordered;
    for (const int64_t gate : kind_.gates) ordered.push_back(blocks[gate]);
    return cat(ordered);
  }

  Tensor states(const Operands& in, const Tensor& x, int direction) const {
    const Tensor rows = size_of(in[2], 1);
    const Tensors biases = split(in.has(3) ? select(in[3], 0, direction) : zeros(rows * 2, {x.dtype()}), {rows, rows});
    Tensors start;
    for (int input = 5; input < 5 + state_parts(); ++input) {
      start.push_back(in.has(input) ? select(in[input], int{batch_first_}, direction)
                                    : zeros({size_of(x, 1), hidden_}, {x.dtype()}));
    }
    const Tensors factors{reordered(select(in[1], 0, direction)), reordered(biases[0]),
                          reordered(select(in[2], 0, direction)), reordered(biases[1])};
    const Tensor projected = product(x, factors[0], factors[1]);
    if (is_fused_) {
      const detail::Recurrent kind = kind_.is_lstm() ? detail::Recurrent::lstm : detail::Recurrent::gru;
      return detail::recurrent_states(kind, projected, factors[2], factors[3], stack(start));
    }
    const Step step{*this, &functions_[direction * kind_.activations.size()], factors[2], factors[3],
                    in.has(7) ? split(select(in[7], 0, direction), {hidden_, hidden_, hidden_}) : Tensors()};
    Tensors all = stack(start), state = start;
    for (const Tensor& from_input : unbind(projected)) all.push_back(stack(state = step(from_input, state)));
    return stack(all);
  }

  Tensor product(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    return linear(rounded_ ? rounded_(x) : x, weight, bias);
  }

  /// From one state to the next, in one direction. The gates are in PyTorch's order.
  struct Step {
    Tensors operator()(const Tensor& from_input, const Tensors& state) const {
      const Tensor from_state = layer.product(state[0], weight, bias);
      if (layer.kind_.is_lstm()) return lstm(chunk(from_input + from_state, 4, -1), state[1]);
      if (layer.kind_.is_gru()) return gru(chunk(from_input, 3, -1), chunk(from_state, 3, -1), state[0]);
      return gate(0, from_input + from_state);
    }

    Tensor gate(int function, const Tensor& x) const {
      return functions[function](layer.clip_ > 0 ? clamp(x, -layer.clip_, layer.clip_) : x);
    }

    Tensors lstm(const Tensors& gates, const Tensor& c) const {
      const auto peeping = [&](int i, int peephole, const Tensor& seen) {
        return gate(0, peepholes.empty() ? gates[i] : gates[i] + peepholes[peephole] * seen);
      };
      const Tensor input = peeping(0, 0, c);
      const Tensor kept = c * (layer.couples_gates_ ? 1 - input : peeping(1, 2, c));
      const Tensor next = kept + input * gate(1, gates[2]);
      const Tensor output = peeping(3, 1, next);
      return {output * functions[2](next), next};
    }

    Tensor gru(const Tensors& x, const Tensors& u, const Tensor& h) const {
      const Tensor reset = gate(0, x[0] + u[0]), update = gate(0, x[1] + u[1]);
      const Tensor last_weight = slice(weight, 0, 2 * layer.hidden_), last_bias = slice(bias, 0, 2 * layer.hidden_);
      const Tensor fresh =
          gate(1, x[2] + (layer.resets_first_ ? linear(reset * h, last_weight, last_bias) : reset * u[2]));
      return fresh + update * (h - fresh);
    }

    const RecurrentLayer& layer;
    const GateFunction* functions;
    Tensor weight, bias;
    Tensors peepholes;
  };

  CellKind kind_;
  int64_t hidden_;
  std::string_view direction_;
  bool batch_first_, couples_gates_, resets_first_, is_fused_;
  double clip_;
  Tensor (*rounded_)(const Tensor&);
  std::vector<GateFunction> functions_;
};

}  // namespace

Operator bind_rnn(NodeReader& node) { return RecurrentLayer(node, {0, {"Tanh"}}); }

Operator bind_gru(NodeReader& node) { return RecurrentLayer(node, {{1, 0, 2}, {"Sigmoid", "Tanh"}}); }

Operator bind_lstm(NodeReader& node, Tensor (*rounded)(const Tensor&)) {
  return RecurrentLayer(node, {{0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}}, rounded);
}

}  // namespace topcell::onnx
