#include "grad/journal.h"

#include "runtime/dispatch/op_table.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

/// What this thread's last step needed. The next journal reserves as much, so that it seldom has to grow, and zeroes
/// the numbers, so that the journals opened inside it start small.
struct Capacities {
  size_t words;
  size_t nodes;
  size_t slots;
  size_t sizes;
};
constinit thread_local Capacities last_step{};

}  // namespace

constinit const detail::Definition Journal::arguments_marker{.name = "arguments"};
constinit const detail::Definition Journal::watch_marker{.name = "watch"};
constinit const detail::Definition Journal::declaration_marker{.name = "declared inputs"};
constinit const detail::Definition Journal::checkpoint_marker{.name = "checkpoint"};
constinit const detail::Definition Journal::checkpoint_end_marker{.name = "end of checkpoint"};
constinit const detail::Definition Journal::refill_marker{.name = "refill"};

Journal::Journal(const Tensors& arguments)
    : path_(std::exchange(last_step.words, 0)),
      entries_(std::exchange(last_step.nodes, 0)),
      slots_(std::exchange(last_step.slots, 0)),
      sizes_(std::exchange(last_step.sizes, 0)) {
  mark(arguments_marker, arguments);
}

Journal::~Journal() {
  // Freeing a saved tensor may call a host's deleter, which may run an op. This journal must not record that op.
  close();
  if (whole_ && !is_excerpt_) last_step = {path_.size(), entries_.size(), slots_.size(), sizes_.size()};
}

[[gnu::always_inline]] inline int32_t Journal::add_slot(const Tensor& tensor, NodeInfo::Kind kind,
                                                        bool needs_gradient) {
  const Body& body = tensor.body();
  const int rank = body.rank;
  const NodeInfo info{static_cast<int32_t>(slots_.size()), 0, body.rank, body.dtype, kind, needs_gradient};
  Slot* slot = new (slots_.extend(1)) Slot{.info = info, .first_size = static_cast<uint32_t>(sizes_.size())};
  int64_t* sizes = sizes_.extend(rank);
  for (int dim = 0; dim < rank; ++dim) sizes[dim] = body.sizes[dim];
  slot_numbers_.insert(kind == NodeInfo::Kind::result ? body.id : key_of(body), info.slot);
  // A placeholder is always held, because its symbolic sizes can only be had by showing it to its tracer.
  if (body.role == Role::placeholder) [[unlikely]] {
    slot->saved = tensor;
  }
  return info.slot;
}

[[gnu::noinline]] int32_t Journal::add_outside(const Tensor& tensor) {
  using enum NodeInfo::Kind;
  if (const uint64_t viewed = viewed_parameter(tensor.body()); viewed != 0 && !is_made_since(first_id_, tensor)) {
    early_views_.push_back({static_cast<int32_t>(slots_.size()), viewed});
  }
  NodeInfo::Kind kind = constant;
  if (tensor.is_parameter()) {
    kind = parameter;
  } else if (entries_.size() == 0) {
    kind = argument;
  }
  return add_slot(tensor, kind, tensor.body().role == Role::trainable);
}

inline int32_t Journal::slot_for(const Tensor& tensor) {
  const int32_t slot = find(tensor);
  return slot != IdMap::absent ? slot : add_outside(tensor);
}

[[gnu::always_inline]] inline void Journal::save(int32_t slot, const Tensor& tensor) {
  Slot& entry = slots_[slot];
  const uint64_t version = tensor.body().owner->version;
  // The low bits are set while the elements are being written, or if they are shared with a host.
  if (version % detail::one_write != 0) [[unlikely]] {
    return save_with_care(slot, tensor);
  }
  if (!entry.is_kept()) {
    entry.saved = tensor;
    entry.saved_since = 0;
    entry.version = version;
  } else if (&entry.saved.body() != &tensor.body() || entry.version != version || !refills_.empty()) {
    save_with_care(slot, tensor);
  }
}

/// Appends a node to the path, and gives the words that are left for its inputs.
[[gnu::always_inline]] inline uint64_t* Journal::write_header(detail::Primitive op, size_t input_count,
                                                              size_t result_count) {
  const size_t attribute_words = op.definition->attribute_words;
  uint64_t* words = path_.extend(DynamicDetectNodeInfo::header_words + attribute_words + input_count);
  DynamicDetectNodeInfo::write_header(words, *op.definition, input_count, result_count);
  words += DynamicDetectNodeInfo::header_words;
  for (size_t i = 0; i < attribute_words; ++i) *words++ = op.attributes[i];
  return words;
}

