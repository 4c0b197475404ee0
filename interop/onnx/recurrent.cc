// LSTM and GRU, with the default activations.

#include <topcell/creation.h>
#include <topcell/detail/recurrence.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

using detail::Recurrent;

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

class RecurrentLayer {
 public:
  /// `gates` gives, for each gate in PyTorch's order, its position in ONNX's.
  RecurrentLayer(NodeReader& node, Recurrent kind, Ints gates, const std::vector<std::string>& activations)
      : kind_(kind),
        gates_(std::move(gates)),
        hidden_(node.required<int64_t>("hidden_size")),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        batch_first_(node.opset >= 14 && node.flag("layout")) {
    std::vector<std::string> usual = activations;
    if (directions() == 2) usual.insert(usual.end(), activations.begin(), activations.end());
    if (node.get("activations", usual) != usual) node.lack("other activations than the default");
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
  int state_parts() const { return kind_ == Recurrent::lstm ? 2 : 1; }
  Tensor time_first(const Tensor& x) const { return batch_first_ ? transpose(x, 0, 1) : x; }

  Tensor reordered(const Tensor& stacked) const {
    const Tensors blocks = split(stacked, std::vector(gates_.size(), hidden_));
    Tensors ordered;
    for (const int64_t gate : gates_) ordered.push_back(blocks[gate]);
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
    const Tensor projected = linear(x, factors[0], factors[1]);
    return detail::recurrent_states(kind_, projected, factors[2], factors[3], stack(start));
  }

  Recurrent kind_;
  Ints gates_;
  int64_t hidden_;
  std::string_view direction_;
  bool batch_first_;
};

}  // namespace

Operator bind_lstm(NodeReader& node) {
  node.accept_only("input_forget", 0);
  if (node.has_input(7)) node.lack("peepholes");
  return RecurrentLayer(node, Recurrent::lstm, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"});
}

Operator bind_gru(NodeReader& node) {
  node.accept_only("linear_before_reset", 1, 0);
  return RecurrentLayer(node, Recurrent::gru, {1, 0, 2}, {"Sigmoid", "Tanh"});
}

}  // namespace topcell::onnx
