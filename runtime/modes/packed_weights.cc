#include <topcell/detail/packed_weights.h>
#include <topcell/memory.h>

#include <map>
#include <mutex>

#include "kernels/machine/isa.h"
#include "kernels/machine/packing.h"
#include "runtime/modes/scopes.h"
#include "runtime/tensor/storage.h"

namespace topcell::detail {
namespace {

/// Enough for a weight that is used in both directions, by two kernels. Slices of many lengths would each add a copy.
constexpr int max_forms_of_a_weight = 4;

/// Searches from `position` round to it again, and leaves it at what it finds. Weights mostly come in their order.
template <class Matches>
const Tensor* find_weight(std::span<const Tensor> weights, size_t& position, Matches matches) {
  for (size_t tried = 0; tried < weights.size(); ++tried, ++position) {
    if (position >= weights.size()) position = 0;
    if (weights[position].defined() && matches(weights[position].body())) return &weights[position];
  }
  return nullptr;
}

}  // namespace

struct PackedWeights::State : Pooled {
  using Key = std::pair<const Body*, kernels::PackedForm>;

  struct Entry {
    // While it is held, no op takes over its storage, so only a write changes its elements.
    Tensor weight;
    uint64_t version = 0;
    int isa = 0;
    uint64_t first_work = 0;  // that met this version
    Tensor copy = Tensor();
  };

  void drop_copy(Entry& entry) {
    if (entry.copy.defined()) room += entry.copy.numel();
    entry.copy = {};
  }

  /// Null if the weight has too many other forms.
  Entry* entry_for(const Body& weight, const kernels::PackedForm& form) {
    int forms = 0;
    for (auto at = entries.lower_bound(Key(&weight, {})); at != entries.end() && at->first.first == &weight; ++at) {
      if (at->first.second == form) return &at->second;
      ++forms;
    }
    return forms < max_forms_of_a_weight ? &entries[{&weight, form}] : nullptr;
  }

  explicit State(int64_t most_bytes) : room(most_bytes) {}

  std::mutex mutex;
  std::map<Key, Entry, std::less<>, PoolAllocator<std::pair<const Key, Entry>>> entries;
  int64_t room;
  uint64_t works = 0;
};

/// Serves the kernels of one piece of work.
class PackedWeights::Keeper final : public kernels::PackingKeeper {
 public:
  Keeper(State& state, std::span<const Tensor> weights) : state_(state), weights_(weights) {}

  const void* copy_of(const void* data, const kernels::PackedForm& form, kernels::Packer packer) override {
    const Tensor* weight = find_weight(weights_, position_, [&](const Body& body) { return body.data == data; });
    if (!weight) return nullptr;
    const uint64_t version = weight->body().owner->version;
    // The low bits are set if the elements may change while the version does not.
    if (version % one_write != 0) return nullptr;

    const std::lock_guard lock(state_.mutex);
    if (work_ == 0) work_ = ++state_.works;
    State::Entry* const found = state_.entry_for(weight->body(), form);
    if (!found) return nullptr;
    State::Entry& entry = *found;
    if (!entry.weight.defined() || entry.version != version || entry.isa != kernels::isa_index()) {
      state_.drop_copy(entry);
      entry = {*weight, version, kernels::isa_index(), work_};
    }
    if (!entry.copy.defined() && entry.first_work != work_ && has_room(form.bytes)) pack(entry, form, packer);
    in_use_ = entry.copy;
    return in_use_.defined() ? in_use_.body().data : nullptr;
  }

 private:
  /// The copies only save time, so they take no part of a pool that has a limit.
  bool has_room(int64_t bytes) const { return bytes <= state_.room && pool_limit() == no_pool_limit; }

  void pack(State::Entry& entry, const kernels::PackedForm& form, kernels::Packer packer) {
    Tensor copy = empty(uint8, {&form.bytes, 1});
    packer.pack(packer.context, copy.body().data);
    entry.copy = std::move(copy);
    state_.room -= form.bytes;
  }

  State& state_;
  std::span<const Tensor> weights_;
  size_t position_ = 0;
  uint64_t work_ = 0;
  Tensor in_use_;  // another thread may drop it meanwhile
};

PackedWeights::PackedWeights(int64_t most_bytes) : state_(std::make_unique<State>(most_bytes)) {}

PackedWeights::~PackedWeights() = default;

void PackedWeights::run(std::span<const Tensor> weights, void (*work)(const void* context), const void* context) const {
  Keeper keeper(*state_, weights);
  const ScopedValue<kernels::PackingKeeper*> installed(kernels::packing_keeper(), &keeper);
  work(context);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only defined tensors are asked for their body
void PackedWeights::keep_only(std::span<const Tensor> weights) const noexcept {
  // Freeing a weight may call a host's deleter, so that waits until the lock is released.
  decltype(state_->entries) dropped;
  const std::lock_guard lock(state_->mutex);
  size_t position = 0;
  for (auto next = state_->entries.begin(); next != state_->entries.end();) {
    const auto entry = next++;
    const Body* kept = entry->first.first;
    const bool is_a_weight = find_weight(weights, position, [&](const Body& body) { return &body == kept; }) != nullptr;
    if (is_a_weight && kept->owner->version == entry->second.version) continue;
    state_->drop_copy(entry->second);
    dropped.insert(state_->entries.extract(entry));
  }
}

}  // namespace topcell::detail
