#include "runtime/modes/promotion.h"

#include <topcell/op/call.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <atomic>

namespace topcell {
namespace {

constinit std::atomic<DType> process_default_dtype = float32;

DType checked_as_default(DType dtype) {
  if (dtype != float32 && dtype != float64) op::fail("the default dtype must be float32 or float64, not {}", dtype);
  return dtype;
}

}  // namespace

DType users_default_dtype() {
  if (thread_state.default_dtype != boolean) return thread_state.default_dtype;
  return process_default_dtype.load(std::memory_order_relaxed);
}

void set_process_default_dtype(DType dtype) { process_default_dtype = checked_as_default(dtype); }

DType default_dtype() { return thread_state.depth == 0 ? users_default_dtype() : float32; }

DefaultDType::DefaultDType(DType dtype)
    : before_(std::exchange(thread_state.default_dtype, checked_as_default(dtype))) {}

DefaultDType::~DefaultDType() { thread_state.default_dtype = before_; }

namespace detail {

NumberTensors::~NumberTensors() {
  if (thread_state.numbers == this) thread_state.numbers = nullptr;
}

void NumberTensors::add(const Tensor& tensor) {
  if (!thread_state.numbers) thread_state.numbers = this;
  PoolVector<uint64_t>& ids = thread_state.numbers->ids_;
  ids.insert(std::ranges::upper_bound(ids, tensor.id()), tensor.id());
}

bool NumberTensors::contains(const Tensor& tensor) const { return std::ranges::binary_search(ids_, tensor.id()); }

}  // namespace detail
}  // namespace topcell
