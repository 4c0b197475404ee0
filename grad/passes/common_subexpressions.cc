#include <unordered_set>

#include "grad/passes/passes.h"

namespace topcell::passes {
namespace {

struct SameCall {
  size_t operator()(const TypedNode* node) const {
    size_t hash = std::hash<const void*>()(node->definition);
    for (const uint64_t word : node->attributes) hash = hash * 0x9e3779b97f4a7c15ULL + word;
    for (const ValueId input : node->inputs) hash = hash * 0x9e3779b97f4a7c15ULL + input;
    return hash;
  }
  bool operator()(const TypedNode* a, const TypedNode* b) const {
    return a->definition == b->definition && a->attributes == b->attributes && a->inputs == b->inputs;
  }
};

}  // namespace

void merge_common_subexpressions(Graph& graph) {
  using Seen = std::unordered_set<const TypedNode*, SameCall, SameCall, detail::PoolAllocator<const TypedNode*>>;
  Seen seen;
  uint16_t round = 0;
  rewrite(graph, [&](const TypedNode& node) {
    // A segment's ops are repeated in a new round. Merging across rounds would keep alive what was meant to be dropped.
    if (node.round != round) {
      round = node.round;
      seen = Seen();
    }
    if (!node.definition->has_effect) return (*seen.insert(&node).first)->first_result;
    // An effect may write to what the earlier nodes read.
    seen = Seen();
    return node.first_result;
  });
}

}  // namespace topcell::passes
