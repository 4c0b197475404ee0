#include "interop/c/cells.h"

#include <algorithm>

#include "interop/c/callbacks.h"
#include "interop/c/json.h"

using namespace topcell;
using namespace topcell::detail::c;

static_assert(TOPCELL_UNKNOWN == unknown && TOPCELL_UNKNOWN_RANK == unknown_rank);
static_assert(TOPCELL_OUTCOME_REUSED == int(Outcome::reused) && TOPCELL_OUTCOME_RECORDED == int(Outcome::recorded) &&
              TOPCELL_OUTCOME_REBUILT == int(Outcome::rebuilt));

namespace topcell::detail::c {

void give_stats(const CellStats& stats, topcell_stats* result) {
  *checked(result, "result") = {stats.steps,     stats.recorded,  stats.rebuilt, stats.reused,       stats.interpreted,
                                stats.top_cells, stats.evictions, stats.bytes,   stats.build_seconds};
}

void give_misses(const Explanation& explanation, char** result) {
  constexpr std::array causes{"first_step",  "new_path",       "new_sizes",   "new_rank",
                              "new_request", "backed_off",     "over_budget", "outside_tensor",
                              "new_state",   "needs_function", "new_count",   "unrepaid"};
  static_assert(causes.size() == size_t(Miss::Cause::unrepaid) + 1);
  auto misses = nlohmann::json::array();
  for (const Miss& miss : explanation.misses) {
    nlohmann::json& record = misses.emplace_back();
    record["cell"] = miss.cell;
    record["step"] = miss.step;
    record["outcome"] = name_of(miss.outcome);
    record["cause"] = causes.at(static_cast<size_t>(miss.cause));
    record["node"] = miss.node;
    record["subject"] = miss.subject;
    record["was"] = miss.was;
    record["is"] = miss.is;
    record["now"] = miss.now;
    record["file"] = miss.file;
    record["line"] = miss.line;
    record["build_seconds"] = miss.build_seconds;
    record["text"] = printed(miss);
  }
  give_json(misses, result);
}

}  // namespace topcell::detail::c

topcell_status topcell_cell_create(const char* name, const topcell_argument* options, size_t option_count,
                                   topcell_cell** result) {
  return guarded([&] {
    checked(result, "result");
    CellOptions chosen;
    read_options("cell", "cache, unknown_shapes, budget", options, option_count,
                 {&chosen.cache, &chosen.unknown_shapes, &chosen.budget});
    *result = new topcell_cell(checked(name, "name"), chosen);
  });
}

void topcell_cell_release(topcell_cell* cell) { delete cell; }

topcell_status topcell_cell_set_inputs(topcell_cell* cell, const topcell_spec* inputs, size_t count) {
  return guarded([&] { checked(cell, "cell")->set_inputs(specs_from(inputs, count, "inputs")); });
}

topcell_status topcell_cell_declare(topcell_cell* cell, topcell_tensor* const* arguments, size_t count) {
  return guarded([&] { (*checked(cell, "cell"))([](const Tensors&) {}, tensors_from(arguments, count, "arguments")); });
}

topcell_status topcell_cell_abstract(topcell_cell* cell, size_t argument, topcell_spec* result) {
  return guarded([&] {
    const auto [dtype, shape] = checked(cell, "cell")->abstract(argument);
    *checked(result, "result") = {static_cast<topcell_dtype>(dtype), shape.size(), {}, nullptr, 0};
    std::ranges::copy(shape, result->shape);
  });
}

topcell_status topcell_cell_seal(topcell_cell* cell, bool fail_on_miss) {
  return guarded([&] { checked(cell, "cell")->seal({fail_on_miss}); });
}

topcell_status topcell_cell_clear(topcell_cell* cell) {
  return guarded([&] { checked(cell, "cell")->clear(); });
}

topcell_status topcell_cell_stats(topcell_cell* cell, topcell_stats* result) {
  return guarded([&] { give_stats(checked(cell, "cell")->stats(), result); });
}

topcell_status topcell_cell_stats_text(topcell_cell* cell, char** result) {
  return guarded([&] { give_text(printed(checked(cell, "cell")->stats()), result); });
}

topcell_status topcell_cell_explain(topcell_cell* cell, char** result) {
  return guarded([&] { give_text(printed(checked(cell, "cell")->explain()), result); });
}

topcell_status topcell_cell_misses(topcell_cell* cell, char** result) {
  return guarded([&] { give_misses(checked(cell, "cell")->explain(), result); });
}

topcell_status topcell_cell_on_miss(topcell_cell* cell, topcell_miss_function function, void* context,
                                    topcell_release_function release) {
  return guarded([&] {
    const auto tell = [function, owned = own(context, release)](const Miss& miss) {
      const CallbackScope scope;
      function(owned.get(), static_cast<topcell_outcome>(miss.outcome), printed(miss).c_str());
    };
    checked(cell, "cell")->on_miss(function ? tell : std::function<void(const Miss&)>());
  });
}
