#include "interop/torch_storages.h"

#include <topcell/detail/messages.h>
#include <topcell/files.h>

#include <algorithm>

#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

/// By key. The old format also keeps the classes of modules outside its pickle.
std::map<std::string_view, StorageClaim> storage_claims(const Pickle& pickle, const std::string& path) {
  std::map<std::string_view, StorageClaim> claims;
  for (const Pickle::Value persistent : pickle.persistents()) {
    if (pickle.text(pickle.item(pickle.object(persistent).arguments, 0)) != "storage") continue;
    const StorageClaim claim(pickle, persistent, path);
    claims.try_emplace(claim.key, claim);
  }
  return claims;
}

/// A compressed member cannot be read from the middle, so it is unpacked. Only another program compresses one.
Storage unpacked_storage(const ZipArchive& archive, const ZipArchive::Member& member) {
  const Tensor unpacked = StoredArray{&stored_type(uint8), member.size}.read(archive.bytes(member));
  return {unpacked.numel(), [unpacked, path = archive.path()](int64_t begin, int64_t end) -> ByteSource {
            return {path, [unpacked, begin, end](std::span<char> bytes) mutable {
                      const size_t count = bytes_of(unpacked).substr(0, end).copy(bytes.data(), bytes.size(), begin);
                      begin += static_cast<int64_t>(count);
                      return count;
                    }};
          }};
}

Storage member_storage(const ZipArchive& archive, const ZipArchive::Member& member) {
  if (member.is_compressed) return unpacked_storage(archive, member);
  archive.verify(member);
  return {static_cast<int64_t>(member.size),
          [archive, &member](int64_t begin, int64_t end) { return archive.bytes(member, begin, end); }};
}

}  // namespace

StorageClaim::StorageClaim(const Pickle& pickle, Pickle::Value persistent, std::string_view subject) {
  const auto field = [&](size_t position) { return pickle.item(pickle.object(persistent).arguments, position); };
  class_name = pickle.name_of(field(1));
  const auto* known = std::ranges::find_if(storage_classes, [&](const auto& row) { return row.first == class_name; });
  if (known != std::end(storage_classes)) type = &stored_type(known->second);
  width = type ? type->width : class_name == "QInt32Storage" ? 4 : 1;
  key = pickle.text(field(2));
  count = field(4).number;
  start = pickle.item(field(5), 1).number;
  const bool is_sound = persistent.kind == Pickle::Kind::persistent && field(4).kind == Pickle::Kind::integer &&
                        !key.empty() && key.size() <= limits::storage_key_bytes && start >= 0 && start <= count &&
                        static_cast<double>(count) <= limits::stored_elements;
  if (!is_sound) refuse(subject, "is damaged: it refers to a storage without a proper key and size");
}

TorchFile open_torch_archive(const ZipArchive& archive, const ZipArchive::Member& pickled) {
  TorchFile contents{Pickle(archive.bytes(pickled, 0, pickled.size))};
  archive.verify(pickled);

  const std::string folder = pickled.name.substr(0, pickled.name.rfind('/') + 1);
  std::map<std::string_view, const ZipArchive::Member*> members;
  for (const ZipArchive::Member& member : archive.members()) {
    if (member.name.starts_with(folder)) members[std::string_view(member.name).substr(folder.size())] = &member;
  }
  if (const auto order = members.find("byteorder"); order != members.end()) {
    archive.verify(*order->second);
    contents.is_big_endian = archive.bytes(*order->second, 0, 3).take(3, "the byte order") == "big";
  }
  for (const auto& [key, claim] : storage_claims(contents.pickle, archive.path())) {
    const auto found = members.find("data/" + std::string(key));
    if (found == members.end()) refuse(archive.path(), "is damaged: its storage '{}' is missing", key);
    const ZipArchive::Member& member = *found->second;
    if (const uint64_t size = claim.count * claim.width; size != member.size) {
      refuse(archive.path(), "is cut off or damaged: its storage '{}' should take {} bytes, but has {}", key, size,
             member.size);
    }
    contents.storages.emplace(key, std::make_shared<Storage>(member_storage(archive, member)));
  }
  return contents;
}

TorchFile open_legacy_torch_file(const InputFile& file) {
  const std::string& path = file.path();
  int64_t position = 0;
  const auto next_pickle = [&] {
    Pickle pickle(file.bytes(position, file.size()));
    position += pickle.length();
    return pickle;
  };

  next_pickle();
  constexpr std::string_view magic_number = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (file.bytes(0, position).take(std::min<int64_t>(position, 32), "the start").find(magic_number) ==
      std::string::npos) {
    throw PickleError(path +
                      ": is a pickle that torch.save did not write; load it in Python, and save its tensors, "
                      "or a module's state_dict, with torch.save");
  }
  next_pickle();  // the format's version
  next_pickle();  // the writer's byte order and sizes, on which the rest does not depend
  TorchFile contents{next_pickle()};
  const Pickle keys = next_pickle();

  auto claims = storage_claims(contents.pickle, path);
  for (const Pickle::Value listed : keys.object(keys.root()).items) {
    const std::string key = detail::excerpt(keys.text(listed));
    const auto entry = claims.extract(key);
    if (!entry) refuse(path, "is damaged: nothing refers to its storage '{}'", key);
    const StorageClaim& claim = entry.mapped();
    const uint64_t count = little_endian(file.bytes(position, file.size()).take(8, "the size of a storage"));
    if (count != static_cast<uint64_t>(claim.count)) {
      refuse(path, "is damaged: its storage '{}' should have {} elements, but has {}", key, claim.count, count);
    }
    const int64_t first = position + 8, size = claim.count * claim.width;
    if (size > file.size() - first) {
      refuse(path, "is cut off: its storage '{}' should take {} bytes, but only {} are there", key, size,
             file.size() - first);
    }
    const auto bytes = [file, first](int64_t begin, int64_t end) { return file.bytes(first + begin, first + end); };
    contents.storages.emplace(key, std::make_shared<Storage>(Storage{size, bytes}));
    position = first + size;
  }
  if (!claims.empty()) refuse(path, "is damaged: its storage '{}' is missing", claims.begin()->first);
  return contents;
}

}  // namespace topcell::formats
