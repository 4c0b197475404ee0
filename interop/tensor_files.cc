// Which format a file has: by its first bytes when it is read, and by its name when it is written.

#include <fmt/format.h>
#include <topcell/op/call.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "interop/formats.h"
#include "interop/stored_array.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace formats {
namespace {

enum class Format : uint8_t { safetensors, npy, npz, idx };

Format format_of(const InputFile& file) {
  using namespace std::string_view_literals;
  const std::string start = file.bytes(0, file.size()).take(std::min<int64_t>(file.size(), 32), "the start");
  // A header's length can look like any of the short signatures below, but its upper half is zero.
  const bool opens_json = start.size() > 8 && "{ \t\r\n"sv.find(start[8]) != std::string_view::npos;
  // So is the first size of an IDX file without rows, which ends after its sizes.
  const bool is_bare_idx = start.starts_with("\0\0"sv) && start.size() > 8 && file.size() == 4 + 4 * start[3];
  if (opens_json && start.substr(4, 4) == "\0\0\0\0"sv && !is_bare_idx) return Format::safetensors;
  if (start.starts_with(npy_magic)) return Format::npy;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::npz;
  if ((start.starts_with("\0\0"sv) && start[2] != 0) || start.starts_with("\x1f\x8b")) return Format::idx;
  if (start.size() <= 8) refuse(file.path(), "is cut off: it has only {} bytes", start.size());
  if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) refuse_pickle(file.path());
  if (start[8] == '{') return Format::safetensors;
  std::string shown = start;
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  refuse(file.path(), "is no safetensors, .npy, .npz or IDX file: it starts with '{}'", shown);
}

std::string stem_of(std::filesystem::path path) {
  if (path.extension() == ".gz") path.replace_extension();
  return path.stem();
}

}  // namespace

Tensor StoredTensor::read(const std::string& path) const {
  if (refusal) std::rethrow_exception(refusal);
  if (!read_into) return tensor;
  Tensor room = room_for(path, tensor.dtype(), tensor.shape());
  read_into(room);
  return room;
}

TensorFile open_tensor_file(const std::string& path) {
  const InputFile file(path);
  switch (format_of(file)) {
    case Format::safetensors: return open_safetensors(file);
    case Format::npz: return read_npz(file);
    case Format::npy: return {{{stem_of(path), read_npy(file.bytes(0, file.size()), file.size())}}};
    default: return {{{stem_of(path), read_idx(path)}}};
  }
}

void require_storable(const std::string& path, const NamedTensors& tensors) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (!names.insert(name).second) refuse(path, "cannot hold two tensors named '{}'", name);
    if (!tensor.defined()) refuse(path, "cannot hold '{}', which is undefined", name);
    if (is_placeholder(tensor)) refuse(path, "cannot hold '{}', which has no elements while it is traced", name);
  }
}

void refuse_pickle(const std::string& path) {
  const auto needs_escape = [](unsigned char c) { return c < ' ' || c == '\'' || c == '"' || c == '\\'; };
  const std::filesystem::path from = std::ranges::any_of(path, needs_escape) ? "model.pt" : path;
  std::filesystem::path to = from;
  to.replace_extension(from.extension() == ".safetensors" ? ".converted.safetensors" : ".safetensors");
  throw PickleError(
      fmt::format("{}: is a pickle, as torch.save writes, which only Python can read. Convert a state_dict with:\n"
                  "import torch, safetensors.torch\n"
                  "safetensors.torch.save_file({{k: v.contiguous().clone() for k, v in "
                  "torch.load('{}', map_location='cpu', weights_only=True).items()}}, '{}')",
                  path, from.string(), to.string()));
}

}  // namespace formats

NamedTensors read_tensors(const std::string& path) {
  const op::Call call("read_tensors", Location{}, path);
  NamedTensors tensors;
  for (const formats::StoredTensor& stored : formats::open_tensor_file(path).tensors) {
    tensors.push_back({stored.name, stored.read(path)});
  }
  return tensors;
}

Tensor read_tensor(const std::string& path) {
  const NamedTensors tensors = read_tensors(path);
  if (tensors.size() != 1) formats::refuse(path, "holds {} tensors, not one; use read_tensors", tensors.size());
  return tensors[0].tensor;
}

Metadata read_metadata(const std::string& path) {
  const formats::InputFile file(path);
  return formats::format_of(file) == formats::Format::safetensors ? open_safetensors(file).metadata : Metadata();
}

void write_tensors(const std::string& path, const NamedTensors& tensors, const WriteOptions& options) {
  using formats::refuse;
  formats::require_storable(path, tensors);
  if (!options.metadata.empty() && !path.ends_with(".safetensors")) refuse(path, "only .safetensors holds metadata");
  if (options.compress && !path.ends_with(".npz")) refuse(path, "only .npz can be compressed");
  if (path.ends_with(".safetensors")) return formats::write_safetensors(path, tensors, options.metadata);
  if (path.ends_with(".npz")) return formats::write_npz(path, tensors, options.compress);
  if (!path.ends_with(".npy")) refuse(path, "the name must end in .safetensors, .npz or .npy, which picks the format");
  if (tensors.size() != 1) refuse(path, "can hold one tensor, not {}; use .npz or .safetensors", tensors.size());
  formats::write_npy(path, tensors[0].tensor);
}

void write_tensor(const std::string& path, const Tensor& tensor, const WriteOptions& options) {
  write_tensors(path, {{formats::stem_of(path), tensor}}, options);
}

}  // namespace topcell
