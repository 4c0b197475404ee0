#include <topcell/creation.h>
#include <topcell/op/call.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/math.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/slices.h>
#include <topcell/random.h>
#include <topcell/vision.h>

#include <algorithm>
#include <cmath>

#include "runtime/io/limits.h"

namespace topcell::vision {
namespace {

void require_image(const Tensor& image) {
  if (image.rank() != 3 || image.numel() == 0) op::fail("an image is [channels, height, width], with no size of 0");
}

void require_room_to_crop(const Tensor& image, int64_t height, int64_t width) {
  require_image(image);
  if (height < 1 || width < 1) op::fail("the height and the width must be at least 1");
  if (height > image.size(1) || width > image.size(2)) op::fail("the image is smaller than the crop; resize it first");
}

/// Gives a floating image `count` rows. Each is a mean of the old rows around its centre, weighted by a triangle that
/// reaches as far as the next row, old or new, whichever is farther.
Tensor resample_rows(const Tensor& image, int64_t count) {
  const int64_t old_count = image.size(1);
  if (count == old_count) return image;
  const double step = static_cast<double>(old_count) / count, reach = std::max(step, 1.0);
  const auto taps = static_cast<int64_t>(std::ceil(2 * reach));

  std::vector<int64_t> rows(taps * count);
  std::vector<double> weights(taps * count);
  for (int64_t i = 0; i < count; ++i) {
    const double centre = (i + 0.5) * step - 0.5;
    const int64_t first = static_cast<int64_t>(std::floor(centre - reach)) + 1;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = first + tap;
      const bool is_inside = row >= 0 && row < old_count;
      rows[tap * count + i] = std::clamp<int64_t>(row, 0, old_count - 1);
      weights[tap * count + i] = is_inside ? std::max(0.0, 1 - std::abs(row - centre) / reach) : 0;
      total += weights[tap * count + i];
    }
    for (int64_t tap = 0; tap < taps; ++tap) weights[tap * count + i] /= total;
  }

  const auto term = [&](int64_t tap) {
    const Tensor taken = index_select(image, 1, from_memory(&rows[tap * count], count, int64, {count}));
    return taken * from_memory(&weights[tap * count], count, float64, {count, 1}, {image.dtype()});
  };
  Tensor sum = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
  return sum;
}

Tensor resized(const Tensor& image, double height, double width) {
  if (height < 1 || width < 1) op::fail("a size must be at least 1");
  if (height * width > limits::image_pixels) op::fail("the limit is {} pixels", limits::image_pixels);
  const Tensor wide = image.to(image.dtype() == float64 ? float64 : float32);
  const Tensor with_height = resample_rows(wide, static_cast<int64_t>(height));
  // Whole rows are quicker to gather than single pixels.
  const Tensor result = resample_rows(contiguous(with_height.transpose()), static_cast<int64_t>(width));
  return contiguous((is_floating(image.dtype()) ? result : round(result)).to(image.dtype()).transpose());
}

int64_t drawn_below(int64_t count) { return randint(0, count, 1).item<int64_t>(); }

}  // namespace

Tensor resize(Input image, int64_t shorter_side) {
  const op::Call call("resize", image.location(), image, shorter_side);
  require_image(image);
  const double height = image->size(1), width = image->size(2), shorter = std::min(height, width);
  return resized(image, std::floor(height * shorter_side / shorter), std::floor(width * shorter_side / shorter));
}

Tensor resize(Input image, int64_t height, int64_t width) {
  const op::Call call("resize", image.location(), image, height, width);
  require_image(image);
  return resized(image, height, width);
}

Tensor center_crop(Input image, int64_t height, int64_t width) {
  const op::Call call("center_crop", image.location(), image, height, width);
  require_room_to_crop(image, height, width);
  // A half goes to the even neighbour, as in torchvision.
  const int64_t top = std::llrint((image->size(1) - height) / 2.0);
  const int64_t left = std::llrint((image->size(2) - width) / 2.0);
  return narrow(narrow(image, 1, top, height), 2, left, width);
}

Tensor random_crop(Input image, int64_t height, int64_t width) {
  const op::Call call("random_crop", image.location(), image, height, width);
  require_room_to_crop(image, height, width);
  const int64_t top = drawn_below(image->size(1) - height + 1);
  const int64_t left = drawn_below(image->size(2) - width + 1);
  return narrow(narrow(image, 1, top, height), 2, left, width);
}

Tensor random_flip(Input image) {
  const op::Call call("random_flip", image.location(), image);
  require_image(image);
  return drawn_below(2) == 1 ? flip(image, -1) : Tensor(image);
}

Tensor normalize(Input image, const std::vector<double>& mean, const std::vector<double>& deviation) {
  const DType real = default_dtype();  // asked first, since the inside of an op does not see it
  const op::Call call("normalize", image.location(), image);
  require_image(image);
  if (image->dtype() != uint8 && !is_floating(image->dtype())) op::fail("the image must be uint8 or floating");
  if (std::ranges::count(deviation, 0.0) != 0) op::fail("a deviation must not be 0");
  const Tensor scaled = image->dtype() == uint8 ? image->to(real) / 255 : Tensor(image);
  const auto by_channel = [&](const std::vector<double>& numbers) {
    const int64_t count = std::ssize(numbers);
    if (count != 1 && count != scaled.size(0)) op::fail("needs one number, or one for each channel, but got {}", count);
    return tensor(numbers, {count, 1, 1}, {scaled.dtype()});
  };
  return (scaled - by_channel(mean)) / by_channel(deviation);
}

}  // namespace topcell::vision
