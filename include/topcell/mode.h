#pragma once

/// \file
/// Flags that a jitted function may branch on.

#include <memory>

namespace topcell {

/// A flag that a model branches on, such as train or eval. A jitted function that reads it has a phase for each value.
/// A copy shares the value.
class Mode {
 public:
  /// A new flag.
  explicit Mode(bool value) : value_(std::make_shared<bool>(value)) {}
  ///@{
  /// Shares the other's value.
  Mode(const Mode&) = default;
  Mode& operator=(const Mode&) = default;
  ///@}

  /// The value, which a trace takes note of.
  bool get() const;
  /// Changes it for every copy.
  void set(bool value) { *value_ = value; }

 private:
  std::shared_ptr<bool> value_;
};

}  // namespace topcell
