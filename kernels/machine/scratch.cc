#include "kernels/machine/scratch.h"

#include <topcell/error.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>
#include <utility>

#include "kernels/machine/poison.h"
#include "kernels/machine/system_memory.h"
#include "kernels/machine/task_scratch.h"

namespace topcell::kernels {
namespace {

// Stands just before the memory that it describes.
struct alignas(64) Block {
  Block* next;
  int64_t bytes;
};

constexpr int64_t smallest_block = 4096;
constexpr int64_t largest_kept_block = int64_t{64} << 20;

// These have no destructors, so they still serve a kernel that runs while the thread or the program ends.
constinit thread_local Block* spare = nullptr;
constinit thread_local bool thread_is_ending = false;

// Where each thread's spare blocks lie between tasks.
struct alignas(64) Shelf {
  std::atomic<Block*> blocks;
};
constinit Shelf shelves[256]{};

Shelf& own_shelf() {
  static constinit std::atomic<size_t> threads = 0;
  thread_local Shelf& shelf = shelves[threads++ % std::size(shelves)];
  return shelf;
}

void free_block(Block* block) { give_to_system(block, sizeof(Block) + block->bytes); }

void free_list(Block* block) {
  while (block) {
    Block* next = block->next;
    free_block(block);
    block = next;
  }
}

struct SpareOwner {
  ~SpareOwner() {
    thread_is_ending = true;
    free_list(std::exchange(spare, nullptr));
  }
};

Block* allocate(int64_t bytes) {
  thread_local const SpareOwner owner;
  if (bytes < largest_kept_block) bytes = std::bit_ceil<uint64_t>(std::max(bytes, smallest_block));
  void* memory = take_from_system(sizeof(Block) + bytes);
  if (!memory) throw OutOfMemory(shortage_text(bytes));
  return new (memory) Block{nullptr, bytes};
}

}  // namespace

Scratch::Scratch(int64_t bytes) {
  Block* block = spare;
  if (block) spare = block->next;
  if (!block || block->bytes < bytes) {
    if (block) free_block(block);
    block = allocate(bytes);
  }
  data_ = block + 1;
  poison(data_, block->bytes);
  unpoison(data_, bytes);
}

Scratch::~Scratch() {
  Block* block = static_cast<Block*>(data_) - 1;
  if (thread_is_ending || block->bytes > largest_kept_block) {
    free_block(block);
  } else {
    poison(data_, block->bytes);
    block->next = std::exchange(spare, block);
  }
}

// For the task, the thread sets its own spare blocks aside and uses those from its shelf.
TaskScratch::TaskScratch() : own_(spare) { spare = own_shelf().blocks.exchange(nullptr); }

TaskScratch::~TaskScratch() {
  Block* used_by_task = spare;
  spare = static_cast<Block*>(own_);
  // Threads may share a shelf, so another may have filled it meanwhile.
  Block* displaced = own_shelf().blocks.exchange(used_by_task);
  free_list(displaced);
}

void release_scratch() {
  free_list(std::exchange(spare, nullptr));
  for (Shelf& shelf : shelves) free_list(shelf.blocks.exchange(nullptr));
}

}  // namespace topcell::kernels
