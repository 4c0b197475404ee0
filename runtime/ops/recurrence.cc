// The loop over time is inside the primitive, so that one graph serves every length.

#include <topcell/creation.h>
#include <topcell/detail/recurrence.h>
#include <topcell/ops.h>
#include <topcell/scopes.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/modes/observer.h"
#include "runtime/ops/batching.h"

namespace topcell {
namespace op {
namespace {

/// By the gates' two parts, and by the state wherever it does not pass through the weight.
struct StepGradients {
  Tensor from_input;
  Tensor from_state;
  Tensors state;
};

Tensor sigmoid_slope(const Tensor& y) { return y * (1 - y); }
Tensor tanh_slope(const Tensor& y) { return 1 - square(y); }

/// c' = f c + i g, h' = o tanh(c')
struct LstmStep {
  LstmStep(const Tensor& from_input, const Tensor& from_state, const Tensors& state) : c(state[1]) {
    const Tensors gates = chunk(from_input + from_state, 4, -1);
    i = sigmoid(gates[0]);
    f = sigmoid(gates[1]);
    g = tanh(gates[2]);
    o = sigmoid(gates[3]);
    next_c = f * c + i * g;
    squashed = tanh(next_c);
  }

  Tensors next() const { return {o * squashed, next_c}; }
  StepGradients back(const Tensors& d) const {
    const Tensor dc = d[1] + d[0] * o * tanh_slope(squashed);
    const Tensor gates = cat({dc * g * sigmoid_slope(i), dc * c * sigmoid_slope(f), dc * i * tanh_slope(g),
                              d[0] * squashed * sigmoid_slope(o)},
                             -1);
    return {gates, gates, {zeros_like(c), dc * f}};
  }

  Tensor c, i, f, g, o, next_c, squashed;
};

/// n = tanh(x_n + r h_n), h' = n + z (h - n)
struct GruStep {
  GruStep(const Tensor& from_input, const Tensor& from_state, const Tensors& state) : h(state[0]) {
    const Tensors x = chunk(from_input, 3, -1);
    const Tensors u = chunk(from_state, 3, -1);
    h_n = u[2];
    r = sigmoid(x[0] + u[0]);
    z = sigmoid(x[1] + u[1]);
    n = tanh(x[2] + r * h_n);
  }

  Tensors next() const { return n + z * (h - n); }
  StepGradients back(const Tensors& d) const {
    const Tensor dn = d[0] * (1 - z) * tanh_slope(n);
    const Tensor dr = dn * h_n * sigmoid_slope(r);
    const Tensor dz = d[0] * (h - n) * sigmoid_slope(z);
    return {cat({dr, dz, dn}, -1), cat({dr, dz, dn * r}, -1), d[0] * z};
  }

  Tensor h, h_n, r, z, n;
};

struct Unrolling {
  bool lstm = false;

  void attributes(Fields& f) { f("lstm", lstm); }

  TensorType states_type(const Shaped& x, const Shaped& weight, const Shaped& bias) const {
    require_floating(x.dtype);
    for (const Shaped& other : {weight, bias}) require_same(x.dtype, other.dtype, "the operands");
    require(x.rank() == 3 && weight.rank() == 2 && bias.rank() == 1, "needs a batch of sequences, a matrix and a bias");
    for (const Size rows : {x[2], weight[0], bias[0]}) require_same(rows, weight[1] * (lstm ? 4 : 3), "the gates");
    return {x.dtype, {x[0] + 1, lstm ? 2 : 1, x[1], weight[1]}};
  }

  Tensor states(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& start) const {
    Tensors state = unbind(start);
    Tensors all = state;
    for (const Tensor& from_input : unbind(x)) {
      const Tensor from_state = linear(state[0], weight, bias);
      state = lstm ? LstmStep(from_input, from_state, state).next() : GruStep(from_input, from_state, state).next();
      for (const Tensor& part : state) all.push_back(part);
    }
    return reshape(stack(all), {x.size(0) + 1, start.size(0), start.size(1), start.size(2)});
  }

