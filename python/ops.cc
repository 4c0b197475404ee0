// The type of every op, method and operator. Python calls it with no frame, tuple or bound method in between.

#include <structmember.h>

#include <cstddef>

#include "python/bound.h"

namespace topcell::python {
namespace {

enum class Form { function, left_operator, right_operator };

struct OpObject {
  PyObject header;
  vectorcallfunc call;
  PyObject* attributes;  // its name and documentation
  const topcell_op* op;
  Form form;
  Py_ssize_t spread_from;  // the position from which `f(2, 3)` means `f([2, 3])`, or -1
  PyObject* pack;          // makes the result of a tuple of tensors; null if the op gives just one
};

OpObject& op_in(PyObject* object) { return *reinterpret_cast<OpObject*>(object); }

nb::object run(const OpObject& op, const Arguments& arguments) {
  const auto [entries, count] = arguments.parts();
  if (op.pack) return converted(op.pack, adopt(result_of(topcell_op_call_list, op.op, entries, count)));
  topcell_tensor* result = nullptr;
  call(topcell_op_call, op.op, entries, count, &result, size_t{1}, nullptr);
  return adopt(result);
}

bool is_operand(const topcell_argument& argument) {
  return argument.kind == TOPCELL_KIND_TENSOR || argument.kind == TOPCELL_KIND_REAL ||
         argument.kind == TOPCELL_KIND_INTEGER || argument.kind == TOPCELL_KIND_BOOL;
}

nb::object run_operator(const OpObject& op, PyObject* self, PyObject* other) {
  Arguments arguments;
  arguments.add(nullptr, self);
  if (!arguments.try_add(nullptr, other) || !is_operand(arguments.entries()[1])) return nb::borrow(Py_NotImplemented);
  if (op.form == Form::right_operator) std::swap(arguments.entries()[0], arguments.entries()[1]);
  return run(op, arguments);
}

/// NumPy's dtypes have fields, and its numbers do not.
bool stands_for_dtype(PyObject* given) {
  if (PyLong_Check(given)) return false;
  return PyUnicode_Check(given) || PyType_Check(given) || given == Py_None || nb::hasattr(given, "fields");
}

/// A list may have a dtype after it, and so may one size.
bool is_spread(const OpObject& op, PyObject* const* given, Py_ssize_t count) {
  if (op.spread_from < 0 || count < op.spread_from + 2) return false;
  return !PyTuple_Check(given[op.spread_from]) && !PyList_Check(given[op.spread_from]) &&
         !stands_for_dtype(given[count - 1]);
}

nb::object run_function(const OpObject& op, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  Arguments arguments;
  const Py_ssize_t single = is_spread(op, given, count) ? op.spread_from : count;
  for (Py_ssize_t i = 0; i < single; ++i) arguments.add(nullptr, given[i]);
  if (single < count) {
    nb::list rest;
    for (Py_ssize_t i = single; i < count; ++i) rest.append(nb::handle(given[i]));
    arguments.add(nullptr, rest);  // which keeps a copy
  }
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    arguments.add(text_of(PyTuple_GET_ITEM(keywords, i)), given[count + i]);
  }
  return run(op, arguments);
}

PyObject* call_op(PyObject* self, PyObject* const* given, size_t count_and_flag, PyObject* keywords) {
  const OpObject& op = op_in(self);
  const Py_ssize_t count = PyVectorcall_NARGS(count_and_flag);
  return as_slot([&] {
    if (op.form == Form::function) return run_function(op, given, count, keywords);
    if (count != 2 || keywords) fail(PyExc_TypeError, "an operator takes two operands");
    return run_operator(op, given[0], given[1]);
  });
}

PyObject* bind_op(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/// `copy` and `pickle` take an op by its name, as they do a function.
PyObject* reduce_op(PyObject* self, PyObject* /*unused*/) { return PyObject_GetAttrString(self, "__name__"); }

void free_op(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(op_in(self).attributes);
  Py_XDECREF(op_in(self).pack);
  type->tp_free(self);
  Py_DECREF(type);
}

nb::object new_op_type() {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(OpObject, call), READONLY, nullptr},
                                  {"__dictoffset__", T_PYSSIZET, offsetof(OpObject, attributes), READONLY, nullptr},
                                  {}};
  static PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce_op, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind_op)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_op)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec{"topcell._core.Op", sizeof(OpObject), 0,
                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  return owned(PyType_FromSpec(&spec));
}

nb::object new_op(nb::handle type, const nb::str& name, Form form, Py_ssize_t spread_from, nb::handle pack) {
  nb::object object = owned(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  OpObject& op = op_in(object.ptr());
  check(topcell_op_find(text_of(name), &op.op));
  op.call = call_op;
  op.form = form;
  op.spread_from = spread_from;
  op.pack = pack.is_none() ? nullptr : Py_NewRef(pack.ptr());
  return object;
}

nb::typed<nb::list, nb::str> op_signatures() {
  const topcell_op* const* ops = nullptr;
  size_t count = 0;
  check(topcell_op_list(&ops, &count));
  nb::list signatures;
  for (const topcell_op* op : std::span(ops, count)) signatures.append(adopt(result_of(topcell_op_describe, op)));
  return signatures;
}

}  // namespace

void add_ops(nb::module_& module) {
  using namespace nb::literals;
  const nb::handle type = new_op_type().release();
  module.def(
      "op",
      [type](const nb::str& name, Py_ssize_t spread_from, nb::handle pack) {
        return new_op(type, name, Form::function, spread_from, pack);
      },
      "name"_a, "spread_from"_a, "pack"_a.none());
  module.def("operator", [type](const nb::str& name, bool is_reflected) {
    return new_op(type, name, is_reflected ? Form::right_operator : Form::left_operator, -1, nb::none());
  });
  module.def("op_signatures", op_signatures);
}

}  // namespace topcell::python
