#include "dynamic/cell/loops.h"

#include <numeric>

#include "dynamic/cell/backoff.h"
#include "runtime/dispatch/op_table.h"

namespace topcell {
namespace {

/// Stands for a node's op. It leaves out attributes and counts, which for a `cat` of all turns follow the loop's count.
using Token = uint64_t;

// The first and the last turn are interpreted, so a loop needs a third.
constexpr int32_t least_turns = 3;

PoolVector<Token> tokens_of(const Journal& journal) {
  // A distance between two ops is the same in every run of a program, wherever it is loaded.
  const auto origin = reinterpret_cast<uintptr_t>(&Journal::arguments_marker);
  PoolVector<Token> tokens(journal.entries().size());
  for (int32_t node = 0; node < std::ssize(tokens); ++node) {
    tokens[node] = mixed(0, reinterpret_cast<uintptr_t>(&journal.info(node).definition()) - origin);
  }
  return tokens;
}

/// A hash of the set of all pairs of neighbours.
uint64_t program_of(std::span<const Token> tokens) {
  std::array<uint64_t, 256> recent{};
  PoolVector<uint64_t> pairs;
  for (size_t node = 1; node < tokens.size(); ++node) {
    const uint64_t pair = mixed(tokens[node - 1], tokens[node]);
    if (std::exchange(recent[pair >> 56], pair) != pair) pairs.push_back(pair);
  }
  std::ranges::sort(pairs);
  return std::accumulate(pairs.begin(), std::unique(pairs.begin(), pairs.end()), uint64_t{0}, mixed);
}

class LoopFinder {
 public:
  explicit LoopFinder(std::span<const Token> tokens)
      : tokens_(tokens), size_(static_cast<int32_t>(tokens.size())), next_alike_(tokens.size(), size_) {
    std::array<int32_t, 1024> latest;
    latest.fill(size_);
    for (int32_t node = size_ - 3; node >= 0; --node) {
      const uint64_t three = tokens[node] + 3 * tokens[node + 1] + 9 * tokens[node + 2];
      next_alike_[node] = std::exchange(latest[three >> 54], node);
    }
  }

  /// The longest loop around `node` that starts no earlier than `floor`. Its count is 0 if there is none.
  Loop longest_at(int32_t node, int32_t floor) const {
    constexpr int most_candidates = 32;
    Loop best{node, 1, 0, 0};
    int32_t best_end = node;
    int32_t alike = next_alike_[node];
    for (int tried = 0; alike < size_ && tried < most_candidates; alike = next_alike_[alike]) {
      // A period that repeats within the best loop is a multiple of that one's, and ends where it does.
      if (alike + best.period < best_end) continue;
      ++tried;
      const int32_t period = alike - node;
      int32_t first = node, end = alike;
      while (end < size_ && tokens_[end] == tokens_[end - period]) ++end;
      while (first > floor && tokens_[first - 1] == tokens_[first - 1 + period]) --first;
      const int32_t count = (end - first) / period;
      if (count < least_turns || count * period <= best.count * best.period) continue;
      best = {first, period, count, 0};
      best_end = end;
    }
    return best;
  }

