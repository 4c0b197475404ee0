// The part of a cell that runs a step stretch by stretch. See Note [Loops].

#include "dynamic/cell/cell_state.h"
#include "runtime/modes/profile_span.h"

namespace topcell::detail {
namespace {

/// An excerpt's miss speaks of the excerpt's own ops and values, which mean nothing to the user.
void restate_for_step(Miss& miss, const Journal& step, Stretch stretch, bool is_first_step) {
  if (miss.cause == Miss::Cause::new_sizes) {
    miss.subject = "a value in a loop";
  } else if (miss.cause == Miss::Cause::first_step && is_first_step) {
    return;
  } else if (miss.cause != Miss::Cause::over_budget) {
    if (miss.cause == Miss::Cause::first_step) miss.cause = Miss::Cause::new_path;
    miss.subject = "a loop's turn";
    miss.was = "unlike this one";
    miss.is = "new";
  }
  locate(miss, step, stretch.first_node);
}

int64_t node_count(std::span<const Stretch> stretches) {
  int64_t count = 0;
  for (const Stretch& stretch : stretches) count += stretch.end_node - stretch.first_node;
  return count;
}

}  // namespace

/// For a step whose path is not saved. Null if it is to be saved whole.
std::shared_ptr<CellState::Folding> CellState::try_folding(const Query& query) {
  const Journal& journal = query.journal;
  if (!options_.unknown_shapes || !journal.has_plain_reads()) return nullptr;
  if (journal.op_count() < StepLoops::least_folded_nodes && !saved_.loops.has_folded()) return nullptr;
  const bool is_too_large = is_far_too_large(journal, options_.budget);
  // It has been refused before, so its loops have been looked at.
  if (is_too_large && saved_.backoff.is_too_large(Backoff::hash(journal.path(), {}))) return nullptr;
  const StepLoops step(journal);
  Folding folding{
      step.stretches(), {}, step.program(), saved_.top_cells.empty(), saved_.seal && saved_.seal->throw_on_miss};
  const LoopCounts::State state = saved_.loops.state_of(step);
  if (folding.stretches.empty() || state == LoopCounts::State::unfoldable) return nullptr;

  if (state == LoopCounts::State::fixed) {
    if (saved_.seal) return nullptr;
    Miss miss;
    if (const Loop* changed = saved_.loops.find_change(step, miss)) {
      locate(miss, journal, changed->first_node);
      folding.miss = std::move(miss);
    } else if (!is_too_large || 2 * node_count(folding.stretches) < journal.op_count()) {
      return nullptr;
    }
    saved_.loops.fold(step);
  }
  return std::allocate_shared<Folding>(PoolAllocator<Folding>(), std::move(folding));
}

PoolVector<Tensor> CellState::run_folded(const Query& query, Selection& selection, std::span<Tensor> seeds, bool keep) {
  std::optional<Miss>& step_miss = selection.folding->miss;
  // The excerpts of a declared step are built at the general width too, so that no size causes a rebuild.
  static const std::vector<Spec> no_specs;
  const Declaration nothing_declared{Specs(Specs(), &no_specs), 0};
  const auto declarations = std::span(&nothing_declared, query.declarations.empty() ? 0 : 1);

  const auto select_for = [&](Stretch stretch, Journal& excerpt, const Request& request) {
    const ProfileSpan span(ProfileSpan::Part::cache, "check", name_.c_str());
    const std::lock_guard lock(mutex_);
    std::optional<Miss> miss;
    Selection found = select_graph({excerpt, request, declarations, false}, {saved_.paths, excerpt}, miss);
    selection.outcome = std::max(selection.outcome, found.outcome);
    if (miss && step_miss) {
      step_miss->build_seconds += miss->build_seconds;
    } else if (miss) {
      restate_for_step(*miss, query.journal, stretch, selection.folding->is_first_step);
      step_miss = std::move(miss);
    }
    return found;
  };
  const auto differentiate = [&](Stretch stretch, Journal& excerpt, const Request& request, std::span<Tensor> arrived) {
    return select_for(stretch, excerpt, request).run(excerpt, request, arrived, false);
  };
  PoolVector<Tensor> gradients = interpret(query.journal, query.request, seeds, false, keep,
                                           {selection.folding->stretches, std::cref(differentiate), keep});

  const bool has_served = selection.outcome != Outcome::none;
  if (!has_served) selection.outcome = Outcome::interpreted;
  const bool has_changed = step_miss && step_miss->cause == Miss::Cause::new_count;
  if (has_changed && selection.outcome != Outcome::interpreted) selection.outcome = Outcome::rebuilt;
  std::unique_lock lock(mutex_);
  if (!saved_.loops.end_trial(selection.folding->program, has_served))
    step_miss.emplace().cause = Miss::Cause::new_count;
  if (step_miss) report(query, *step_miss, selection.outcome, lock);
  return gradients;
}

}  // namespace topcell::detail
