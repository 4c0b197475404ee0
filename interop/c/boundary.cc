#include <topcell/detail/c_boundary.h>

#include <cstdlib>
#include <cstring>

namespace topcell::detail::c {
namespace {

// A plain pointer, since exit handlers may call us after this thread's objects are destroyed.
constinit thread_local char* last_message = nullptr;
constinit thread_local topcell_error_kind last_kind = TOPCELL_ERROR_VALUE;

struct MessageOwner {
  ~MessageOwner() { std::free(std::exchange(last_message, nullptr)); }
};

/// Null clears the message.
void set_error(const char* message, topcell_error_kind kind) noexcept {
  if (message) {
    [[maybe_unused]] static thread_local const MessageOwner owner;
  }
  std::free(std::exchange(last_message, message ? strdup(message) : nullptr));
  last_kind = kind;
}

/// The message ends with the host's line, unless it names that already.
void set_located_error(const std::string& message, topcell_error_kind kind) {
  const std::string line = op::to_text(host_location());
  set_error((message.find(line) == std::string::npos ? message + line : message).c_str(), kind);
}

Spec spec_from(const topcell_spec& spec) {
  const Ints shape = shape_from(spec.shape, spec.rank);
  std::vector<Spec::Dim> dims(shape.begin(), shape.end());
  for (const auto& [dim, name, min, max, divisor, remainder] : array(spec.symbols, spec.symbol_count, "symbols")) {
    if (dim >= dims.size() || dims[dim].size != unknown || !dims[dim].symbol.empty()) {
      reject("a symbol needs an unknown size of its own, which dim " + op::to_text(dim) + " of " + op::to_text(shape) +
             " is not");
    }
    dims[dim] = Symbol(name ? name : "", {min, max != 0 ? max : INT64_MAX, divisor != 0 ? divisor : 1, remainder});
  }
  return {dtype_from(spec.dtype), std::move(dims)};
}

}  // namespace

void reject(std::string message, topcell_status status) { throw Failure{status, std::move(message)}; }

void reject_null(const char* name) { reject(std::string(name) + " is null"); }

topcell_status report_exception(const char* function) noexcept {
  static_assert(TOPCELL_ERROR_VALUE == int(ErrorKind::value) && TOPCELL_ERROR_MEMORY == int(ErrorKind::memory));
  // The outer handlers need no memory, and also serve if the inner ones run out of it.
  try {
    try {
      throw;
    } catch (const Failure& failure) {
      set_located_error(function + (": " + failure.message), failure.kind);
      return failure.status;
    } catch (const Error& error) {
      set_located_error(error.what(), static_cast<topcell_error_kind>(error.kind()));
    }
  } catch (const std::bad_alloc&) {
    set_error("out of memory", TOPCELL_ERROR_MEMORY);
  } catch (const std::exception& error) {
    set_error(error.what(), TOPCELL_ERROR_VALUE);
  } catch (...) {
    set_error("a callback threw an exception", TOPCELL_ERROR_CALLBACK);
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
  if (dtype < 0 || dtype >= dtype_count) reject(op::to_text(dtype) + " is no dtype");
  return static_cast<DType>(dtype);
}

Ints shape_from(const int64_t* sizes, size_t rank) {
  if (rank > max_rank) {
    throw Failure{TOPCELL_INVALID_ARGUMENT, "a tensor has at most " + op::to_text(max_rank) + " dimensions",
                  TOPCELL_ERROR_SHAPE};
  }
  return array(sizes, rank, "shape");
}

std::vector<Spec> specs_from(const topcell_spec* specs, size_t count, const char* name) {
  std::vector<Spec> converted;
  for (const topcell_spec& spec : array(specs, count, name)) converted.push_back(spec_from(spec));
  return converted;
}

std::vector<std::string> texts_from(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> copies;
  for (const char* text : array(texts, count, name)) {
    if (!text) reject("entry " + op::to_text(copies.size()) + " of " + name + " is null");
    copies.emplace_back(text);
  }
  return copies;
}

void give_text(const std::string& text, char** result) {
  checked(result, "result");
  char* copy = strdup(text.c_str());
  if (!copy) throw std::bad_alloc();
  *result = copy;
}

}  // namespace topcell::detail::c

using namespace topcell::detail::c;

const char* topcell_last_error() { return last_message ? last_message : ""; }

topcell_error_kind topcell_last_error_kind() { return last_kind; }

topcell_status topcell_fail(const char* message) {
  set_error(message, TOPCELL_ERROR_CALLBACK);
  return TOPCELL_CALLBACK_FAILED;
}

void topcell_text_release(char* text) { std::free(text); }
