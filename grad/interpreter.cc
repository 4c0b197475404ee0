#include <topcell/ops/views.h>

#include <list>

#include "grad/backward_pass.h"
#include "runtime/tracer.h"

namespace topcell {
namespace {

/// Runs each rule at once on the step's own tensors, which are placeholders if the tape was opened inside a trace.
class Interpreter final : public BackwardPass {
 public:
  Interpreter(Record& record, bool recorded, bool keep) : BackwardPass(record, recorded), keep_(keep) {}

 private:
  const Tensor& load(int32_t slot, int32_t node) override {
    // A record that grows moves its slots.
    return recorded_ ? held_.emplace_back(record_.saved(slot, node)) : record_.saved(slot, node);
  }

  const Tensor* placeholder_at(int32_t slot) const {
    const Tensor& saved = record_.slots()[slot].saved;
    return thread_state.tracer && saved.defined() && is_placeholder(saved) ? &saved : nullptr;
  }

  Tensor shape(int32_t slot) override {
    const Tensor* traced = placeholder_at(slot);
    return traced ? shape_of(Tensor(*traced)) : sizes_tensor(record_.sizes(slot));
  }

  bool fits(const Tensor& gradient, int32_t slot) override {
    const Extents sizes = record_.sizes(slot);
    const Tracer* tracer = thread_state.tracer;
    if (!tracer) return same_sizes(sizes_of(gradient), sizes);
    const Tensor* traced = placeholder_at(slot);
    if (traced) return tracer->has_shape(gradient, tracer->type_of(*traced).shape);
    return tracer->has_shape(gradient, {sizes.data(), std::ssize(sizes)});
  }

  void release(int32_t slot) override {
    held_.clear();
    if (!keep_ && !thread_state.tracer) record_.take_saved(slot);
  }

  bool keep_;
  std::list<Tensor, detail::PoolAllocator<Tensor>> held_;
};

}  // namespace

PoolVector<Tensor> interpret(Record& record, const Request& request, std::span<const Tensor> seeds, bool recorded,
                             bool keep) {
  return Interpreter(record, recorded, keep).run(request, seeds);
}

}  // namespace topcell
