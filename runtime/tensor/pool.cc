#include "runtime/tensor/pool.h"

#include <topcell/error.h>
#include <topcell/memory.h>
#include <topcell/op/call.h>

#include <memory>
#include <new>
#include <string>

#include "kernels/machine/system_memory.h"
#include "kernels/machine/task_scratch.h"
#include "runtime/tensor/large_blocks.h"

namespace topcell::pool {

namespace {

constexpr int small_class_count = class_of(small_limit) + 1;
// Stands in for a thread's lists while it has no room, so it stays empty.
constinit FreeBlock* no_lists[small_class_count]{};

}  // namespace

constinit thread_local ThreadCache thread_cache{no_lists, 0, false};

namespace {

constexpr size_t thread_cache_bytes = size_t{64} << 20;

// `op::fail` would describe the call's operands, which itself takes blocks from the pool.
[[noreturn]] void throw_shortage(size_t bytes) {
  const op::Call* call = op::Call::outermost();
  throw OutOfMemory((call ? std::string(call->name()) + ": " : "") + kernels::shortage_text(bytes));
}

void to_system(void* block, int size_class) noexcept { kernels::give_to_system(block, class_bytes(size_class)); }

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

}  // namespace

void* take_slowly(size_t bytes) {
  const bool is_large = bytes > small_limit;
  void* block = is_large ? take_large(bytes) : kernels::take_from_system(class_bytes(class_of(bytes)));
  if (!block) throw_shortage(bytes);
  return is_large ? block : with_usable_bytes(block, class_of(bytes), bytes);
}

void give_slowly(void* block, size_t bytes) noexcept {
  if (bytes > small_limit) {
    give_large(block, bytes);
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
  pool::release_large();
}

}  // namespace topcell
