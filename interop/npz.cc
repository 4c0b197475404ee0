// A .npz file is a zip archive with a NAME.npy for each tensor.

#include <zip.h>

#include <deque>
#include <set>

#include <topcell/detail/messages.h>
#include "interop/formats.h"
#include "interop/stored_array.h"
#include "interop/whole_file.h"
#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell::formats {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

/// What macOS adds to a folder that is zipped by hand.
constexpr std::string_view finder_prefix = "__MACOSX/";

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
void require_room(const InputFile& file, std::span<const zip_stat_t> members) {
  uint64_t room = file.size(), unpacked = 0;
  for (const zip_stat_t& member : members) {
    const bool is_stored = member.comp_method == ZIP_CM_STORE;
    const uint64_t taken = std::max(member.comp_size, is_stored ? member.size : 0);
    if (taken > room) refuse(file.path(), "is damaged: its members claim more than its {} bytes", file.size());
    room -= taken;
    if (!is_stored) require_unpackable(file, unpacked += std::min<uint64_t>(member.size, INT64_MAX));
  }
}

Tensor read_member(zip_t* archive, const zip_stat_t& member, const InputFile& file) {
  const std::string subject = fmt::format("{}: member '{}'", file.path(), member.name);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!stream) refuse(subject, "cannot be opened: {}", zip_strerror(archive));
  const auto read = [&](std::span<char> bytes) {
    const zip_int64_t count = zip_fread(stream.get(), bytes.data(), bytes.size());
    if (count < 0) refuse(subject, "is damaged: {}", zip_file_strerror(stream.get()));
    return static_cast<size_t>(count);
  };
  return read_npy({subject, read}, member.size);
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

void require_member_name(const std::string& path, const std::string& name) {
  if (name.find('\0') != std::string::npos) refuse(path, "cannot hold a name with a zero byte");
  if (name.starts_with(finder_prefix)) refuse(path, "cannot hold a name that starts with {}", finder_prefix);
  if (name.size() > limits::npz_name_bytes) {
    refuse(path, "cannot hold '{}': the limit for a name is {} bytes", detail::excerpt(name), limits::npz_name_bytes);
  }
}

/// libzip reads both parts when the archive is closed.
bool add_member(zip_t* archive, const std::string& name, std::string_view header, std::string_view elements,
                bool compress) {
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
  };
  const zip_buffer_fragment_t fragments[] = {fragment(header), fragment(elements)};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments, std::size(fragments), 0);
  const zip_int64_t index = source ? zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  constexpr zip_uint16_t first_day_of_1980 = 0x21;  // as NumPy has it, so that equal tensors give equal files
  return zip_set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, compress ? 6 : 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, first_day_of_1980, 0) == 0;
}

}  // namespace

TensorFile read_npz(const InputFile& file) {
  const Archive archive = open_archive(file.path());
  std::vector<zip_stat_t> members(zip_get_num_entries(archive.get(), 0));
  for (size_t i = 0; i < members.size(); ++i) {
    if (zip_stat_index(archive.get(), i, 0, &members[i]) != 0) refuse(file.path(), "{}", zip_strerror(archive.get()));
    if (std::string_view(members[i].name).ends_with("/data.pkl")) refuse_pickle(file.path());
  }
  require_room(file, members);
  TensorFile contents;
  std::set<std::string_view> names;
  for (const zip_stat_t& member : members) {
    std::string_view name = member.name;
    if (name.ends_with('/') || name.starts_with(finder_prefix)) continue;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!names.insert(name).second) refuse(file.path(), "has two tensors named '{}'", name);
    StoredTensor& stored = contents.tensors.emplace_back(StoredTensor{std::string(name), {}});
    try {
      stored.tensor = read_member(archive.get(), member, file);
    } catch (const Error&) {
      stored.refusal = std::current_exception();
    }
  }
  return contents;
}

void write_npz(const std::string& path, const NamedTensors& tensors, bool compress) {
  // libzip writes no archive without members. That is an end record with a zero in each field.
  if (tensors.empty()) return write_file(path, [](const ByteSink& sink) { sink("PK\5\6" + std::string(18, '\0')); });
  replace_file(path, [&](std::FILE* file) {
    std::deque<std::pair<std::string, Tensor>> members;
    Archive archive = new_archive(file, path);
    for (const auto& [name, tensor] : tensors) {
      require_member_name(path, name);
      const DType dtype = npy_dtype(tensor);
      const auto& [header, elements] =
          members.emplace_back(npy_header(tensor), tensor.dtype() == dtype ? dense(tensor) : dense_copy(tensor, dtype));
      if (!add_member(archive.get(), name + ".npy", header, bytes_of(elements), compress)) {
        refuse(path, "cannot hold a tensor named '{}': {}", name, zip_strerror(archive.get()));
      }
    }
    zip_t* closing = archive.release();
    if (zip_close(closing) == 0) return;
    archive.reset(closing);  // only a close that succeeds frees it
    refuse(path, "cannot be written: {}", zip_strerror(closing));
  });
}

}  // namespace topcell::formats
