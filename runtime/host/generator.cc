#include <topcell/random.h>

#include "runtime/graph/tracer.h"
#include "runtime/host/host_reads.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

Tensor first_state(uint64_t seed) { return sizes_tensor(std::array<int64_t, 2>{static_cast<int64_t>(seed), 0}); }

}  // namespace

Generator::Generator(uint64_t seed) : state_(buffer(first_state(seed), "generator")) {}

void Generator::manual_seed(uint64_t seed) const {
  const op::Call call("manual_seed", Location{});
  set_state(first_state(seed));
}

Tensor Generator::get_state() const {
  if (thread_state.tracer) thread_state.tracer->require_function("reads a generator's state");
  return dense_copy(read_on_host(state_));
}

void Generator::set_state(const Tensor& state) const {
  const op::Call call("set_state", Location{}, state);
  if (state.dtype() != int64 || state.shape() != Ints(2)) op::fail("a generator's state is int64[2]");
  if (thread_state.tracer) thread_state.tracer->require_function("seeds a generator");
  const Tensor source = dense_copy(read_on_host(state));
  std::copy_n(source.data<int64_t>(), 2, state_.write<int64_t>().data());
}

}  // namespace topcell
