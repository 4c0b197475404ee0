#include <pthread.h>
#include <topcell/creation.h>
#include <topcell/random.h>

#include "runtime/random_keys.h"
#include "runtime/storage.h"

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

// A destructor or an exit handler may still draw, or save a checkpoint. A key, unlike a thread-local object, ends after
// the thread's other objects, and outlasts `exit`.
Generator default_generator() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void* generator) { delete static_cast<Generator*>(generator); }) != 0) {
      throw std::bad_alloc();
    }
    return made;
  }();
  if (const void* generator = pthread_getspecific(key)) return *static_cast<const Generator*>(generator);
  first_state(0);  // the first block to die starts this thread's cache, which would never end if the key started it
  const auto* generator = new Generator;
  pthread_setspecific(key, generator);
  return *generator;
}

void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

KeyScope::KeyScope(RandomKeys* recorded, const RandomKeys* repeated)
    : recorded_(recorded), repeated_(repeated), outer_(std::exchange(innermost, this)) {}

KeyScope::~KeyScope() { innermost = outer_; }

kernels::Key KeyScope::draw(uint64_t* state) { return draw_through(innermost, state); }

kernels::Key KeyScope::draw_through(KeyScope* scope, uint64_t* state) {
  // Threads that share a generator never get the same key.
  if (!scope) return {state[0], std::atomic_ref(state[1]).fetch_add(1, std::memory_order_relaxed)};
  if (scope->recorded_) return scope->recorded_->emplace_back(draw_through(scope->outer_, state));
  if (scope->next_ == scope->repeated_->size()) {
    op::fail("a recomputation makes more random calls than the {} of its first run", scope->next_);
  }
  return (*scope->repeated_)[scope->next_++];
}

}  // namespace topcell
