#pragma once

// A tensor that a file holds as a strided view of a storage, which other tensors may share.

#include "interop/stored_array.h"

namespace topcell::formats {

/// Bytes that can be read from any position.
struct Storage {
  int64_t size = 0;
  /// Gives those in [begin, end).
  std::function<ByteSource(int64_t begin, int64_t end)> bytes = {};
};

struct StoredView {
  /// Refuses a shape that no tensor can have, and a view that reaches beyond its storage.
  void require_inside(std::string_view subject) const;
  /// Into a tensor of this shape, with any dtype and strides. The time grows with the view, and not with the storage.
  void read_into(const Tensor& target) const;

  std::shared_ptr<const Storage> storage;
  StoredArray array;
  /// In elements, as the strides are. None is negative.
  int64_t offset;
  Ints strides;
  /// Whether the view has the opposite of each stored real part, and of each imaginary part. Not for integers.
  bool negates_real = false, negates_imaginary = false;
};

}  // namespace topcell::formats