  /// By `x`, the weight, the bias and the start. It works the gates out again from the states.
  Tensors gradients(const Tensor& dy, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    const Tensor& states) const {
    if (x.size(0) == 0) return {zeros_like(x), zeros_like(weight), zeros_like(bias), select(dy, 0, 0)};
    const Tensor h = select(slice(states, 0, 0, -1), 1, 0);
    const Tensors seeds = unbind(dy), before = unbind(states);
    const Tensors from_input = unbind(x), from_state = unbind(linear(h, weight, bias));
    std::vector<Tensor> dx(from_input.size()), du(from_input.size());
    Tensor d = seeds[dx.size()];
    for (size_t t = dx.size(); t-- > 0;) {
      const Tensors state = unbind(before[t]);
      const StepGradients step = lstm ? LstmStep(from_input[t], from_state[t], state).back(unbind(d))
                                      : GruStep(from_input[t], from_state[t], state).back(unbind(d));
      dx[t] = step.from_input;
      du[t] = step.from_state;
      const Tensor dh = step.state[0] + matmul(du[t], weight);
      d = seeds[t] + (lstm ? stack({dh, step.state[1]}) : dh);
    }
    const Tensor rows = cat(du);
    return {stack(dx), matmul(transpose(rows), flatten(h, 0, 1)), sum(rows, 0), d};
  }
};

struct RecurrentStatesGradient : Unrolling {
  static constexpr const char* name = "recurrent_states_gradient";
  static constexpr std::array keeps{nothing};

  int result_count() const { return 4; }
  void infer(std::span<TensorType> types, Shaped dy, Shaped x, Shaped weight, Shaped bias, Shaped states) const {
    for (const Shaped& given : {dy, states}) {
      require_same(given.dtype, x.dtype, "the operands");
      require_same(given, states_type(x, weight, bias).shape, "the states");
    }
    std::ranges::transform(std::array<SizeList, 4>{x, weight, bias, states.part(1, 4)}, types.begin(),
                           [&](const SizeList& shape) { return TensorType{x.dtype, shape}; });
  }
  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, const Tensor& dy, const Tensor& x,
               const Tensor& weight, const Tensor& bias, const Tensor& states) const {
    const Pause pause;  // these ops are the kernel's own
    std::ranges::copy(gradients(dy, x, weight, bias, states), results.begin());
  }
  void gradient(GradBuilder& /*g*/) const {}
};

struct RecurrentStates : Unrolling {
  static constexpr const char* name = "recurrent_states";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1) | input(2) | result};

  TensorType infer(Shaped x, Shaped weight, Shaped bias, Shaped start) const {
    TensorType type = states_type(x, weight, bias);
    require_same(start.dtype, x.dtype, "the input and the first state");
    require_same(start, type.shape.list().part(1, 4), "the first state and the others");
    return type;
  }
  Tensor produce(const TensorType& /*type*/, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const Tensor& start) const {
    const Pause pause;  // these ops are the kernel's own
    return states(x, weight, bias, start);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value weight, Value bias, Value /*start*/) const {
    const Tensors all = g.is_recorded() ? gradients(dy, x, weight, bias, g.result())
                                        : call(RecurrentStatesGradient{*this}, dy, x, weight, bias, g.result());
    for (int i = 0; i < g.input_count(); ++i) g.give(g.input(i), all[i]);
  }
  Batched batch(const Batch& b) const {
    if (!maps_only(b, input(0) | input(3))) return {};
    const Tensor x = b.stacked(0);
    const Tensor whole = call(*this, merged_into(x, 1), b[1], b[2], merged_into(b.stacked(3), 1));
    return parted(b, whole, 2, size_of(x, 2));
  }
};

}  // namespace
}  // namespace op

Tensor detail::recurrent_states(Recurrent kind, const Tensor& projected, const Tensor& weight, const Tensor& bias,
                                const Tensor& start) {
  return op::call(op::RecurrentStates{{kind == Recurrent::lstm}}, projected, weight, bias, start);
}

OpFamily recurrence_ops() { return {{}, primitives<op::RecurrentStates, op::RecurrentStatesGradient>()}; }

}  // namespace topcell
