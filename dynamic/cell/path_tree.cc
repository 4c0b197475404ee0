#include "dynamic/cell/path_tree.h"

namespace topcell {

PathTree::Match PathTree::match(std::span<const uint64_t> path) {
  Match match{&branches_.front(), 0, 0};
  while (match.in_path < path.size()) {
    const std::span<const uint64_t> rest = path.subspan(match.in_path);
    const auto& children = match.branch->children;
    const auto child = std::ranges::find(children, rest[0], [](const Branch* branch) { return branch->words[0]; });
    if (child == children.end()) break;
    const std::vector<uint64_t>& words = (*child)->words;
    const bool whole = words.size() <= rest.size() && std::equal(words.begin(), words.end(), rest.begin());
    const size_t agreed = whole ? words.size() : std::ranges::mismatch(words, rest).in1 - words.begin();
    match = {*child, agreed, match.in_path + agreed};
    if (!whole) break;
  }
  return match;
}

std::pair<std::vector<uint64_t>, const TopCell&> PathTree::continuation(const Match& match) {
  const Branch* branch = match.branch;
  std::vector<uint64_t> words(branch->words.begin() + static_cast<ptrdiff_t>(match.in_branch), branch->words.end());
  while (branch->top_cells.empty()) {
    branch = branch->children.back();
    words.insert(words.end(), branch->words.begin(), branch->words.end());
  }
  return {std::move(words), *branch->top_cells.back()};
}

Branch& PathTree::add(Branch branch) {
  Branch& added = branches_.emplace_back(std::move(branch));
  added.self = std::prev(branches_.end());
  return added;
}

Branch& PathTree::insert(std::span<const uint64_t> path, TopCells::iterator top) {
  const auto copy = [](std::span<const uint64_t> words) { return std::vector(words.begin(), words.end()); };
  auto [branch, in_branch, in_path] = match(path);
  if (in_branch < branch->words.size()) {
    std::vector<uint64_t> tail = copy(std::span(branch->words).subspan(in_branch));
    Branch& head = add({copy(std::span(branch->words).first(in_branch)), branch->parent, {branch}});
    *std::ranges::find(branch->parent->children, branch) = &head;
    branch->parent = &head;
    branch->words = std::move(tail);
    branch = &head;
  }
  if (in_path == path.size()) {
    branch->top_cells.push_back(top);
    return *branch;
  }
  branch->children.reserve(branch->children.size() + 1);
  Branch& leaf = add({copy(path.subspan(in_path)), branch, {}, {top}});
  branch->children.push_back(&leaf);
  words_ += leaf.words.size();
  return leaf;
}

size_t PathTree::bytes_to(const Branch& end) {
  size_t bytes = 0;
  for (const Branch* branch = &end; branch->parent; branch = branch->parent) {
    bytes += branch->words.size() * sizeof(uint64_t) + branch_bytes;
  }
  return bytes;
}

void PathTree::prune(Branch* branch) {
  while (branch->parent && branch->top_cells.empty() && branch->children.empty()) {
    std::erase(branch->parent->children, branch);
    words_ -= branch->words.size();
    Branch* parent = branch->parent;
    branches_.erase(branch->self);
    branch = parent;
  }
}

}  // namespace topcell
