#include "tests/support/image_files.h"

#include <png.h>
#include <topcell/error.h>
#include <turbojpeg.h>

#include <memory>

namespace topcell::testing {

std::string png_file(const Tensor& image) {
  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  const std::vector<uint8_t> pixels = image.permute({1, 2, 0}).to_vector<uint8_t>();
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.format = formats[image.size(0) - 1];
  png.height = image.size(1);
  png.width = image.size(2);
  std::string bytes(PNG_IMAGE_PNG_SIZE_MAX(png), '\0');
  size_t size = bytes.size();
  if (!png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data(), 0, nullptr)) throw Error(png.message);
  return bytes.substr(0, size);
}

std::string deep_interlaced_png_file(const Tensor& image) {
  // Each byte is written twice, which multiplies it by 257.
  std::vector<uint8_t> pixels = image.permute({1, 2, 0}).unsqueeze(3).tile({1, 1, 1, 2}).to_vector<uint8_t>();
  const int height = image.size(1), width = image.size(2);
  std::vector<png_bytep> rows(height);
  for (int64_t y = 0; y < height; ++y) rows[y] = &pixels[y * width * 6];
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + size);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, width, height, 16, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_ADAM7, 0, 0);
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::string jpeg_file(const Tensor& image, bool is_progressive) {
  const std::vector<uint8_t> pixels = image.permute({1, 2, 0}).to_vector<uint8_t>();
  const int channels = image.size(0), height = image.size(1), width = image.size(2);
  const int format = channels == 1 ? TJPF_GRAY : channels == 3 ? TJPF_RGB : TJPF_CMYK;
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned char* start = nullptr;
  unsigned long size = 0;
  const int status =
      tjCompress2(encoder.get(), pixels.data(), width, 0, height, format, &start, &size,
                  channels == 1 ? TJSAMP_GRAY : TJSAMP_444, 100, is_progressive ? TJFLAG_PROGRESSIVE : 0);
  const std::unique_ptr<unsigned char, void (*)(unsigned char*)> freed_at_end(start, tjFree);
  if (status != 0) throw Error(tjGetErrorStr2(encoder.get()));
  return {start, start + size};
}

}  // namespace topcell::testing
