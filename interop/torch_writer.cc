// Writes a dict of tensors as `torch.save` does, with only the operations that `torch.load` allows by default.

#include <fmt/format.h>
#include <topcell/detail/messages.h>

#include <algorithm>

#include "interop/formats.h"
#include "interop/torch_storages.h"
#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell::formats {
namespace {

/// The operations are those of `pickle.cc`.
class StatePickler {
 public:
  /// `tensor` is contiguous, and all of the storage that has this key.
  void add(const std::string& name, const Tensor& tensor, size_t key) {
    const auto* storage_class =
        std::ranges::find_if(storage_classes, [&](const auto& row) { return row.second == tensor.dtype(); });
    bytes_ += text(name);
    add_shared("ctorch._utils\n_rebuild_tensor_v2\n");
    bytes_ += "((";
    add_shared(text("storage"));
    add_shared(fmt::format("ctorch\n{}\n", storage_class->first));
    bytes_ += text(std::to_string(key));
    add_shared(text("cpu"));
    bytes_ += integer(tensor.numel()) + "tQ";
    bytes_ += integer(0) + tuple(tensor.shape()) + tuple(tensor.strides());
    bytes_ += '\x89';  // it requires no gradient
    add_shared("ccollections\nOrderedDict\n");
    bytes_ += ")RtR";  // it has no hooks
  }

  std::string whole() const { return "\x80\2}(" + bytes_ + "u."; }

 private:
  static std::string text(const std::string& text) { return 'X' + little_endian_bytes(text.size(), 4) + text; }
  static std::string integer(int64_t number) { return "\x8a\x08" + little_endian_bytes(number, 8); }
  static std::string tuple(const Ints& numbers) {
    std::string bytes = "(";
    for (const int64_t number : numbers) bytes += integer(number);
    return bytes + 't';
  }

  /// An object that is written once, and afterwards recalled by its number. There are fewer than 256.
  void add_shared(const std::string& object) {
    const auto [entry, is_new] = memo_.emplace(object, static_cast<char>(memo_.size()));
    bytes_ += is_new ? object + 'q' : "h";
    bytes_ += entry->second;
  }

  std::string bytes_;
  std::map<std::string, char> memo_;
};

}  // namespace

void write_torch_file(const std::string& path, const NamedTensors& tensors) {
  if (tensors.size() > limits::pickle_tensors) {
    refuse(path, "cannot hold {} tensors: the limit is {}", tensors.size(), limits::pickle_tensors);
  }
  std::vector<ZipEntry> storages;
  std::map<uint64_t, size_t> keys;  // by a tensor's id, so that tied names share a storage
  StatePickler pickler;
  for (const auto& [name, tensor] : tensors) {
    require_utf8(path, name);
    if (name.size() > limits::pickle_text_bytes) {
      refuse(path, "cannot hold '{}': the limit for a name is {} bytes", detail::excerpt(name),
             limits::pickle_text_bytes);
    }
    const auto [entry, is_new] = keys.emplace(tensor.id(), keys.size());
    const size_t key = entry->second;
    if (is_new) storages.push_back({fmt::format("archive/data/{}", key), "", dense(tensor)});
    pickler.add(name, storages[key].elements, key);
  }
  std::vector<ZipEntry> entries{
      {"archive/data.pkl", pickler.whole()}, {"archive/byteorder", "little"}, {"archive/version", "3\n"}};
  entries.insert(entries.end(), storages.begin(), storages.end());
  write_zip(path, entries, ZipLayout::aligned);
}

}  // namespace topcell::formats
