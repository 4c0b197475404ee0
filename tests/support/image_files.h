#pragma once

// The bytes of image files, from `uint8[channels, height, width]`.

#include <topcell/tensor.h>

#include <string>

namespace topcell::testing {

/// The channels are grey, grey and alpha, RGB, or RGBA.
std::string png_file(const Tensor& image);
/// The channels are RGB, and each sample has 16 bits.
std::string deep_interlaced_png_file(const Tensor& image);
/// The channels are grey, RGB, or the light that C, M, Y and K let through. It has the best quality.
std::string jpeg_file(const Tensor& image, bool is_progressive = false);

}  // namespace topcell::testing
