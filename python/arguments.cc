#include "python/arguments.h"

#include <algorithm>
#include <cstring>

namespace topcell::python {
namespace {

const char* class_name(nb::handle value) { return Py_TYPE(value.ptr())->tp_name; }

int64_t integer_of(nb::handle value) {
  const int64_t integer = PyLong_AsLongLong(value.ptr());
  if (integer == -1 && PyErr_Occurred()) throw nb::python_error();
  return integer;
}

bool is_text(nb::handle value) { return PyUnicode_Check(value.ptr()); }
bool is_integer(nb::handle value) { return PyLong_Check(value.ptr()); }
bool holds_tensor(nb::handle value) { return is_tensor(value.ptr()); }

template <class T>
std::vector<T> each_of(const nb::tuple& items, T (*convert)(nb::handle)) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const nb::handle item : items) values.push_back(convert(item));
  return values;
}

bool all_are(const nb::tuple& items, bool (*test)(nb::handle)) {
  for (const nb::handle item : items) {
    if (!test(item)) return false;
  }
  return true;
}

topcell_tensor* optional_handle_of(nb::handle value) {
  if (value.is_none()) return nullptr;
  if (!holds_tensor(value)) fail(PyExc_TypeError, "expected a Tensor, but got %s", class_name(value));
  return handle_of(value);
}

}  // namespace

const char* text_of(nb::handle text) {
  if (!is_text(text)) fail(PyExc_TypeError, "expected a str, but got %s", class_name(text));
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!bytes) throw nb::python_error();
  if (std::strlen(bytes) != static_cast<size_t>(size)) fail(PyExc_ValueError, "a text cannot hold a null character");
  return bytes;
}

nb::tuple snapshot(nb::handle iterable) {
  return nb::borrow<nb::tuple>(owned(into_python(PySequence_Tuple, iterable.ptr())));
}

nb::object converted(nb::handle function, nb::handle value) {
  return owned(into_python(PyObject_CallOneArg, function.ptr(), value.ptr()));
}

Path::Path(nb::handle given) {
  PyObject* encoded = nullptr;
  if (!into_python(PyUnicode_FSConverter, given.ptr(), static_cast<void*>(&encoded))) throw nb::python_error();
  bytes_ = nb::steal<nb::bytes>(encoded);
}

Tensors::Tensors(nb::handle given)
    : objects_(holds_tensor(given) ? nb::make_tuple(given) : snapshot(given)),
      handles_(each_of(objects_, optional_handle_of)) {}

Names::Names(nb::handle given) : objects_(snapshot(given)), texts_(each_of(objects_, text_of)) {}

Specs::Specs(nb::handle given) {
  for (const nb::handle pair : snapshot(given)) {
    const nb::tuple& shape = shapes_.emplace_back(snapshot(pair[1]));
    if (shape.size() > TOPCELL_MAX_RANK) fail(PyExc_ValueError, "a tensor has at most %d dimensions", TOPCELL_MAX_RANK);
    std::vector<topcell_symbol>& symbols = symbols_.emplace_front();
    topcell_spec& spec = specs_.emplace_back();
    spec.dtype = nb::cast<topcell_dtype>(pair[0]);
    for (const nb::handle size : shape) {
      if (is_text(size)) symbols.push_back({spec.rank, text_of(size), 0, 0, 0, 0});
      spec.shape[spec.rank++] = is_text(size) ? int64_t{TOPCELL_UNKNOWN} : integer_of(size);
    }
    spec.symbols = symbols.data();
    spec.symbol_count = symbols.size();
  }
}

Arguments::Arguments(const nb::dict& options) {
  for (const nb::handle item : keep(owned(PyDict_Items(options.ptr())))) add(text_of(item[0]), item[1]);
}

void Arguments::add(const char* name, nb::handle value) {
  if (try_add(name, value)) return;
  const std::string label = name ? name : std::to_string(count_);
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    fail(PyExc_TypeError, "the list of argument %s must hold only integers or only tensors", label.c_str());
  }
  fail(PyExc_TypeError, "argument %s has the type %s, which no op or option takes", label.c_str(), class_name(value));
}

bool Arguments::try_add(const char* name, nb::handle value) {
  if (count_ == entries_.size()) fail(PyExc_TypeError, "there are too many arguments");
  topcell_argument& argument = entries_[count_];
  argument = topcell_arg_none(name);
  if (!read(argument, value.ptr()) && !read(argument, keep(converted(package.to_argument, value)).ptr())) return false;
  ++count_;
  return true;
}

bool Arguments::read(topcell_argument& argument, PyObject* value) {
  const char* name = argument.name;
  if (is_tensor(value)) {
    argument = topcell_arg_tensor(name, handle_of(value));
  } else if (PyBool_Check(value)) {
    argument = topcell_arg_bool(name, value == Py_True);
  } else if (is_integer(value)) {
    argument = topcell_arg_integer(name, integer_of(value));
  } else if (PyFloat_Check(value)) {
    argument = topcell_arg_real(name, PyFloat_AS_DOUBLE(value));
  } else if (is_text(value)) {
    argument = topcell_arg_text(name, text_of(value));
  } else if (PyTuple_Check(value) || PyList_Check(value)) {
    return read_list(argument, value);
  } else if (nb::isinstance<Handle<topcell_generator>>(value)) {
    argument = topcell_arg_generator(name, nb::cast<Handle<topcell_generator>&>(nb::handle(value)).pointer.get());
  } else {
    return value == Py_None;
  }
  return true;
}

bool Arguments::read_list(topcell_argument& argument, PyObject* list) {
  const nb::tuple& items = keep(snapshot(list));
  if (all_are(items, is_integer)) {
    argument = topcell_arg_integers(argument.name, keep(each_of(items, integer_of)).data(), items.size());
  } else if (all_are(items, holds_tensor)) {
    argument = topcell_arg_tensors(argument.name, keep(each_of(items, handle_of)).data(), items.size());
  } else if (all_are(items, is_text)) {
    argument = topcell_arg_texts(argument.name, keep(each_of(items, text_of)).data(), items.size());
  } else {
    return false;
  }
  return true;
}

}  // namespace topcell::python
