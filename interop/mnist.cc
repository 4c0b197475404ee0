#include <fmt/core.h>
#include <topcell/files.h>
#include <topcell/scopes.h>

#include <filesystem>

namespace topcell {
namespace {

std::string find_file(const std::filesystem::path& folder, const std::string& stem, std::string_view format) {
  for (const char* extension : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      const std::filesystem::path path = folder / fmt::format("{}{}{}{}", stem, separator, format, extension);
      if (std::error_code ignored; is_regular_file(path, ignored)) return path;
    }
  }
  throw Error(fmt::format("{0}: found neither {1}-{2} nor {1}.{2}, with or without .gz", folder.string(), stem, format),
              ErrorKind::file);
}

LabeledImages read_part(const std::string& folder, const std::string& part) {
  const std::string images_path = find_file(folder, part + "-images", "idx3-ubyte");
  const std::string labels_path = find_file(folder, part + "-labels", "idx1-ubyte");
  const Tensor images = read_idx(images_path);
  const Tensor labels = read_idx(labels_path);
  if (images.rank() != 3)
    throw Error(fmt::format("{}: images must have rank 3, not {}", images_path, images.rank()), ErrorKind::file);
  if (labels.rank() != 1)
    throw Error(fmt::format("{}: labels must have rank 1, not {}", labels_path, labels.rank()), ErrorKind::file);
  if (is_floating(labels.dtype())) {
    throw Error(fmt::format("{}: labels must be integers, not {}", labels_path, name_of(labels.dtype())),
                ErrorKind::file);
  }
  if (images.size(0) != labels.size(0)) {
    throw Error(
        fmt::format("{} has {} images, but {} has {} labels", images_path, images.size(0), labels_path, labels.size(0)),
        ErrorKind::file);
  }
  const Pause pause;
  return {images, labels.to(int64)};
}

}  // namespace

Mnist read_mnist(const std::string& folder) { return {read_part(folder, "train"), read_part(folder, "t10k")}; }

}  // namespace topcell
