#include "kernels/scratch.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace topcell::kernels {
namespace {

// Stands just before the memory that it describes.
struct alignas(64) Block {
  Block* next;
  int64_t bytes;
};

constexpr int64_t smallest_block = 4096;
constexpr int64_t largest_kept_block = int64_t{64} << 20;
constexpr std::align_val_t alignment{alignof(Block)};

// These have no destructors, so they still serve a kernel that runs while the thread or the program ends.
constinit thread_local Block* spare = nullptr;
constinit thread_local bool thread_is_ending = false;

Block* take_spare() { return spare ? std::exchange(spare, spare->next) : nullptr; }

struct SpareOwner {
  ~SpareOwner() {
    thread_is_ending = true;
    while (Block* block = take_spare()) operator delete(block, alignment);
  }
};

Block* allocate(int64_t bytes) {
  thread_local const SpareOwner owner;
  if (bytes < largest_kept_block) bytes = std::bit_ceil<uint64_t>(std::max(bytes, smallest_block));
  return new (operator new(sizeof(Block) + bytes, alignment)) Block{nullptr, bytes};
}

}  // namespace

Scratch::Scratch(int64_t bytes) {
  Block* block = take_spare();
  if (!block || block->bytes < bytes) {
    operator delete(block, alignment);
    block = allocate(bytes);
  }
  data_ = block + 1;
}

Scratch::~Scratch() {
  Block* block = static_cast<Block*>(data_) - 1;
  if (thread_is_ending || block->bytes > largest_kept_block) {
    operator delete(block, alignment);
  } else {
    block->next = std::exchange(spare, block);
  }
}

}  // namespace topcell::kernels
