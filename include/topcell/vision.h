#pragma once

/// \file
/// Images from files, and their transforms; see docs/data.md. A static link needs `-lturbojpeg` for `read_image` and
/// `ImageFolder`.

#include <topcell/tensor.h>

#include <array>
#include <functional>
#include <string>

namespace topcell {

/// For `read_image`, `read_png` and `ImageFolder`.
struct ImageOptions {
  /// 3 for red, green and blue, or 1 for grey, whatever the file has.
  int64_t channels = 3;
};

/// A PNG or JPEG file, whatever its name, as `uint8[channels, height, width]`. Transparency is dropped, and
/// EXIF's orientation is not applied.
Tensor read_image(const std::string& path, ImageOptions options = {});
/// The same for PNG alone, which a program can link without the JPEG library.
Tensor read_png(const std::string& path, ImageOptions options = {});

/// A dataset for `nn::Loader`: a folder that has a folder of images for each class.
class ImageFolder {
 public:
  /// Lists the files that end in `.png`, `.jpg` or `.jpeg`, at any depth, and reads none yet.
  explicit ImageFolder(const std::string& folder, ImageOptions options = {});

  /// The same images, each of which goes through `transform` as it is read. That takes the place of an earlier one.
  ImageFolder with_transform(std::function<Tensor(const Tensor&)> transform) const;
  /// Those of the images that `indices` lists, with the same classes.
  ImageFolder subset(const Ints& indices) const;

  /// The names of the folders, sorted. A label is a position among them.
  const std::vector<std::string>& classes() const { return classes_; }
  /// The number of images.
  int64_t size() const { return std::ssize(files_); }
  /// An image and its label, a 0-d `int64`. The images are sorted by class, and then by name.
  std::array<Tensor, 2> item(int64_t index) const;
  /// The path of an image within the folder, such as `cat/tom.jpg`.
  std::string name(int64_t index) const;

 private:
  struct File {
    std::string name;
    int64_t label;
  };
  const File& file(int64_t index) const;

  std::string folder_;
  ImageOptions options_;
  std::vector<std::string> classes_;
  std::vector<File> files_;
  std::function<Tensor(const Tensor&)> transform_;
};

/// Transforms of an image, `[channels, height, width]`. The random ones draw from the default generator.
namespace vision {

///@{
/// Bilinear resampling, which averages over all pixels as it shrinks. Given one size, it gives that to the shorter side
/// and keeps the proportions. The dtype stays, so integers are rounded.
Tensor resize(Input image, int64_t shorter_side);
Tensor resize(Input image, int64_t height, int64_t width);
///@}
/// A view of the middle.
Tensor center_crop(Input image, int64_t height, int64_t width);
/// A view at any place, with equal chances.
Tensor random_crop(Input image, int64_t height, int64_t width);
/// Mirrors left and right, half of the time.
Tensor random_flip(Input image);
/// (image - mean) / deviation, with one number for each channel or one for all. A `uint8` image is first scaled to the
/// range from 0 to 1.
Tensor normalize(Input image, const std::vector<double>& mean, const std::vector<double>& deviation);

}  // namespace vision
}  // namespace topcell
