// Which format a file has: by its first bytes when it is read, and by its name when it is written.

#include <fmt/format.h>
#include <topcell/op/call.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "interop/formats.h"
#include "interop/stored_array.h"
#include "interop/torch_storages.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace formats {
namespace {

enum class Format : uint8_t { safetensors, npy, zip, pickle, idx };

Format format_of(const InputFile& file) {
  using namespace std::string_view_literals;
  const std::string start = file.bytes(0, file.size()).take(std::min<int64_t>(file.size(), 32), "the start");
  // A header's length can look like any of the short signatures below, but its upper half is zero.
  const bool opens_json = start.size() > 8 && "{ \t\r\n"sv.find(start[8]) != std::string_view::npos;
  // So is the first size of an IDX file without rows, which ends after its sizes.
  const bool is_bare_idx = start.starts_with("\0\0"sv) && start.size() > 8 && file.size() == 4 + 4 * start[3];
  if (opens_json && start.substr(4, 4) == "\0\0\0\0"sv && !is_bare_idx) return Format::safetensors;
  if (start.starts_with(npy_magic)) return Format::npy;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::zip;
  if ((start.starts_with("\0\0"sv) && start[2] != 0) || start.starts_with("\x1f\x8b")) return Format::idx;
  if (start.size() <= 8) refuse(file.path(), "is cut off: it has only {} bytes", start.size());
  if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) return Format::pickle;
  if (start[8] == '{') return Format::safetensors;
  if (start.starts_with("version https://git-lfs")) {
    refuse(file.path(), "is a Git LFS pointer in place of the file itself; fetch that with git lfs pull");
  }
  std::string shown = start;
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  refuse(file.path(), "is no safetensors, PyTorch, .npy, .npz or IDX file: it starts with '{}'", shown);
}

TensorFile open_zip_file(const InputFile& file) {
  const ZipArchive archive(file);
  for (const ZipArchive::Member& member : archive.members()) {
    if (('/' + member.name).ends_with("/data.pkl"))
      return torch_tensors(open_torch_archive(archive, member), file.path());
  }
  return read_npz(archive);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace

Tensor StoredTensor::read(const std::string& path) const {
  if (!read_into) return tensor;
  Tensor room = room_for(path, tensor.dtype(), tensor.shape());
  read_into(room);
  return room;
}

StoredTensor on_disk(const std::string& subject, const StoredArray& array,
                     const std::function<void(const Tensor&)>& read_into) {
  Layout repeated;
  for (const int64_t size : array.shape) repeated.push_back(size, 0);
  const StoredTensor stored{"", view(empty(array.type->dtype, {}), repeated), read_into};
  // A value that int64 cannot hold must be found before any tensor is loaded.
  return array.type->safetensors == "U64" ? StoredTensor{"", stored.read(subject)} : stored;
}

TensorFile open_tensor_file(const std::string& path) {
  const InputFile file(is_folder(path) ? weights_in_folder(path) : path);
  return file.path().ends_with(shard_index_suffix) ? open_shards(file) : open_single_file(file);
}

TensorFile open_single_file(const InputFile& file) {
  const std::string& path = file.path();
  switch (format_of(file)) {
    case Format::safetensors: return open_safetensors(file);
    case Format::zip: return open_zip_file(file);
    case Format::pickle: return torch_tensors(open_legacy_torch_file(file), path);
    case Format::npy: return {{{stem_of(path), read_npy(file.bytes(0, file.size()), file.size())}}};
    default: return {{{stem_of(path), read_idx(path)}}};
  }
}

std::string stem_of(const std::string& path) {
  const std::filesystem::path file = path;
  return file.extension() == ".gz" ? file.stem().stem() : file.stem();
}

void require_storable(const std::string& path, const NamedTensors& tensors) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (!names.insert(name).second) refuse(path, "cannot hold two tensors named '{}'", name);
    if (!tensor.defined()) refuse(path, "cannot hold '{}', which is undefined", name);
    if (is_placeholder(tensor)) refuse(path, "cannot hold '{}', which has no elements while it is traced", name);
    if (lacks_elements(tensor)) refuse(path, "cannot hold '{}', which vmap maps; save it outside", name);
  }
}

}  // namespace formats

NamedTensors read_tensors(const std::string& path) {
  const op::Call call("read_tensors", Location{}, path);
  const formats::TensorFile file = formats::open_tensor_file(path);
  for (const formats::StoredTensor& stored : file.tensors) {
    if (stored.refusal) std::rethrow_exception(stored.refusal);
  }
  NamedTensors tensors;
  std::map<uint64_t, Tensor> by_stand_in;
  for (const formats::StoredTensor& stored : file.tensors) {
    Tensor& tensor = by_stand_in[stored.tensor.id()];
    if (!tensor.defined()) tensor = stored.read(path);
    tensors.push_back({stored.name, tensor});
  }
  return tensors;
}

Tensor read_tensor(const std::string& path) {
  const NamedTensors tensors = read_tensors(path);
  if (tensors.size() != 1) formats::refuse(path, "holds {} tensors, not one; use read_tensors", tensors.size());
  return tensors[0].tensor;
}

Metadata read_metadata(const std::string& path) {
  if (formats::is_folder(path) || path.ends_with(formats::shard_index_suffix)) return {};
  const formats::InputFile file(path);
  return formats::format_of(file) == formats::Format::safetensors ? open_safetensors(file).metadata : Metadata();
}

void write_tensors(const std::string& path, const NamedTensors& tensors, const WriteOptions& options) {
  using formats::refuse;
  formats::require_storable(path, tensors);
  const auto ends_in = [&](auto... endings) { return (path.ends_with(endings) || ...); };
  if (!options.metadata.empty() && !ends_in(".safetensors", "/")) refuse(path, "only .safetensors holds metadata");
  if (options.compress && !ends_in(".npz")) refuse(path, "only .npz can be compressed");
  if (options.shard_bytes != WriteOptions().shard_bytes && !ends_in("/")) refuse(path, "only a folder has shards");
  if (ends_in("/")) return formats::write_model_folder(path, tensors, options);
  if (ends_in(".safetensors")) {
    return formats::write_safetensors(path, tensors,
                                      options.metadata.empty() ? formats::pytorch_metadata() : options.metadata);
  }
  if (ends_in(".pt", ".pth", ".bin", ".ckpt")) return formats::write_torch_file(path, tensors);
  if (ends_in(".npz")) return formats::write_npz(path, tensors, options.compress);
  if (!ends_in(".npy")) {
    refuse(path,
           "the name must end in .safetensors, .pt, .pth, .bin, .ckpt, .npz or .npy, or in / for a folder, which picks "
           "the format");
  }
  if (tensors.size() != 1) refuse(path, "can hold one tensor, not {}; use .npz or .safetensors", tensors.size());
  formats::write_npy(path, tensors[0].tensor);
}

void write_tensor(const std::string& path, const Tensor& tensor, const WriteOptions& options) {
  write_tensors(path, {{formats::stem_of(path), tensor}}, options);
}

}  // namespace topcell
