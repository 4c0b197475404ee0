#pragma once

#include <topcell/tensor.h>

namespace topcell::detail {

/// The 0-d tensors that stand for the numbers of a jitted function's call, and so promote like numbers until it ends.
/// Calls may nest, and the outermost one that has a number holds the list for the whole thread.
class NumberTensors {
 public:
  NumberTensors() = default;
  NumberTensors(const NumberTensors&) = delete;
  NumberTensors& operator=(const NumberTensors&) = delete;
  ~NumberTensors();

  /// Adds a new tensor that holds the number exactly: as `boolean`, `int64` or `float64`.
  Tensor make(Scalar number);
  void add(const Tensor& tensor);
  bool contains(const Tensor& tensor) const;

 private:
  PoolVector<uint64_t> ids_;  // sorted
};

}  // namespace topcell::detail
