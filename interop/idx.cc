// An IDX file is two zero bytes, an element type, a rank, a 32-bit size for each dimension, and the row-major
// elements. All numbers are big-endian.

#include <topcell/files.h>

#include <algorithm>
#include <filesystem>

#include "interop/gzip_file.h"
#include "interop/stored_array.h"
#include "runtime/io/limits.h"

namespace topcell {
namespace formats {
namespace {

StoredArray idx_header(const ByteSource& source) {
  const std::string magic = source.take(4, "the header");
  if (magic[0] != 0 || magic[1] != 0) refuse(source.name, "is no IDX file: it does not start with two zero bytes");
  constexpr std::string_view types_from_8[] = {"U8", "I8", "", "I16", "I32", "F32", "F64"};
  const uint8_t code = magic[2], rank = magic[3];
  StoredArray array{.big_endian = true};
  if (code >= 0x08 && code <= 0x0E) array.type = stored_type(&StoredType::safetensors, types_from_8[code - 8]);
  if (!array.type) refuse(source.name, "has the unknown element type {:#04x}", code);
  for (int dim = 0; dim < rank; ++dim) {
    std::string size = source.take(4, "a size in the header");
    std::ranges::reverse(size);
    array.shape.push_back(static_cast<int64_t>(little_endian(size)));
  }
  return array;
}

}  // namespace
}  // namespace formats

Tensor read_idx(const std::string& path) {
  GzipFile stream(path);
  const formats::ByteSource source{path,
                                   [&](std::span<char> bytes) { return stream.read(std::as_writable_bytes(bytes)); }};
  const formats::StoredArray array = formats::idx_header(source);
  // A pipe has no size to check the header against, so it may hold only a small tensor.
  const uint64_t claimed = array.byte_count(path);
  if (std::error_code unknown; std::filesystem::is_regular_file(path, unknown) || claimed > limits::piped_bytes) {
    const formats::InputFile file(path);
    stream.is_gzipped() ? require_unpackable(file, claimed)
                        : array.require_byte_count(path, file.size() - 4 - 4 * array.shape.size());
  }
  Tensor tensor = formats::room_for(path, detail::computed_as(array.type->dtype), array.shape);
  array.read_into(tensor, source);
  return tensor;
}

}  // namespace topcell
