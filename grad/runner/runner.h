#pragma once

#include <mutex>
#include <optional>

#include "grad/runner/plan.h"

namespace topcell {

/// Runs a graph: by its plan if it has one for the layout of the arguments, and otherwise node by node. Both ways give
/// the same bits. Several threads may use it at once. See Note [Plans].
class Runner {
 public:
  explicit Runner(const Graph& graph);

  /// Takes one tensor for each parameter, and gives one for each output. No tape sees the ops. Unless `may_plan`, it
  /// makes no new plan.
  PoolVector<Tensor> run(PoolVector<Tensor> arguments, const std::function<void()>& after_effect = {},
                         bool may_plan = true) const;
  /// It changes with the plan.
  size_t bytes() const { return nodes_.bytes() + plan_bytes_.load(std::memory_order_relaxed); }
  /// Frees the plan, and makes no other.
  void give_up_plans() const;
  /// How many runs the present plan has served.
  int64_t planned_runs() const;

 private:
  /// All that a plan assumes: the instruction set, each argument's sizes and strides, and the elements of those that
  /// decide layouts.
  using LayoutKey = PoolVector<int64_t>;

  struct Choice {
    std::shared_ptr<const Plan> plan;
    bool makes_plan = false;
  };

  bool describe(const NodeList::Registers& registers, LayoutKey& key) const;
  Choice choose(const LayoutKey& key) const;
  void save(std::optional<Plan> plan, LayoutKey key) const;

  const NodeList nodes_;
  std::vector<bool> decides_layouts_;  // by parameter
  mutable std::atomic<bool> can_plan_;
  mutable std::atomic<size_t> plan_bytes_ = 0;

  mutable std::mutex mutex_;  // guards the rest
  mutable std::shared_ptr<const Plan> plan_;
  mutable LayoutKey planned_key_;
  mutable int64_t planned_runs_ = 0;
  mutable LayoutKey latest_key_;  // of the latest run that the plan did not serve
  mutable int64_t repeats_ = 0;   // how many runs in a row have repeated that key
  mutable int64_t patience_ = 0;  // how many repeats it takes for a new plan
};

}  // namespace topcell
