#include "runtime/observer.h"

#include "runtime/storage.h"

namespace topcell {

constinit thread_local ThreadState thread_state{};

void Observer::open() {
  thread_ = &thread_state;
  serial_ = ++thread_state.opened;
  outer_ = std::exchange(thread_state.observers, this);
}

void Observer::close() {
  if (!std::exchange(thread_, nullptr)) return;
  Observer** link = &thread_state.observers;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Pause::Pause() noexcept : before_(std::exchange(thread_state.paused, thread_state.opened)) {}

Pause::~Pause() { thread_state.paused = before_; }

Substitution::Substitution(Tensors originals, const Tensors& replacements) : outer_(thread_state.substitution) {
  const op::Call call("Substitution", Location{});
  if (originals.size() != replacements.size()) {
    op::fail("{} tensors cannot stand in for {}", replacements.size(), originals.size());
  }
  for (size_t i = 0; i < originals.size(); ++i) {
    const Tensor& original = originals.begin()[i];
    const Tensor& replacement = replacements.begin()[i];
    const bool fits = is_placeholder(original) || is_placeholder(replacement)
                          ? original.rank() == replacement.rank()
                          : same_sizes(sizes_of(original), sizes_of(replacement));
    if (!fits || original.dtype() != replacement.dtype()) {
      op::fail("entry {}, {}, cannot stand in for {}", i, replacement, original);
    }
    places_.emplace_back(original.id(), i);
    replacements_.push_back(outer_ ? outer_->resolve(replacement) : replacement);
  }
  std::ranges::sort(places_);
  originals_ = std::move(originals);
  thread_state.substitution = this;
}

Substitution::~Substitution() { thread_state.substitution = outer_; }

const Tensor& Substitution::resolve(const Tensor& tensor) const {
  for (const Substitution* scope = this; scope; scope = scope->outer_) {
    const auto place = std::ranges::lower_bound(scope->places_, std::pair(tensor.id(), size_t{0}));
    if (place != scope->places_.end() && place->first == tensor.id())
      return scope->replacements_.begin()[place->second];
  }
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): as std::min does
}

}  // namespace topcell
