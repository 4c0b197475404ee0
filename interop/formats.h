#pragma once

// The readers and writers of each format of tensor file.

#include <topcell/files.h>

#include <exception>

#include "interop/bytes.h"

namespace topcell::formats {

/// A file's tensor, whose elements may still be on disk.
struct StoredTensor {
  /// The tensor with its elements. Messages name the file by `path`.
  Tensor read(const std::string& path) const;

  std::string name;
  /// The tensor or, if there is a `read_into`, a stand-in with its dtype and shape.
  Tensor tensor;
  /// Reads the elements, converted, into a tensor of that shape. Only the disk can make it fail.
  std::function<void(const Tensor&)> read_into = {};
  /// In place of the tensor, why it cannot be read. That is an error only for whoever wants this entry.
  std::exception_ptr refusal = {};
};

struct TensorFile {
  std::vector<StoredTensor> tensors;
  Metadata metadata = {};
};

/// Tells the format from the first bytes, and checks the file.
TensorFile open_tensor_file(const std::string& path);
/// Refuses what no format can hold: two tensors of one name, or one without elements.
void require_storable(const std::string& path, const NamedTensors& tensors);
/// Says how to convert a file of `torch.save`.
[[noreturn]] void refuse_pickle(const std::string& path);

TensorFile open_safetensors(const InputFile& file);
void write_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata);

inline constexpr std::string_view npy_magic = "\x93NUMPY";
/// From a source of `size` bytes.
Tensor read_npy(const ByteSource& source, uint64_t size);
/// What a tensor is written as: NumPy has no `bfloat16`, and `float32` holds each of its values.
inline DType npy_dtype(const Tensor& tensor) { return tensor.dtype() == bfloat16 ? float32 : tensor.dtype(); }
/// All that comes before the elements.
std::string npy_header(const Tensor& tensor);
void write_npy(const std::string& path, const Tensor& tensor);

TensorFile read_npz(const InputFile& file);
void write_npz(const std::string& path, const NamedTensors& tensors, bool compress);

}  // namespace topcell::formats
