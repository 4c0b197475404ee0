#include "dynamic/cell/cell_state.h"

#include <topcell/switches.h>

#include "runtime/io/log.h"

#include "runtime/modes/profile_span.h"

namespace topcell::detail {
namespace {

constexpr int32_t no_slot = -1;

}  // namespace

CellState::Selection CellState::select(const Query& query) {
  if (!options_.cache || !cache_enabled() || checks_finite()) return {nullptr, Outcome::interpreted};
  const ProfileSpan span(ProfileSpan::Part::cache, "check", name_.c_str());
  std::unique_lock lock(mutex_);
  const NodeDynamicDetect check(saved_.paths, query.journal);
  if (std::shared_ptr<Folding> folding = check.path() ? nullptr : try_folding(query)) {
    return {nullptr, Outcome::none, false, std::move(folding)};
  }
  std::optional<Miss> miss;
  Selection selection = select_graph(query, check, miss);
  if (miss) report(query, *miss, selection.outcome, lock);
  return selection;
}

/// For a whole step or for an excerpt of one.
CellState::Selection CellState::select_graph(const Query& query, const NodeDynamicDetect& check,
                                             std::optional<Miss>& miss) {
  TopCell* serving = check.path() ? find_serving(query, *check.path()) : nullptr;
  TopCell::Saved* saved = serving ? serving->find(query.request) : nullptr;
  if (!saved || !saved->graph) return handle_miss(query, check, serving, miss);

  if (!query.is_counted) saved_.backoff.note_repeat();
  if (saved->graph->reads_outside_tensor()) return {nullptr, Outcome::interpreted};
  if (saved_.seal) return {saved->graph, Outcome::reused};
  if (!saved->graph->is_optimised()) {
    optimise(*serving, *saved);
    saved_.credit.note_optimisation(query.journal.op_count());
  }
  saved_.credit.note_reuse(query.journal.op_count());
  Selection selection{saved->graph, Outcome::reused, true};
  recount(*serving);  // an earlier run may have added a plan
  if (!fits_alone(*serving)) {
    // Otherwise it would be evicted, built and planned again, and so on.
    saved->graph->runner().give_up_plans();
    recount(*serving);
  }
  evict();
  return selection;
}

/// Logs the miss, and fails if the cell's seal says so. It releases the lock first, since the callback is host code.
void CellState::report(const Query& query, Miss& miss, Outcome outcome, std::unique_lock<std::mutex>& lock) {
  miss.cell = name_;
  miss.step = counts_.steps + (query.is_counted ? 0 : 1);
  const bool throws = saved_.seal && saved_.seal->throw_on_miss;
  miss.outcome = throws ? Outcome::none : outcome;
  misses_.add(miss);
  const auto callback = callback_;
  lock.unlock();

  if (logs_retraces()) log_line(miss_text(miss));
  if (callback) {
    const op::Call::Suspension suspension;
    (*callback)(miss);
  }
  if (throws) op::fail("{}", miss_text(miss));
}

/// Finds the path's top cell whose guard accepts the step, and marks it as the most recently used. A cell that does
/// not widen may have thousands of top cells for one path, so there a hash of the sizes says which one to try.
TopCell* CellState::find_serving(const Query& query, const Branch& path) {
  std::span candidates = path.top_cells;
  if (!widens(query) && candidates.size() > 1) {
    const auto hinted = saved_.by_sizes.find({&path, Backoff::hash({}, query.journal.sizes())});
    if (hinted == saved_.by_sizes.end()) return nullptr;
    candidates = {&hinted->second, 1};
  }
  const auto found = std::ranges::find_if(candidates, [&](auto top) { return top->serves(query.journal); });
  if (found == candidates.end()) return nullptr;
  saved_.top_cells.splice(saved_.top_cells.begin(), saved_.top_cells, *found);
  return &**found;
}

/// Fills in the cause of the miss. If the cause is new sizes, gives the slot that has them, and otherwise `no_slot`.
int32_t CellState::describe(const Query& query, const NodeDynamicDetect& check, const TopCell* serving,
                            Miss& miss) const {
  if (serving) {
    miss.cause = Miss::Cause::new_request;
  } else if (check.path()) {
    miss.cause = Miss::Cause::new_sizes;
    return describe_breach(miss, query.journal, check.path()->top_cells.back()->shape);
  } else if (const auto argument = saved_.shapes.new_rank(query.journal);
             argument && options_.unknown_shapes && query.declarations.empty()) {
    const NodeInfo info = query.journal.info(0).input(*argument);
    const Abstract& held = saved_.shapes.arguments()[*argument];
    miss.cause = Miss::Cause::new_rank;
    miss.subject = "argument " + op::to_text(*argument);
    miss.was = op::to_text(held.dtype) + op::to_text(held.shape);
    miss.is = op::to_text(info.dtype) + op::to_text(Ints(query.journal.sizes(info.slot)));
  } else if (check.has_path_of_its_kind()) {
    miss.cause = Miss::Cause::new_path;
    check.describe(miss);
  }
  return no_slot;
}

CellState::Selection CellState::handle_miss(const Query& query, const NodeDynamicDetect& check, TopCell* serving,
                                            std::optional<Miss>& miss) {
  Selection interpreted{nullptr, Outcome::interpreted};
  Backoff& backoff = saved_.backoff;
  Branch* path = check.path();
  // A step is new if it needs a top cell that replaces none: its path is new, or its sizes in a cell that never widens.
  const bool is_new = !serving && !(path && widens(query));
  const uint64_t hash = Backoff::hash(query.journal.path(), widens(query) ? Extents() : query.journal.sizes());
  if (!saved_.seal && backoff.is_too_large(hash)) return interpreted;
  // A cell that has backed off builds for a new path only when another step brings the same path again.
  const bool backs_off =
      !saved_.seal && is_new && backoff.is_backed_off() && (query.is_counted || !backoff.came_before(hash));
  if (backs_off && !backoff.should_report()) return interpreted;

  // A top cell lists a request without a graph if the one that it replaced had a graph for that request.
  const bool was_outgrown = serving ? serving->find(query.request) != nullptr : !is_new;
  // A path is widened at most twice, and that is what makes it pay. A declaration promises builds.
  const bool needs_credit = !was_outgrown && query.declarations.empty() && !saved_.seal;
  const bool lacks_credit = needs_credit && !saved_.credit.allows_build();
  if (lacks_credit && !saved_.credit.refuse(query.journal.op_count())) return interpreted;

  Miss& reason = miss.emplace();
  const int32_t resized = describe(query, check, serving, reason);
  if (backs_off) reason.cause = Miss::Cause::backed_off;
  if (lacks_credit) reason.cause = Miss::Cause::unrepaid;
  if (backs_off || lacks_credit || saved_.seal) return interpreted;

  if (is_far_too_large(query.journal, options_.budget)) {
    backoff.note_too_large(hash);
    reason.cause = Miss::Cause::over_budget;
    return interpreted;
  }

  const bool rebuilds = reason.cause == Miss::Cause::new_rank || was_outgrown;
  const ProfileSpan span(ProfileSpan::Part::cache, rebuilds ? "rebuild" : "build", name_.c_str());
  const Stopwatch stopwatch;
  Selection selection{build(query, path, serving), rebuilds ? Outcome::rebuilt : Outcome::recorded};
  reason.build_seconds = stopwatch.seconds();
  counts_.build_seconds += reason.build_seconds;
  saved_.credit.note_build(query.journal.op_count());
  if (is_new) backoff.note_new_path();
  if (!is_new && !query.is_counted) backoff.note_repeat();

  if (!shrink_to_budget(saved_.top_cells.front(), query.request)) {
    remove(saved_.top_cells.begin());
    backoff.note_too_large(hash);
    reason.cause = Miss::Cause::over_budget;
    return interpreted;
  }
  evict();
  if (selection.graph->reads_outside_tensor()) {
    reason.cause = Miss::Cause::outside_tensor;
    return interpreted;
  }
  if (rebuilds && resized != no_slot) reason.now = type_text(query.journal, resized, saved_.top_cells.front().shape);
  if (reason.cause == Miss::Cause::new_rank) {
    // The argument keeps its dtype, and [-2] is how an unknown rank is written.
    reason.now = reason.is.substr(0, reason.is.find('[')) + "[-2]";
  }
  return selection;
}

/// Makes a top cell for the step in `built`. It lists the requests of the `outgrown` one, as yet without graphs.
TopCell& CellState::add_top_cell(TopCells& built, const Query& query, const Widening& widening,
                                 TopCellUnknownShapeDetect& shapes, const TopCell* outgrown) {
  shapes.observe(query.journal);
  TopCell& top = built.emplace_back(TopCell{DynamicShape(query.journal, widening)});
  top.slots.resize(query.journal.slots().size());
  std::ranges::transform(query.journal.slots(), top.slots.begin(), &Journal::Slot::info);
  top.keep_calls(query.journal);
  shapes.adopt(query.journal, top.shape);
  if (outgrown) {
    for (const TopCell::Saved& saved : outgrown->graphs) top.graphs.push_back({saved.request, nullptr});
  }
  return top;
}

/// Saves the step's path, and moves the one top cell in `built` to the front of the saved ones.
void CellState::save_top_cell(const Query& query, TopCells& built) {
  TopCell& top = built.front();
  top.sizes_hash = Backoff::hash({}, query.journal.sizes());
  // The index's entry is allocated first, in a map of its own, so that nothing can fail once the path is saved.
  TopCellIndex made{{{}, built.begin()}};
  auto entry = made.extract(made.begin());
  top.path = &saved_.paths.insert(query.journal.path(), built.begin());
  entry.key() = {top.path, top.sizes_hash};
  if (!widens(query)) saved_.by_sizes.insert(std::move(entry));
  saved_.top_cells.splice(saved_.top_cells.begin(), built);
}

/// Leaves the step's top cell first in the list. Nothing saved changes until the graph is whole.
std::shared_ptr<const GradientGraph> CellState::build(const Query& query, Branch* path, TopCell* serving) {
  TopCells built;
  const TopCell* outgrown = !serving && path && widens(query) ? &*path->top_cells.back() : nullptr;
  // A cell that does not widen holds no unknown size, whatever it has seen.
  TopCellUnknownShapeDetect shapes = widens(query) ? saved_.shapes : TopCellUnknownShapeDetect();
  if (!serving) {
    const Widening widening = widens(query) ? shapes.widen(query.journal, query.declarations, outgrown) : Widening{};
    serving = &add_top_cell(built, query, widening, shapes, outgrown);
  }
  auto graph = std::make_shared<const GradientGraph>(query.journal, query.request, serving->shape.emitter(),
                                                     serving->shape.sizes());
  if (!serving->find(query.request)) serving->graphs.push_back({query.request, nullptr});
  serving->find(query.request)->graph = graph;

  if (!built.empty()) {
    save_top_cell(query, built);
    saved_.shapes = std::move(shapes);
    // The new top cell is now the path's last, and the outgrown one comes just before it.
    if (outgrown) remove(path->top_cells[path->top_cells.size() - 2]);
  }
  recount(*serving);
  return graph;
}

void CellState::optimise(TopCell& top, TopCell::Saved& saved) {
  const ProfileSpan span(ProfileSpan::Part::cache, "optimise", name_.c_str());
  const Stopwatch stopwatch;
  saved.graph = std::make_shared<const GradientGraph>(saved.graph->optimised());
  counts_.build_seconds += stopwatch.seconds();
  recount(top);
}

void CellState::recount(TopCell& top) {
  const size_t bytes = top.bytes();
  saved_.top_cell_bytes += bytes - top.counted_bytes;
  top.counted_bytes = bytes;
}

void CellState::remove(TopCells::iterator top) {
  const auto entry = saved_.by_sizes.find({top->path, top->sizes_hash});
  if (entry != saved_.by_sizes.end() && entry->second == top) saved_.by_sizes.erase(entry);
  std::erase(top->path->top_cells, top);
  saved_.paths.prune(top->path);
  saved_.top_cell_bytes -= top->counted_bytes;
  saved_.top_cells.erase(top);
}

bool CellState::fits_alone(const TopCell& top) const {
  const auto budget = static_cast<size_t>(options_.budget);
  return saved_.bytes() <= budget || top.counted_bytes + PathTree::bytes_to(*top.path) <= budget;
}

/// Drops graphs, oldest first but never that of `kept`, until the top cell alone fits the budget. False if it cannot.
bool CellState::shrink_to_budget(TopCell& top, const Request& kept) {
  while (!fits_alone(top)) {
    if (top.graphs.size() == 1) return false;
    const int oldest_other = top.graphs[0].request == kept ? 1 : 0;
    top.graphs.erase(top.graphs.begin() + oldest_other);
    recount(top);
    ++counts_.evictions;
  }
  return true;
}

void CellState::evict() {
  while (saved_.bytes() > size_t(options_.budget) && !saved_.top_cells.empty()) {
    remove(std::prev(saved_.top_cells.end()));
    ++counts_.evictions;
  }
}

void CellState::count(Outcome before, Outcome now) {
  const std::lock_guard lock(mutex_);
  int64_t& earlier = counter_of(counts_, before);
  // A step that was counted before `clear` is counted anew.
  if (before == Outcome::none || earlier == 0) {
    ++counts_.steps;
  } else {
    --earlier;
  }
  ++counter_of(counts_, now);
}

std::pair<std::unique_ptr<PreparedOps>, int64_t> CellState::lend_prepared_ops() {
  if (!options_.cache || !cache_enabled()) return {};
  const std::lock_guard lock(mutex_);
  const int64_t bytes = saved_.seal ? 0 : std::min(options_.budget, PreparedOps::most_bytes);
  for (std::unique_ptr<PreparedOps>& idle : saved_.prepared_ops) {
    if (idle) return {std::move(idle), bytes};
  }
  return {bytes == 0 ? nullptr : std::make_unique<PreparedOps>(), bytes};
}

void CellState::take_back(std::unique_ptr<PreparedOps> ops) noexcept {
  const std::lock_guard lock(mutex_);
  const auto vacancy = std::ranges::find_if(saved_.prepared_ops, std::logical_not());
  if (vacancy != saved_.prepared_ops.end()) *vacancy = std::move(ops);
}

Specs CellState::specs() const {
  const std::lock_guard lock(mutex_);
  return specs_;
}

void CellState::set_specs(Specs specs) {
  const std::lock_guard lock(mutex_);
  specs_ = std::move(specs);
  saved_ = Saved();
}

Abstract CellState::abstract(size_t argument) const {
  const std::lock_guard lock(mutex_);
  const size_t count = specs_ ? specs_->size() : saved_.shapes.arguments().size();
  if (argument >= count) op::fail("'{}' knows {} arguments, and has no argument {}", name_, count, argument);
  return specs_ ? (*specs_)[argument].abstract() : saved_.shapes.arguments()[argument];
}

void CellState::seal(SealOptions options) {
  const std::lock_guard lock(mutex_);
  for (TopCell& top : saved_.top_cells) {
    for (TopCell::Saved& saved : top.graphs) {
      if (saved.graph && !saved.graph->is_optimised()) optimise(top, saved);
    }
  }
  evict();
  saved_.seal = options;
}

void CellState::clear() {
  const std::lock_guard lock(mutex_);
  saved_ = Saved();
  counts_ = {};
  misses_ = {};
}

CellStats CellState::stats() const {
  const std::lock_guard lock(mutex_);
  CellStats stats = counts_;
  stats.name = name_;
  stats.top_cells = std::ssize(saved_.top_cells);
  stats.bytes = static_cast<int64_t>(saved_.bytes());
  return stats;
}

Explanation CellState::explain() const {
  const std::lock_guard lock(mutex_);
  return misses_.explanation();
}

void CellState::on_miss(std::function<void(const Miss&)> callback) {
  auto other = callback ? std::make_shared<const decltype(callback)>(std::move(callback)) : nullptr;
  const std::lock_guard lock(mutex_);
  callback_.swap(other);  // the old callback is destroyed after the unlock, since its destructor is host code
}

void CellState::visit_top_cells(const std::function<void(const TopCell&)>& visit) const {
  const std::lock_guard lock(mutex_);
  for (const TopCell& top : saved_.top_cells) visit(top);
}

}  // namespace topcell::detail
