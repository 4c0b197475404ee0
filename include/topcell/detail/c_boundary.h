#pragma once

// What every function of the C API does at the border: check pointers, convert handles, and stop exceptions.
// It is installed since a component, which may use nothing else of the core, has C functions too.

#include <topcell/abstract.h>
#include <topcell/c/functions.h>
#include <topcell/functional.h>
#include <topcell/op/call.h>
#include <topcell/state.h>

#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <variant>

/// A call shares the function, so that a callback may release the handle. The type of the function's target says what
/// else can be asked of it, as of a graph.
struct topcell_function {
  std::shared_ptr<const topcell::ListFunction> call;
};

namespace topcell::detail::c {

/// A failure with a status of its own. It is no `Error`, so the library lets it pass unchanged.
struct Failure {
  topcell_status status;
  std::string message;
  topcell_error_kind kind = TOPCELL_ERROR_ARGUMENT;
};

[[noreturn]] void reject(std::string message, topcell_status status = TOPCELL_INVALID_ARGUMENT);
[[noreturn]] void reject_null(const char* name);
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
  if (!pointer) reject_null(name);
  return pointer;
}

template <class T>
std::span<T> array(T* first, size_t count, const char* name) {
  if (count > PTRDIFF_MAX / sizeof(int64_t)) reject(std::string(name) + " cannot have so many entries");
  return {count == 0 ? first : checked(first, name), count};
}

/// The line that the host has given for this thread's calls. Its file's name is never freed.
Location host_location() noexcept;

// A handle is a tensor's body, so it costs no allocation and equal handles are one tensor.

inline topcell_tensor* lend(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<topcell_tensor*>(&tensor.body()) : nullptr;
}
inline topcell_tensor* give(const Tensor& tensor) { return topcell_tensor_retain(lend(tensor)); }
inline Tensor adopt(topcell_tensor* handle) { return handle ? Tensor(*reinterpret_cast<Body*>(handle)) : Tensor(); }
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
std::vector<Spec> specs_from(const topcell_spec* specs, size_t count, const char* name);
std::vector<std::string> texts_from(const char* const* texts, size_t count, const char* name);

/// Owns a list until it is handed to the host.
using List = std::unique_ptr<topcell_list, decltype(&topcell_list_release)>;
List list_of(Tensors tensors);
List named_list_of(const NamedTensors& tensors);

/// Runs `make`, unless there is no place for the `List` that it gives.
template <class Make>
topcell_status listing(topcell_list** result, const Make& make, const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        checked(result, "result");
        *result = make().release();
      },
      function);
}

/// Runs `make`, unless there is no place for the function that it gives.
template <class Make>
topcell_status making(topcell_function** result, const Make& make,
                      const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        checked(result, "result");
        // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` catches it
        *result = new topcell_function{std::make_shared<const ListFunction>(make())};
      },
      function);
}

/// It outlives the handle, and fails if it is given a result that is null.
ListFunction function_from(topcell_function* handle, const char* name);

/// The `T` that the function was made of. `maker` names the C function that makes one.
template <class T>
const T& function_as(topcell_function* handle, const char* name, const char* maker) {
  const T* target = checked(handle, name)->call->target<T>();
  if (!target) reject(std::string(name) + " is not of the kind that " + maker + " gives");
  return *target;
}

using OptionField =
    std::variant<bool*, int64_t*, std::optional<int64_t>*, double*, Ints*, std::string*, std::vector<std::string>*>;
/// Reads options as an op's arguments are read, and overwrites each field whose option was given. `names` has the
/// name of each field, separated by ", ".
void read_options(const char* owner, std::string_view names, const topcell_argument* options, size_t count,
                  std::initializer_list<OptionField> fields);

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

}  // namespace topcell::detail::c
