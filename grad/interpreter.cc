#include <topcell/ops/views.h>

#include <list>

#include "grad/backward_pass.h"
#include "runtime/graph/tracer.h"

namespace topcell {
namespace {

/// Runs each rule at once on the step's own tensors, which are placeholders if the tape was opened inside a trace.
class Interpreter final : public BackwardPass {
 public:
  Interpreter(Journal& journal, bool differentiable, bool keep) : BackwardPass(journal, differentiable), keep_(keep) {}

 private:
  const Tensor& load(int32_t slot, int32_t node) override {
    const Tensor& saved = journal_.saved(slot, node);
    // A differentiable pass may add to this journal, which moves its slots. So the rule gets a handle that stays put.
    return differentiable_ ? held_.emplace_back(as_it_was_used(saved, slot)) : saved;
  }

  /// Gives a parameter the role, frozen or trainable, that it had when the op used it. The rule's ops must see that
  /// one.
  Tensor as_it_was_used(const Tensor& saved, int32_t slot) const {
    if (!saved.is_parameter()) return saved;
    const Role role = journal_.was_frozen(slot, saved) ? Role::frozen : Role::trainable;
    return saved.body().role == role ? saved : with_identity(named_view(saved, role, saved.name()), saved.id());
  }

  void repeat(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, int32_t first_result) override {
    // A transform knows nothing more of the first results, so the new ones are recorded as they are.
    if (differentiable_ && thread_state.transform) return detail::execute(op, inputs, results);
    const Pause pause;
    detail::execute(op, inputs, results);
    // The tapes recorded this op the first time. Its results take their old ids, so that gradients lead back to it.
    for (int32_t k = 0; differentiable_ && k < std::ssize(results); ++k) {
      results[k] = with_identity(results[k], journal_.segments().id_of(first_result + k));
    }
  }

  const Tensor* placeholder_at(int32_t slot) const {
    const Tensor& saved = journal_.slots()[slot].saved;
    return thread_state.tracer && saved.defined() && is_placeholder(saved) ? &saved : nullptr;
  }

  Tensor shape(int32_t slot) override {
    const Tensor* traced = placeholder_at(slot);
    return traced ? shape_of(Tensor(*traced)) : sizes_tensor(journal_.sizes(slot));
  }

  bool fits(const Tensor& gradient, int32_t slot) override {
    const Extents sizes = journal_.sizes(slot);
    const Tracer* tracer = thread_state.tracer;
    if (!tracer) return same_sizes(sizes_of(gradient), sizes);
    const Tensor* traced = placeholder_at(slot);
    if (traced) return tracer->has_shape(gradient, tracer->type_of(*traced).shape);
    return tracer->has_shape(gradient, {sizes.data(), std::ssize(sizes)});
  }

  void release(int32_t slot) override {
    held_.clear();
    if (!keep_ && !thread_state.tracer) journal_.take_saved(slot);
  }

  bool keep_;
  std::list<Tensor, detail::PoolAllocator<Tensor>> held_;
};

}  // namespace

PoolVector<Tensor> interpret(Journal& journal, const Request& request, std::span<Tensor> seeds, bool differentiable,
                             bool keep, const Stretches& stretches) {
  return Interpreter(journal, differentiable, keep).run(request, seeds, stretches);
}

}  // namespace topcell
