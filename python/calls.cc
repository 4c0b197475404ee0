#include "python/calls.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace topcell::python {
namespace {

/// Each callback takes kilobytes of the stack, which Python's own limit on recursion does not count.
constexpr int max_nested_calls = 64;

thread_local Visit* latest_visit = nullptr;

class TensorLock {
 public:
  /// A writer that waits keeps new readers out, so that it gets its turn. `is_under_way` passes it all the same.
  void lock(Access access, bool is_under_way = false) {
    if (access == Access::none) return;
    std::unique_lock held(mutex_);
    if (access == Access::write) {
      ++waiting_writers_;
      changed_.wait(held, [&] { return readers_ == 0 && !has_writer_; });
      --waiting_writers_;
      has_writer_ = true;
    } else {
      changed_.wait(held, [&] { return !has_writer_ && (waiting_writers_ == 0 || is_under_way); });
      ++readers_;
    }
  }
  void unlock(Access access) {
    if (access == Access::none) return;
    const std::lock_guard held(mutex_);
    if (access == Access::write) {
      has_writer_ = false;
    } else {
      --readers_;
    }
    if (readers_ == 0) changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int readers_ = 0;
  int waiting_writers_ = 0;
  bool has_writer_ = false;
};

// The lock, the lists and the texts are never destroyed, since threads that outlive the interpreter may still use them.
auto& tensor_lock = *new TensorLock;

auto& dropped = *new std::vector<PyObject*>;
std::mutex dropped_mutex;
std::atomic<bool> has_dropped = false;

PyObject* take_dropped() {
  const std::lock_guard lock(dropped_mutex);
  has_dropped = !dropped.empty();
  if (dropped.empty()) return nullptr;
  PyObject* last = dropped.back();
  dropped.pop_back();
  return last;
}

/// An instruction of a Python function.
struct Place {
  nb::object code;
  int offset = 0;
  nb::bytes file;  // null in the package's own files
  int line = 0;
};

auto& own_folder = *new std::string;
/// Python finds a line by reading the function's table from its start, which can take longer than an op.
auto& known_places = *new std::array<Place, 1024>;

const Place& place_of(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  nb::object held = nb::steal(reinterpret_cast<PyObject*>(code));
  const int offset = PyFrame_GetLasti(frame);
  Place& known = known_places[(reinterpret_cast<uintptr_t>(code) / 16 * 61 + offset / 2) % known_places.size()];
  if (known.code.is(held) && known.offset == offset) return known;

  auto file = nb::borrow<nb::bytes>(owned(PyUnicode_AsEncodedString(code->co_filename, "utf-8", "replace")));
  if (std::string_view(file.c_str()).starts_with(own_folder)) file.reset();
  if (known.code) drop_object(known.code.release().ptr());
  known = {std::move(held), offset, std::move(file), PyFrame_GetLineNumber(frame)};
  return known;
}

void tell_location() {
  for (nb::object held = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); held;) {
    auto* frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    const Place& place = place_of(frame);
    if (place.file) return check(topcell_set_location(place.file.c_str(), place.line));
    held = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  check(topcell_set_location(nullptr, 0));
}

PyObject* exception_type(topcell_error_kind kind) {
  switch (kind) {
    case TOPCELL_ERROR_DTYPE:
    case TOPCELL_ERROR_ARGUMENT: return PyExc_TypeError;
    case TOPCELL_ERROR_INDEX: return PyExc_IndexError;
    case TOPCELL_ERROR_FILE: return PyExc_OSError;
    case TOPCELL_ERROR_MEMORY: return PyExc_MemoryError;
    case TOPCELL_ERROR_CALLBACK: return PyExc_RuntimeError;
    default: return PyExc_ValueError;
  }
}

/// Whether the exception that is being handled is one that ends a program, such as `KeyboardInterrupt` or `SystemExit`.
bool is_handling_interrupt() {
  try {
    throw;
  } catch (const nb::python_error& error) {
    return !error.matches(PyExc_Exception);
  } catch (...) {
    return false;
  }
}

}  // namespace

Visit::Visit(Access access)
    : outer_(latest_visit), depth_(outer_ ? outer_->depth_ + 1 : 0), access_(is_inside_jit() ? Access::jit : access) {
  if (depth_ > max_nested_calls) {
    fail(PyExc_RecursionError, "functions that Topcell calls may nest at most %d deep", max_nested_calls);
  }
  tell_location();
  latest_visit = this;
  leave_python(outer_ != nullptr);
}

bool Visit::is_inside_jit() { return latest_visit && latest_visit->access_ == Access::jit; }

void Visit::leave_python(bool is_under_way) {
  thread_ = PyEval_SaveThread();
  tensor_lock.lock(access_, is_under_way);
}

void Visit::return_to_python() {
  tensor_lock.unlock(access_);
  into_python(PyEval_RestoreThread, thread_);
}

void Visit::end(topcell_status status) {
  return_to_python();
  latest_visit = outer_;
  if (status != TOPCELL_OK && failure_) std::rethrow_exception(failure_);
  check(status);
  release_dropped();
}

topcell_status Visit::call_back(const std::function<void()>& body) noexcept {
  Visit* visit = latest_visit;
  if (!visit) return topcell_fail("a Python function must run on the thread that called the library");
  // `jit` may answer a failed trace by calling the function again, which must not swallow a Ctrl-C.
  if (visit->is_interrupted_) return topcell_fail("it was interrupted");
  visit->return_to_python();
  topcell_status status = TOPCELL_OK;
  try {
    body();
  } catch (...) {
    visit->failure_ = std::current_exception();
    visit->is_interrupted_ = is_handling_interrupt();
    status = topcell_fail("it raised an exception");
  }
  visit->leave_python(true);
  return status;
}

void check(topcell_status status) {
  if (status == TOPCELL_OK) return;
  // The user has not called the C function whose name begins some messages.
  const char* message = topcell_last_error();
  const char* colon = std::strstr(message, ": ");
  if (colon && std::string_view(message).starts_with("topcell_")) message = colon + 2;
  fail(exception_type(topcell_last_error_kind()), "%s", message);
}

void wait_for_exit() {
  while (true) pause();
}

nb::object owned(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

void drop_object(void* object) noexcept {
  const std::lock_guard lock(dropped_mutex);
  try {
    dropped.push_back(static_cast<PyObject*>(object));
    has_dropped = true;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): with no memory left, the object stays alive
  }
}

void release_dropped() noexcept {
  static bool is_releasing = false;  // guarded by the GIL
  if (!has_dropped || std::exchange(is_releasing, true)) return;
  while (PyObject* object = take_dropped()) into_python(Py_DecRef, object);
  is_releasing = false;
}

void prepare_calls(std::string package_folder) {
  if (!std::exchange(own_folder, std::move(package_folder)).empty()) return;
  // The process may neither fork nor end while another thread is inside the library.
  const auto lock = [] { tensor_lock.lock(Access::write); };
  pthread_atfork(lock, [] { tensor_lock.unlock(Access::write); }, [] { std::construct_at(&tensor_lock); });
  Py_AtExit(lock);
}

}  // namespace topcell::python
