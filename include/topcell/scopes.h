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

namespace detail {

class WholeSubstitution;

/// What takes the place of one tensor under a `Substitution`.
struct StandIn {
  Tensor original;
  Tensor given;          // as the caller passed it
  Tensor replacement;    // the same, as the scopes around this one read it
  Tensor detached = {};  // what ops read while a replacement that is no parameter counts as frozen
  bool is_whole;         // it also takes the host's reads, writes and freezing, as in `call_with`
  bool is_trainable;     // whether a replacement that is no parameter counts as a trainable one
};

}  // namespace detail

/// For a scope, this thread's ops read `replacements[i]` wherever they are given `originals[i]`. A tape that is opened
/// inside differentiates by the replacement when it is asked for the original.
class Substitution {
 public:
  /// Each pair has one dtype and one shape.
  [[nodiscard]] Substitution(const Tensors& originals, const Tensors& replacements)
      : Substitution(originals, replacements, false) {}
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

  /// \private For the tensor with this id, under this scope or one around it; null if there is none.
  detail::StandIn* find(uint64_t id) const;
  /// \private What ops read in place of `tensor`.
  const Tensor& resolve(const Tensor& tensor) const;
  /// \private Those that are in force, under this scope and the ones around it.
  detail::PoolVector<const detail::StandIn*> stand_ins() const;

 private:
  friend detail::WholeSubstitution;

  Substitution(const Tensors& originals, const Tensors& replacements, bool is_whole);
  detail::StandIn* find_here(uint64_t id) const;
  void require_no_early_view(const Tensor& tensor) const;

  mutable detail::PoolVector<detail::StandIn> stand_ins_;
  detail::PoolVector<std::pair<uint64_t, size_t>> places_;  // sorted by the original's id
  uint64_t first_id_;                                       // of the tensors that are made inside
  const Substitution* outer_;
};

}  // namespace topcell
