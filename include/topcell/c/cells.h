/// \file
/// Cells for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_CELLS_H
#define TOPCELL_C_CELLS_H

#include <topcell/c/arguments.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The identity of a training step, and the graphs saved for it.
typedef struct topcell_cell topcell_cell;

/// How a gradient was computed.
typedef int32_t topcell_outcome;
/// The outcomes, which mean what those of C++ do.
enum {
  TOPCELL_OUTCOME_NONE = 0,
  TOPCELL_OUTCOME_REUSED = 1,
  TOPCELL_OUTCOME_INTERPRETED = 2,
  TOPCELL_OUTCOME_RECORDED = 3,
  TOPCELL_OUTCOME_REBUILT = 4
};

/// What a cell has done, and what it holds.
typedef struct topcell_stats {
  int64_t steps;         ///< Tapes that gave a gradient: the sum of the next four.
  int64_t recorded;      ///< Steps of TOPCELL_OUTCOME_RECORDED.
  int64_t rebuilt;       ///< Steps of TOPCELL_OUTCOME_REBUILT.
  int64_t reused;        ///< Steps of TOPCELL_OUTCOME_REUSED.
  int64_t interpreted;   ///< Steps of TOPCELL_OUTCOME_INTERPRETED.
  int64_t top_cells;     ///< Those that it holds now.
  int64_t evictions;     ///< Top cells dropped for the budget.
  int64_t bytes;         ///< What it holds now.
  double build_seconds;  ///< The time that all its builds took.
} topcell_stats;

/// In a declared shape: any size; and, as its only entry, any rank.
enum { TOPCELL_UNKNOWN = -1, TOPCELL_UNKNOWN_RANK = -2 };

/// Rules for an unknown size. A member that is 0 sets no rule.
typedef struct topcell_symbol {
  size_t dim;         ///< Which size, counted from 0.
  const char* name;   ///< Within a declaration, the sizes of one name are equal.
  int64_t min;        ///< The least size.
  int64_t max;        ///< The greatest size.
  int64_t divisor;    ///< The size is `remainder` more than a multiple of this.
  int64_t remainder;  ///< Less than `divisor`.
} topcell_symbol;

/// A declared argument.
typedef struct topcell_spec {
  topcell_dtype dtype;              ///< Of the elements.
  size_t rank;                      ///< The entries of `shape`.
  int64_t shape[TOPCELL_MAX_RANK];  ///< Sizes and TOPCELL_UNKNOWN, or TOPCELL_UNKNOWN_RANK alone.
  const topcell_symbol* symbols;    ///< Rules for some of the unknown sizes.
  size_t symbol_count;              ///< The entries of `symbols`.
} topcell_spec;

/// The options are `cache` and `unknown_shapes`, both true unless given, and `budget`, in bytes.
topcell_status topcell_cell_create(const char* name, const topcell_argument* options, size_t option_count,
                                   topcell_cell** result);
/// Its tapes may outlive it.
void topcell_cell_release(topcell_cell* cell);

/// Declares the arguments, so that no size within the declaration causes a rebuild. Forgets what was saved.
topcell_status topcell_cell_set_inputs(topcell_cell* cell, const topcell_spec* inputs, size_t count);
/// Checks tensors against that declaration, which then widens the steps of the tapes that are open.
topcell_status topcell_cell_declare(topcell_cell* cell, topcell_tensor* const* arguments, size_t count);
/// What the cell now holds for an argument, without symbols.
topcell_status topcell_cell_abstract(topcell_cell* cell, size_t argument, topcell_spec* result);
/// Ends warm-up: from now on a miss builds nothing, and runs uncached or fails.
topcell_status topcell_cell_seal(topcell_cell* cell, bool fail_on_miss);
/// Forgets every top cell, count and miss, and unseals.
topcell_status topcell_cell_clear(topcell_cell* cell);

/// Its counts so far.
topcell_status topcell_cell_stats(topcell_cell* cell, topcell_stats* result);
/// "train: 2345 steps, 1 recorded, 1 rebuilt, 2343 reused, 0 interpreted\n"
topcell_status topcell_cell_stats_text(topcell_cell* cell, char** result);
/// One line for each miss.
topcell_status topcell_cell_explain(topcell_cell* cell, char** result);
/// The same misses, as a JSON array.
topcell_status topcell_cell_misses(topcell_cell* cell, char** result);

/// Gets a miss's outcome, and its line of topcell_cell_explain.
typedef void (*topcell_miss_function)(void* context, topcell_outcome outcome, const char* reason);
/// Calls `function` with each miss as it happens, on the thread that had it. Null ends that.
topcell_status topcell_cell_on_miss(topcell_cell* cell, topcell_miss_function function, void* context,
                                    topcell_release_function release);

#ifdef __cplusplus
}
#endif

#endif
