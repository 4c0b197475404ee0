#pragma once

// Lets a recomputation repeat its random draws. A draw passes this thread's scopes from the innermost outwards, until
// one repeats a key; with none, it advances its generator. Each recording scope that it passed lists the key.

#include <topcell/tensor.h>

#include "kernels/random.h"

namespace topcell {

using RandomKeys = detail::PoolVector<kernels::Key>;

class KeyScope {
 public:
  /// For a scope, appends every key that this thread draws to `keys`.
  [[nodiscard]] static KeyScope recording(RandomKeys& keys) { return {&keys, nullptr}; }
  /// For a scope, this thread's draws give `keys` in order and advance no generator. One draw too many fails.
  [[nodiscard]] static KeyScope repeating(const RandomKeys& keys) { return {nullptr, &keys}; }

  KeyScope(const KeyScope&) = delete;
  KeyScope& operator=(const KeyScope&) = delete;
  ~KeyScope();

  /// This thread's next key, for the generator that has this state buffer.
  static kernels::Key draw(const Tensor& state);

 private:
  KeyScope(RandomKeys* recorded, const RandomKeys* repeated);
  static kernels::Key draw_through(KeyScope* scope, const Tensor& state);

  RandomKeys* recorded_;
  const RandomKeys* repeated_;
  size_t next_ = 0;
  KeyScope* outer_;
};

}  // namespace topcell
