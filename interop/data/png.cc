#include <png.h>

#include "interop/data/pixels.h"

namespace topcell {

Tensor read_png(const std::string& path, ImageOptions options) {
  const formats::InputFile file(path);
  const std::string bytes = formats::image_bytes(file);
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_image*)> freed_at_end(&png, png_image_free);
  const auto require_success = [&](int succeeded) {
    if (!succeeded) formats::refuse(path, "is a damaged PNG: {}", std::string(png.message));
  };

  require_success(png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()));
  png.format = PNG_FORMAT_RGBA;
  // Otherwise libpng takes 16-bit samples for linear light, and brightens them.
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  const Tensor pixels = formats::room_for_pixels(file, png.height, png.width);
  require_success(png_image_finish_read(&png, nullptr, pixels.write<uint8_t>().data(), 0, nullptr));
  return formats::planes_of_pixels(file, pixels, options);
}

}  // namespace topcell
