#include <topcell/detail/whole_substitution.h>

#include "runtime/observer.h"
#include "runtime/storage.h"

namespace topcell {
namespace {

using detail::StandIn;
using detail::WholeSubstitution;

constinit thread_local const WholeSubstitution* returning_from = nullptr;

bool fits(const Tensor& original, const Tensor& replacement) {
  if (original.dtype() != replacement.dtype()) return false;
  if (is_placeholder(original) || is_placeholder(replacement)) return original.rank() == replacement.rank();
  return same_sizes(sizes_of(original), sizes_of(replacement));
}

}  // namespace

Substitution::Substitution(const Tensors& originals, const Tensors& replacements, bool is_whole)
    : first_id_(next_id()), outer_(thread_state.substitution) {
  const op::Call call("Substitution", Location{});
  if (originals.size() != replacements.size()) {
    op::fail("{} tensors cannot stand in for {}", replacements.size(), originals.size());
  }
  stand_ins_.reserve(originals.size());
  for (size_t i = 0; i < originals.size(); ++i) {
    const Tensor& original = originals.begin()[i];
    const Tensor& given = replacements.begin()[i];
    if (!fits(original, given)) op::fail("entry {}, {}, cannot stand in for {}", i, given, original);
    places_.emplace_back(original.id(), i);
    stand_ins_.push_back({.original = original,
                          .given = given,
                          .replacement = resolved(given),
                          .is_whole = is_whole,
                          .is_trainable = original.body().role == Role::trainable});
  }
  std::ranges::sort(places_);
  thread_state.substitution = this;
}

Substitution::~Substitution() { thread_state.substitution = outer_; }

StandIn* Substitution::find_here(uint64_t id) const {
  const auto place = std::ranges::lower_bound(places_, std::pair(id, size_t{0}));
  return place != places_.end() && place->first == id ? &stand_ins_[place->second] : nullptr;
}

StandIn* Substitution::find(uint64_t id) const {
  StandIn* stand_in = find_here(id);
  return stand_in || !outer_ ? stand_in : outer_->find(id);
}

/// A view that a module keeps of its parameter would go on reading the original.
void Substitution::require_no_early_view(const Tensor& tensor) const {
  const uint64_t viewed = viewed_parameter(tensor.body());
  const StandIn* stand_in = viewed != 0 ? find_here(viewed) : nullptr;
  if (!stand_in || !stand_in->is_whole || is_made_since(first_id_, tensor)) return;
  const auto is_it = [&](const StandIn& other) { return other.replacement.id() == tensor.id(); };
  if (stand_in->replacement.id() == viewed || std::ranges::any_of(stand_ins_, is_it)) return;
  op::fail("{} is a view of a parameter that call_with replaces; make the view inside the module's call, or detach it",
           tensor);
}

const Tensor& Substitution::resolve(const Tensor& tensor) const {
  if (const StandIn* stand_in = find_here(tensor.id())) {
    return stand_in->detached.defined() ? stand_in->detached : stand_in->replacement;
  }
  require_no_early_view(tensor);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as std::min does
  return outer_ ? outer_->resolve(tensor) : tensor;
}

PoolVector<const StandIn*> Substitution::stand_ins() const {
  PoolVector<const StandIn*> in_force;
  for (const Substitution* scope = this; scope; scope = scope->outer_) {
    for (const StandIn& stand_in : scope->stand_ins_) {
      if (find(stand_in.original.id()) == &stand_in) in_force.push_back(&stand_in);
    }
  }
  return in_force;
}

bool WholeSubstitution::would_replace(const Tensor& argument) const {
  return argument.defined() && (scope_.find_here(argument.id()) || scope_.find_here(viewed_parameter(argument.body())));
}

bool WholeSubstitution::would_replace(const Tensors& arguments) const {
  return std::ranges::any_of(arguments, [&](const Tensor& argument) { return would_replace(argument); });
}

Tensor WholeSubstitution::kept_apart(const Tensor& argument) const {
  const ScopedValue<const Substitution*> as_the_caller_reads_it(thread_state.substitution, scope_.outer_);
  const detail::Internal internal;
  return would_replace(argument) ? argument.to(argument.dtype()) : argument;
}

Tensors WholeSubstitution::kept_apart(const Tensors& arguments) const {
  Tensors apart;
  for (const Tensor& argument : arguments) apart.push_back(kept_apart(argument));
  return apart;
}

Body* WholeSubstitution::given_for(const Body& original) const {
  const StandIn* stand_in = scope_.find_here(original.id);
  return stand_in ? &stand_in->given.body() : nullptr;
}

constinit std::atomic<int> detail::returning_threads = 0;

WholeSubstitution::Returning::Returning(const WholeSubstitution& from) {
  returning_from = &from;
  ++returning_threads;
}

WholeSubstitution::Returning::~Returning() {
  --returning_threads;
  returning_from = nullptr;
}

Body* detail::copied_handle(Body* body) noexcept {
  Body* given = returning_from ? returning_from->given_for(*body) : nullptr;
  return given ? given : body;
}

}  // namespace topcell
