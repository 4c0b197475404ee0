// Hooks and custom gradients. The forward op only ties a closure to a value; its rule is an op that calls it.

#include <topcell/creation.h>
#include <topcell/custom_gradient.h>
#include <topcell/detail/whole_substitution.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/sums.h>

#include "runtime/dispatch/audit.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace op {
namespace {

using Change = std::function<Tensor(const Tensor&)>;

struct Backward {
  std::function<Tensors(const BackwardArguments&)> function;
  std::optional<Audit> forward;
};

template <class Closure, class... Arguments>
auto call_user(const Closure& closure, const Arguments&... arguments) {
  const Call::Suspension suspension;
  return closure(arguments...);
}

/// For a closure that reads elements itself. A substitute gets a new identity, so that no op substitutes it in turn.
Tensors as_ops_read(const Tensors& inputs) {
  Tensors read;
  for (const Tensor& input : inputs) read.push_back(&resolved(input) == &input ? input : to(input, input.dtype()));
  return read;
}

/// What each open `call_with` has put in place, from the innermost on. A closure runs after they have returned, and
/// must find its module the same.
PoolVector<std::shared_ptr<detail::StandIns>> stand_ins_for_closure() {
  PoolVector<std::shared_ptr<detail::StandIns>> all;
  for (const Substitution* scope = thread_state.substitution; scope; scope = scope->outer()) {
    if (scope->stand_ins()->is_whole) all.push_back(scope->stand_ins());
  }
  if (Tracer* tracer = thread_state.tracer) {
    tracer->require_identities();
    if (!all.empty()) tracer->require_function("makes a closure inside call_with");
  }
  return all;
}

/// What a closure gave for `input`, checked.
Tensor gradient_for(const Tensor& input, const Tensor& given, std::string_view who) {
  // The zeros are detached so that an audit does not take them for numbers that the host has computed.
  if (!given.defined()) return detach(zeros_like(input));
  const bool traced = is_placeholder(given) || is_placeholder(input);
  if (given.dtype() != input.dtype() || (!traced && !same_sizes(sizes_of(given), sizes_of(input)))) {
    fail(ErrorKind::shape, "{} gave {} as the gradient of {}", who, given, input);
  }
  return given;
}

// Seeds are cloned, since another value may have the same tensor as its gradient and a closure may write to it.
Tensor run_hook(const Tensor& closure, const Tensor& gradient) {
  const Tensor changed = call_user(carried<Change>(closure), clone(gradient));
  if (!changed.defined()) fail("a hook gave no tensor; to change nothing, return the gradient");
  return gradient_for(gradient, changed, "a hook");
}

Tensor run_recorded_hook(const Tensor& closure, const Tensor& gradient) {
  Audit audit = Audit::of_backward();
  Tensor changed;
  audit.follow([&] { changed = run_hook(closure, gradient); });
  return audit.guarded(changed, changed);
}

struct CallHook {
  static constexpr const char* name = "call_hook";
  static constexpr bool has_effect = true;

  TensorType infer(Unread /*closure*/, Shaped gradient) const { return {gradient.dtype, gradient}; }
  Tensor produce(const TensorType& /*type*/, const Tensor& closure, const Tensor& gradient) const {
    return alias(run_hook(closure, gradient));
  }
  void gradient(GradBuilder& /*g*/, const Tensor& /*dy*/, Value /*closure*/, Value /*gradient*/) const {}
};

struct Hook {
  static constexpr const char* name = "hook";
  static constexpr bool has_effect = true;
  static constexpr std::array keeps{input(0)};
  static constexpr bool varies = true;

  TensorType infer(Unread /*closure*/, Shaped x) const { return {x.dtype, x}; }
  Tensor produce(const TensorType& /*type*/, const Tensor& /*closure*/, const Tensor& x) const { return alias(x); }
  void gradient(GradBuilder& g, const Tensor& dy, Value closure, Value x) const {
    g.give(x, g.is_recorded() ? run_recorded_hook(closure, dy) : call(CallHook{}, closure, dy));
  }
  Batched batch(const Batch& b) const {
    const Change for_each = [closure = b[0], level = b.level()](const Tensor& stack) {
      const auto for_one = [&](const Tensors& gradient) {
        return may_be_differentiated() ? run_recorded_hook(closure, gradient[0]) : run_hook(closure, gradient[0]);
      };
      return call_mapped(level, for_one, stack)[0];
    };
    return call(*this, opaque(std::make_shared<Change>(for_each)), b.stacked(1));
  }
};

/// Takes the closure, the inputs, the outputs and the outputs' seeds.
struct CallBackward {
  static constexpr const char* name = "call_backward";
  static constexpr bool has_effect = true;
  int inputs = 0;

