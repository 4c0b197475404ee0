#include "runtime/tensor/pool.h"

#include <pthread.h>
#include <topcell/error.h>
#include <topcell/memory.h>
#include <topcell/op/call.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "kernels/machine/system_memory.h"
#include "kernels/machine/task_scratch.h"

namespace topcell::pool {

namespace {

constexpr int small_class_count = class_of(small_limit) + 1;
// Stands in for a thread's lists while it has no room, so it stays empty.
constinit FreeBlock* no_lists[small_class_count]{};

}  // namespace

constinit thread_local ThreadCache thread_cache{no_lists, 0, false};

namespace {

constexpr size_t thread_cache_bytes = size_t{64} << 20;
constexpr size_t largest_block = size_t{1} << 56;
constexpr int class_count = class_of(largest_block) + 1;
// A large block serves requests down to a quarter of its size, so sizes that vary share a few blocks.
constexpr int class_slack = 8;

struct alignas(64) LargeHeader {
  LargeHeader* next;
  int size_class;
};

constinit std::mutex large_mutex;
constinit LargeHeader* idle_large[class_count]{};

// `op::fail` would describe the call's operands, which itself takes blocks from the pool.
[[noreturn]] void throw_shortage(size_t bytes) {
  const op::Call* call = op::Call::outermost();
  throw OutOfMemory((call ? std::string(call->name()) + ": " : "") + kernels::shortage_text(bytes));
}

void* from_system(size_t bytes) {
  void* block = kernels::take_from_system(bytes);
  if (!block) throw_shortage(bytes);
  return block;
}

void to_system(void* block, int size_class) noexcept { kernels::give_to_system(block, class_bytes(size_class)); }

void to_system(LargeHeader* header) noexcept {
  kernels::give_to_system(header, sizeof(*header) + class_bytes(header->size_class));
}

void trim_thread_cache(size_t bytes_of_each_class) noexcept {
  for (int size_class = 0; size_class < small_class_count; ++size_class) {
    for (size_t freed = 0; freed < bytes_of_each_class; freed += class_bytes(size_class)) {
      void* block = thread_cache.lists[size_class];
      if (!block) break;
      thread_cache.lists[size_class] = link_of(block, size_class);
      thread_cache.room += class_bytes(size_class);
      to_system(block, size_class);
    }
  }
}

/// With no room left, blocks that die after their thread, as globals do, go straight to the system.
struct ThreadLists {
  ThreadLists() {
    if (lists) thread_cache = {lists.get(), thread_cache_bytes, true};
  }
  ~ThreadLists() {
    trim_thread_cache(SIZE_MAX);
    thread_cache = {no_lists, 0, true};
  }

  std::unique_ptr<FreeBlock*[]> lists{new (std::nothrow) FreeBlock*[small_class_count]()};
};

LargeHeader* pop_idle(int first_class, int last_class) {
  const std::lock_guard lock(large_mutex);
  for (int size_class = first_class; size_class <= std::min(last_class, class_count - 1); ++size_class) {
    if (LargeHeader* header = idle_large[size_class]) {
      idle_large[size_class] = header->next;
      return header;
    }
  }
  return nullptr;
}

void* take_large(size_t bytes) {
  [[maybe_unused]] static const int fork_handlers =
      pthread_atfork([] { large_mutex.lock(); }, [] { large_mutex.unlock(); }, [] { large_mutex.unlock(); });
  if (bytes > largest_block) throw_shortage(bytes);
  const int size_class = class_of(bytes);
  LargeHeader* header = pop_idle(size_class, size_class + class_slack);
  if (!header) {
    // The new block can do a smaller one's work, so growing sizes leave no trail behind.
    if (LargeHeader* outgrown = pop_idle(size_class - class_slack, size_class - 1)) to_system(outgrown);
    header = new (from_system(sizeof(LargeHeader) + class_bytes(size_class))) LargeHeader{nullptr, size_class};
  }
  return with_usable_bytes(header + 1, header->size_class, bytes);
}

}  // namespace

void* take_slowly(size_t bytes) {
  if (bytes > small_limit) return take_large(bytes);
  const int size_class = class_of(bytes);
  return with_usable_bytes(from_system(class_bytes(size_class)), size_class, bytes);
}

void give_slowly(void* block, size_t bytes) noexcept {
  if (bytes > small_limit) {
    LargeHeader* header = static_cast<LargeHeader*>(block) - 1;
    kernels::poison(block, class_bytes(header->size_class));
    const std::lock_guard lock(large_mutex);
    header->next = std::exchange(idle_large[header->size_class], header);
  } else if (!thread_cache.started) {
    thread_cache.started = true;
    static thread_local const ThreadLists lists;
    give(block, bytes);
  } else {
    // The cache is full. Some blocks of every class are freed, so sizes that are no longer used cannot keep out those
    // that are.
    trim_thread_cache(small_limit);
    if (thread_cache.room < small_limit) {
      to_system(block, class_of(bytes));
    } else {
      give(block, bytes);
    }
  }
}

}  // namespace topcell::pool

namespace topcell {

void* detail::allocate(size_t bytes) {
  void* kept = pool::take_kept(bytes);
  return kept ? kept : pool::take_slowly(bytes);
}

void detail::deallocate(void* block, size_t bytes) noexcept { pool::give(block, bytes); }

void release_pool() {
  kernels::release_scratch();
  pool::trim_thread_cache(SIZE_MAX);
  while (pool::LargeHeader* header = pool::pop_idle(0, pool::class_count)) pool::to_system(header);
}

}  // namespace topcell
