#include "dynamic/jit/graph_node.h"

#include <topcell/op.h>
#include <topcell/tape.h>

#include "runtime/graph/graph_types.h"

namespace topcell {
namespace op {
namespace {

/// The opaque result of a call.
using Residuals = Variant::Residuals;

/// Takes the variant, a call's residuals and the seeds, and gives the gradients that are reached.
struct JitBackward {
  static constexpr const char* name = "jit_backward";
  static constexpr bool has_effect = true;
  int64_t phase = 0;
  int64_t variant = 0;
  int64_t backward = 0;

  const std::vector<bool>& reached() const { return object_at<Variant::Backward>(backward).graph.reached(); }

  void attributes(Fields& f) { f("phase", phase); }
  int result_count() const { return static_cast<int>(std::ranges::count(reached(), true)); }
  void infer(std::span<TensorType> types, Unread /*variant*/, Unread /*residuals*/, ShapedList /*seeds*/) const {
    const Graph& graph = object_at<Variant>(variant).graph();
    for (size_t i = 0, k = 0; i < graph.parameters.size(); ++i) {
      if (reached()[i]) types[k++] = type_of(graph, graph.parameters[i], {});
    }
  }
  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, Inputs in) const {
    const auto& residuals = carried<Residuals>(in[1]);
    std::ranges::move(
        object_at<Variant>(variant).backward(object_at<Variant::Backward>(backward), residuals, in.from(2)),
        results.begin());
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// Takes the variant and the inputs, and gives the outputs and the residuals.
struct JitCall {
  static constexpr const char* name = "jit";
  static constexpr bool has_effect = true;
  int64_t phase = 0;
  int64_t variant = 0;

  const Graph& graph() const { return object_at<Variant>(variant).graph(); }

  void attributes(Fields& f) { f("phase", phase); }
  int result_count() const { return static_cast<int>(graph().outputs.size()) + 1; }
  void infer(std::span<TensorType> types, Unread /*variant*/, ShapedList inputs) const {
    const SizeVector symbols = symbols_of(graph(), [&](size_t i) { return inputs[i]; });
    for (size_t k = 0; k + 1 < types.size(); ++k) types[k] = type_of(graph(), graph().outputs[k], symbols);
    types.back() = {uint8, {0}};
  }
  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, Inputs in) const {
    const auto residuals = std::allocate_shared<Residuals>(detail::PoolAllocator<Residuals>());
    std::ranges::move(object_at<Variant>(variant).forward(in.from(1), *residuals), results.begin());
    results.back() = opaque(residuals);
  }
  void gradient(GradBuilder& g) const {
    if (g.is_recorded()) {
      differentiate_again(g);
    } else {
      run_gradient_graph(g);
    }
  }

  void run_gradient_graph(GradBuilder& g) const {
    const auto& callee = object_at<Variant>(variant);
    const int outputs = result_count() - 1;
    PoolVector<uint8_t> reached;
    PoolVector<uint8_t> wanted;
    for (int k = 0; k < outputs; ++k) reached.push_back(g.is_reached(k));
    for (int i = 1; i < g.input_count(); ++i) wanted.push_back(g.wants(g.input(i)));
    const JitBackward op{phase, variant, reinterpret_cast<intptr_t>(&callee.backward_for(reached, wanted))};
    Tensors operands{opaque(callee.shared_from_this()), g.result(outputs)};
    for (int k = 0; k < outputs; ++k) {
      if (reached[k]) operands.push_back(g.seed(k));
    }
    const Tensors gradients = call(op, operands);
    const Tensor* next = gradients.begin();
    for (int i = 1; i < g.input_count(); ++i) {
      if (op.reached()[i - 1]) {
        g.give(g.input(i), *next++);
      } else {
        g.leave_unreached(g.input(i));
      }
    }
  }

  /// For a gradient that is itself recorded: the function as ordinary ops, and their gradient.
  void differentiate_again(GradBuilder& g) const {
    const Unaudited is_no_users_rule;
    const int outputs = result_count() - 1;
    Tape tape;
    Tensors inputs;
    Tensors wrt;
    for (int i = 1; i < g.input_count(); ++i) {
      if (object_at<Variant>(variant).writes(i - 1) && !g.wants(g.input(i))) {
        inputs.push_back({});
        continue;
      }
      // One tensor may be two inputs, each with a gradient of its own.
      inputs.push_back(g.wants(g.input(i)) ? fresh_view(g.input(i)) : Tensor(g.input(i)));
      if (g.wants(g.input(i))) wrt.push_back(inputs[i - 1]);
    }
    tape.watch(wrt);
    const Tensors results = object_at<Variant>(variant).repeat(inputs, carried<Residuals>(g.result(outputs)));
    GradientOptions options{.differentiable = true};
    Tensors reached;
    for (int k = 0; k < outputs; ++k) {
      if (!g.is_reached(k) || !tape.tracks(results[k])) continue;
      reached.push_back(results[k]);
      options.seeds.push_back(g.seed(k));
    }
    const Gradients gradients = tape.gradient(reached, wrt, options);
    for (int i = 1, next = 0; i < g.input_count(); ++i) {
      if (!g.wants(g.input(i))) continue;
      if (gradients.reached(next)) {
        g.give(g.input(i), gradients[next]);
      } else {
        g.leave_unreached(g.input(i));
      }
      ++next;
    }
  }

  static Tensor fresh_view(const Tensor& tensor) { return tensor.to(tensor.dtype()); }
};

}  // namespace
}  // namespace op

Tensors call_variant(const std::shared_ptr<const Variant>& variant, const Tensors& inputs) {
  const op::JitCall op{variant->serial(), reinterpret_cast<intptr_t>(variant.get())};
  const Tensor carrier = opaque(variant);
  const Tensors results = op::call(op, join(carrier, inputs));
  // A cell runs the node's shape rule later, even if no gradient passes through it.
  for_recording_tapes([&](Journal& journal) {
    journal.keep(carrier);
    journal.note_bundle(results[results.size() - 1]);
  });
  return std::span(results.begin(), results.size() - 1);
}

}  // namespace topcell
