#include "grad/runner/runner.h"

#include <topcell/machine.h>

#include "grad/runner/planner.h"
#include "runtime/modes/profile_span.h"
#include "runtime/shapes/operation_builder.h"

namespace topcell {

Runner::Runner(const Graph& graph) : nodes_(graph) {
  std::optional<std::vector<bool>> deciding = parameters_that_decide_layouts(graph);
  can_plan_ = deciding.has_value();
  if (deciding) decides_layouts_ = std::move(*deciding);
}

/// Gives false if there can be no plan for these arguments.
bool Runner::describe(const NodeList::Registers& registers, LayoutKey& key) const {
  key.reserve(4 * nodes_.parameter_count + 1);
  key.push_back(static_cast<int64_t>(isa()));
  for (NodeList::Register parameter = 0; parameter < nodes_.parameter_count; ++parameter) {
    if (!registers.read(parameter).defined()) continue;
    const Body& body = registers.read(parameter).body();
    key.push_back(body.contiguous);
    for (int dim = 0; dim < body.rank; ++dim) key.push_back(body.sizes[dim]);
    if (!body.contiguous) key.insert(key.end(), body.strides, body.strides + body.rank);
    if (!decides_layouts_[parameter]) continue;
    if (body.dtype != int64 || !body.contiguous || body.numel > OperationBuilder::most_values) return false;
    for (int64_t i = 0; i < body.numel; ++i) key.push_back(static_cast<const int64_t*>(body.data)[i]);
  }
  return true;
}

/// The first run makes a plan. After that, a layout gets one when it comes several times in a row.
Runner::Choice Runner::choose(const LayoutKey& key) const {
  const std::lock_guard lock(mutex_);
  if (plan_ && key == planned_key_) {
    ++planned_runs_;
    latest_key_.clear();
    return {plan_};
  }
  repeats_ = key == latest_key_ ? repeats_ + 1 : 0;
  if (repeats_ == 0) latest_key_ = key;
  return {nullptr, repeats_ >= patience_};
}

void Runner::save(std::optional<Plan> plan, LayoutKey key) const {
  if (!plan) return give_up_plans();
  auto shared = std::allocate_shared<const Plan>(detail::PoolAllocator<Plan>(), std::move(*plan));
  const std::lock_guard lock(mutex_);
  // Making a plan costs a few runs. So each one that is replaced before it has repaid them doubles the wait for the
  // next.
  constexpr int64_t runs_to_repay = 8;
  patience_ = planned_runs_ >= runs_to_repay ? 1 : 2 * patience_ + 1;
  planned_runs_ = 0;
  plan_bytes_ = shared->bytes() + 2 * key.capacity() * sizeof(int64_t);
  plan_ = std::move(shared);
  planned_key_ = std::move(key);
}

PoolVector<Tensor> Runner::run(PoolVector<Tensor> arguments, const std::function<void()>& after_effect,
                               bool may_plan) const {
  NodeList::Registers registers(nodes_, std::move(arguments));
  LayoutKey key;
  Choice choice;
  // A profile shows each node.
  if (can_plan_.load(std::memory_order_relaxed) && !may_profile.load(std::memory_order_relaxed) &&
      describe(registers, key))
    choice = choose(key);
  if (choice.plan) {
    choice.plan->run(nodes_, registers);
  } else if (choice.makes_plan && may_plan) {
    save(run_and_plan(nodes_, registers), std::move(key));
  } else {
    nodes_.run(registers, after_effect);
  }
  return registers.outputs();
}

void Runner::give_up_plans() const {
  const std::lock_guard lock(mutex_);
  can_plan_ = false;
  plan_ = nullptr;
  planned_key_ = LayoutKey();
  latest_key_ = LayoutKey();
  plan_bytes_ = 0;
}

int64_t Runner::planned_runs() const {
  const std::lock_guard lock(mutex_);
  return planned_runs_;
}

}  // namespace topcell
