#include "kernels/machine/system_memory.h"

#include <topcell/error.h>
#include <topcell/memory.h>

#include <atomic>
#include <new>

#include "kernels/machine/poison.h"

namespace topcell {
namespace {

// Never freed, since a block may name it until the process ends. The chain keeps a leak checker quiet.
struct Source {
  Allocator allocator;
  const Source* earlier;
};

// Lies behind each block, so that the block can be returned to the allocator that it came from.
struct Receipt {
  const Source* source;
};

constexpr Source built_in_source{
    {[](void*, size_t bytes) { return operator new(bytes, std::align_val_t{Allocator::alignment}, std::nothrow); },
     [](void*, void* block, size_t) { operator delete(block, std::align_val_t{Allocator::alignment}); }},
    nullptr};

constinit std::atomic<const Source*> current_source = &built_in_source;
constinit std::atomic<int64_t> bytes_held = 0;
constinit std::atomic<int64_t> byte_limit = no_pool_limit;

bool fits_limit(int64_t held, size_t bytes) { return static_cast<int64_t>(bytes) <= byte_limit - held; }

void* try_to_take(size_t usable) {
  const size_t bytes = usable + sizeof(Receipt);
  int64_t held = bytes_held;
  do {
    if (!fits_limit(held, bytes)) return nullptr;
  } while (!bytes_held.compare_exchange_weak(held, held + static_cast<int64_t>(bytes)));
  const Source* source = current_source;
  void* block = nullptr;
  try {
    block = source->allocator.allocate(source->allocator.context, bytes);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it means what null does
  }
  if (block && reinterpret_cast<uintptr_t>(block) % Allocator::alignment == 0) {
    kernels::poison(new (static_cast<char*>(block) + usable) Receipt{source}, sizeof(Receipt));
    return block;
  }
  bytes_held -= static_cast<int64_t>(bytes);
  if (!block) return nullptr;
  source->allocator.deallocate(source->allocator.context, block, bytes);
  throw Error("the allocator given to set_allocator must align each block to 64 bytes, but did not");
}

}  // namespace

void* kernels::take_from_system(size_t bytes) {
  if (void* block = try_to_take(bytes)) return block;
  release_pool();
  return try_to_take(bytes);
}

void kernels::give_to_system(void* block, size_t bytes) noexcept {
  unpoison(block, bytes + sizeof(Receipt));
  const Allocator& allocator = reinterpret_cast<const Receipt*>(static_cast<char*>(block) + bytes)->source->allocator;
  allocator.deallocate(allocator.context, block, bytes + sizeof(Receipt));
  bytes_held -= static_cast<int64_t>(bytes + sizeof(Receipt));
}

std::string kernels::shortage_text(size_t bytes) {
  std::string text = "out of memory: " + std::to_string(bytes) + " bytes are needed";
  if (byte_limit == no_pool_limit) return text;
  return text + "; the pool holds " + std::to_string(bytes_held) + ", and its limit is " + std::to_string(byte_limit);
}

int64_t pool_bytes() { return bytes_held; }

int64_t pool_limit() { return byte_limit; }

void set_pool_limit(int64_t bytes) {
  if (bytes < 0) throw Error("set_pool_limit(" + std::to_string(bytes) + "): the limit must not be negative");
  byte_limit = bytes;
  if (bytes_held > bytes) release_pool();
}

void set_allocator(const Allocator& allocator) {
  if (!allocator.allocate != !allocator.deallocate) {
    throw Error("set_allocator: give both allocate and deallocate, or neither for the built-in ones");
  }
  auto* source = new Source{allocator.allocate ? allocator : built_in_source.allocator, current_source};
  while (!current_source.compare_exchange_weak(source->earlier, source)) continue;
  release_pool();
}

}  // namespace topcell
