#pragma once

/// \file
/// Cells, which save the graphs of a training step and say what they did.

#include <topcell/abstract.h>
#include <topcell/detail/flattening.h>

#include <functional>
#include <memory>

namespace topcell {
namespace detail {

class CellState;

}  // namespace detail

/// How a gradient was computed, cheapest first.
enum class Outcome : uint8_t {
  none,         ///< The tape has given no gradient, or only recorded ones.
  reused,       ///< A saved gradient graph ran and nothing was built.
  interpreted,  ///< Nothing saved ran: the cache is off, sealed or backed off, or the tape has no cell.
  recorded,     ///< A path or a gradient request was new; its graph was built and saved.
  rebuilt,      ///< The top cell was rebuilt with unknown shapes.
};

/// Such as `reused`.
std::string_view name_of(Outcome outcome);
/// Writes its name.
std::ostream& operator<<(std::ostream& out, Outcome outcome);

/// Why a step did not reuse a graph.
struct Miss {
  /// The kind of difference.
  enum class Cause : uint8_t {
    first_step,      ///< The cell held nothing.
    new_path,        ///< Another op, attribute, dtype or wiring.
    new_sizes,       ///< The same program, on sizes that its top cell does not serve.
    new_rank,        ///< An argument of another rank.
    new_request,     ///< Other outputs, wanted inputs or seeds.
    backed_off,      ///< Too many new paths in a row; the cell has stopped saving them.
    over_budget,     ///< The path's graph is larger than the cell's whole budget.
    outside_tensor,  ///< A gradient rule reads a tensor that its op was not given, so no graph can stand for it.
    new_state,       ///< Of a jitted function: a mode, a tensor that it captures, or whether a tape is open.
    needs_function,  ///< Of a jitted function: no graph can stand for this call, for the reason in `is`.
    new_count,       ///< A loop ran another number of times, so its count is now unknown.
    unrepaid,        ///< The cell's builds have cost more than its reuses have saved, so it builds nothing for a while.
  };

  std::string cell;                 ///< The cell's name.
  int64_t step = 0;                 ///< Counted from 1.
  Outcome outcome = Outcome::none;  ///< What was done instead.
  Cause cause = Cause::first_step;  ///< Why.
  int64_t node = -1;         ///< The first op that differed, counted from 0; -1 if it was an argument, or none did.
  std::string subject;       ///< What differed, such as `argument 0` or `input 1 of mul`.
  std::string was;           ///< What the cell held.
  std::string is;            ///< What this step has.
  std::string now;           ///< What a rebuilt top cell holds in its place.
  std::string file;          ///< Where the op was called, if that is known.
  int line = 0;              ///< Its line there.
  double build_seconds = 0;  ///< The time that the build took.
};

/// With no newline, such as `train, step 12: new path at op 7 (model.cc:31): was relu, is tanh.`
std::ostream& operator<<(std::ostream& out, const Miss& miss);

/// A step that gave several gradients counts once, under the dearest outcome.
struct CellStats {
  std::string name;          ///< The cell's.
  int64_t steps = 0;         ///< Tapes that gave a gradient: the sum of the next four.
  int64_t recorded = 0;      ///< Steps of `Outcome::recorded`.
  int64_t rebuilt = 0;       ///< Steps of `Outcome::rebuilt`.
  int64_t reused = 0;        ///< Steps of `Outcome::reused`.
  int64_t interpreted = 0;   ///< Steps of `Outcome::interpreted`.
  int64_t top_cells = 0;     ///< Those that it holds now.
  int64_t evictions = 0;     ///< Top cells dropped for the budget.
  int64_t bytes = 0;         ///< What it holds now.
  double build_seconds = 0;  ///< The time that all its builds took.
};

/// A whole line: `train: 2345 steps, 1 recorded, 1 rebuilt, 2343 reused, 0 interpreted`
std::ostream& operator<<(std::ostream& out, const CellStats& stats);

/// The first and the latest misses of a cell.
struct Explanation {
  std::vector<Miss> misses;  ///< In order.
  int64_t omitted = 0;       ///< How many came between the first and the latest.
};

/// A whole line for each miss.
std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

/// For `Cell`.
struct CellOptions {
  /// If false, every gradient is interpreted.
  bool cache = true;
  /// If false, the cell keeps one static top cell for each shape instead of rebuilding with unknown ones.
  bool unknown_shapes = true;
  /// Past this many saved bytes, the least recently used top cells go.
  int64_t budget = int64_t{64} << 20;
};

/// For `Cell::seal`.
struct SealOptions {
  /// If true, `gradient` throws a miss's reason instead of running uncached.
  bool throw_on_miss = false;
};

/// The identity of a training step, and the top cells saved for it. Several threads may use one at once.
class Cell {
 public:
  /// `name` begins its messages.
  explicit Cell(std::string_view name = "cell", CellOptions options = {});
  ///@{
  /// Takes over what the other has saved.
  Cell(Cell&&) noexcept = default;
  Cell& operator=(Cell&&) noexcept = default;
  ///@}

  /// Declares the arguments, so that no size within the declaration causes a rebuild. Forgets what was saved.
  void set_inputs(std::vector<Spec> inputs);
  /// What the cell now holds for an argument: sizes, `unknown` or `unknown_rank`.
  Abstract abstract(size_t argument) const;

  /// Calls `function` under this cell's declared inputs, which widen the steps of the tapes that are open.
  template <class Function, class... Arguments>
  decltype(auto) operator()(Function&& function, Arguments&&... arguments) const {
    declare(detail::tensors_among(arguments...));
    return std::forward<Function>(function)(std::forward<Arguments>(arguments)...);
  }

  /// Ends warm-up: does all deferred work now, and from then on builds and evicts nothing.
  void seal(SealOptions options = {});
  /// Forgets every top cell, count and miss, and unseals. Options, declared inputs and the callback stay.
  void clear();

  /// As it was given.
  const std::string& name() const;
  /// Its counts so far.
  CellStats stats() const;
  /// Why steps did not reuse a graph.
  Explanation explain() const;
  /// Calls `callback` with each miss as it happens, on the thread that had it.
  void on_miss(std::function<void(const Miss&)> callback);

  /// \private
  const std::shared_ptr<detail::CellState>& body() const;

 private:
  void declare(const Tensors& arguments) const;

  std::shared_ptr<detail::CellState> state_;
};

}  // namespace topcell
