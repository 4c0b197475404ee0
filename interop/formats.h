#pragma once

// The readers and writers of each format of tensor file.

#include <topcell/files.h>

#include <exception>

#include "interop/bytes.h"

namespace topcell::formats {

struct StoredArray;
struct TorchFile;
class ZipArchive;

/// A file's tensor, whose elements may still be on disk.
struct StoredTensor {
  /// The tensor with its elements, if there is no refusal. Messages name the file by `path`.
  Tensor read(const std::string& path) const;

  std::string name;
  /// The tensor or, if there is a `read_into`, a stand-in with its dtype and shape. Tied entries share it.
  Tensor tensor;
  /// Reads the elements, converted, into a tensor of that shape. Only the disk can make it fail.
  std::function<void(const Tensor&)> read_into = {};
  /// In place of the tensor, why it cannot be read. That is an error only for whoever wants this entry.
  std::exception_ptr refusal = {};
};

/// An entry without a name, whose elements stay on disk unless their values may be refused.
StoredTensor on_disk(const std::string& subject, const StoredArray& array,
                     const std::function<void(const Tensor&)>& read_into);

struct TensorFile {
  std::vector<StoredTensor> tensors;
  Metadata metadata = {};
};

/// Opens a file, a model's folder or the index of its shards.
TensorFile open_tensor_file(const std::string& path);
/// Tells the format from the first bytes, and checks the file.
TensorFile open_single_file(const InputFile& file);
/// The name of a tensor that is all of a file.
std::string stem_of(const std::string& path);
/// Refuses what no format can hold: two tensors of one name, or one without elements.
void require_storable(const std::string& path, const NamedTensors& tensors);

TensorFile open_safetensors(const InputFile& file);
void write_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata);
/// What version 4 of transformers demands of a safetensors file.
inline Metadata pytorch_metadata() { return {{"format", "pt"}}; }
/// Refuses a name that the file at `path` cannot hold.
void require_utf8(const std::string& path, const std::string& name);

inline constexpr std::string_view npy_magic = "\x93NUMPY";
/// From a source of `size` bytes.
Tensor read_npy(const ByteSource& source, uint64_t size);
/// What a tensor is written as: NumPy has no `bfloat16`, and `float32` holds each of its values.
inline DType npy_dtype(const Tensor& tensor) { return tensor.dtype() == bfloat16 ? float32 : tensor.dtype(); }
/// All that comes before the elements.
std::string npy_header(const Tensor& tensor);
void write_npy(const std::string& path, const Tensor& tensor);

TensorFile read_npz(const ZipArchive& archive);
void write_npz(const std::string& path, const NamedTensors& tensors, bool compress);

TensorFile torch_tensors(const TorchFile& file, const std::string& path);
void write_torch_file(const std::string& path, const NamedTensors& tensors);

inline constexpr std::string_view shard_index_suffix = ".index.json";
/// The path of the file that has a folder's weights, or of the index of their shards.
std::string weights_in_folder(const std::string& folder);
TensorFile open_shards(const InputFile& index);
void write_model_folder(const std::string& path, const NamedTensors& tensors, const WriteOptions& options);

}  // namespace topcell::formats
