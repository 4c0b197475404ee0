#pragma once

#include <map>
#include <mutex>

#include "dynamic/cell/backoff.h"
#include "dynamic/cell/credit.h"
#include "dynamic/cell/loops.h"
#include "dynamic/cell/node_dynamic_detect.h"
#include "dynamic/cell/prepared_ops.h"
#include "dynamic/cell/unknown_shape_detect.h"
#include "dynamic/widening/miss_log.h"

namespace topcell::detail {

/// What a `Cell` and its tapes share. One mutex guards it; graphs are immutable, and run outside the lock.
class CellState {
 public:
  /// A step that asks for a gradient.
  struct Query {
    Journal& journal;
    const Request& request;
    std::span<const Declaration> declarations;
    bool is_counted;  // the step gave a gradient before, so finding its path does not show that paths repeat
  };

  /// How a step is run whose loops are folded. See Note [Loops].
  struct Folding {
    PoolVector<Stretch> stretches;
    std::optional<Miss> miss;  // the step's first, which is reported once all the stretches have run
    uint64_t program = 0;
    bool is_first_step = false;
    bool may_be_refused = false;  // a miss will throw, and must leave the tape as it was
  };

  struct Selection {
    /// Runs the graph, or else interprets.
    PoolVector<Tensor> run(Journal& journal, const Request& request, std::span<Tensor> seeds, bool keep) const {
      return graph ? graph->run(journal, seeds, keep, may_plan) : interpret(journal, request, seeds, false, keep);
    }

    std::shared_ptr<const GradientGraph> graph;
    Outcome outcome;
    bool may_plan = false;                  // a sealed cell builds nothing, not even a plan
    std::shared_ptr<Folding> folding = {};  // if there is one, the step needs `run_folded`
  };

  CellState(std::string_view name, CellOptions options) : name_(name), options_(options) {}

  /// Finds or builds the step's gradient graph, and reports a miss.
  Selection select(const Query& query);
  /// Gives the gradients of a step that has a folding, settles its outcome, and reports a miss.
  PoolVector<Tensor> run_folded(const Query& query, Selection& selection, std::span<Tensor> seeds, bool keep);
  /// Gives a step prepared ops that no other step is using, if it has or may make any, and how many bytes they may
  /// take.
  std::pair<std::unique_ptr<PreparedOps>, int64_t> lend_prepared_ops();
  void take_back(std::unique_ptr<PreparedOps> ops) noexcept;
  /// Counts a step under `now` instead of `before`.
  void count(Outcome before, Outcome now);

  const std::string& name() const { return name_; }
  const CellOptions& options() const { return options_; }
  Specs specs() const;
  void set_specs(Specs specs);
  Abstract abstract(size_t argument) const;
  void seal(SealOptions options);
  void clear();
  CellStats stats() const;
  Explanation explain() const;
  void on_miss(std::function<void(const Miss&)> callback);
  /// The cell is locked while `visit` runs.
  void visit_top_cells(const std::function<void(const TopCell&)>& visit) const;

 private:
  using TopCellIndex = std::map<std::pair<const Branch*, uint64_t>, TopCells::iterator>;

  /// All that a cell has learnt of its steps.
  struct Saved {
    PathTree paths;
    TopCells top_cells;     // the most recently used comes first
    TopCellIndex by_sizes;  // the top cells that will not widen, by their path and a hash of their sizes
    size_t top_cell_bytes = 0;
    TopCellUnknownShapeDetect shapes;
    Backoff backoff;
    Credit credit;
    LoopCounts loops;
    std::optional<SealOptions> seal;
    std::array<std::unique_ptr<PreparedOps>, 16> prepared_ops;  // for as many tapes as have been open at once

    size_t bytes() const { return paths.bytes() + top_cell_bytes; }
  };

  Selection select_graph(const Query& query, const NodeDynamicDetect& check, std::optional<Miss>& miss);
  std::shared_ptr<Folding> try_folding(const Query& query);
  TopCell* find_serving(const Query& query, const Branch& path);
  Selection handle_miss(const Query& query, const NodeDynamicDetect& check, TopCell* serving,
                        std::optional<Miss>& miss);
  void report(const Query& query, Miss& miss, Outcome outcome, std::unique_lock<std::mutex>& lock);
  int32_t describe(const Query& query, const NodeDynamicDetect& check, const TopCell* serving, Miss& miss) const;
  std::shared_ptr<const GradientGraph> build(const Query& query, Branch* path, TopCell* serving);
  static TopCell& add_top_cell(TopCells& built, const Query& query, const Widening& widening,
                               TopCellUnknownShapeDetect& shapes, const TopCell* outgrown);
  void save_top_cell(const Query& query, TopCells& built);
  bool widens(const Query& query) const { return options_.unknown_shapes || !query.declarations.empty(); }
  void optimise(TopCell& top, TopCell::Saved& saved);
  void recount(TopCell& top);
  void remove(TopCells::iterator top);
  bool fits_alone(const TopCell& top) const;
  bool shrink_to_budget(TopCell& top, const Request& kept);
  void evict();

  const std::string name_;
  const CellOptions options_;
  mutable std::mutex mutex_;
  Specs specs_;
  std::shared_ptr<const std::function<void(const Miss&)>> callback_;
  Saved saved_;
  CellStats counts_;
  MissLog misses_;
};

}  // namespace topcell::detail
