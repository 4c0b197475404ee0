#include "grad/record.h"

namespace topcell {
namespace {

/// What this thread's last step needed, so that the next one seldom has to grow. Only that one takes so much.
struct Capacities {
  size_t words;
  size_t nodes;
  size_t slots;
  size_t sizes;
};
constinit thread_local Capacities last_step{};

}  // namespace

constinit const detail::Definition Record::arguments_marker{.name = "arguments"};
constinit const detail::Definition Record::watch_marker{.name = "watch"};
constinit const detail::Definition Record::declaration_marker{.name = "declared inputs"};

Record::Record(const Tensors& arguments)
    : path_(std::exchange(last_step.words, 0)),
      nodes_(std::exchange(last_step.nodes, 0)),
      slots_(std::exchange(last_step.slots, 0)),
      sizes_(std::exchange(last_step.sizes, 0)) {
  mark(arguments_marker, arguments);
}

Record::~Record() {
  close();  // letting go of the saved tensors may call a host's deleter, and that an op
  if (whole_) last_step = {path_.size(), nodes_.size(), slots_.size(), sizes_.size()};
}

[[gnu::always_inline]] inline int32_t Record::add_slot(const Tensor& tensor, NodeInfo::Kind kind, bool needs_gradient) {
  const Body& body = tensor.body();
  const int rank = body.rank;
  const NodeInfo info{static_cast<int32_t>(slots_.size()), 0, body.rank, body.dtype, kind, needs_gradient};
  Slot* slot = new (slots_.extend(1)) Slot{.info = info, .first_size = static_cast<uint32_t>(sizes_.size())};
  int64_t* sizes = sizes_.extend(rank);
  for (int dim = 0; dim < rank; ++dim) sizes[dim] = body.sizes[dim];
  slot_numbers_.insert(body.id, info.slot);
  // Only its tracer knows a placeholder's sizes.
  if (body.role == Role::placeholder) [[unlikely]]
    slot->saved = tensor;
  return info.slot;
}

[[gnu::noinline]] int32_t Record::add_outside(const Tensor& tensor) {
  using enum NodeInfo::Kind;
  return add_slot(tensor,
                  tensor.is_parameter() ? parameter
                  : nodes_.size() == 0  ? argument
                                        : constant,
                  tensor.is_trainable());
}

inline int32_t Record::slot_for(const Tensor& tensor) {
  const int32_t slot = find(tensor);
  return slot != IdMap::absent ? slot : add_outside(tensor);
}

inline void Record::save(int32_t slot, const Tensor& tensor) {
  Slot& entry = slots_[slot];
  const uint64_t version = version_of(tensor);
  if (!entry.is_kept()) {
    entry.saved = tensor;
    entry.saved_since = 0;
  } else if (entry.version != version) {
    entry.saved_since = static_cast<int32_t>(nodes_.size()) - 1;
  }
  entry.version = version;
}

void Record::record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  if (!std::exchange(whole_, false)) return;
  const detail::Definition& definition = *op.definition;
  const auto first_word = static_cast<uint32_t>(path_.size());
  const size_t attribute_words = definition.attribute_words;
  uint64_t* wiring = path_.extend(DynamicDetectNodeInfo::header_words + attribute_words + inputs.size());
  DynamicDetectNodeInfo::write_header(wiring, definition, inputs.size(), results.size());
  wiring += DynamicDetectNodeInfo::header_words;
  for (size_t i = 0; i < attribute_words; ++i) *wiring++ = op.attributes[i];

