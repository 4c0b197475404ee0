#include "dynamic/cell/node_dynamic_detect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/shapes/attributes.h"

namespace topcell {
namespace {

constexpr const char* end_of_step = "the end of the step";

bool is_marker(const DynamicDetectNodeInfo& node) { return !node.definition().infer; }

int64_t op_number(const Journal& journal, int32_t node) {
  int64_t number = 0;
  for (int32_t earlier = 0; earlier < node; ++earlier) number += !is_marker(journal.info(earlier));
  return number;
}

/// A node goes by the name of the `call` that made it, since the user knows no primitives. A recording or a graph
/// may call a primitive itself.
std::string_view called_name(const DynamicDetectNodeInfo& node, std::string_view call) {
  return is_marker(node) || call.starts_with("prim.") ? node.definition().name : call;
}

std::string with_attributes(std::string_view name, const DynamicDetectNodeInfo& node) {
  const std::string attributes = attribute_text(node.primitive());
  if (!attributes.empty()) return fmt::format("{}({})", name, attributes);
  const std::span words(node.primitive().attributes, node.definition().attribute_words);
  return fmt::format("{}({:#x})", name, fmt::join(words, ", "));
}

/// The inputs of a node that is only a part of a call are not numbered as that call's operands are.
std::string input_text(const Journal& journal, int32_t node, int input) {
  if (node == 0) return fmt::format("argument {}", input);
  const std::string_view name = called_name(journal.info(node), journal.entries()[node].call);
  if (name != journal.info(node).definition().name) return fmt::format("an input of {}", name);
  return fmt::format("input {} of {}", input, name);
}

/// Slots before `first_new` are the same in the saved path and in the step.
std::string source_text(const Journal& journal, NodeInfo input, int32_t first_new) {
  if (input.slot < first_new) return slot_text(journal, input.slot);
  constexpr std::array kinds{"an argument", "a parameter", "a constant"};
  return fmt::format("{} not used before", kinds.at(static_cast<size_t>(input.kind)));
}

void describe_inputs(Miss& miss, const Journal& journal, int32_t node, const DynamicDetectNodeInfo& saved) {
  const DynamicDetectNodeInfo current = journal.info(node);
  int32_t first_new = node == 0 ? 0 : journal.entries()[node - 1].first_result + journal.info(node - 1).result_count();
  int i = 0;
  for (; std::bit_cast<uint64_t>(saved.input(i)) == std::bit_cast<uint64_t>(current.input(i)); ++i) {
    first_new = std::max(first_new, current.input(i).slot + 1);
  }
  const NodeInfo was = saved.input(i);
  const NodeInfo is = current.input(i);
  const auto text = [&](NodeInfo input) -> std::string {
    if (was.slot != is.slot || was.kind != is.kind) return source_text(journal, input, first_new);
    if (was.dtype != is.dtype) return op::to_text(input.dtype);
    if (was.rank != is.rank) return fmt::format("of rank {}", input.rank);
    if (was.length != is.length) return fmt::format("of length {}", input.length);
    return input.needs_gradient ? "tracked" : "not tracked";
  };
  miss.subject = input_text(journal, node, i);
  miss.was = text(was);
  miss.is = text(is);
}

}  // namespace

void locate(Miss& miss, const Journal& journal, int32_t node) {
  miss.node = node == 0 ? -1 : op_number(journal, node);
  if (node == std::ssize(journal.entries())) return;
  miss.file = journal.entries()[node].at.file;
  miss.line = journal.entries()[node].at.line;
}

int32_t node_of(const Journal& journal, int32_t slot) {
  int32_t node = 0;
  while (journal.entries()[node].first_result + journal.info(node).result_count() <= slot) ++node;
  return node;
}

std::string slot_text(const Journal& journal, int32_t slot) {
  const int32_t node = node_of(journal, slot);
  const DynamicDetectNodeInfo info = journal.info(node);
  for (int i = 0; node == 0 && i < info.input_count(); ++i) {
    if (info.input(i).slot == slot) return fmt::format("argument {}", i);
  }
  const NodeInfo::Kind kind = journal.slots()[slot].info.kind;
  if (kind != NodeInfo::Kind::result) {
    const auto earlier =
        std::ranges::count(journal.slots().first(slot), kind, [](const auto& s) { return s.info.kind; });
    return fmt::format("{} {}", kind == NodeInfo::Kind::parameter ? "parameter" : "constant", earlier);
  }
  if (info.result_count() == 1) return fmt::format("the result of op {}", op_number(journal, node));
  return fmt::format("result {} of op {}", slot - journal.entries()[node].first_result, op_number(journal, node));
}

void NodeDynamicDetect::describe(Miss& miss) const {
  const std::span<const Journal::Entry> nodes = journal_.entries();
  const bool step_ends = match_.in_path == journal_.path().size();
  const auto node = static_cast<int32_t>(
      step_ends ? nodes.size()
                : std::ranges::upper_bound(nodes, match_.in_path, {}, &Journal::Entry::first_word) - nodes.begin() - 1);
  locate(miss, journal_, node);

  auto [words, top_cell] = PathTree::continuation(match_);
  if (!step_ends) {
    words.insert(words.begin(), &journal_.path()[nodes[node].first_word], &journal_.path()[match_.in_path]);
  }
  const DynamicDetectNodeInfo saved(words.data());
  const std::string_view was = words.empty() ? end_of_step : called_name(saved, top_cell.call_of(node));
  const std::string_view is = step_ends ? end_of_step : called_name(journal_.info(node), nodes[node].call);
  if (step_ends || words.empty() || &saved.definition() != &journal_.info(node).definition()) {
    miss.was = was;
    miss.is = is;
    if (was == is) miss.is += " with other options, dtypes or ranks";
    return;
  }
  const DynamicDetectNodeInfo current = journal_.info(node);
  const size_t word = match_.in_path - nodes[node].first_word;
  if (word < DynamicDetectNodeInfo::header_words) {
    const bool inputs = saved.input_count() != current.input_count();
    const char* counted = inputs ? "inputs" : "results";
    miss.subject = fmt::format("the number of {}", node == 0 ? "arguments" : counted);
    if (node != 0) miss.subject += fmt::format(" of {}", is);
    miss.was = fmt::to_string(inputs ? saved.input_count() : saved.result_count());
    miss.is = fmt::to_string(inputs ? current.input_count() : current.result_count());
  } else if (word < DynamicDetectNodeInfo::header_words + current.definition().attribute_words) {
    miss.was = with_attributes(was, saved);
    miss.is = with_attributes(is, current);
  } else {
    describe_inputs(miss, journal_, node, saved);
  }
}

}  // namespace topcell
