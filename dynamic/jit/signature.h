#pragma once

#include <topcell/cell.h>

#include "runtime/tensor/storage.h"

namespace topcell {

/// All that a call of a jitted function has of its arguments but for their sizes and elements, and its default dtype.
class CallSignature {
 public:
  /// `grouping` says how many of the tensors make up each of the function's arguments.
  CallSignature(const Tensors& arguments, Ints grouping);

  bool operator==(const CallSignature&) const = default;
  DType default_dtype() const { return default_dtype_; }
  /// For each tensor, the first one that is the very same.
  size_t first_alias(size_t argument) const { return arguments_[argument].first_alias; }
  /// Where each tensor's sizes begin among those of all.
  PoolVector<size_t> first_positions() const;

  /// Says how this signature differs from an earlier one.
  void describe_change(Miss& miss, const CallSignature& earlier) const;
  /// The number of the tensor to which the size at this position belongs.
  size_t argument_at(size_t position) const;
  /// Such as `float32[s0, 3]`, with the sizes of all the tensors given.
  std::string type_text(size_t argument, std::span<const op::Size> sizes) const;

 private:
  struct Argument {
    DType dtype;
    int rank;
    size_t first_alias;
    bool is_number;

    bool operator==(const Argument&) const = default;
  };

  Ints grouping_;
  DType default_dtype_;
  PoolVector<Argument> arguments_;
};

/// The sizes of all the tensors, in order.
PoolVector<int64_t> all_sizes(const Tensors& tensors);

}  // namespace topcell
