// A .npz file is a zip archive with a NAME.npy for each tensor.

#include <set>

#include <topcell/detail/messages.h>
#include "interop/formats.h"
#include "interop/zip_archive.h"
#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell::formats {
namespace {

/// What macOS adds to a folder that is zipped by hand.
constexpr std::string_view finder_prefix = "__MACOSX/";

void require_member_name(const std::string& path, const std::string& name) {
  if (name.find('\0') != std::string::npos) refuse(path, "cannot hold a name with a zero byte");
  if (name.starts_with(finder_prefix)) refuse(path, "cannot hold a name that starts with {}", finder_prefix);
  if (name.size() > limits::npz_name_bytes) {
    refuse(path, "cannot hold '{}': the limit for a name is {} bytes", detail::excerpt(name), limits::npz_name_bytes);
  }
}

}  // namespace

TensorFile read_npz(const ZipArchive& archive) {
  TensorFile contents;
  std::set<std::string_view> names;
  for (const ZipArchive::Member& member : archive.members()) {
    std::string_view name = member.name;
    if (name.ends_with('/') || name.starts_with(finder_prefix)) continue;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!names.insert(name).second) refuse(archive.path(), "has two tensors named '{}'", name);
    StoredTensor& stored = contents.tensors.emplace_back(StoredTensor{std::string(name), {}});
    try {
      stored.tensor = read_npy(archive.bytes(member), member.size);
    } catch (const Error&) {
      stored.refusal = std::current_exception();
    }
  }
  return contents;
}

void write_npz(const std::string& path, const NamedTensors& tensors, bool compress) {
  std::vector<ZipEntry> entries;
  for (const auto& [name, tensor] : tensors) {
    require_member_name(path, name);
    const DType dtype = npy_dtype(tensor);
    const Tensor elements = tensor.dtype() == dtype ? dense(tensor) : dense_copy(tensor, dtype);
    entries.push_back({name + ".npy", npy_header(tensor), elements});
  }
  write_zip(path, entries, compress ? ZipLayout::compressed : ZipLayout::stored);
}

}  // namespace topcell::formats
