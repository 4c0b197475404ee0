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
  std::vector<Saved> graphs = {};
  Branch* path = nullptr;
  uint64_t sizes_hash = 0;  // of the step that it was built for
  size_t counted_bytes = 0;

  bool serves(const Journal& journal) const { return !shape.guard().first_breach(journal.sizes()); }

  Saved* find(const Request& request) {
    const auto saved = std::ranges::find(graphs, request, &Saved::request);
    return saved == graphs.end() ? nullptr : &*saved;
  }

  size_t bytes() const {
    size_t total = sizeof(*this) + shape.bytes() + slots.capacity() * sizeof(NodeInfo);
    for (const auto& [request, graph] : graphs) {
      total += sizeof(Saved) + 8 * (request.outputs.size() + request.wrt.size()) + (graph ? graph->bytes() : 0);
    }
    return total;
  }
};

}  // namespace topcell
