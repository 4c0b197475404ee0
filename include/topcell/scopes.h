#pragma once

/// \file
/// Scopes that change what ops do on one thread.

#include <topcell/tensor.h>

#include <memory>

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

/// Sets this thread's `default_dtype` for a scope.
class DefaultDType {
 public:
  /// `float32` or `float64`.
  [[nodiscard]] explicit DefaultDType(DType dtype);
  DefaultDType(const DefaultDType&) = delete;
  DefaultDType& operator=(const DefaultDType&) = delete;
  ~DefaultDType();

 private:
  DType before_;
};

namespace detail {

class WholeSubstitution;

/// What takes the place of one tensor under a `Substitution`.
struct StandIn {
  Tensor original;
  Tensor given;          // as the caller passed it
  Tensor replacement;    // the same, as the scopes around this one read it
  Tensor detached = {};  // what ops read while a replacement that is no parameter counts as frozen
  bool is_trainable;     // whether a replacement that is no parameter counts as a trainable one
};

/// Those of one scope, which the closures that are made inside it share.
struct StandIns {
  PoolVector<StandIn> entries;
  PoolVector<std::pair<uint64_t, size_t>> positions;  // sorted by the original's id
  bool is_whole;  // they also take the host's reads, writes and freezing, as in `call_with`
};

}  // namespace detail

/// For a scope, this thread's ops read `replacements[i]` wherever they are given `originals[i]`. A tape that is opened
/// inside differentiates by the replacement when it is asked for the original.
class Substitution {
 public:
  /// Each pair has one dtype and one shape.
  [[nodiscard]] Substitution(const Tensors& originals, const Tensors& replacements)
      : Substitution(pair_up(originals, replacements, false)) {}
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

  /// \private For the tensor with this id, if `call_with` has replaced it; otherwise null.
  detail::StandIn* find_whole(uint64_t id) const;
  /// \private Whether this scope or one around it replaces the tensor with this id.
  bool replaces(uint64_t id) const { return find_here(id) || (outer_ && outer_->replaces(id)); }
  /// \private What ops read in place of `tensor`.
  const Tensor& resolve(const Tensor& tensor) const;
  /// \private
  const std::shared_ptr<detail::StandIns>& stand_ins() const { return stand_ins_; }
  /// \private The scope around this one, or null.
  const Substitution* outer() const { return outer_; }

 private:
  friend detail::WholeSubstitution;

  explicit Substitution(std::shared_ptr<detail::StandIns> stand_ins);
  static std::shared_ptr<detail::StandIns> pair_up(const Tensors& originals, const Tensors& replacements,
                                                   bool is_whole);
  detail::StandIn* find_here(uint64_t id) const;
  void require_no_early_view(const Tensor& tensor) const;

  std::shared_ptr<detail::StandIns> stand_ins_;
  uint64_t first_id_;  // of the tensors that are made inside
  const Substitution* outer_;
};

}  // namespace topcell
