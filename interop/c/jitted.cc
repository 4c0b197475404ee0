#include <topcell/detail/c_boundary.h>
#include <topcell/jit.h>
#include <topcell/mode.h>

#include "interop/c/cells.h"

using namespace topcell;
using namespace topcell::detail::c;

struct topcell_mode : Mode {
  using Mode::Mode;
};

namespace {

/// A `ListFunction` must be copyable, and a `Jitted` is not.
struct SharedJit {
  Tensors operator()(const Tensors& inputs) const { return (*jitted)(inputs); }

  std::shared_ptr<Jitted<ListFunction>> jitted;
};

Jit& jit_of(topcell_function* jitted) { return *function_as<SharedJit>(jitted, "jitted", "topcell_jit").jitted; }

}  // namespace

topcell_status topcell_jit(topcell_function* function, const char* name, const topcell_argument* options,
                           size_t option_count, topcell_function** result) {
  return making(result, [&] {
    JitOptions chosen;
    read_options("jit", "budget", options, option_count, {&chosen.budget});
    return SharedJit{
        std::make_shared<Jitted<ListFunction>>(function_from(function, "function"), checked(name, "name"), chosen)};
  });
}

topcell_status topcell_jit_set_inputs(topcell_function* jitted, const topcell_spec* inputs, size_t count) {
  return guarded([&] { jit_of(jitted).set_inputs(specs_from(inputs, count, "inputs")); });
}

topcell_status topcell_jit_clear(topcell_function* jitted) {
  return guarded([&] { jit_of(jitted).clear(); });
}

topcell_status topcell_jit_traces(topcell_function* jitted, int64_t* result) {
  return guarded([&] { *checked(result, "result") = jit_of(jitted).traces(); });
}

topcell_status topcell_jit_stats(topcell_function* jitted, topcell_stats* result) {
  return guarded([&] { give_stats(jit_of(jitted).stats(), result); });
}

topcell_status topcell_jit_misses(topcell_function* jitted, char** result) {
  return guarded([&] { give_misses(jit_of(jitted).explain(), result); });
}

topcell_status topcell_mode_create(bool value, topcell_mode** result) {
  return guarded([&] {
    checked(result, "result");
    *result = new topcell_mode(value);
  });
}

void topcell_mode_release(topcell_mode* mode) { delete mode; }

topcell_status topcell_mode_get(topcell_mode* mode, bool* result) {
  return guarded([&] { *checked(result, "result") = checked(mode, "mode")->get(); });
}

topcell_status topcell_mode_set(topcell_mode* mode, bool value) {
  return guarded([&] { checked(mode, "mode")->set(value); });
}
