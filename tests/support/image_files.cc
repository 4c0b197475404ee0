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