 private:
  std::span<const Token> tokens_;
  int32_t size_;
  PoolVector<int32_t> next_alike_;  // for each node, the next at which the same three ops may begin
};

/// The rule of a closure or of a user's op may do what a graph of some turns alone cannot, such as write to a tensor
/// that a waiting product reads. A loop that no gradient passes through needs no graph.
bool can_be_folded(const Journal& journal, const Loop& loop) {
  bool is_tracked = false;
  const int32_t last_turn = loop.first_node + (loop.count - 1) * loop.period;
  for (int32_t node = last_turn; node < last_turn + loop.period; ++node) {
    const detail::Definition& definition = journal.info(node).definition();
    if (!definition.gradient) continue;
    if (definition.has_effect || !is_built_in(definition)) return false;
    const auto results =
        journal.slots().subspan(journal.entries()[node].first_result, journal.info(node).result_count());
    for (const Journal::Slot& result : results) is_tracked |= result.info.needs_gradient;
  }
  return is_tracked;
}

}  // namespace

StepLoops::StepLoops(const Journal& journal) {
  const PoolVector<Token> tokens = tokens_of(journal);
  program_ = program_of(tokens);
  const LoopFinder finder(tokens);
  // A loop of fewer nodes has no stretch, so it need not be looked for at every node.
  constexpr int32_t spacing = 7;
  for (int32_t node = 1, floor = 1; node < std::ssize(tokens);) {
    Loop loop = finder.longest_at(node, floor);
    if (loop.count == 0) {
      node += spacing;
      continue;
    }
    floor = loop.first_node + loop.count * loop.period;
    node = std::max(floor, node + 1);
    const auto turn = std::span(tokens).subspan(loop.first_node, loop.period);
    loop.body = std::accumulate(turn.begin(), turn.end(), uint64_t{0});
    if (can_be_folded(journal, loop)) loops_.push_back(loop);
  }
}

PoolVector<Stretch> StepLoops::stretches() const {
  // Handing a stretch over costs about what the rules of ten nodes do.
  constexpr int32_t least_nodes = 32;
  PoolVector<Stretch> all;
  for (const Loop& loop : loops_) {
    const int32_t length = (least_nodes + loop.period - 1) / loop.period * loop.period;
    // The first turn reads the loop's start, and the last gets its gradients from outside, so neither is like the rest.
    const int32_t last_turn = loop.first_node + (loop.count - 1) * loop.period;
    for (int32_t first = loop.first_node + loop.period; first + length <= last_turn; first += length) {
      all.push_back({first, first + length});
    }
  }
  return all;
}

LoopCounts::Program& LoopCounts::entry_for(const StepLoops& step) {
  if (const auto found = programs_.find(step.program()); found != programs_.end()) return found->second;
  constexpr size_t most_bytes = 64 << 10;
  if (bytes_ > most_bytes) *this = {};
  Program& added = programs_.emplace(step.program(), Program{{step.loops().begin(), step.loops().end()}}).first->second;
  bytes_ += 2 * sizeof(Program) + step.loops().size_bytes();
  return added;
}

LoopCounts::State LoopCounts::state_of(const StepLoops& step) const {
  const auto found = programs_.find(step.program());
  return found == programs_.end() ? State::fixed : found->second.state;
}

void LoopCounts::fold(const StepLoops& step) {
  entry_for(step).state = State::on_trial;
  has_folded_ = true;
}

bool LoopCounts::end_trial(uint64_t program, bool has_served) {
  const auto found = programs_.find(program);
  if (found == programs_.end() || found->second.state != State::on_trial) return true;
  found->second.state = has_served ? State::folded : State::unfoldable;
  return has_served;
}

const Loop* LoopCounts::find_change(const StepLoops& step, Miss& miss) {
  int64_t looped_nodes = 0;
  for (const Loop& loop : step.loops()) looped_nodes += loop.count * loop.period;
  if (looped_nodes < StepLoops::least_folded_nodes && !programs_.contains(step.program())) return nullptr;

  const std::vector<Loop>& earlier = entry_for(step).loops;
  auto before = earlier.begin();
  for (const Loop& loop : step.loops()) {
    const auto same = std::ranges::find(before, earlier.end(), loop.body, &Loop::body);
    if (same != earlier.end() && same->count == loop.count) {
      before = same + 1;
      continue;
    }
    miss.cause = Miss::Cause::new_count;
    // A loop that was not found before was too short, or is a further turn of an outer one.
    miss.was = same == earlier.end() ? "fewer" : op::to_text(same->count);
    miss.is = op::to_text(loop.count);
    return &loop;
  }
  return nullptr;
}

}  // namespace topcell
