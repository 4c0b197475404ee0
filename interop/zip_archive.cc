#include "interop/zip_archive.h"

#include <topcell/detail/messages.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>

#include "interop/stored_array.h"
#include "interop/whole_file.h"

namespace topcell::formats {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

Archive open_archive(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOZIP) refuse(path, "is cut off or damaged: it does not end with a zip directory");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  refuse(path, "cannot be opened: {}", cause);
}

/// Several members may point to the same bytes, so it is their total that must fit the file.
std::vector<ZipArchive::Member> list_members(zip_t* archive, const InputFile& file) {
  std::vector<ZipArchive::Member> members;
  uint64_t room = file.size(), unpacked = 0;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, 0, &member) != 0) refuse(file.path(), "{}", zip_strerror(archive));
    const bool is_stored = member.comp_method == ZIP_CM_STORE;
    const uint64_t taken = std::max(member.comp_size, is_stored ? member.size : 0);
    if (taken > room) refuse(file.path(), "is damaged: its members claim more than its {} bytes", file.size());
    room -= taken;
    if (!is_stored) require_unpackable(file, unpacked += std::min<uint64_t>(member.size, INT64_MAX));
    // PyTorch can be told to skip the checksums, and then writes 0.
    members.push_back({member.name, member.index, member.size, !is_stored, member.crc != 0});
  }
  return members;
}

/// What libzip asks of an archive that starts empty. Given a path, it would write a temporary file of its own.
zip_int64_t serve_output(void* context, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  auto* file = static_cast<std::FILE*>(context);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE: return std::fwrite(data, 1, length, file) == length ? static_cast<zip_int64_t>(length) : -1;
    case ZIP_SOURCE_TELL_WRITE: return ftello(file);
    case ZIP_SOURCE_SEEK_WRITE: {
      const auto [offset, whence] = *static_cast<const zip_source_args_seek_t*>(data);
      return fseeko(file, offset, whence);
    }
    case ZIP_SOURCE_ERROR: {
      const zip_error_t error{ZIP_ER_WRITE, errno, nullptr};
      return zip_error_to_data(&error, data, length);
    }
    default: return 0;
  }
}

Archive new_archive(std::FILE* file, const std::string& path) {
  zip_source_t* output = zip_source_function_create(serve_output, file, nullptr);
  Archive archive(output ? zip_open_from_source(output, ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
  if (archive) return archive;
  zip_source_free(output);
  refuse(path, "cannot be written: out of memory");
}

std::string_view elements_in(const ZipEntry& entry) { return entry.elements.defined() ? bytes_of(entry.elements) : ""; }

/// Gives the member's index, or -1. libzip reads the entry when the archive is closed.
zip_int64_t add_member(zip_t* archive, const ZipEntry& entry, bool compress) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view bytes : {std::string_view(entry.header), elements_in(entry)}) {
    // libzip 1.7 crashes on an empty fragment that another follows.
    if (!bytes.empty())
      fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  const zip_int64_t index = source ? zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) {
    zip_source_free(source);
    return -1;
  }
  constexpr zip_uint16_t first_day_of_1980 = 0x21;  // as NumPy has it, so that equal tensors give equal files
  const bool is_set =
      zip_set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, compress ? 6 : 0) == 0 &&
      zip_file_set_dostime(archive, index, 0, first_day_of_1980, 0) == 0;
  return is_set ? index : -1;
}

/// Pads the header of a member that starts at `offset` with an extra field, and moves `offset` past the member.
bool align_member(zip_t* archive, zip_uint64_t index, const ZipEntry& entry, uint64_t& offset) {
  constexpr uint64_t fixed_header = 30, field_header = 4, wide_sizes = 20;
  constexpr zip_uint16_t padding_field = 0x4246;  // PyTorch's
  constexpr zip_uint8_t padding[64] = {};
  const uint64_t size = entry.header.size() + elements_in(entry).size();
  offset += fixed_header + entry.name.size() + field_header + (size >= UINT32_MAX ? wide_sizes : 0);
  const zip_uint16_t length = -offset % std::size(padding);
  offset += length + size;
  return zip_file_extra_field_set(archive, index, padding_field, ZIP_EXTRA_FIELD_NEW, padding, length, ZIP_FL_LOCAL) ==
         0;
}

}  // namespace

ZipArchive::ZipArchive(const InputFile& file)
    : path_(file.path()),
      archive_(open_archive(path_)),
      members_(std::make_shared<std::vector<Member>>(list_members(archive_.get(), file))) {}

ByteSource ZipArchive::bytes(const Member& member) const { return bytes(member, 0, UINT64_MAX); }

ByteSource ZipArchive::bytes(const Member& member, uint64_t begin, uint64_t end) const {
  const std::string subject = fmt::format("{}: member '{}'", path_, detail::excerpt(member.name));
  zip_file_t* opened = zip_fopen_index(archive_.get(), member.index, 0);
  if (!opened) refuse(subject, "cannot be opened: {}", zip_strerror(archive_.get()));
  const std::shared_ptr<zip_file_t> stream(opened, [archive = archive_](zip_file_t* file) { zip_fclose(file); });
  if (begin > 0 && zip_fseek(opened, static_cast<zip_int64_t>(begin), SEEK_SET) != 0) {
    refuse(subject, "is damaged: {}", zip_file_strerror(opened));
  }
  return {subject, [subject, stream, left = end - begin](std::span<char> bytes) mutable {
            const zip_int64_t count = zip_fread(stream.get(), bytes.data(), std::min<uint64_t>(bytes.size(), left));
            if (count < 0) refuse(subject, "is damaged: {}", zip_file_strerror(stream.get()));
            left -= count;
            return static_cast<size_t>(count);
          }};
}

void ZipArchive::verify(const Member& member) const {
  const ByteSource source = bytes(member, 0, member.has_checksum ? member.size + 1 : member.size);
  std::vector<char> block(std::min<uint64_t>(member.size + 1, 1 << 18));
  uint64_t found = 0;
  while (const size_t count = source.read(block)) found += count;
  if (found != member.size)
    refuse(source.name, "is damaged: it does not hold the {} bytes that it claims", member.size);
}

void write_zip(const std::string& path, const std::vector<ZipEntry>& entries, ZipLayout layout) {
  // libzip writes no archive without members. That is an end record with a zero in each field.
  if (entries.empty()) return write_file(path, [](const ByteSink& sink) { sink("PK\5\6" + std::string(18, '\0')); });
  replace_file(path, [&](std::FILE* file) {
    Archive archive = new_archive(file, path);
    uint64_t offset = 0;
    for (const ZipEntry& entry : entries) {
      const zip_int64_t index = add_member(archive.get(), entry, layout == ZipLayout::compressed);
      if (index < 0 || (layout == ZipLayout::aligned && !align_member(archive.get(), index, entry, offset))) {
        refuse(path, "cannot hold a member named '{}': {}", entry.name, zip_strerror(archive.get()));
      }
    }
    zip_t* closing = archive.release();
    if (zip_close(closing) == 0) return;
    archive.reset(closing);  // only a close that succeeds frees it
    refuse(path, "cannot be written: {}", zip_strerror(closing));
  });
}

}  // namespace topcell::formats
