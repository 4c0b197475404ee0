#pragma once

// The Python objects that own the C API's handles.

#include <topcell/c/functions.h>

#include <memory>

#include "python/calls.h"

namespace topcell::python {

/// What `topcell.Tensor` derives from. It is no class of nanobind's, whose table of instances would slow each op.
struct TensorObject {
  PyObject header;
  topcell_tensor* handle;
};

/// What the module needs of the package. `connect` sets it.
struct Package {
  PyTypeObject* tensor_base;
  PyTypeObject* tensor_class;
  nb::handle to_argument;  ///< Makes an op's argument of a value that is none, or gives `NotImplemented`.
  nb::handle to_index;     ///< The same for an entry of a subscript.
};
inline Package package{};

inline bool is_tensor(PyObject* object) {
  return Py_IS_TYPE(object, package.tensor_class) || PyObject_TypeCheck(object, package.tensor_base);
}
inline topcell_tensor* handle_of(nb::handle tensor) { return reinterpret_cast<TensorObject*>(tensor.ptr())->handle; }

class Tensor : public nb::object {
  NB_OBJECT_DEFAULT(Tensor, nb::object, "Tensor", is_tensor)
};

inline void release(topcell_cell* cell) { topcell_cell_release(cell); }
inline void release(topcell_function* function) { topcell_function_release(function); }
inline void release(topcell_generator* generator) { topcell_generator_release(generator); }
inline void release(topcell_gradients* gradients) { topcell_gradients_release(gradients); }
inline void release(topcell_list* list) { topcell_list_release(list); }
inline void release(topcell_mode* mode) { topcell_mode_release(mode); }
inline void release(topcell_optimizer* optimizer) { topcell_optimizer_release(optimizer); }
inline void release(topcell_tape* tape) { topcell_tape_release(tape); }
inline void release(char* text) { topcell_text_release(text); }

struct Releaser {
  void operator()(auto* pointer) const {
    release(pointer);
    release_dropped();
  }
};

/// Any handle but a tensor's.
template <class T>
struct Handle {
  std::unique_ptr<T, Releaser> pointer;
  bool is_in_use = false;  ///< See `Sole`.
};

using TensorTuple = nb::typed<nb::tuple, Tensor, nb::ellipsis>;

/// A text of the library's. A path or a name in a file need not be UTF-8.
nb::str decoded(const char* text);
/// A new object for each tensor, and `None` for a null one.
TensorTuple tuple_of(topcell_tensor* const* tensors, size_t count);

// `adopt` takes over a result of the C API.

Tensor adopt(topcell_tensor* tensor);
TensorTuple adopt(topcell_list* list);
nb::str adopt(char* text);
nb::typed<nb::tuple, nb::any, nb::ellipsis> adopt(const topcell_stats& stats);

template <class T>
Handle<T> adopt(T* pointer) {
  return {std::unique_ptr<T, Releaser>(pointer)};
}

template <class T>
  requires std::is_arithmetic_v<T>
T adopt(T number) {
  return number;
}

/// A list whose tensors have names.
nb::typed<nb::dict, nb::str, Tensor> adopt_named(topcell_list* list);

}  // namespace topcell::python
