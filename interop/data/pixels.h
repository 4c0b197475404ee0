#pragma once

// What the readers of PNG and JPEG share.

#include <topcell/vision.h>

#include "interop/bytes.h"

namespace topcell::formats {

/// All the bytes of an image's file.
std::string image_bytes(const InputFile& file);

/// `uint8[height, width, 4]` for a decoder to fill. It checks a header's claim before it takes memory on its word.
Tensor room_for_pixels(const InputFile& file, int64_t height, int64_t width);

/// The image as the user gets it, from pixels that each start with red, green and blue.
Tensor planes_of_pixels(const InputFile& file, const Tensor& pixels, ImageOptions options);

}  // namespace topcell::formats
