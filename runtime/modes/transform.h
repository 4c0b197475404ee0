#pragma once

#include "runtime/modes/observer.h"

namespace topcell {

/// While it lives, it is handed each op of its thread, and makes the results with whatever ops it likes. `vmap` and
/// forward mode are transforms. The observers that open inside it see the op that was called, and those around it see
/// the ops that it has called instead.
/// A jitted function that is called inside it shows its ops one by one.
class detail::Transform {
 public:
  explicit Transform(bool maps = false) : maps_(maps || (outer_ && outer_->maps_)) {}
  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;
  virtual ~Transform() = default;

  /// Steps 3 and 6 of Note [Modes], for an op that this is the innermost transform of.
  void handle(Primitive op, op::Inputs inputs, std::span<Tensor> results);
  /// The same for `copy_from`.
  void handle_write(const Tensor& target, const Tensor& source);
  /// Whether this or a transform around it is a `vmap`.
  bool maps() const { return maps_; }

 protected:
  /// These two are called outside the transform, and with the observers inside it hidden.
  virtual void apply(Primitive op, op::Inputs inputs, std::span<Tensor> results) = 0;
  virtual void write(const Tensor& target, const Tensor& source) { target.copy_from(source); }

 private:
  class Outside;

  Transform* outer_ = thread_state.transform;
  bool maps_;
  uint64_t serial_ = ++thread_state.last_serial;
  TransformedBy installed_{this};
};

/// Whether this thread's ops may meet mapped tensors.
inline bool is_mapping() { return thread_state.transform && thread_state.transform->maps(); }

}  // namespace topcell
