#include <topcell/custom_gradient.h>

#include <cstring>

#include "dynamic/functional/derivatives.h"
#include "runtime/id_map.h"
#include "runtime/override_scope.h"
#include "runtime/overrides.h"
#include "runtime/random_keys.h"

namespace topcell {
namespace {

/// Lists the tensors that a block reads and did not compute.
class OutsideReads final : public Observer {
 public:
  void note(const Tensor& tensor) {
    if (seen_.find(tensor.id()) != IdMap::absent) return;
    seen_.insert(tensor.id(), 0);
    tensors_.push_back(tensor);
    versions_.push_back(version_of(tensor));
  }

  void record(detail::Primitive /*op*/, op::Inputs inputs, std::span<const Tensor> results) override {
    for (size_t i = 0; i < inputs.size(); ++i) note(inputs[i]);
    for (const Tensor& result : results) seen_.insert(result.id(), 1);
  }
  bool computed(uint64_t id) const override { return seen_.find(id) == 1; }
  bool tracks(const Tensor& /*tensor*/) const override { return false; }

  /// Those that something else holds too. The rest, such as numbers and masks, the block makes again.
  Tensors shared() const {
    Tensors shared;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i].body().references == 1 && !is_tracked(tensors_[i])) continue;
      if (version_of(tensors_[i]) != versions_[i]) {
        op::fail("the function reads a {} and then writes it, so it cannot be repeated", tensors_[i]);
      }
      shared.push_back(tensors_[i]);
    }
    return shared;
  }

 private:
  IdMap seen_;
  PoolVector<Tensor> tensors_;
  PoolVector<uint64_t> versions_;
};

Tensors all_resolved(const Tensors& tensors) {
  Tensors all;
  for (const Tensor& tensor : tensors) all.push_back(resolved(tensor));
  return all;
}

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && same_sizes(sizes_of(a), sizes_of(b)) &&
         std::memcmp(dense(a).body().data, dense(b).body().data, a.numel() * item_size(a.dtype())) == 0;
}

/// A block, and all that it takes to run it as it first ran.
struct Recomputation {
  ListFunction function;
  Tensors inputs;
  Tensors substituted;  // by the `call_with`s around the block
  Tensors substitutes;
  std::shared_ptr<detail::OverrideLink> overrides = copy_overrides();
  RandomKeys keys = {};
  PoolVector<bool> tracked = {};  // of the outside reads

  Tensors operator()(const BackwardArguments& outside) const {
    const auto again = [&](const Tensors& variables) {
      const Substitution differentiated(outside.inputs, variables);
      const Substitution as_before(substituted, substitutes);
      const OverrideScope same_ops(overrides.get());
      const KeyScope same_draws = KeyScope::repeating(keys);
      const ScopedValue<bool> no_second_write(thread_state.skips_buffer_writes, true);
      return all_resolved(function(all_resolved(inputs)));
    };
    Linearisation at(again, outside.inputs, [&](size_t i) { return tracked[i]; });
    if (!std::ranges::equal(at.outputs(), outside.outputs, have_same_bytes)) {
      op::fail(
          "checkpoint: the function gave other values when the backward pass called it again; a variable that it "
          "captures by reference, or a module's mode, must stay as it was until then");
    }
    return at.pull_back(at.outputs(), outside.seeds, true);
  }
};

}  // namespace

Tensors checkpoint(ListFunction function, const Tensors& inputs, Location at) {
  // In a trace the memory plan decides what is kept.
  if (function && (thread_state.tracer || !is_recording())) return function(inputs);
  const op::Call call("checkpoint", at, inputs);
  if (!function) op::fail("the function is empty");
  const Tensors substituted = thread_state.substitution ? thread_state.substitution->originals() : Tensors();
  Recomputation block{std::move(function), all_resolved(inputs), substituted, all_resolved(substituted)};
  OutsideReads reads;
  Tensors outputs;
  {
    const Pause pause;
    const KeyScope draws = KeyScope::recording(block.keys);
    const op::Call::Suspension suspension;
    reads.open();
    outputs = all_resolved(block.function(block.inputs));
    reads.close();
  }
  for (const Tensor& output : outputs) reads.note(output);
  const Tensors outside = reads.shared();
  for (const Tensor& tensor : outside) block.tracked.push_back(is_tracked(tensor));
  const ScopedValue<const Substitution*> already_resolved(thread_state.substitution, nullptr);
  return custom_gradient(outside, [&](const Tensors&) { return outputs; }, std::move(block));
}

}  // namespace topcell
