#include "interop/data/pixels.h"

#include "interop/stored_array.h"
#include "runtime/io/limits.h"

namespace topcell::formats {

std::string image_bytes(const InputFile& file) {
  if (file.size() > limits::image_file_bytes) {
    refuse(file.path(), "has {} bytes, but the limit for an image is {}", file.size(), limits::image_file_bytes);
  }
  return file.bytes(0, file.size()).take(file.size(), "the image");
}

Tensor room_for_pixels(const InputFile& file, int64_t height, int64_t width) {
  if (height * width > limits::image_pixels) {
    refuse(file.path(), "has {} by {} pixels, but the limit is {} in all", width, height, limits::image_pixels);
  }
  // No image packs better than one of a bit for each pixel, under deflate.
  require_unpackable(file, height * width / 8);
  return room_for(file.path(), uint8, {height, width, 4});
}

Tensor planes_of_pixels(const InputFile& file, const Tensor& pixels, ImageOptions options) {
  if (options.channels != 1 && options.channels != 3) {
    refuse(file.path(), "can be read with 1 or 3 channels, but not {}", options.channels);
  }
  Tensor image = room_for(file.path(), uint8, {options.channels, pixels.size(0), pixels.size(1)});
  const int64_t count = pixels.size(0) * pixels.size(1);
  const WriteAccess<uint8_t> access = image.write<uint8_t>();
  uint8_t* const planes = access.data();
  const uint8_t* pixel = pixels.data<uint8_t>();
  for (int64_t i = 0; i < count; ++i, pixel += 4) {
    const int red = pixel[0], green = pixel[1], blue = pixel[2];
    if (options.channels == 1) {
      // The luma of ITU-R BT.601, which is what JPEG stores.
      planes[i] = (299 * red + 587 * green + 114 * blue + 500) / 1000;
    } else {
      planes[i] = red;
      planes[count + i] = green;
      planes[2 * count + i] = blue;
    }
  }
  return image;
}

}  // namespace topcell::formats
