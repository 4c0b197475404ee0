// The base of `topcell.Tensor`: its subscripts, its elements, and the memory that it shares.

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/bound.h"

namespace topcell::python {
namespace {

class Subscript {
 public:
  using Python = nb::handle;
  explicit Subscript(nb::handle key) {
    if (!PyTuple_Check(key.ptr())) {
      add(key);
      return;
    }
    for (const nb::handle entry : nb::borrow<nb::tuple>(key)) add(entry);
  }
  auto parts() const { return std::tuple(entries_.data(), entries_.size()); }

 private:
  /// With a null `overflow`, a number beyond 64 bits is clamped.
  static int64_t position(nb::handle number, PyObject* overflow) {
    const Py_ssize_t value = into_python(PyNumber_AsSsize_t, number.ptr(), overflow);
    if (value == -1 && PyErr_Occurred()) throw nb::python_error();
    return std::max<int64_t>(value, TOPCELL_OPEN + 1);
  }
  static int64_t slice_part(nb::handle part) { return part.is_none() ? TOPCELL_OPEN : position(part, nullptr); }

  void add(nb::handle entry) {
    if (PyLong_CheckExact(entry.ptr())) {
      entries_.push_back({TOPCELL_INDEX_INTEGER, position(entry, PyExc_IndexError), 0, 0, nullptr});
    } else if (PySlice_Check(entry.ptr())) {
      const auto& slice = *reinterpret_cast<PySliceObject*>(entry.ptr());
      entries_.push_back(
          {TOPCELL_INDEX_SLICE, slice_part(slice.start), slice_part(slice.stop), slice_part(slice.step), nullptr});
    } else if (entry.is_none()) {
      entries_.push_back({TOPCELL_INDEX_NEW_AXIS, 0, 0, 0, nullptr});
    } else if (entry.is(Py_Ellipsis)) {
      entries_.push_back({TOPCELL_INDEX_ELLIPSIS, 0, 0, 0, nullptr});
    } else if (is_tensor(entry.ptr())) {
      entries_.push_back({TOPCELL_INDEX_TENSOR, 0, 0, 0, handle_of(entry)});
    } else {
      add(made_.emplace_front(converted(package.to_index, entry)));
    }
  }

  std::vector<topcell_index_entry> entries_;
  std::forward_list<nb::object> made_;
};

PyObject* get_item(PyObject* self, PyObject* key) {
  return as_slot([&] { return bound<topcell_index, Tensor, Subscript>(nb::borrow<Tensor>(self), key); });
}

void free_tensor(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  topcell_tensor_release(handle_of(self));
  type->tp_free(self);
  Py_DECREF(type);
  release_dropped();
}

nb::object new_tensor_base() {
  PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(free_tensor)}, {Py_mp_subscript, reinterpret_cast<void*>(get_item)}, {}};
  PyType_Spec spec{"topcell._core.TensorBase", sizeof(TensorObject), 0,
                   Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return owned(PyType_FromSpec(&spec));
}

std::tuple<topcell_dtype, size_t> dtype_and_rank(const Tensor& tensor) {
  topcell_dtype dtype = 0;
  size_t rank = 0;
  check(topcell_tensor_type(handle_of(tensor), &dtype, &rank));
  return {dtype, rank};
}

int64_t size_along(const Tensor& tensor, int64_t dim) {
  int64_t size = 0;
  check(topcell_tensor_size(handle_of(tensor), dim, &size));
  return size;
}

std::vector<int64_t> sizes_of(const Tensor& tensor) {
  std::vector<int64_t> sizes(std::get<1>(dtype_and_rank(tensor)));
  for (size_t dim = 0; dim < sizes.size(); ++dim) sizes[dim] = size_along(tensor, static_cast<int64_t>(dim));
  return sizes;
}

template <topcell_status (*Ask)(topcell_tensor*, topcell_tensor_info*)>
nb::typed<nb::dict, nb::str, nb::any> info_of(const Tensor& tensor) {
  const topcell_tensor_info info = result_of(Ask, handle_of(tensor));
  nb::dict described;
  described["address"] = reinterpret_cast<uintptr_t>(info.data);
  described["strides"] = std::vector<int64_t>(info.strides, info.strides + info.rank);
  described["name"] = decoded(info.name);
  described["is_contiguous"] = info.is_contiguous;
  described["is_read_only"] = info.is_read_only;
  described["is_parameter"] = info.is_parameter;
  described["is_trainable"] = info.is_trainable;
  return described;
}

void* pointer_to(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

/// `owner` keeps the memory alive. The package takes the other arguments from it.
Tensor wrap(uintptr_t address, topcell_dtype dtype, const std::vector<int64_t>& shape,
            const std::vector<int64_t>& strides, bool read_only, nb::object owner) {
  return adopt(result_of(topcell_tensor_wrap, pointer_to(address), dtype, shape.data(), strides.data(), shape.size(),
                         read_only, owner.release().ptr(), drop_object));
}

/// One form of DLPack, whose capsules have the name `fresh` until someone takes their tensor.
template <class Managed>
struct Dlpack {
  const char* fresh;
  const char* used;
  topcell_status (*from)(Managed*, topcell_tensor**);
  topcell_status (*to)(topcell_tensor*, Managed**);
};

constexpr Dlpack<DLManagedTensor> unversioned{"dltensor", "used_dltensor", topcell_tensor_from_dlpack,
                                              topcell_tensor_to_dlpack};
constexpr Dlpack<DLManagedTensorVersioned> versioned{"dltensor_versioned", "used_dltensor_versioned",
                                                     topcell_tensor_from_dlpack_versioned,
                                                     topcell_tensor_to_dlpack_versioned};

/// It keeps the GIL, since a failure runs the other library's deleter.
template <class Managed>
topcell_status take_capsule(const Dlpack<Managed>& form, PyObject* capsule, topcell_tensor** result) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, form.fresh));
  PyCapsule_SetName(capsule, form.used);
  return form.from(managed, result);
}

