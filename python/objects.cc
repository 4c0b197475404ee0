#include "python/objects.h"

#include <cstring>

namespace topcell::python {

nb::str decoded(const char* text) {
  return nb::borrow<nb::str>(owned(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace")));
}

Tensor adopt(topcell_tensor* tensor) {
  PyObject* object = package.tensor_class->tp_alloc(package.tensor_class, 0);
  if (!object) {
    topcell_tensor_release(tensor);
    throw nb::python_error();
  }
  reinterpret_cast<TensorObject*>(object)->handle = tensor;
  return nb::steal<Tensor>(object);
}

TensorTuple tuple_of(topcell_tensor* const* tensors, size_t count) {
  nb::list objects;
  for (size_t i = 0; i < count; ++i) {
    objects.append(tensors[i] ? nb::object(adopt(topcell_tensor_retain(tensors[i]))) : nb::none());
  }
  return nb::tuple(objects);
}

TensorTuple adopt(topcell_list* list) {
  const std::unique_ptr<topcell_list, Releaser> held(list);
  return tuple_of(list->tensors, list->count);
}

nb::typed<nb::dict, nb::str, Tensor> adopt_named(topcell_list* list) {
  const std::unique_ptr<topcell_list, Releaser> held(list);
  nb::dict named;
  for (size_t i = 0; i < list->count; ++i) {
    const nb::str name = decoded(list->names[i]);
    if (named.contains(name)) fail(PyExc_ValueError, "two tensors have names that read as %R in UTF-8", name.ptr());
    named[name] = adopt(topcell_tensor_retain(list->tensors[i]));
  }
  return named;
}

nb::str adopt(char* text) {
  const std::unique_ptr<char, Releaser> held(text);
  return decoded(text);
}

nb::typed<nb::tuple, nb::any, nb::ellipsis> adopt(const topcell_stats& stats) {
  return nb::make_tuple(stats.steps, stats.recorded, stats.rebuilt, stats.reused, stats.interpreted, stats.top_cells,
                        stats.evictions, stats.bytes, stats.build_seconds);
}

}  // namespace topcell::python