/// Writes a `NodeInfo` for each input into `wiring`. A tensor that is new to the step gets its slot here.
[[gnu::always_inline]] inline Journal::InputSummary Journal::write_inputs(const detail::Definition& definition,
                                                                          op::Inputs inputs, size_t count,
                                                                          uint64_t* wiring) {
  InputSummary summary;
#pragma GCC unroll 2
  for (size_t i = 0; i < count; ++i) {
    const int32_t slot = slot_for(inputs[i]);
    const NodeInfo& info = slots_[slot].info;
    wiring[i] = std::bit_cast<uint64_t>(info);
    if (info.needs_gradient) {
      summary.any_needs_gradient = true;
      summary.keeps |= definition.keeps[std::min(i, definition.keeps.size() - 1)];
    } else if (info.dtype == int64 && definition.signature.of(i) == op::Dependence::value) {
      // This input's elements decide a shape, so its length may decide a rank, and ranks belong to the path.
      NodeInfo with_length = info;
      with_length.length = static_cast<uint8_t>(std::min<int64_t>(inputs[i].body().numel, UINT8_MAX));
      wiring[i] = std::bit_cast<uint64_t>(with_length);
      summary.keeps |= op::input(i);
    }
  }
  return summary;
}

[[gnu::always_inline]] inline int32_t Journal::add_result(const Tensor& result, bool needs_gradient) {
  // With a constant flag, the compiler writes the slot's word without a wait for a spilled byte.
  constexpr auto kind = NodeInfo::Kind::result;
  const int32_t slot = needs_gradient ? add_slot(result, kind, true) : add_slot(result, kind, false);
  // A result may be the only view of storage that its op made. `computed` must then be true of that storage too.
  // A mapped result never holds its storage alone, so there all storage counts that is younger than the journal.
  if (const Body* owner = result.body().owner; owner != &result.body()) {
    const bool is_own =
        result.body().role == Role::mapped ? is_made_since(first_id_, owner->id) : owner->references == 1;
    if (is_own && slot_numbers_.find(storage_key(owner->id)) == IdMap::absent) {
      slot_numbers_.insert(storage_key(owner->id), slot);
    }
  }
  return slot;
}

/// For an op with so many inputs and one result or, if `input_count` is 0, for any op.
template <size_t input_count>
void Journal::record_counted(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  const size_t count = input_count == 0 ? inputs.size() : input_count;
  if (input_count != 0) results = results.first(1);
  whole_ = false;
  const detail::Definition& definition = *op.definition;
  const auto first_word = static_cast<uint32_t>(path_.size());
  uint64_t* wiring = write_header(op, count, results.size());
  const auto [any_needs_gradient, keeps] = write_inputs(definition, inputs, count, wiring);
  const bool tracked = any_needs_gradient && definition.gradient != nullptr;
  const bool is_in_segment = segments_.is_open();

  const op::Call* call = op::Call::outermost();
  *entries_.extend(1) = {first_word, static_cast<int32_t>(slots_.size()), call->name(), call->location()};
  bool any_tracked = false;
  for (const Tensor& result : results) {
    const bool needs_gradient = tracked && is_differentiable(result.dtype());
    const int32_t slot = add_result(result, needs_gradient);
    if (tracked && keeps_result(keeps, &result - results.data()) && !is_in_segment) save(slot, result);
    any_tracked |= needs_gradient;
  }
  if (is_in_segment) [[unlikely]] {
    save_in_segment(inputs, results, any_tracked ? keeps : op::nothing);
  } else if (any_tracked && (keeps & ~op::result)) {
#pragma GCC unroll 2
    for (size_t i = 0; i < count; ++i) {
      if (keeps & op::input(i)) save(std::bit_cast<NodeInfo>(wiring[i]).slot, inputs[i]);
    }
  }
  whole_ = true;
  if (!refilled_.empty()) mark_refills();
}

void Journal::record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  if (!whole_) return;
  if (results.size() == 1 && inputs.size() == 2) return record_counted<2>(op, inputs, results);
  if (results.size() == 1 && inputs.size() == 1) return record_counted<1>(op, inputs, results);
  record_counted<0>(op, inputs, results);
}

/// Whether the open segment can compute the op's results again, and gains by that.
bool Journal::can_drop(const detail::Definition& definition, op::Inputs inputs, std::span<const Tensor> results) const {
  // An effect must not happen twice. A hook has its effect only in the backward pass, so it may run again.
  const bool has_effect = definition.has_effect && &definition != &op::hook_definition();
  if (results.empty() || has_effect || !is_built_in(definition)) return false;
  // A program clones what it is about to overwrite, so the clone could not be made again later.
  if (&definition == &op::clone_definition()) return false;
  // Dropping a list of sizes, or a view of a tensor that is kept anyway, would free next to nothing.
  const bool are_sizes = results[0].dtype() == int64 && results[0].rank() <= 1;
  const bool is_view_of_kept =
      definition.gives_view && results[0].dtype() == inputs[0].dtype() &&
      segments_.recomputing(find(inputs[0]), static_cast<int32_t>(entries_.size())) == Segments::none;
  return !are_sizes && !is_view_of_kept;
}