Tensor from_capsule(nb::handle capsule) {
  topcell_tensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), versioned.fresh)) {
    check(take_capsule(versioned, capsule.ptr(), &tensor));
  } else if (PyCapsule_IsValid(capsule.ptr(), unversioned.fresh)) {
    check(take_capsule(unversioned, capsule.ptr(), &tensor));
  } else {
    fail(PyExc_TypeError, "expected an array, or a DLPack capsule that has not been used, but got %R", capsule.ptr());
  }
  return adopt(tensor);
}

template <const auto& Form>
nb::object to_capsule(const Tensor& tensor) {
  const auto free_unused = [](PyObject* capsule) {
    topcell_tensor* unused = nullptr;
    if (PyCapsule_IsValid(capsule, Form.fresh)) take_capsule(Form, capsule, &unused);
    topcell_tensor_release(unused);
    release_dropped();
  };
  return owned(PyCapsule_New(result_of(Form.to, handle_of(tensor)), Form.fresh, free_unused));
}

}  // namespace

void add_tensors(nb::module_& module) {
  module.attr("TensorBase") = new_tensor_base();
  package.tensor_base = reinterpret_cast<PyTypeObject*>(module.attr("TensorBase").ptr());
  package.tensor_class = package.tensor_base;

  module.def("identity", [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(handle_of(tensor)); });
  module.def("dtype_and_rank", dtype_and_rank);
  module.def("size", size_along);
  module.def("sizes", sizes_of);
  module.def("describe", info_of<topcell_tensor_describe>);
  module.def("inspect", info_of<topcell_tensor_inspect>);
  module.def("text", bound<topcell_tensor_text, Tensor>);
  module.def("item", bound<topcell_tensor_item, Tensor>);
  module.def("read", [](const Tensor& tensor, topcell_dtype dtype, size_t count, uintptr_t address) {
    call(topcell_tensor_read, handle_of(tensor), dtype, count, pointer_to(address));
  });

  module.def("copy_from", writing<topcell_tensor_copy_from, Tensor, Tensor>);
  module.def("index_put", writing<topcell_index_put, Tensor, Subscript, Tensor, bool>);
  module.def("index_update", bound<topcell_index_update, Tensor, Subscript, Tensor, bool>);
  module.def("mark_written", bound<topcell_tensor_mark_written, Tensor>);

  module.def("parameter", bound<topcell_parameter, Tensor, Text>);
  module.def("buffer", bound<topcell_buffer, Tensor, Text>);
  module.def("set_name", writing<topcell_tensor_set_name, Tensor, Text>);
  module.def("set_trainable", writing<topcell_parameter_set_trainable, Tensor, bool>);

  module.def("from_memory", [](uintptr_t address, topcell_dtype dtype, const std::vector<int64_t>& shape) {
    return adopt(result_of(topcell_tensor_from_memory, pointer_to(address), dtype, shape.data(), shape.size()));
  });
  module.def("wrap", wrap);
  module.def("from_capsule", from_capsule);
  module.def("to_capsule", to_capsule<unversioned>);
  module.def("to_versioned_capsule", to_capsule<versioned>);
}

}  // namespace topcell::python
