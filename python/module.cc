// `topcell._core`, which gives the package the functions of the C API.

#include "python/bound.h"

using namespace topcell::python;

NB_MODULE(_core, module) {
  // A daemon thread's objects are still alive at exit.
  nb::set_leak_warnings(false);
  add_tensors(module);
  add_ops(module);
  add_functions(module);
  add_training(module);
  add_files(module);

  module.def("connect", [](nb::type_object tensor_class, nb::callable to_argument, nb::callable to_index,
                           const nb::str& package_folder) {
    package.tensor_class = reinterpret_cast<PyTypeObject*>(tensor_class.release().ptr());
    package.to_argument = to_argument.release();
    package.to_index = to_index.release();
    prepare_calls(text_of(package_folder));
  });
  module.def("version", topcell_version);
  module.def("thread_count", bound<topcell_thread_count>);
  module.def("set_thread_count", [](int count) {
    if (Visit::is_inside_jit()) fail(PyExc_RuntimeError, "set the thread count outside the jitted function");
    call<Access::write>(topcell_set_thread_count, count);
  });
  module.def("pool_bytes", bound<topcell_pool_bytes>);
  module.def("release_pool", bound<topcell_release_pool>);
  module.def("set_pool_limit", bound<topcell_set_pool_limit, int64_t>);
}
