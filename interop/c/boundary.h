#pragma once

// What every function of the C API does at the border: check pointers, convert handles, and stop exceptions.

#include <topcell/c.h>
#include <topcell/op/call.h>

#include <memory>
#include <span>
#include <sstream>

namespace topcell::c {

/// A failure with a status of its own. It is no `Error`, so the library lets it pass unchanged.
struct Failure {
  topcell_status status;
  std::string message;
};

[[noreturn]] void reject(std::string message, topcell_status status = TOPCELL_INVALID_ARGUMENT);
/// Sets this thread's message; null clears it.
void set_message(const char* message) noexcept;
/// Makes a status and a message of the exception that is being handled.
topcell_status report_exception(const char* function) noexcept;

template <class Body>
topcell_status guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return TOPCELL_OK;
  } catch (...) {
    return report_exception(function);
  }
}

template <class T>
T* checked(T* pointer, const char* name) {
  if (!pointer) reject(std::string(name) + " is null");
  return pointer;
}

template <class T>
std::span<T> array(T* first, size_t count, const char* name) {
  if (count > PTRDIFF_MAX / sizeof(int64_t)) reject(std::string(name) + " cannot have so many entries");
  return {count == 0 ? first : checked(first, name), count};
}

// A handle is a tensor's body, so it costs no allocation and equal handles are one tensor.

inline topcell_tensor* lend(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<topcell_tensor*>(&tensor.body()) : nullptr;
}
inline topcell_tensor* give(const Tensor& tensor) { return topcell_tensor_retain(lend(tensor)); }
inline Tensor adopt(topcell_tensor* handle) {
  return handle ? Tensor(*reinterpret_cast<detail::Body*>(handle)) : Tensor();
}
inline Tensor tensor_from(topcell_tensor* handle, const char* name) {
  return adopt(topcell_tensor_retain(checked(handle, name)));
}

/// Runs `make`, unless there is no place for the tensor that it gives.
template <class Make>
topcell_status giving(topcell_tensor** result, const Make& make, const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        checked(result, "result");
        *result = give(make());
      },
      function);
}

Tensors tensors_from(topcell_tensor* const* handles, size_t count, const char* name);
/// The same, where a null entry is an undefined tensor.
Tensors optional_tensors_from(topcell_tensor* const* handles, size_t count, const char* name);
DType dtype_from(int64_t dtype);
Ints shape_from(const int64_t* sizes, size_t rank);

/// What `<<` prints.
template <class T>
std::string printed(const T& value) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // or a shortage of memory would cut the text short
  out << value;
  return out.str();
}
/// Sets `*result` to a copy that `topcell_text_release` frees.
void give_text(const std::string& text, char** result);

/// Releases the host's context when the last copy goes, or at once if it throws.
using Context = std::shared_ptr<void>;
Context own(void* context, topcell_release_function release);

/// Surrounds a call into the host, which can neither end a pause from outside nor leave one of its own behind.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

 private:
  struct OpenPause* outer_;
};

}  // namespace topcell::c