  bool tracked = false;
  unsigned keeps = op::nothing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int32_t slot = slot_for(inputs[i]);
    const NodeInfo& info = slots_[slot].info;
    wiring[i] = std::bit_cast<uint64_t>(info);
    if (info.needs_gradient) {
      tracked = true;
      keeps |= definition.keeps[std::min(i, definition.keeps.size() - 1)];
    } else if (info.dtype == int64 && definition.signature.of(i) == op::Dependence::value) {
      NodeInfo with_length = info;
      with_length.length = static_cast<uint8_t>(std::min<int64_t>(inputs[i].body().numel, UINT8_MAX));
      wiring[i] = std::bit_cast<uint64_t>(with_length);
      keeps |= op::input(i);
    }
  }
  tracked &= definition.gradient != nullptr;

  const op::Call* call = op::Call::outermost();
  *nodes_.extend(1) = {first_word, static_cast<int32_t>(slots_.size()), call->name(), call->location()};
  bool any_tracked = false;
  for (const Tensor& result : results) {
    const bool needs_gradient = tracked && is_floating(result.dtype());
    const int32_t slot = add_slot(result, NodeInfo::Kind::result, needs_gradient);
    // A result may be a view of storage that its op made, which is then as much computed as the result is.
    if (const Body* owner = result.body().owner; owner != &result.body() && owner->references == 1) {
      if (slot_numbers_.find(owner->id) == IdMap::absent) slot_numbers_.insert(owner->id, slot);
    }
    if (tracked && (keeps & op::result)) save(slot, result);
    any_tracked |= needs_gradient;
  }
  for (size_t i = 0; any_tracked && (keeps & ~op::result) && i < inputs.size(); ++i) {
    if (keeps & op::input(i)) save(std::bit_cast<NodeInfo>(wiring[i]).slot, inputs[i]);
  }
  whole_ = true;
}

void Record::mark(const detail::Definition& marker, const Tensors& tensors) {
  ++marker_count_;
  PoolVector<const Tensor*> pointers;
  pointers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    static_cast<void>(tensor.body());
    pointers.push_back(&tensor);
  }
  record({&marker, nullptr}, op::Inputs(pointers), {});
}

/// Each node is searched once, however many tensors are watched.
int32_t Record::first_user(int32_t slot) {
  first_users_.resize(slots_.size(), IdMap::absent);
  for (; searched_nodes_ < std::ssize(nodes_); ++searched_nodes_) {
    const DynamicDetectNodeInfo node = info(searched_nodes_);
    for (int i = 0; i < node.input_count() && node.result_count() != 0; ++i) {
      int32_t& user = first_users_[node.input(i).slot];
      if (user == IdMap::absent) user = searched_nodes_;
    }
  }
  return first_users_[slot];
}

void Record::watch(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) op::fail("only a floating tensor has a gradient, not {}", tensor);
  require_whole();
  if (const int32_t slot = find(tensor); slot != IdMap::absent) {
    if (slots_[slot].info.needs_gradient) return;
    if (const int32_t node = first_user(slot); node != IdMap::absent) {
      op::fail("{} was already used by {}; watch it before its first use", tensor, call_text(node));
    }
  }
  whole_ = false;
  slots_[slot_for(tensor)].info.needs_gradient = true;
  whole_ = true;
  mark(watch_marker, tensor);
}

void Record::keep(const Tensor& tensor) {
  if (whole_) save(find(tensor), tensor);
}

bool Record::computed(uint64_t id) const {
  const int32_t slot = slot_numbers_.find(id);
  return slot != IdMap::absent && slots_[slot].info.kind == NodeInfo::Kind::result;
}

bool Record::tracks(const Tensor& tensor) const {
  const int32_t slot = find(tensor);
  return slot == IdMap::absent ? tensor.is_trainable() : slots_[slot].info.needs_gradient;
}

void Record::require_whole() const {
  if (!whole_) throw OutOfMemory("memory ran out while this tape recorded an op");
}

std::string Record::call_text(int32_t node) const { return nodes_[node].call + op::to_text(nodes_[node].at); }

void Record::fail_to_read(int32_t slot, int32_t node) const {
  const std::string type = op::to_text(slots_[slot].info.dtype) + op::to_text(Ints(sizes(slot)));
  if (!slots_[slot].is_kept()) {
    op::fail("the rule of {} reads a {} that its `keeps` does not list", info(node).definition().name, type);
  }
  if (slots_[slot].saved.defined()) require_no_write_access(slots_[slot].saved, call_text(node));
  op::fail("{} needs a {} that was written after the op used it; write later, or give the op a clone", call_text(node),
           type);
}

}  // namespace topcell
