#include <topcell/detail/whole_substitution.h>

#include "runtime/modes/observer.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

using detail::StandIn;
using detail::StandIns;
using detail::WholeSubstitution;

bool fits(const Tensor& original, const Tensor& replacement) {
  if (original.dtype() != replacement.dtype()) return false;
  if (is_placeholder(original) || is_placeholder(replacement)) return original.rank() == replacement.rank();
  return same_sizes(sizes_of(original), sizes_of(replacement));
}

}  // namespace

std::shared_ptr<StandIns> Substitution::pair_up(const Tensors& originals, const Tensors& replacements, bool is_whole) {
  const op::Call call("Substitution", Location{});
  if (originals.size() != replacements.size()) {
    op::fail("{} tensors cannot stand in for {}", replacements.size(), originals.size());
  }
  auto made = std::allocate_shared<StandIns>(detail::PoolAllocator<StandIns>(), StandIns{{}, {}, is_whole});
  made->entries.reserve(originals.size());
  for (size_t i = 0; i < originals.size(); ++i) {
    const Tensor& original = originals.begin()[i];
    const Tensor& given = replacements.begin()[i];
    if (!fits(original, given)) op::fail("entry {}, {}, cannot stand in for {}", i, given, original);
    made->positions.emplace_back(original.id(), i);
    made->entries.push_back({.original = original,
                             .given = given,
                             .replacement = resolved(given),
                             .is_trainable = original.body().role == Role::trainable});
  }
  std::ranges::sort(made->positions);
  return made;
}

Substitution::Substitution(std::shared_ptr<StandIns> stand_ins)
    : stand_ins_(std::move(stand_ins)), first_id_(next_id()), outer_(std::exchange(thread_state.substitution, this)) {}

Substitution::~Substitution() { thread_state.substitution = outer_; }

StandIn* Substitution::find_here(uint64_t id) const {
  auto& [entries, positions, is_whole] = *stand_ins_;
  const auto position = std::ranges::lower_bound(positions, std::pair(id, size_t{0}));
  return position != positions.end() && position->first == id ? &entries[position->second] : nullptr;
}

StandIn* Substitution::find_whole(uint64_t id) const {
  if (StandIn* stand_in = find_here(id)) return stand_ins_->is_whole ? stand_in : nullptr;
  return outer_ ? outer_->find_whole(id) : nullptr;
}

/// A view that a module keeps of its parameter would go on reading the original.
void Substitution::require_no_early_view(const Tensor& tensor) const {
  const uint64_t viewed = viewed_parameter(tensor.body());
  const StandIn* stand_in = viewed != 0 ? find_here(viewed) : nullptr;
  if (!stand_in || !stand_ins_->is_whole || is_made_since(first_id_, tensor)) return;
  const auto is_it = [&](const StandIn& other) { return other.replacement.id() == tensor.id(); };
  if (stand_in->replacement.id() == viewed || std::ranges::any_of(stand_ins_->entries, is_it)) return;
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

bool WholeSubstitution::would_replace(const Tensor& argument) const {
  return argument.defined() && (scope_.find_here(argument.id()) || scope_.find_here(viewed_parameter(argument.body())));
}

bool WholeSubstitution::would_replace(const Tensors& arguments) const {
  return std::ranges::any_of(arguments, [&](const Tensor& argument) { return would_replace(argument); });
}

Tensor WholeSubstitution::kept_apart(const Tensor& argument) const {
  const SubstitutedBy as_the_caller_reads_it(scope_.outer_);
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
  thread_state.returning_from = &from;
  ++returning_threads;
}

WholeSubstitution::Returning::~Returning() {
  --returning_threads;
  thread_state.returning_from = nullptr;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only an undefined tensor throws, and a substitution holds none
Body* detail::copied_handle(Body* body) noexcept {
  Body* given = thread_state.returning_from ? thread_state.returning_from->given_for(*body) : nullptr;
  return given ? given : body;
}

}  // namespace topcell
