#include "interop/c/cells.h"

#include <algorithm>

#include "interop/c/arguments.h"

using namespace topcell;
using namespace topcell::c;

static_assert(TOPCELL_UNKNOWN == unknown && TOPCELL_UNKNOWN_RANK == unknown_rank);
static_assert(TOPCELL_OUTCOME_REUSED == int(Outcome::reused) && TOPCELL_OUTCOME_RECORDED == int(Outcome::recorded) &&
              TOPCELL_OUTCOME_REBUILT == int(Outcome::rebuilt));

namespace {

Spec spec_from(const topcell_spec& spec) {
  const Ints shape = shape_from(spec.shape, spec.rank);
  std::vector<Spec::Dim> dims(shape.begin(), shape.end());
  for (const auto& [dim, name, min, max, divisor, remainder] : array(spec.symbols, spec.symbol_count, "symbols")) {
    if (dim >= dims.size() || dims[dim].size != unknown || !dims[dim].symbol.empty()) {
      reject("a symbol needs an unknown size of its own, which dim " + op::to_text(dim) + " of " + op::to_text(shape) +
             " is not");
    }
    dims[dim] = Symbol(name ? name : "", {min, max != 0 ? max : INT64_MAX, divisor != 0 ? divisor : 1, remainder});
  }
  return {dtype_from(spec.dtype), std::move(dims)};
}

}  // namespace

topcell_status topcell_cell_create(const char* name, const topcell_argument* options, size_t option_count,
                                   topcell_cell** result) {
  return guarded([&] {
    checked(result, "result");
    CellOptions chosen;
    NamedOptions("cell", "cache, unknown_shapes, budget", options, option_count)
        .read(chosen.cache, chosen.unknown_shapes, chosen.budget);
    *result = new topcell_cell(checked(name, "name"), chosen);
  });
}

void topcell_cell_release(topcell_cell* cell) { delete cell; }

topcell_status topcell_cell_set_inputs(topcell_cell* cell, const topcell_spec* inputs, size_t count) {
  return guarded([&] {
    std::vector<Spec> specs;
    for (const topcell_spec& input : array(inputs, count, "inputs")) specs.push_back(spec_from(input));
    checked(cell, "cell")->set_inputs(std::move(specs));
  });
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
  return guarded([&] {
    const CellStats s = checked(cell, "cell")->stats();
    *checked(result, "result") = {s.steps,     s.recorded,  s.rebuilt, s.reused,       s.interpreted,
                                  s.top_cells, s.evictions, s.bytes,   s.build_seconds};
  });
}

topcell_status topcell_cell_stats_text(topcell_cell* cell, char** result) {
  return guarded([&] { give_text(printed(checked(cell, "cell")->stats()), result); });
}

topcell_status topcell_cell_explain(topcell_cell* cell, char** result) {
  return guarded([&] { give_text(printed(checked(cell, "cell")->explain()), result); });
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
