#include "command/report/path_outline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace topcell::command {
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

void PathOutline::add(const Journal& journal, int64_t step, bool keeps_locations) {
  const std::span<const Journal::Entry> nodes = journal.entries();
  const std::span<const uint64_t> path = journal.path();
  size_t at = 0;
  for (int32_t n = 0; n < std::ssize(nodes); ++n) {
    const size_t end = n + 1 < std::ssize(nodes) ? nodes[n + 1].first_word : path.size();
    const auto [child, is_new] =
        nodes_[at].children.try_emplace({path.begin() + nodes[n].first_word, path.begin() + end}, nodes_.size());
    at = child->second;
    if (is_new) {
      const Location location = nodes[n].at;
      nodes_.push_back({n == 0 ? arguments_text(journal.info(0)) : journal.info(n).definition().name,
                        keeps_locations && location.line ? fmt::format("{}:{}", location.file, location.line) : "",
                        step});
    }
    ++nodes_[at].steps;
  }
  ++nodes_[at].ending_steps;
}

std::vector<PathOutline::Stretch> PathOutline::stretches() const {
  std::vector<Stretch> stretches;
  std::vector<std::pair<size_t, int>> waiting;  // with their depths; the earliest is last
  const auto add_children = [&](const Fork& parent, int depth) {
    for (const auto& [words, child] : parent.children) waiting.emplace_back(child, depth);
    std::sort(waiting.end() - std::ssize(parent.children), waiting.end(), std::greater());
  };
  add_children(nodes_[0], 0);
  while (!waiting.empty()) {
    const auto [first, depth] = waiting.back();
    waiting.pop_back();
    const Fork* node = &nodes_[first];
    Stretch stretch{depth, {node->op}, node->location, node->first_step, node->steps, 0};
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

}  // namespace topcell::command
