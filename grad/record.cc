#include "grad/record.h"

namespace topcell {
namespace {

/// What this thread's last step needed, so that the next one seldom has to grow.
struct Capacities {
  size_t words;
  size_t nodes;
  size_t slots;
  size_t sizes;
};
constinit thread_local Capacities last_step{};

}  // namespace

constinit const op::Definition Record::arguments_marker{.name = "arguments"};
constinit const op::Definition Record::watch_marker{.name = "watch"};
constinit const op::Definition Record::declaration_marker{.name = "declared inputs"};

Record::Record(const Tensors& arguments) {
  path_.reserve(last_step.words);
  nodes_.reserve(last_step.nodes);
  slots_.reserve(last_step.slots);
  sizes_.reserve(last_step.sizes);
  mark(arguments_marker, arguments);
}

Record::~Record() { last_step = {path_.size(), nodes_.size(), slots_.size(), sizes_.size()}; }

inline int32_t Record::add_slot(const Tensor& tensor, NodeInfo::Kind kind, bool needs_gradient) {
  const Body& body = tensor.body();
  const auto slot = static_cast<int32_t>(slots_.size());
  const NodeInfo info{slot, 0, body.rank, body.dtype, kind, needs_gradient};
  slots_.push_back({.info = info, .first_size = static_cast<uint32_t>(sizes_.size())});
  for (int dim = 0; dim < body.rank; ++dim) sizes_.push_back(body.sizes[dim]);
  slot_numbers_.insert(body.id, slot);
  // Only its tracer knows a placeholder's sizes.
  if (body.role == Role::placeholder) slots_.back().saved = tensor;
  return slot;
}

inline int32_t Record::slot_for(const Tensor& tensor) {
  const int32_t slot = find(tensor);
  if (slot != IdMap::absent) return slot;
  using enum NodeInfo::Kind;
  return add_slot(tensor,
                  tensor.is_parameter() ? parameter
                  : nodes_.empty()      ? argument
                                        : constant,
                  tensor.is_trainable());
}

inline void Record::save(int32_t slot, const Tensor& tensor) {
  Slot& entry = slots_[slot];
  const uint64_t version = tensor.body().owner->version;
  if (!entry.is_kept()) {
    entry.saved = tensor;
    entry.saved_since = 0;
  } else if (entry.version != version) {
    entry.saved_since = static_cast<int32_t>(nodes_.size()) - 1;
  }
  entry.version = version;
}

void Record::record(op::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  if (!std::exchange(whole_, false)) return;
  const op::Definition& definition = *op.definition;
  const auto first_word = static_cast<uint32_t>(path_.size());
  for (size_t i = 0; i < DynamicDetectNodeInfo::header_words; ++i) path_.push_back(0);
  DynamicDetectNodeInfo::write_header(&path_[first_word], definition, inputs.size(), results.size());
  for (uint32_t i = 0; i < definition.attribute_words; ++i) path_.push_back(op.attributes[i]);

  bool tracked = false;
  uint16_t keeps = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    NodeInfo info = slots_[slot_for(inputs[i])].info;
    if (definition.signature.of(i) == op::Dependence::value) {
      info.length = static_cast<uint8_t>(std::min<int64_t>(inputs[i].body().numel, UINT8_MAX));
      keeps |= op::input(i);
    } else if (info.needs_gradient && definition.gradient) {
      tracked = true;
      keeps |= definition.keeps[std::min(i, definition.keeps.size() - 1)];
    }
    path_.push_back(std::bit_cast<uint64_t>(info));
  }

  const op::Call* call = op::Call::outermost();
  nodes_.push_back({first_word, static_cast<int32_t>(slots_.size()), call->name(), call->location()});
  bool any_tracked = false;
  for (const Tensor& result : results) {
    const bool needs_gradient = tracked && is_floating(result.dtype());
    add_slot(result, NodeInfo::Kind::result, needs_gradient);
    any_tracked |= needs_gradient;
  }
  if (any_tracked && keeps != op::nothing) {
    const uint64_t* wiring = path_.data() + path_.size() - inputs.size();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (keeps & op::input(i)) save(std::bit_cast<NodeInfo>(wiring[i]).slot, inputs[i]);
    }
    for (size_t k = 0; k < results.size() && (keeps & op::result); ++k)
      save(nodes_.back().first_result + k, results[k]);
  }
  whole_ = true;
}

void Record::mark(const op::Definition& marker, const Tensors& tensors) {
  PoolVector<const Tensor*> pointers;
  pointers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    static_cast<void>(tensor.body());
    pointers.push_back(&tensor);
  }
  record({&marker, nullptr}, op::Inputs(pointers), {});
}

void Record::watch(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) op::fail("only a floating tensor has a gradient, not {}", tensor);
  require_whole();
  if (const int32_t slot = find(tensor); slot != IdMap::absent) {
    if (slots_[slot].info.needs_gradient) return;
    for (auto node = static_cast<int32_t>(nodes_.size()); node-- > 0 && nodes_[node].first_result > slot;) {
      for (int i = 0; i < info(node).input_count() && info(node).result_count() != 0; ++i) {
        if (info(node).input(i).slot == slot) {
          op::fail("{} was already used by {}; watch it before its first use", tensor, call_text(node));
        }
      }
    }
  }
  whole_ = false;
  slots_[slot_for(tensor)].info.needs_gradient = true;
  whole_ = true;
  mark(watch_marker, tensor);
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
  if (!whole_) op::fail("memory ran out while this tape recorded an op");
}

std::string Record::call_text(int32_t node) const { return nodes_[node].call + op::to_text(nodes_[node].at); }

void Record::fail_to_read(int32_t slot, int32_t node) const {
  const std::string type = op::to_text(slots_[slot].info.dtype) + op::to_text(Ints(sizes(slot)));
  if (!slots_[slot].is_kept()) {
    op::fail("the rule of {} reads a {} that its `keeps` does not list", info(node).definition().name, type);
  }
  op::fail("{} needs a {} that was written after the op used it; write later, or give the op a clone", call_text(node),
           type);
}

}  // namespace topcell
