#include "interop/whole_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "runtime/io/output_file.h"

namespace topcell::formats {
namespace {

namespace fs = std::filesystem;

/// A file without a name, which vanishes if the process is killed; or null. It can get a name only through /proc.
std::FILE* open_unnamed(const fs::path& folder) {
  if (access("/proc/self/fd", F_OK) != 0) return nullptr;
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  return descriptor < 0 ? nullptr : fdopen(descriptor, "wb");
}

bool give_name(int descriptor, const fs::path& name) {
  const std::string link = fmt::format("/proc/self/fd/{}", descriptor);
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// Only root may give a file away, but any member of a group may give it to that group.
void try_to_inherit(int descriptor, const struct stat& old) {
  constexpr auto same_owner = static_cast<uid_t>(-1);
  fchmod(descriptor, old.st_mode & ALLPERMS);
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0) std::ignore = fchown(descriptor, same_owner, old.st_gid);
}

/// Not every file system can, and either version of the file is whole.
void try_to_sync(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void replace_file(const std::string& path, const std::function<void(std::FILE*)>& write) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) refuse_with_errno(path, "written");
  if (exists && !S_ISREG(old.st_mode)) refuse(path, "is a folder, a pipe or a device, not a regular file");
  refuse_read_only(path);
  const fs::path target = link_target(path);

  std::random_device entropy;
  const fs::path folder = target.parent_path() / ".";
  const fs::path temporary = folder / fmt::format("topcell-{:08x}{:08x}.tmp", entropy(), entropy());
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_unnamed(folder), std::fclose);
  const bool is_named = !file;
  if (is_named) file.reset(std::fopen(temporary.c_str(), "wbxe"));
  if (!file) refuse_with_errno(path, "written");
  try {
    const int descriptor = fileno(file.get());
    if (exists) try_to_inherit(descriptor, old);
    write(file.get());
    if (std::fflush(file.get()) != 0 || fsync(descriptor) != 0 || !(is_named || give_name(descriptor, temporary)) ||
        std::rename(temporary.c_str(), target.c_str()) != 0) {
      refuse_with_errno(path, "written");
    }
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  try_to_sync(folder);
}

void write_file(const std::string& path, const std::function<void(const ByteSink&)>& write) {
  replace_file(path, [&](std::FILE* file) {
    write([&](std::string_view bytes) {
      if (std::fwrite(bytes.data(), 1, bytes.size(), file) < bytes.size()) refuse_with_errno(path, "written");
    });
  });
}

}  // namespace topcell::formats