  Tensors run(std::span<const Tensor> operands) const {
    const size_t outputs = (operands.size() - 1 - inputs) / 2;
    BackwardArguments arguments{operands.subspan(1, inputs), operands.subspan(1 + inputs, outputs)};
    for (const Tensor& seed : operands.last(outputs)) arguments.seeds.push_back(clone(seed));
    const Tensors given = call_user(carried<Backward>(operands[0]).function, arguments);
    if (std::ssize(given) != inputs) fail("a custom gradient gave {} tensors for {} inputs", given.size(), inputs);
    Tensors gradients;
    for (int i = 0; i < inputs; ++i) gradients.push_back(gradient_for(operands[1 + i], given[i], "a custom gradient"));
    return gradients;
  }

  Tensors run_recorded(std::span<const Tensor> operands) const {
    const size_t outputs = (operands.size() - 1 - inputs) / 2;
    const std::optional<Audit>& forward = carried<Backward>(operands[0]).forward;
    Audit audit = Audit::of_backward(operands.subspan(1, inputs + outputs), forward ? &*forward : nullptr);
    Tensors gradients;
    audit.follow([&] { gradients = run(operands); });
    Tensors guarded;
    for (const Tensor& gradient : gradients) guarded.push_back(audit.guarded(gradient, gradient));
    return guarded;
  }

  void attributes(Fields& f) { f("inputs", inputs); }
  int result_count() const { return inputs; }
  void infer(std::span<TensorType> types, Unread /*closure*/, ShapedList rest) const {
    for (int i = 0; i < inputs; ++i) types[i] = {rest[i].dtype, rest[i]};
  }
  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, Inputs in) const {
    Tensors operands;
    for (size_t i = 0; i < in.size(); ++i) operands.push_back(in[i]);
    std::ranges::transform(run(operands), results.begin(), alias);
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// The backward closure of a custom gradient under `vmap`, for the tapes outside it. It gets stacks, and calls the
/// user's closure on one element of them.
struct MappedBackward {
  Tensor closure;
  MapLevel level;
  std::vector<bool> is_stack = {};  // for each input

  Tensors operator()(const BackwardArguments& given) const {
    const auto for_one = [&](const Tensors& elements) {
      const Tensors operands = join(closure, elements);
      const CallBackward backward{static_cast<int>(is_stack.size())};
      return may_be_differentiated() ? backward.run_recorded(operands) : backward.run(operands);
    };
    Tensors gradients;
    for (const Tensor& stack : call_mapped(level, for_one, join(given.inputs, given.outputs, given.seeds), is_stack)) {
      const detail::Internal internal;
      gradients.push_back(is_stack[gradients.size()] ? stack : to(sum(stack, 0), stack.dtype()));
    }
    return gradients;
  }
};

/// Takes the closure, the inputs and the outputs, and gives the outputs.
struct Custom {
  static constexpr const char* name = "custom_gradient";
  static constexpr bool has_effect = true;
  static constexpr bool varies = true;
  int outputs = 0;

  void attributes(Fields& f) { f("outputs", outputs); }
  int result_count() const { return outputs; }
  void infer(std::span<TensorType> types, Unread /*closure*/, ShapedList rest) const {
    const size_t first_output = rest.size() - outputs;
    for (int k = 0; k < outputs; ++k) types[k] = {rest[first_output + k].dtype, rest[first_output + k]};
  }
  void produce(std::span<Tensor> results, std::span<const TensorType> /*types*/, Inputs in) const {
    for (int k = 0; k < outputs; ++k) results[k] = alias(in[in.size() - outputs + k]);
  }
  void gradient(GradBuilder& g) const {
    const CallBackward backward{g.input_count() - 1 - outputs};
    Tensors operands;
    for (int i = 0; i <= backward.inputs; ++i) operands.push_back(g.input(i));
    for (int k = 0; k < outputs; ++k) operands.push_back(g.result(k));
    for (int k = 0; k < outputs; ++k) operands.push_back(g.seed(k));
    const Tensors gradients = g.is_recorded() ? backward.run_recorded(operands) : call(backward, operands);
    for (int i = 0; i < backward.inputs; ++i) g.give(g.input(1 + i), gradients[i]);
  }
  Batched batch(const Batch& b) const {
    const size_t first_output = b.size() - outputs;
    MappedBackward backward{b[0], b.level()};
    Tensors operands;
    for (size_t i = 1; i < b.size(); ++i) {
      if (i < first_output) backward.is_stack.push_back(b.is_mapped(i));
      operands.push_back(i < first_output ? b[i] : b.stacked(i));
    }
    return call(*this, join(opaque(std::make_shared<Backward>(Backward{backward, std::nullopt})), operands));
  }
};

/// Takes a value and its unseen sources, and gives the value.
struct Underivable {
  static constexpr const char* name = "underivable";
  static constexpr bool has_effect = true;
  static constexpr std::array keeps{nothing};
  bool captured = false;

  void attributes(Fields& f) { f("captured", captured); }
  TensorType infer(Shaped value, ShapedList /*sources*/) const { return {value.dtype, value}; }
  Tensor produce(const TensorType& /*type*/, Inputs in) const { return alias(in[0]); }
  void gradient(GradBuilder& g, const Tensor& dy) const {
    for (int i = 1; i < g.input_count(); ++i) {
      require(!g.wants(g.input(i)) || !captured,
              "the forward function of a custom gradient captures a tensor whose gradient is wanted; pass it as an "
              "input, or detach it");
      require(!g.wants(g.input(i)),
              "a hook, a custom gradient, an override or the rule of an op of your own has no derivative, since its "
              "result comes from host numbers, unrecorded ops or what a forward function left; compute it with ops "
              "from its arguments, or wrap that part in a custom gradient of its own");
    }
    g.give(g.input(0), dy);
  }
  Batched batch(const Batch& b) const { return call(*this, stacked_inputs(b, input(0))); }
};

}  // namespace

const detail::Definition& hook_definition() { return detail::definition<Hook>; }

Tensor underivable(const Tensor& value, const Tensors& sources, bool are_captured) {
  return call(Underivable{are_captured}, join(value, sources));
}

}  // namespace op

