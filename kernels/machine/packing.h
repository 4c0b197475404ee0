#pragma once

// Note [Packed weights]
// A product or a convolution first copies its weights into the order that its tiles read. With few rows or pixels, that
// takes longer than the arithmetic. So a caller who knows that the weights will come again can have the copy kept. The
// kernels know the weights only by their address, and ask the thread's keeper. A kept copy is what the kernel would
// have made anyway, so no bit depends on it.

#include <array>
#include <compare>
#include <cstdint>

#include "kernels/machine/scratch.h"

namespace topcell::kernels {

/// All that decides a packed copy, other than the elements of the weights and the instruction set.
struct PackedForm {
  enum class Kernel : uint8_t { product, convolution, winograd };

  Kernel kernel;
  int64_t bytes;
  std::array<int64_t, 6> layout;

  std::strong_ordering operator<=>(const PackedForm&) const = default;
};

/// `pack(context, to)` writes the copy.
struct Packer {
  void (*pack)(const void* context, void* to);
  const void* context;
};

class PackingKeeper {
 public:
  /// As `kept_copy`.
  virtual const void* copy_of(const void* weights, const PackedForm& form, Packer packer) = 0;

 protected:
  ~PackingKeeper() = default;
};

/// This thread's keeper, or null.
PackingKeeper*& packing_keeper();

/// The kept copy of the weights at that address, which `pack(to)` writes if it is new. It lasts until the thread asks
/// for another, or the keeper ends. It is null if these weights are not kept.
template <class T, class Pack>
const T* kept_copy(const T* weights, const PackedForm& form, const Pack& pack) {
  PackingKeeper* keeper = packing_keeper();
  if (!keeper) return nullptr;
  const auto call = [](const void* context, void* to) { (*static_cast<const Pack*>(context))(static_cast<T*>(to)); };
  return static_cast<const T*>(keeper->copy_of(weights, form, {call, &pack}));
}

/// The kept copy, or else one for this scope.
template <class T>
class PackedCopy {
 public:
  template <class Pack>
  PackedCopy(const T* weights, const PackedForm& form, const Pack& pack)
      : kept_(kept_copy(weights, form, pack)), own_(kept_ ? 0 : form.bytes) {
    if (!kept_) pack(own_.as<T>());
  }

  const T* data() const { return kept_ ? kept_ : own_.as<T>(); }

 private:
  const T* kept_;
  Scratch own_;
};

}  // namespace topcell::kernels