/// Drops or saves the results of the latest node, and saves the inputs that are needed and will not be recomputed.
[[gnu::noinline]] void Journal::save_in_segment(op::Inputs inputs, std::span<const Tensor> results, unsigned keeps) {
  const auto node = static_cast<int32_t>(entries_.size()) - 1;
  const bool drops = can_drop(info(node).definition(), inputs, results);
  for (int32_t slot = entries_[node].first_result; const Tensor& result : results) {
    if (drops) segments_.drop(slot, result.id());
    if (!drops && keeps_result(keeps, &result - results.data())) save_with_care(slot, result);
    ++slot;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int32_t slot = info(node).input(static_cast<int>(i)).slot;
    // An op that will run again needs its inputs, whatever its rule reads.
    const bool is_needed = drops || (keeps & op::input(i));
    if (is_needed && segments_.recomputing(slot, node) == Segments::none) save_with_care(slot, inputs[i]);
  }
}

void Journal::begin_checkpoint() {
  mark(checkpoint_marker, {});
  require_whole();
  whole_ = false;
  segments_.begin(static_cast<int32_t>(entries_.size()) - 1);
  whole_ = true;
}

void Journal::end_checkpoint() {
  // A tape that was opened inside the checkpoint has no part in it.
  if (!segments_.is_open()) return;
  segments_.end(static_cast<int32_t>(entries_.size()));
  mark(checkpoint_end_marker, {});
}

void Journal::mark(const detail::Definition& marker, const Tensors& tensors) {
  ++marker_count_;
  PoolVector<const Tensor*> pointers;
  pointers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    static_cast<void>(tensor.body());  // fails for an undefined tensor, before the path changes
    pointers.push_back(&tensor);
  }
  record({&marker, nullptr}, op::Inputs(pointers), {});
}

/// The first op that read the slot, or `IdMap::absent`. Each node is searched once, however many tensors are watched.
int32_t Journal::first_user(int32_t slot) {
  first_users_.resize(slots_.size(), IdMap::absent);
  for (; searched_nodes_ < std::ssize(entries_); ++searched_nodes_) {
    const DynamicDetectNodeInfo node = info(searched_nodes_);
    for (int i = 0; i < node.input_count() && node.result_count() != 0; ++i) {
      int32_t& user = first_users_[node.input(i).slot];
      if (user == IdMap::absent) user = searched_nodes_;
    }
  }
  return first_users_[slot];
}

void Journal::watch(const Tensor& tensor) {
  if (!is_differentiable(tensor.dtype()))
    op::fail(ErrorKind::dtype, "only a floating tensor has a gradient, not {}", tensor);
  if (is_mapped(tensor) && mapping_of(tensor).level.id > first_id_) {
    op::fail("{} is mapped, and this tape is outside vmap; watch what vmap is given, or open the tape inside", tensor);
  }
  require_whole();
  if (const int32_t slot = find(tensor); slot != IdMap::absent) {
    if (slots_[slot].info.needs_gradient) return;
    if (const int32_t node = first_user(slot); node != IdMap::absent) {
      op::fail("{} was already used by {}; watch it before its first use", tensor, call_text(node));
    }
  }
  whole_ = false;
  // The uses of a parameter that is watched while frozen have one gradient with its other uses.
  const int32_t tracked = find_tracked(tensor);
  const int32_t slot = tracked != IdMap::absent ? tracked : slot_for(tensor);
  slots_[slot].info.needs_gradient = true;
  if (tensor.body().role == Role::frozen) {
    slot_numbers_.insert(tensor.id(), slot);
    slot_numbers_.insert(frozen_key(tensor.id()), slot);
  }
  whole_ = true;
  mark(watch_marker, tensor);
}

void Journal::keep(const Tensor& tensor) {
  if (whole_) save(find(tensor), tensor);
}

bool Journal::computed(uint64_t id) const {
  if (slot_numbers_.find(storage_key(id)) != IdMap::absent) return true;
  const int32_t slot = slot_numbers_.find(id);
  return slot != IdMap::absent && slots_[slot].info.kind == NodeInfo::Kind::result;
}

bool Journal::tracks(const Tensor& tensor) const {
  const int32_t slot = find(tensor);
  return slot == IdMap::absent ? tensor.body().role == Role::trainable : slots_[slot].info.needs_gradient;
}

int32_t Journal::find_tracked(const Tensor& tensor) const {
  const int32_t slot = slot_numbers_.find(tensor.id());
  return slot != IdMap::absent && slots_[slot].info.needs_gradient ? slot : IdMap::absent;
}

void Journal::require_whole() const {
  if (!whole_) throw OutOfMemory("memory ran out while this tape recorded an op");
}

std::string Journal::call_text(int32_t node) const { return entries_[node].call + op::to_text(entries_[node].at); }

void Journal::fail_to_read(int32_t slot, int32_t node) const {
  const std::string type = op::to_text(slots_[slot].info.dtype) + op::to_text(Ints(sizes(slot)));
  if (!slots_[slot].is_kept()) {
    op::fail("the rule of {} reads a {} that its `keeps` does not list", info(node).definition().name, type);
  }
  if (slots_[slot].saved.defined()) require_no_write_access(slots_[slot].saved, call_text(node));
  const bool runs_again = segments_.is_dropped(entries_[node].first_result);
  op::fail("{}{} needs a {} that was written after the op used it; write later, or give the op a clone",
           call_text(node), runs_again ? ", in a checkpoint," : "", type);
}

}  // namespace topcell
