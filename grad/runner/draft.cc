// Both walks go from the last call to the first, so each meets a value's last use before its others.

#include "grad/runner/draft.h"

#include <ranges>

namespace topcell {
namespace {

/// Says for each value whether a node or the graph's caller needs it as a tensor, and drops the views that none does.
PoolVector<uint8_t> find_tensors(Draft& draft, const NodeList& nodes) {
  PoolVector<uint8_t> is_tensor(draft.values.size());
  for (const NodeList::Register output : nodes.outputs) is_tensor[Plan::base_of(nodes, output)] = true;
  PoolVector<Plan::Call>& calls = draft.plan.calls;
  auto first_kept = calls.end();
  for (const Plan::Call& call : std::views::reverse(calls)) {
    if (const auto* node = std::get_if<Plan::NodeCall>(&call)) {
      const NodeList::Instruction& instruction = nodes.instructions[node->instruction];
      const auto results = std::span(is_tensor).subspan(instruction.first_result, instruction.result_count);
      if (draft.values[instruction.first_result].is_view && std::ranges::count(results, true) == 0) continue;
      for (const NodeList::Register input : nodes.inputs_of(instruction)) is_tensor[Plan::base_of(nodes, input)] = true;
    }
    *--first_kept = call;
  }
  calls.erase(calls.begin(), first_kept);
  return is_tensor;
}

/// Gives each value that is no tensor its part of the arena, and releases each tensor after its last use.
class Placement {
 public:
  Placement(Draft& draft, const NodeList& nodes)
      : draft_(draft),
        nodes_(nodes),
        is_tensor_(find_tensors(draft, nodes)),
        is_used_later_(draft.values.size()),
        offsets_(draft.values.size()) {
    for (const NodeList::Register output : nodes.outputs) is_used_later_[Plan::base_of(nodes, output)] = true;
  }

  PoolVector<Plan::Call> calls() {
    for (Plan::Call& call : std::views::reverse(draft_.plan.calls)) {
      const bool stays = std::visit([this](auto& kind) { return this->visit(kind); }, call);
      if (stays) reversed_.push_back(call);
    }
    return {reversed_.rbegin(), reversed_.rend()};
  }

 private:
  static constexpr int32_t line_bytes = 64;

  bool visit(Plan::MapCall& call) {
    resolve(call.out);
    for (Plan::Address& input : call.inputs) resolve(input);
    return true;
  }

  bool visit(Plan::MoveCall& call) {
    resolve(call.out.address);
    resolve(call.in.address);
    return true;
  }

  bool visit(const Plan::KernelCall& call) {
    for (uint32_t i = 0; i < call.input_count + call.result_count; ++i) {
      resolve(draft_.plan.operands[call.first_operand + i].address);
    }
    return true;
  }

  bool visit(Plan::NodeCall& call) {
    const NodeList::Instruction& instruction = nodes_.instructions[call.instruction];
    // A planned view holds no reference, so the donor's count would not show that it is still needed.
    call.may_donate = instruction.donor != NodeList::nowhere && !is_used_later_[instruction.donor];
    for (uint32_t k = 0; k < instruction.result_count; ++k) use(instruction.first_result + static_cast<int32_t>(k));
    for (const NodeList::Register input : nodes_.inputs_of(instruction)) use(Plan::base_of(nodes_, input));
    return true;
  }

  bool visit(Plan::Allocation& allocation) {
    if (is_in_arena(allocation.target)) {
      // Earlier values may have this one's part of the arena.
      idle_parts(allocation.target).push_back(offsets_[allocation.target]);
      return false;
    }
    PoolVector<int64_t>& extents = draft_.plan.extents;
    const auto sizes = std::span(draft_.sizes).subspan(allocation.first_extent, allocation.rank);
    allocation.first_extent = static_cast<uint32_t>(extents.size());
    extents.insert(extents.end(), sizes.begin(), sizes.end());
    return true;
  }

  static bool visit(const Plan::Release& /*release*/) { return true; }

  bool is_in_arena(int32_t value) const { return draft_.values[value].bytes != 0 && !is_tensor_[value]; }
  int32_t lines_of(int32_t value) const { return (draft_.values[value].bytes + line_bytes - 1) / line_bytes; }

  PoolVector<int64_t>& idle_parts(int32_t value) {
    if (std::ssize(idle_by_lines_) <= lines_of(value)) idle_by_lines_.resize(lines_of(value) + 1);
    return idle_by_lines_[lines_of(value)];
  }

  void use(int32_t value) {
    if (std::exchange(is_used_later_[value], true)) return;
    if (!is_in_arena(value)) {
      const bool is_register = value < nodes_.register_count;
      if (is_register && draft_.values[value].is_worth_releasing) reversed_.emplace_back(Plan::Release{value});
    } else if (PoolVector<int64_t>& idle = idle_parts(value); !idle.empty()) {
      offsets_[value] = idle.back();
      idle.pop_back();
    } else {
      offsets_[value] = draft_.plan.arena_bytes;
      draft_.plan.arena_bytes += lines_of(value) * line_bytes;
    }
  }

  void resolve(Plan::Address& address) {
    use(address.base);
    if (!is_in_arena(address.base)) return;
    address = {Plan::arena_base(nodes_), static_cast<int32_t>(offsets_[address.base] + address.offset)};
  }

  Draft& draft_;
  const NodeList& nodes_;
  const PoolVector<uint8_t> is_tensor_;
  PoolVector<uint8_t> is_used_later_;
  PoolVector<int64_t> offsets_;
  PoolVector<PoolVector<int64_t>> idle_by_lines_;
  PoolVector<Plan::Call> reversed_;
};

}  // namespace

std::optional<Plan> Draft::finish(const NodeList& nodes) && {
  plan.calls = Placement(*this, nodes).calls();
  if (plan.arena_bytes > INT32_MAX) return std::nullopt;
  return std::move(plan);
}

}  // namespace topcell
