#pragma once

/// \file
/// Scopes that change what ops do on one thread.

#include <topcell/tensor.h>

namespace topcell {

/// Suspends, for a scope, the tapes that are open on this thread. A tape opened inside records as usual.
class Pause {
 public:
  [[nodiscard]] Pause() noexcept;
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  uint64_t before_;
};

/// For a scope, this thread's ops read `replacements[i]` wherever they are given `originals[i]`.
class Substitution {
 public:
  /// Each pair has one dtype and one shape.
  [[nodiscard]] Substitution(Tensors originals, const Tensors& replacements);
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

  /// \private What ops read in place of `tensor`, under this scope and those around it.
  const Tensor& resolve(const Tensor& tensor) const;
  /// \private Every tensor that this scope or one around it replaces.
  Tensors originals() const { return outer_ ? join(originals_, outer_->originals()) : originals_; }

 private:
  Tensors originals_;
  Tensors replacements_;
  detail::PoolVector<std::pair<uint64_t, size_t>> places_;  // sorted by the original's id
  const Substitution* outer_;
};

}  // namespace topcell
