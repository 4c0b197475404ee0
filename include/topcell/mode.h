#pragma once

#include <memory>

namespace topcell {

/// A flag that a model branches on, such as train or eval. A jitted function that reads it has a phase for each value.
/// A copy shares the value.
class Mode {
 public:
  explicit Mode(bool value) : value_(std::make_shared<bool>(value)) {}
  Mode(const Mode&) = default;
  Mode& operator=(const Mode&) = default;

  bool get() const;
  void set(bool value) { *value_ = value; }

 private:
  std::shared_ptr<bool> value_;
};

}  // namespace topcell
