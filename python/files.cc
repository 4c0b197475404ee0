// Files of tensors, checkpoints, and ONNX models.

#include <topcell/c/files.h>
#include <topcell/c/onnx.h>

#include "python/bound.h"

namespace topcell::python {
namespace {

#ifdef TOPCELL_ONNX
using Model = Handle<topcell_function>;

void add_onnx(nb::module_& module) {
  module.def("onnx_load", &bound_with<Access::none, topcell_onnx_load, Path, Arguments>);
  module.def("onnx_describe", bound<topcell_onnx_describe, Model>);
  module.def("onnx_initializers",
             [](const Model& model) { return adopt_named(result_of(topcell_onnx_initializers, model.pointer.get())); });
  module.def("onnx_train", writing<topcell_onnx_train, Model, bool>);
  module.def("onnx_save", bound<topcell_onnx_save, Path, Model, Arguments>);
  module.def("onnx_export", bound<topcell_onnx_export, Path, Model, Names, Specs, Arguments>);
}
#else
void add_onnx(nb::module_& /*module*/) {}
#endif

}  // namespace

void add_files(nb::module_& module) {
  module.def("read_tensors", [](nb::handle path) {
    return adopt_named(result_of<Access::none>(topcell_read_tensors, std::get<0>(Path(path).parts())));
  });
  module.def("read_metadata", &bound_with<Access::none, topcell_read_metadata, Path>);
  module.def("write_tensors", bound<topcell_write_tensors, Path, State, Arguments>);
  module.def("load_state", writing<topcell_load_state, Path, State, Arguments>);
  module.def("save_checkpoint", bound<topcell_save_checkpoint, Path, State>);
  module.def("load_checkpoint", writing<topcell_load_checkpoint, Path, State>);
  add_onnx(module);
}

}  // namespace topcell::python
