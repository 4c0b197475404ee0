#pragma once

// `bound<topcell_tape_watch, Sole<topcell_tape>, Tensors>` is a function for nanobind that calls that one of the C API.
// The types say how each argument is passed. If the C function has one parameter more, that is its result.

#include "python/arguments.h"

namespace topcell::python {

/// A number, a tensor, or a handle that any number of calls may use at once.
template <class T>
struct Plain {
  using Python = const T&;
  auto parts() const {
    if constexpr (std::is_arithmetic_v<T>) {
      return std::tuple(value);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return std::tuple(handle_of(value));
    } else {
      return std::tuple(value.pointer.get());
    }
  }

  const T& value;
};

template <class T>
using Passed = std::conditional_t<requires { typename T::Python; }, T, Plain<T>>;

/// Calls `function`, and gives the result that it leaves behind its last parameter.
template <Access Needs = Access::read, class... Parameters, class... Given>
auto result_of(topcell_status (*function)(Parameters...), Given... given) {
  std::remove_pointer_t<std::tuple_element_t<sizeof...(Given), std::tuple<Parameters...>>> result{};
  call<Needs>(function, given..., &result);
  return result;
}

template <Access Needs, auto Function, class... Types>
auto bound_with(typename Passed<Types>::Python... given) {
  const auto invoke = [](auto... parts) {
    if constexpr (std::is_invocable_v<decltype(Function), decltype(parts)...>) {
      call<Needs>(Function, parts...);
    } else {
      return adopt(result_of<Needs>(Function, parts...));
    }
  };
  return std::apply(invoke, std::tuple_cat(Passed<Types>{given}.parts()...));
}

template <auto Function, class... Types>
constexpr auto bound = &bound_with<Access::read, Function, Types...>;
/// The same for a function that writes to tensors.
template <auto Function, class... Types>
constexpr auto writing = &bound_with<Access::write, Function, Types...>;

// Each of these adds the functions of one source file to the module.

void add_tensors(nb::module_& module);
void add_ops(nb::module_& module);
void add_training(nb::module_& module);
void add_functions(nb::module_& module);
void add_files(nb::module_& module);

/// Runs the body of a slot of a Python type, where an exception is a null result.
template <class Body>
PyObject* as_slot(const Body& body) {
  try {
    return body().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
  return nullptr;
}

}  // namespace topcell::python