using namespace op;

Tensor hook(Input input, Change change) {
  const Call scope("hook", input);
  if (!change) fail("the function is empty");
  for (const auto& stand_ins : stand_ins_for_closure()) {
    change = [stand_ins, change = std::move(change)](const Tensor& gradient) {
      return detail::WholeSubstitution(stand_ins).call(change, gradient);
    };
  }
  return call(Hook{}, opaque(std::make_shared<Change>(std::move(change))), *input);
}

Tensors custom_gradient(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& forward,
                        std::function<Tensors(const BackwardArguments&)> backward, Location at) {
  const Call scope("custom_gradient", at, inputs);
  if (!forward || !backward) fail("a function is empty");
  for (const auto& stand_ins : stand_ins_for_closure()) {
    backward = [stand_ins, backward = std::move(backward)](const BackwardArguments& given) {
      const auto run = [&](const auto&... lists) { return backward({lists...}); };
      return detail::WholeSubstitution(stand_ins).call(run, given.inputs, given.outputs, given.seeds);
    };
  }
  Tensors read;
  for (const Tensor& input : inputs) read.push_back(resolved(input));
  Audit audit = Audit::of_forward(read);
  Tensors given;
  Tensors outputs;
  audit.follow([&] {
    const Pause pause;
    for (const Tensor& output : call_user(forward, as_ops_read(inputs))) {
      // An output may be one of the inputs; under a new identity, no gradient can bypass `backward`.
      outputs.push_back(detach(output));
      given.push_back(resolved(output));
    }
  });

  const auto closure = std::make_shared<Backward>(Backward{std::move(backward), std::nullopt});
  const Tensors results = call(Custom{static_cast<int>(outputs.size())}, join(opaque(closure), inputs, outputs));
  Tensors guarded;
  for (size_t k = 0; k < results.size(); ++k) guarded.push_back(audit.guarded(results[k], given[k]));
  // A trace's placeholders are not the tensors that the closure will be called with.
  if (!thread_state.tracer) closure->forward.emplace(std::move(audit)).release_sources();
  return guarded;
}

OpFamily closure_ops() { return {{}, primitives<Hook, CallHook, Custom, CallBackward, Underivable>()}; }

}  // namespace topcell
