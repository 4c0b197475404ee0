#include <topcell/creation.h>
#include <topcell/vision.h>

#include <algorithm>
#include <filesystem>

#include "interop/bytes.h"
#include "interop/data/letter_case.h"

namespace topcell {
namespace formats {
namespace {

/// Such as `.git`, or the `._tom.jpg` that macOS leaves beside `tom.jpg`.
bool is_hidden(const std::filesystem::path& path) { return path.filename().string().starts_with('.'); }

std::vector<std::string> folders_in(const std::filesystem::path& root) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(root)) {
    if (entry.is_directory() && !is_hidden(entry)) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// Their paths from `root`.
std::vector<std::string> images_in(const std::filesystem::path& root, const std::string& folder) {
  std::vector<std::string> names;
  constexpr auto through_links = std::filesystem::directory_options::follow_directory_symlink;
  for (std::filesystem::recursive_directory_iterator entry(root / folder, through_links), end; entry != end; ++entry) {
    const std::string extension = in_lower_case(entry->path().extension().string());
    if (is_hidden(*entry)) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() && (extension == ".png" || extension == ".jpg" || extension == ".jpeg")) {
      names.push_back(entry->path().lexically_relative(root));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace
}  // namespace formats

ImageFolder::ImageFolder(const std::string& folder, ImageOptions options) try
    : folder_(folder), options_(options), classes_(formats::folders_in(folder)) {
  if (classes_.empty()) formats::refuse(folder, "has no folders; put the images of each class in one of their own");
  for (int64_t label = 0; label < std::ssize(classes_); ++label) {
    const std::vector<std::string> names = formats::images_in(folder, classes_[label]);
    if (names.empty()) formats::refuse(folder, "the class '{}' has no .png, .jpg or .jpeg file", classes_[label]);
    for (const std::string& name : names) files_.push_back({name, label});
  }
} catch (const std::filesystem::filesystem_error& error) {
  formats::refuse(error.path1().empty() ? folder : error.path1().string(), "cannot be listed: {}",
                  error.code().message());
}

ImageFolder ImageFolder::with_transform(std::function<Tensor(const Tensor&)> transform) const {
  ImageFolder result = *this;
  result.transform_ = std::move(transform);
  return result;
}

ImageFolder ImageFolder::subset(const Ints& indices) const {
  ImageFolder result = *this;
  result.files_.clear();
  for (const int64_t index : indices) result.files_.push_back(file(index));
  return result;
}

std::array<Tensor, 2> ImageFolder::item(int64_t index) const {
  const auto& [name, label] = file(index);
  const Tensor image = read_image(std::filesystem::path(folder_) / name, options_);
  return {transform_ ? transform_(image) : image, scalar(label)};
}

std::string ImageFolder::name(int64_t index) const { return file(index).name; }

const ImageFolder::File& ImageFolder::file(int64_t index) const {
  if (index < 0 || index >= size()) formats::refuse(folder_, "there is no image {} among {}", index, size());
  return files_[index];
}

}  // namespace topcell
