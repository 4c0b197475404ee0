#include "tools/report/path_outline.h"

#include <fmt/format.h>

namespace topcell::tools {
namespace {

/// `(float32[·, ·], int64[·])`, since a path has ranks and no sizes.
std::string arguments_text(const DynamicDetectNodeInfo& marker) {
  std::vector<std::string> types;
  for (int i = 0; i < marker.input_count(); ++i) {
    const std::vector<std::string_view> dims(marker.input(i).rank, "·");
    types.push_back(fmt::format("{}[{}]", name_of(marker.input(i).dtype), fmt::join(dims, ", ")));
  }
  return fmt::format("({})", fmt::join(types, ", "));
}

}  // namespace

void PathOutline::add(const Record& record, int64_t step, bool keeps_places) {
  const std::span<const Record::Node> nodes = record.nodes();
  const std::span<const uint64_t> path = record.path();
  size_t at = 0;
  for (int32_t n = 0; n < std::ssize(nodes); ++n) {
    const size_t end = n + 1 < std::ssize(nodes) ? nodes[n + 1].first_word : path.size();
    const auto [child, is_new] =
        nodes_[at].children.try_emplace({path.begin() + nodes[n].first_word, path.begin() + end}, nodes_.size());
    at = child->second;
    if (is_new) {
      const Location place = nodes[n].at;
      nodes_.push_back({n == 0 ? arguments_text(record.info(0)) : record.info(n).definition().name,
                        keeps_places && place.line ? fmt::format("{}:{}", place.file, place.line) : "", step});
    }
    ++nodes_[at].steps;
  }
  ++nodes_[at].ending_steps;
}

std::vector<PathOutline::Stretch> PathOutline::stretches() const {
  std::vector<Stretch> stretches;
  std::vector<std::pair<size_t, int>> waiting;  // with their depths; the earliest is last
  const auto add_children = [&](const Node& parent, int depth) {
    for (const auto& [words, child] : parent.children) waiting.emplace_back(child, depth);
    std::sort(waiting.end() - std::ssize(parent.children), waiting.end(), std::greater());
  };
  add_children(nodes_[0], 0);
  while (!waiting.empty()) {
    const auto [first, depth] = waiting.back();
    waiting.pop_back();
    const Node* node = &nodes_[first];
    Stretch stretch{depth, {node->op}, node->place, node->first_step, node->steps, 0};
    while (node->children.size() == 1 && node->ending_steps == 0) {
      node = &nodes_[node->children.begin()->second];
      stretch.ops.push_back(node->op);
    }
    stretch.ending_steps = node->ending_steps;
    stretches.push_back(std::move(stretch));
    add_children(*node, depth + 1);
  }
  return stretches;
}

}  // namespace topcell::tools
