#pragma once

// Note [Calls from Python]
// A call of the C API is a `Visit`. It tells the library the user's line, and leaves the GIL to other threads.
//
//   - The library allows no write beside another thread's read, which the GIL no longer rules out. So one lock is held
//     in its place: by all calls that read at once, or by one that writes.
//   - Python runs inside the library only in a callback, for which the visit gives up that lock and takes the GIL back.
//   - While a jitted function is traced, its other callers wait inside the library, as readers. So the tracing thread
//     waits for no writer's turn, and takes no turn as a writer itself: a trace only notes its writes down.
//   - An object that the library lets go of is released later, by a thread that has the GIL. So no finalizer runs in
//     the middle of an op, and a long chain of arrays and tensors on each other's memory is freed by a loop.

#include <nanobind/nanobind.h>
#include <topcell/c.h>

#include <exception>
#include <functional>
#include <string>

namespace topcell::python {

namespace nb = nanobind;

/// What a call does to tensors that other threads can see. `jit` reads, and so do all calls inside it.
enum class Access { none, read, jit, write };

class Visit {
 public:
  explicit Visit(Access access);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  /// Takes the GIL back, and then raises the call's error, if it had one.
  void end(topcell_status status);
  /// Runs `body` with the GIL. What it throws is raised again by the call that it has interrupted.
  static topcell_status call_back(const std::function<void()>& body) noexcept;
  /// Whether a jitted function has called the Python code that is running.
  static bool is_inside_jit();

 private:
  void leave_python(bool is_under_way);
  void return_to_python();

  Visit* outer_;
  int depth_;
  Access access_;
  PyThreadState* thread_ = nullptr;
  std::exception_ptr failure_;
  bool is_interrupted_ = false;
};

template <Access Needs = Access::read, class Function, class... Given>
void call(Function function, Given... given) {
  Visit visit(Needs);
  visit.end(function(given...));
}

/// Raises the error of a call that has failed.
void check(topcell_status status);

template <class... Values>
[[noreturn]] void fail(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  throw nb::python_error();
}

[[noreturn]] void wait_for_exit();

/// Makes a call of Python's own API that can take the GIL. While the interpreter exits, that ends a daemon thread by
/// unwinding its stack, which would run our destructors without the GIL, or abort. Such a thread stops here instead.
template <class Function, class... Given>
auto into_python(Function function, Given... given) {
  try {
    return function(given...);
  } catch (...) {
    wait_for_exit();
  }
}

/// Takes over what Python's API has given, where null is an error.
nb::object owned(PyObject* result);

/// The `topcell_release_function` of a Python object. Any thread may call it.
void drop_object(void* object) noexcept;
/// Releases what has been dropped.
void release_dropped() noexcept;

/// Sets up the lock for `fork` and for exit. Lines of the files in `package_folder` are not the user's.
void prepare_calls(std::string package_folder);

}  // namespace topcell::python
