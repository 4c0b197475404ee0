#pragma once

#include "dynamic/cell/dynamic_shape.h"
#include "grad/gradient_graph.h"

namespace topcell {

struct Branch;

/// A saved path at one width, with a gradient graph for each request that it has met.
struct TopCell {
  struct Saved {
    Request request;
    std::shared_ptr<const GradientGraph> graph;  // null from a rebuild until the request comes again
  };

  DynamicShape shape;
  std::vector<NodeInfo> slots = {};  // with the path's words, they are the forward graph
  std::string calls = {};            // what the user called, with a line for each node
  std::vector<Saved> graphs = {};
  Branch* path = nullptr;
  uint64_t sizes_hash = 0;  // of the step that it was built for
  size_t counted_bytes = 0;

  bool serves(const Journal& journal) const { return !shape.guard().first_breach(journal.sizes()); }

  /// A call's name need not outlive its step, so the text is copied.
  void keep_calls(const Journal& journal) {
    size_t length = 0;
    for (const Journal::Entry& entry : journal.entries()) length += std::string_view(entry.call).size() + 1;
    calls.reserve(length);
    for (const Journal::Entry& entry : journal.entries()) calls.append(entry.call).push_back('\n');
  }

  std::string_view call_of(int32_t node) const {
    size_t start = 0;
    for (int32_t earlier = 0; earlier < node; ++earlier) start = calls.find('\n', start) + 1;
    return std::string_view(calls).substr(start, calls.find('\n', start) - start);
  }

  Saved* find(const Request& request) {
    const auto saved = std::ranges::find(graphs, request, &Saved::request);
    return saved == graphs.end() ? nullptr : &*saved;
  }

  size_t bytes() const {
    size_t total = sizeof(*this) + shape.bytes() + slots.capacity() * sizeof(NodeInfo) + calls.capacity();
    for (const auto& [request, graph] : graphs) {
      total += sizeof(Saved) + 8 * (request.outputs.size() + request.wrt.size() + request.read_earlier.size()) +
               (graph ? graph->bytes() : 0);
    }
    return total;
  }
};

/// Whether a step's top cell would clearly not fit, going by its counts alone. A build takes several times the memory
/// that it leaves, so such a one is not begun. A small build is simply tried, and then measured.
inline bool is_far_too_large(const Journal& journal, int64_t budget) {
  constexpr size_t small_build_bytes = size_t{8} << 20;
  constexpr size_t bytes_for_a_slot = 32;
  // Its gradient is at least one node with a result, and is most often two or three.
  constexpr size_t bytes_for_a_tracked_result = 256;
  size_t bytes = journal.path().size_bytes() + journal.slots().size() * bytes_for_a_slot;
  if (bytes + journal.slots().size() * bytes_for_a_tracked_result < small_build_bytes) return false;
  for (const Journal::Slot& slot : journal.slots()) {
    if (slot.info.needs_gradient && slot.info.kind == NodeInfo::Kind::result) bytes += bytes_for_a_tracked_result;
  }
  return bytes > std::max(small_build_bytes, static_cast<size_t>(budget));
}

}  // namespace topcell
