#pragma once

// A tensor's elements as files store them. They pass in blocks, so no conversion needs a second copy of the whole.

#include <topcell/tensor.h>

#include "interop/bytes.h"

namespace topcell::formats {

/// An element type, under its name in each format that has it.
struct StoredType {
  std::string_view safetensors;
  std::string_view npy;
  int64_t width;
  DType dtype;
  /// Turns packed elements into those of `dtype`, in place; false if one does not fit. Null if they are the same.
  bool (*convert)(char* elements, int64_t count) = nullptr;
};

inline constexpr std::string_view unsupported_dtype_remedy =
    "save it as flags, integers, reals of 16 to 64 bits or complex numbers, or take only the other entries with "
    "load_state";

/// The type that has this name in a format, or null.
const StoredType* stored_type(std::string_view StoredType::* format, std::string_view name);
/// The type that stores a dtype as it is.
const StoredType& stored_type(DType dtype);

/// What a header says of a tensor.
struct StoredArray {
  /// Refuses a shape that no tensor can have.
  int64_t byte_count(std::string_view subject) const;
  /// Refuses unless the elements take just as many bytes as were found.
  void require_byte_count(std::string_view subject, uint64_t found) const;
  /// Reads all of `source` into `target`, which has this shape and any dtype and strides.
  void read_into(const Tensor& target, const ByteSource& source) const;
  /// The same into a new contiguous tensor.
  Tensor read(const ByteSource& source) const;

  const StoredType* type = nullptr;
  Ints shape = {};
  bool big_endian = false;
  bool column_major = false;
};

/// With no elements set. If memory is short, it names `subject`.
Tensor room_for(std::string_view subject, DType dtype, const Ints& shape);
/// The memory of a contiguous tensor.
std::string_view bytes_of(const Tensor& tensor);
/// Writes the elements as `dtype`, row-major and little-endian.
void write_elements(const ByteSink& sink, const Tensor& tensor, DType dtype);

}  // namespace topcell::formats
