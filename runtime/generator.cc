#include <topcell/creation.h>
#include <topcell/random.h>

#include "runtime/random_keys.h"
#include "runtime/storage.h"
#include "runtime/thread_streams.h"

namespace topcell {
namespace {

constinit thread_local KeyScope* innermost = nullptr;

Tensor first_state(uint64_t seed) { return sizes_tensor(std::array<int64_t, 2>{static_cast<int64_t>(seed), 0}); }

}  // namespace

Generator::Generator(uint64_t seed) : state_(buffer(first_state(seed), "generator")) {}

void Generator::manual_seed(uint64_t seed) const {
  const op::Call call("manual_seed", Location{});
  set_state(first_state(seed));
}

Tensor Generator::get_state() const { return dense_copy(state_); }

void Generator::set_state(const Tensor& state) const {
  const op::Call call("set_state", Location{}, state);
  if (state.dtype() != int64 || state.shape() != Ints(2)) op::fail("a generator's state is int64[2]");
  const Tensor source = is_placeholder(state) ? state : dense_copy(state);
  std::copy_n(source.data<int64_t>(), 2, state_.write<int64_t>().data());
}

KeyScope::KeyScope(RandomKeys* recorded, const RandomKeys* repeated)
    : recorded_(recorded), repeated_(repeated), outer_(std::exchange(innermost, this)) {}

KeyScope::~KeyScope() { innermost = outer_; }

kernels::Key KeyScope::draw(const Tensor& state) { return draw_through(innermost, state); }

kernels::Key KeyScope::draw_through(KeyScope* scope, const Tensor& state) {
  if (!scope) return next_key(state);
  if (scope->recorded_) return scope->recorded_->emplace_back(draw_through(scope->outer_, state));
  if (scope->next_ == scope->repeated_->size()) {
    op::fail("a recomputation makes more random calls than the {} of its first run", scope->next_);
  }
  return (*scope->repeated_)[scope->next_++];
}

}  // namespace topcell
