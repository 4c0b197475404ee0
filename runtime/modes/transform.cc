#include "runtime/modes/transform.h"

namespace topcell {

/// Steps out of a transform for a scope. The observers inside it stay in the thread's list, since any may be closed
/// meanwhile.
class Transform::Outside {
 public:
  explicit Outside(const Transform& transform) : serial_(transform.serial_), outer_(transform.outer_) { hide(1); }
  Outside(const Outside&) = delete;
  Outside& operator=(const Outside&) = delete;
  ~Outside() { hide(-1); }

 private:
  void hide(int times) const {
    for (Observer* each = thread_state.observers; each && each->serial() > serial_; each = each->outer()) {
      if (each->serial() <= latest_serial_) each->hide(times);
    }
  }

  uint64_t serial_;
  uint64_t latest_serial_ = thread_state.last_serial;
  TransformedBy outer_;
};

void Transform::handle(Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  {
    const Outside outside(*this);
    apply(op, inputs, results);
  }
  for_recording_observers([&](Observer& observer) {
    if (observer.serial() > serial_) observer.record(op, inputs, results);
  });
}

void Transform::handle_write(const Tensor& target, const Tensor& source) {
  const Outside outside(*this);
  const Unsubstituted already_resolved;
  const Unaudited already_audited;
  write(target, source);
}

}  // namespace topcell
