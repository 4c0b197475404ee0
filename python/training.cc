// Cells, tapes, gradients, optimizers and generators.

#include "python/bound.h"

namespace topcell::python {
namespace {

using Cell = Handle<topcell_cell>;
using Generator = Handle<topcell_generator>;
using Tape = Sole<topcell_tape>;
using Gradients = Sole<topcell_gradients>;
using Optimizer = Sole<topcell_optimizer>;

/// `seeds` is empty, or has an entry for each output.
Handle<topcell_gradients> tape_gradients(Handle<topcell_tape>& tape, const nb::tuple& outputs, const nb::tuple& seeds,
                                         const nb::tuple& wrt, uint32_t flags) {
  if (!seeds.empty() && seeds.size() != outputs.size()) {
    fail(PyExc_ValueError, "the numbers of outputs and seeds must match, but are %zu and %zu", outputs.size(),
         seeds.size());
  }
  const Tape in_use(tape);
  return adopt(result_of(topcell_tape_gradients, tape.pointer.get(), Tensors(outputs).data(),
                         seeds.empty() ? nullptr : Tensors(seeds).data(), outputs.size(), Tensors(wrt).data(),
                         wrt.size(), flags));
}

Handle<topcell_gradients> gradients_create(const nb::tuple& sources, const nb::tuple& values) {
  if (sources.size() != values.size()) {
    fail(PyExc_ValueError, "the numbers of sources and gradients must match, but are %zu and %zu", sources.size(),
         values.size());
  }
  return adopt(result_of(topcell_gradients_create, Tensors(sources).data(), Tensors(values).data(), values.size()));
}

void add_cells(nb::module_& module) {
  const nb::class_<Cell> cell(module, "Cell");
  module.def("cell_create", bound<topcell_cell_create, Text, Arguments>);
  module.def("cell_set_inputs", bound<topcell_cell_set_inputs, Cell, Specs>);
  module.def("cell_seal", bound<topcell_cell_seal, Cell, bool>);
  module.def("cell_clear", bound<topcell_cell_clear, Cell>);
  module.def("cell_stats", bound<topcell_cell_stats, Cell>);
  module.def("cell_misses", bound<topcell_cell_misses, Cell>);
}

void add_tapes(nb::module_& module) {
  const nb::class_<Handle<topcell_tape>> tape(module, "Tape");
  const nb::class_<Handle<topcell_gradients>> gradients(module, "Gradients");
  module.def("tape_open", bound<topcell_tape_open, Cell, Tensors>);
  module.def("tape_open", [] { return adopt(result_of(topcell_tape_open, nullptr, nullptr, size_t{0})); });
  module.def("tape_watch", bound<topcell_tape_watch, Tape, Tensors>);
  module.def("tape_tracks", bound<topcell_tape_tracks, Tape, Tensor>);
  module.def("tape_gradients", tape_gradients);
  module.def("tape_finish", bound<topcell_tape_finish, Tape>);
  module.def("tape_outcome", bound<topcell_tape_outcome, Tape>);
  module.def("tape_node_count", bound<topcell_tape_node_count, Tape>);
  module.def("pause", bound<topcell_pause>);
  module.def("resume", bound<topcell_resume>);

  module.def("gradients_create", gradients_create);
  module.def("gradients_values", bound<topcell_gradients_values, Gradients, bool>);
  module.def("clip_grad_norm", writing<topcell_clip_grad_norm, Gradients, double, double>);
  module.def("clip_grad_value", writing<topcell_clip_grad_value, Gradients, double>);
}

void add_optimizers(nb::module_& module) {
  const nb::class_<Handle<topcell_optimizer>> optimizer(module, "Optimizer");
  module.def("optimizer_create", bound<topcell_optimizer_create, Text, Tensors, Arguments>);
  module.def("optimizer_add_group", bound<topcell_optimizer_add_group, Optimizer, Tensors, Arguments>);
  module.def("optimizer_apply", writing<topcell_optimizer_apply, Optimizer, Gradients>);
  module.def("optimizer_minimize", writing<topcell_optimizer_minimize, Optimizer, Handle<topcell_function>>);
  module.def("optimizer_lr", bound<topcell_optimizer_lr, Optimizer, size_t>);
  module.def("optimizer_set_lr", writing<topcell_optimizer_set_lr, Optimizer, size_t, double>);
  module.def("optimizer_state", [](Handle<topcell_optimizer>& handle) {
    const Optimizer in_use(handle);
    return adopt_named(result_of(topcell_optimizer_state_list, handle.pointer.get()));
  });
}

void add_generators(nb::module_& module) {
  const nb::class_<Generator> generator(module, "Generator");
  module.def("generator_create", bound<topcell_generator_create, uint64_t>);
  module.def("generator_seed", writing<topcell_generator_seed, Generator, uint64_t>);
  module.def("generator_state", bound<topcell_generator_state, Generator>);
  module.def("manual_seed", writing<topcell_manual_seed, uint64_t>);
}

}  // namespace

void add_training(nb::module_& module) {
  add_cells(module);
  add_tapes(module);
  add_optimizers(module);
  add_generators(module);
}

}  // namespace topcell::python
