// Python functions that the library calls, and what it makes of them.

#include <nanobind/stl/pair.h>

#include "python/bound.h"

namespace topcell::python {
namespace {

using Function = Handle<topcell_function>;
using Mode = Handle<topcell_mode>;

/// The Python function gets one tuple of tensors, and gives an iterable of them.
topcell_status run_body(void* function, topcell_tensor* const* inputs, size_t count, topcell_list** results) {
  return Visit::call_back([&] {
    const Tensors given(converted(static_cast<PyObject*>(function), tuple_of(inputs, count)));
    check(topcell_list_create(given.data(), std::get<1>(given.parts()), results));
  });
}

/// The Python function gets a gradient, and gives another or `None`.
topcell_status run_hook(void* function, topcell_tensor* const* inputs, size_t /*input_count*/, topcell_tensor** results,
                        size_t /*result_count*/) {
  return Visit::call_back([&] {
    const Tensors given(nb::make_tuple(converted(static_cast<PyObject*>(function), tuple_of(inputs, 1)[0])));
    *results = topcell_tensor_retain(*given.data());
  });
}

/// `vjp`, `jvp` or `hvp`.
template <auto Product>
std::pair<TensorTuple, TensorTuple> value_and_product(const Function& function, const nb::tuple& inputs,
                                                      const nb::tuple& vectors) {
  topcell_list* values = nullptr;
  topcell_list* products = nullptr;
  call(Product, function.pointer.get(), Tensors(inputs).data(), inputs.size(), Tensors(vectors).data(), vectors.size(),
       &values, &products);
  return {adopt(values), adopt(products)};
}

}  // namespace

void add_functions(nb::module_& module) {
  const nb::class_<Function> function(module, "Function");
  module.def("function_create", [](nb::callable body) {
    return adopt(result_of(topcell_function_create, run_body, body.release().ptr(), drop_object));
  });
  module.def("function_call", bound<topcell_function_call, Function, Tensors>);
  module.def("hook", [](const Tensor& input, nb::callable change) {
    return adopt(result_of(topcell_hook, handle_of(input), run_hook, change.release().ptr(), drop_object));
  });
  module.def("with_gradient", bound<topcell_with_gradient, Function, Function>);
  module.def("checkpoint", bound<topcell_checkpoint, Function>);

  module.def("jit", bound<topcell_jit, Function, Text, Arguments>);
  module.def("jit_call", &bound_with<Access::jit, topcell_function_call, Function, Tensors>);
  module.def("is_inside_jit", Visit::is_inside_jit);
  module.def("jit_set_inputs", bound<topcell_jit_set_inputs, Function, Specs>);
  module.def("jit_traces", bound<topcell_jit_traces, Function>);
  module.def("jit_stats", bound<topcell_jit_stats, Function>);
  module.def("jit_misses", bound<topcell_jit_misses, Function>);

  const nb::class_<Mode> mode(module, "Mode");
  module.def("mode_create", bound<topcell_mode_create, bool>);
  module.def("mode_get", bound<topcell_mode_get, Mode>);
  module.def("mode_set", writing<topcell_mode_set, Mode, bool>);

  module.def("vmap", bound<topcell_vmap, Function, Arguments>);
  module.def("grad", bound<topcell_grad, Function>);
  module.def("jacobian", bound<topcell_jacobian, Function>);
  module.def("jacfwd", bound<topcell_jacfwd, Function>);
  module.def("jacrev", bound<topcell_jacrev, Function>);
  module.def("hessian", bound<topcell_hessian, Function>);
  module.def("vjp", value_and_product<topcell_vjp>);
  module.def("jvp", value_and_product<topcell_jvp>);
  module.def("hvp", value_and_product<topcell_hvp>);
}

}  // namespace topcell::python
