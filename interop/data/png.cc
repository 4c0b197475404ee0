// libpng's simplified API would be shorter, but in Debian 12 it gives wrong rows for 16-bit interlaced files.

#include <png.h>

#include <csetjmp>
#include <cstring>

#include "interop/data/pixels.h"

namespace topcell {
namespace formats {
namespace {

class PngDecoder {
 public:
  PngDecoder(const std::string& path, std::string_view bytes) : path_(path), unread_(bytes) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  /// Gives the height and the width.
  std::pair<int64_t, int64_t> read_header() {
    if (!info_) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, give_bytes);
      // Texts and profiles are skipped, since they may be compressed, and large.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("gAMA\0sRGB"),
                                  2);
      png_read_info(png_, info_);
    });
    return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
  }

  /// Writes four bytes for each pixel: red, green and blue in sRGB, and alpha.
  void read_pixels(uint8_t* pixels, int64_t height, int64_t width) {
    guarded([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xff, PNG_FILLER_AFTER);
      png_set_alpha_mode(png_, PNG_ALPHA_PNG, PNG_DEFAULT_sRGB);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int64_t row = 0; row < passes * height; ++row)
        png_read_row(png_, pixels + row % height * width * 4, nullptr);
    });
  }

 private:
  /// libpng leaves an error by `longjmp`, so `step` may hold nothing that has a destructor.
  template <class Step>
  void guarded(const Step& step) {
    if (setjmp(png_jmpbuf(png_))) refuse(path_, "is a damaged PNG: {}", std::string(message_));
    step();
  }

  static void give_bytes(png_structp png, png_bytep to, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut off");
    std::memcpy(to, unread.data(), count);
    unread.remove_prefix(count);
  }

  static void on_error(png_structp png, const char* message) {
    std::strncpy(static_cast<PngDecoder*>(png_get_error_ptr(png))->message_, message, sizeof message_ - 1);
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  const std::string& path_;
  std::string_view unread_;
  char message_[128] = {};
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace
}  // namespace formats

Tensor read_png(const std::string& path, ImageOptions options) {
  const formats::InputFile file(path);
  const std::string bytes = formats::image_bytes(file);
  formats::PngDecoder decoder(path, bytes);
  const auto [height, width] = decoder.read_header();
  const Tensor pixels = formats::room_for_pixels(file, height, width);
  decoder.read_pixels(pixels.write<uint8_t>().data(), height, width);
  return formats::planes_of_pixels(file, pixels, options);
}

}  // namespace topcell
