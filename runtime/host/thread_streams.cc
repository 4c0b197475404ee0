#include "runtime/host/thread_streams.h"

#include <pthread.h>
#include <topcell/detail/borrowed_streams.h>
#include <unistd.h>

#include <mutex>

#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

// A default generator is known by the name of its state buffer, since only the buffer reaches a draw in a jitted
// function or on another thread.
constexpr std::string_view default_state_name = "default";

constinit std::atomic<uint64_t> rank_mask = 0;
constinit std::atomic<uint64_t> main_seedings = 0;
constinit std::mutex thread_seeds_mutex;

/// SplitMix64's finalizer, a bijection that keeps 0.
uint64_t scrambled(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// Branch 0 of a seed is for the shared generator, and the others are for threads.
uint64_t branch_of(uint64_t seed, uint64_t branch) {
  return scrambled(scrambled(seed) + (branch + 1) * 0x9e3779b97f4a7c15);
}

/// The seed, and the number of draws.
uint64_t* words_of_state(const Tensor& state) { return static_cast<uint64_t*>(state.body().data); }

/// Whether the program has seeded or restored it. Neither a draw nor `restart_unless_set` counts as a write.
bool is_set_by_program(const Generator& generator) { return version_of(generator.state_buffer()) != 0; }

void restart_unless_set(const Generator& generator, uint64_t seed) {
  if (is_set_by_program(generator)) return;
  uint64_t* words = words_of_state(generator.state_buffer());
  words[0] = seed;
  words[1] = 0;
}

struct ThreadStreams {
  ThreadStreams() { own.state_buffer().set_name(default_state_name); }

  Generator own{0};
  Generator shared{branch_of(0, 0)};
  bool is_main = gettid() == getpid();
  std::optional<uint64_t> followed_seeding;  // the count of `main_seedings` at which it took its seed
};

// A destructor or an exit handler may still draw, or save a checkpoint. A key, unlike a thread-local object, ends after
// the thread's other objects, and outlasts `exit`.
ThreadStreams& thread_streams() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void* streams) { delete static_cast<ThreadStreams*>(streams); }) != 0) {
      throw std::bad_alloc();
    }
    return made;
  }();
  if (void* streams = pthread_getspecific(key)) return *static_cast<ThreadStreams*>(streams);
  // The first block that a thread frees starts its cache in the pool. If the key's destructor freed that block, it
  // would be too late for the cache to be destroyed, so one is freed now.
  sizes_tensor({});
  auto* streams = new ThreadStreams;
  pthread_setspecific(key, streams);
  return *streams;
}

const ThreadStreams& seeded_streams() {
  ThreadStreams& streams = thread_streams();
  if (streams.is_main || streams.followed_seeding == main_seedings.load() || is_set_by_program(streams.own)) {
    return streams;
  }
  const std::lock_guard lock(thread_seeds_mutex);
  const kernels::Key key = next_key(thread_seeds().state_buffer());
  const uint64_t seed = branch_of(key.seed, key.draw + 1);
  restart_unless_set(streams.own, seed);
  restart_unless_set(streams.shared, branch_of(seed, 0));
  streams.followed_seeding = main_seedings.load();
  return streams;
}

}  // namespace

kernels::Key next_key(const Tensor& state) {
  uint64_t* words = words_of_state(state);
  const uint64_t mask = state.name() == default_state_name ? rank_mask.load(std::memory_order_relaxed) : 0;
  // Threads that share a generator never get the same key.
  return {words[0] ^ mask, std::atomic_ref(words[1]).fetch_add(1, std::memory_order_relaxed)};
}

bool is_default_generator(const Tensor& tensor) { return tensor.id() == thread_streams().own.state_buffer().id(); }

// Never destroyed, since a thread may start while the process exits.
const Generator& thread_seeds() {
  static const Generator& seeds = *new Generator;
  return seeds;
}

Generator default_generator() { return seeded_streams().own; }

Generator shared_generator() { return seeded_streams().shared; }

void manual_seed(uint64_t seed) {
  const ThreadStreams& streams = thread_streams();
  streams.own.manual_seed(seed);
  streams.shared.manual_seed(branch_of(seed, 0));
  const std::lock_guard lock(thread_seeds_mutex);
  // A host may keep the library off its main thread, and that program's seed must reach its workers too.
  if (streams.is_main || main_seedings == 0) thread_seeds().manual_seed(seed);
  if (streams.is_main) ++main_seedings;
}

// They count as set by the program, so the thread takes no seed for them.
detail::BorrowedStreams::BorrowedStreams(uint64_t seed, uint64_t branch) {
  const uint64_t own_seed = branch_of(seed, branch);
  own_.manual_seed(own_seed);
  shared_.manual_seed(branch_of(own_seed, 0));
  swap_with_thread();
}

void detail::BorrowedStreams::swap_with_thread() {
  ThreadStreams& streams = thread_streams();
  std::swap(own_, streams.own);
  std::swap(shared_, streams.shared);
}

void detail::set_rank(int rank) { rank_mask = scrambled(rank); }

}  // namespace topcell
