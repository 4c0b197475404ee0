#include "interop/c/boundary.h"

#include <cstdlib>
#include <cstring>

namespace topcell::c {
namespace {

// A plain pointer, since exit handlers may call us after this thread's objects are destroyed.
constinit thread_local char* last_message = nullptr;

struct MessageOwner {
  ~MessageOwner() { std::free(std::exchange(last_message, nullptr)); }
};

}  // namespace

void reject(std::string message, topcell_status status) { throw Failure{status, std::move(message)}; }

void set_message(const char* message) noexcept {
  if (message) {
    [[maybe_unused]] static thread_local const MessageOwner owner;
  }
  std::free(std::exchange(last_message, message ? strdup(message) : nullptr));
}

topcell_status report_exception(const char* function) noexcept {
  try {
    try {
      throw;
    } catch (const Failure& failure) {
      set_message((function + (": " + failure.message)).c_str());
      return failure.status;
    }
  } catch (const std::bad_alloc&) {
    set_message("out of memory");
  } catch (const std::exception& error) {
    set_message(error.what());
  } catch (...) {
    set_message("a callback threw an exception");
  }
  return TOPCELL_ERROR;
}

Tensors optional_tensors_from(topcell_tensor* const* handles, size_t count, const char* name) {
  Tensors tensors;
  for (topcell_tensor* handle : array(handles, count, name)) tensors.push_back(adopt(topcell_tensor_retain(handle)));
  return tensors;
}

Tensors tensors_from(topcell_tensor* const* handles, size_t count, const char* name) {
  Tensors tensors = optional_tensors_from(handles, count, name);
  for (size_t i = 0; i < count; ++i) {
    if (!handles[i]) reject("entry " + op::to_text(i) + " of " + name + " is null");
  }
  return tensors;
}

DType dtype_from(int64_t dtype) {
  static_assert(TOPCELL_BOOL == int(boolean) && TOPCELL_COMPLEX128 == int(complex128) && TOPCELL_MAX_RANK == max_rank);
  if (dtype < 0 || dtype >= detail::dtype_count) reject(op::to_text(dtype) + " is no dtype");
  return static_cast<DType>(dtype);
}

Ints shape_from(const int64_t* sizes, size_t rank) {
  if (rank > max_rank) reject("a tensor has at most " + op::to_text(max_rank) + " dimensions");
  return array(sizes, rank, "shape");
}

void give_text(const std::string& text, char** result) {
  checked(result, "result");
  char* copy = strdup(text.c_str());
  if (!copy) throw std::bad_alloc();
  *result = copy;
}

Context own(void* context, topcell_release_function release) {
  return {context, release ? release : +[](void*) {}};
}

}  // namespace topcell::c

using namespace topcell::c;

const char* topcell_last_error() { return last_message ? last_message : ""; }

topcell_status topcell_fail(const char* message) {
  set_message(message);
  return TOPCELL_CALLBACK_FAILED;
}

void topcell_text_release(char* text) { std::free(text); }
