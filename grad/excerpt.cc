// How a backward pass hands a stretch of its nodes to someone else, as a step of its own. The turns of a loop all give
// the same such step, so one gradient graph serves them all.
//
// The gradients that have arrived so far are that step's seeds, also those of the values that it only reads. It adds to
// them in the order in which the whole pass would, and so gives the same bits.

#include "grad/backward_pass.h"

namespace topcell {

constinit const detail::Definition Journal::excerpt_marker{.name = "turns of a loop"};

Journal::Journal(Journal& whole, std::span<const int32_t> nodes, int32_t first_taken, Renumbering& slots)
    : path_(6 * nodes.size()),
      entries_(nodes.size() + 1),
      slots_(2 * nodes.size()),
      sizes_(4 * nodes.size()),
      marker_count_(1),
      is_excerpt_(true) {
  for (const int32_t slot : slots.in_whole) slots.in_excerpt[slot] = IdMap::absent;
  slots.in_whole.clear();
  slots.in_excerpt.resize(whole.slots_.size(), IdMap::absent);

  const auto add_slot = [&](int32_t slot, NodeInfo::Kind kind) {
    Slot& source = whole.slots_[slot];
    slots.in_whole.push_back(slot);
    slots.in_excerpt[slot] = static_cast<int32_t>(slots_.size());
    Slot& added = *new (slots_.extend(1)) Slot{source.info, static_cast<uint32_t>(sizes_.size())};
    added.info.slot = slots.in_excerpt[slot];
    added.info.kind = kind;
    std::ranges::copy(whole.sizes(slot), sizes_.extend(source.info.rank));
    if (!source.is_kept()) return;
    added.saved = slot >= first_taken ? std::move(source.saved) : Tensor(source.saved);
    added.version = source.version;
    const bool is_saved_for_all = source.saved_since <= nodes.front();
    added.saved_since =
        is_saved_for_all
            ? 0
            : 1 + static_cast<int32_t>(std::ranges::lower_bound(nodes, source.saved_since) - nodes.begin());
  };

  DynamicDetectNodeInfo::write_header(path_.extend(DynamicDetectNodeInfo::header_words), excerpt_marker, 0, 0);
  *entries_.extend(1) = {0, 0, excerpt_marker.name, {}};
  for (const int32_t node : nodes) {
    const DynamicDetectNodeInfo info = whole.info(node);
    const Entry& entry = whole.entries_[node];
    const auto first_word = static_cast<uint32_t>(path_.size());
    const size_t words_before_inputs = DynamicDetectNodeInfo::header_words + info.definition().attribute_words;
    uint64_t* words = path_.extend(words_before_inputs + info.input_count());
    for (size_t i = 0; i < words_before_inputs; ++i) *words++ = whole.path_[entry.first_word + i];
    for (int i = 0; i < info.input_count(); ++i) {
      NodeInfo input = info.input(i);
      if (slots.in_excerpt[input.slot] == IdMap::absent) {
        add_slot(input.slot, input.kind == NodeInfo::Kind::parameter ? input.kind : NodeInfo::Kind::constant);
      }
      input.slot = slots.in_excerpt[input.slot];
      input.kind = slots_[input.slot].info.kind;
      *words++ = std::bit_cast<uint64_t>(input);
    }
    *entries_.extend(1) = {first_word, static_cast<int32_t>(slots_.size()), entry.call, entry.at};
    for (int k = 0; k < info.result_count(); ++k) add_slot(entry.first_result + k, NodeInfo::Kind::result);
  }
}

/// Those that a wanted gradient can pass through. There are none if the stretch must be walked here instead, because a
/// product that is waiting would have to be multiplied out in the middle of it.
PoolVector<int32_t> BackwardPass::nodes_to_hand_over(Stretch stretch) {
  const int32_t first_slot = journal_.entries()[stretch.first_node].first_result;
  const int32_t last_node = stretch.end_node - 1;
  const int32_t end_slot = journal_.entries()[last_node].first_result + journal_.info(last_node).result_count();
  for (auto waiting = products_.lower_bound(first_slot); waiting != products_.end() && waiting->first < end_slot;) {
    const int32_t slot = (waiting++)->first;
    if (flows_[slot].first_reader < stretch.end_node) return {};
    // Nothing more will be added to this gradient, so the product may as well be made now.
    multiply_out(slot);
  }

  PoolVector<int32_t> nodes;
  nodes.reserve(stretch.end_node - stretch.first_node);
  for (int32_t node = stretch.first_node; node < stretch.end_node; ++node) {
    const DynamicDetectNodeInfo info = journal_.info(node);
    const auto results = std::span(flows_).subspan(journal_.entries()[node].first_result, info.result_count());
    if (!info.definition().gradient || std::ranges::none_of(results, &Flow::wanted)) continue;
    nodes.push_back(node);
    for (int i = 0; i < info.input_count(); ++i) {
      const int32_t slot = info.input(i).slot;
      if (slot < first_slot && flows_[slot].first_reader >= stretch.first_node && products_.contains(slot)) return {};
    }
  }
  return nodes;
}

bool BackwardPass::hand_over(Stretch stretch, const Stretches& stretches) {
  const PoolVector<int32_t> nodes = nodes_to_hand_over(stretch);
  if (nodes.empty()) return false;
  // Earlier nodes cannot read the results of the stretch.
  const int32_t first_taken = stretches.keep ? INT32_MAX : journal_.entries()[stretch.first_node].first_result;
  Journal excerpt(journal_, nodes, first_taken, renumbering_);

  Request request;
  PoolVector<Tensor> seeds;
  for (int32_t slot = 0; slot < std::ssize(excerpt.slots()); ++slot) {
    Flow& flow = flows_[renumbering_.in_whole[slot]];
    if (!flow.wanted) continue;
    const bool is_outside = excerpt.slots()[slot].info.kind != NodeInfo::Kind::result;
    if (is_outside || flow.is_target) request.wrt.push_back(slot);
    if (is_outside && flow.first_reader < stretch.first_node) request.read_earlier.push_back(slot);
    if (flow.stays_rows) request.tables.push_back(slot);
    if (!flow.gradient.defined()) continue;
    request.outputs.push_back({slot, true});
    seeds.push_back(std::move(flow.gradient));
  }
  if (seeds.empty()) return true;

  PoolVector<Tensor> given = stretches.differentiate(stretch, excerpt, request, seeds);
  Tensor* next = given.data();
  for (const int32_t slot : request.wrt) flows_[renumbering_.in_whole[slot]].gradient = std::move(*next++);
  for (const int32_t slot : request.read_earlier) {
    Tensor left = std::move(*next++);
    Tensor right = std::move(*next++);
    if (!left.defined()) continue;
    Products& products = products_[renumbering_.in_whole[slot]];
    products.lefts.push_back(std::move(left));
    products.rights.push_back(std::move(right));
  }
  for (size_t i = 0; next != given.data() + given.size(); ++i, ++next) {
    const int32_t slot = renumbering_.in_whole[request.wrt[i]];
    if (next->defined()) add_rows(slot, std::move(*next), std::move(flows_[slot].gradient));
  }
  return true;
}

}  // namespace topcell
