#include <turbojpeg.h>

#include "interop/data/pixels.h"

namespace topcell {
namespace formats {
namespace {

/// A JPEG for print stores how much light each of four inks lets through, and black dims the other three.
void apply_black_ink(const WriteAccess<uint8_t>& pixels) {
  for (size_t i = 0; i < pixels.size(); i += 4) {
    for (size_t colour = i; colour < i + 3; ++colour) pixels[colour] = (pixels[colour] * pixels[i + 3] + 127) / 255;
  }
}

/// A scan's header ends with the range of its coefficients, which in a baseline JPEG can only be all 64. Some phones
/// write zeros there. The decoder does not use the range, but warns of it, and we take warnings for damage.
void mend_scan_header(std::string& jpeg) {
  constexpr uint8_t marker_start = 0xff, baseline_frame = 0xc0, scan = 0xda;
  const auto byte = [&](size_t position) { return static_cast<uint8_t>(jpeg[position]); };
  bool is_baseline = false;
  // Each segment has two bytes of a marker, and then a length that counts its own two bytes.
  for (size_t start = 2, end = 0; start + 4 <= jpeg.size() && byte(start) == marker_start; start = end) {
    end = start + 2 + (byte(start + 2) << 8 | byte(start + 3));
    is_baseline |= byte(start + 1) == baseline_frame;
    if (byte(start + 1) != scan) continue;
    if (is_baseline && end <= jpeg.size()) jpeg.replace(end - 3, 3, {0, 63, 0});
    return;
  }
}

Tensor jpeg_pixels(const InputFile& file) {
  std::string bytes = image_bytes(file);
  mend_scan_header(bytes);
  const auto* jpeg = reinterpret_cast<const unsigned char*>(bytes.data());
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) throw std::bad_alloc();
  const auto require_success = [&](int status) {
    if (status != 0) refuse(file.path(), "is a damaged or unsupported JPEG: {}", tjGetErrorStr2(decoder.get()));
  };

  int width = 0, height = 0, subsampling = 0, colours = 0;
  require_success(tjDecompressHeader3(decoder.get(), jpeg, bytes.size(), &width, &height, &subsampling, &colours));
  if (width == 0) refuse(file.path(), "is a damaged JPEG: it ends before its image starts");
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  Tensor pixels = room_for_pixels(file, height, width);
  // A file that is cut off gives only a warning, and a progressive one with endless scans would take hours.
  const int flags = TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS;
  require_success(tjDecompress2(decoder.get(), jpeg, bytes.size(), pixels.write<uint8_t>().data(), width, 0, height,
                                has_inks ? TJPF_CMYK : TJPF_RGBX, flags));
  if (has_inks) apply_black_ink(pixels.write<uint8_t>());
  return pixels;
}

}  // namespace
}  // namespace formats

Tensor read_image(const std::string& path, ImageOptions options) {
  const formats::InputFile file(path);
  const std::string start = file.bytes(0, file.size()).take(4, "the start of an image");
  if (start == "\x89PNG") return read_png(path, options);
  if (!start.starts_with("\xff\xd8")) formats::refuse(path, "is neither a PNG nor a JPEG");
  return formats::planes_of_pixels(file, formats::jpeg_pixels(file), options);
}

}  // namespace topcell
