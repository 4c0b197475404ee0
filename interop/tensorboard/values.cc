#include "interop/tensorboard/values.h"

#include <png.h>

#include <cmath>
#include <numeric>

#include "runtime/tensor/storage.h"

namespace topcell::tensorboard {
namespace {

constexpr int64_t images_in_a_row = 8;
constexpr int histogram_buckets = 64;

/// TensorFlow's `DataType`, for each `DType`.
constexpr int data_types[] = {10, 4, 3, 9, 19, 14, 1, 2, 6, 5, 8, 18};
static_assert(std::size(data_types) == detail::dtype_count);
constexpr int string_data_type = 7;
constexpr int tensor_data_class = 2;

/// A `TensorProto` with no elements yet.
Message tensor_head(int data_type, const Ints& sizes) {
  Message shape;
  for (const int64_t size : sizes) shape.message(/*dim*/ 2, Message().integer(/*size*/ 1, size));
  return Message().integer(/*dtype*/ 1, data_type).message(/*tensor_shape*/ 2, shape);
}

Message value_for_plugin(std::string_view plugin, const Message& tensor) {
  Message metadata;
  metadata.message(/*plugin_data*/ 1, Message().text(/*plugin_name*/ 1, plugin));
  metadata.integer(/*data_class*/ 4, tensor_data_class);
  return Message().message(/*tensor*/ 8, tensor).message(/*metadata*/ 9, metadata);
}

std::string png_of(const std::vector<uint8_t>& pixels, int64_t height, int64_t width, int64_t channels) {
  if (std::max(height, width) > PNG_USER_WIDTH_MAX) op::fail("a picture of {} by {} is too large", width, height);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  if (!png_image_write_to_memory(&image, png.data(), &size, 0, pixels.data(), 0, nullptr)) {
    op::fail("cannot make a PNG: {}", std::string(image.message));
  }
  png.resize(size);
  return png;
}

}  // namespace

Message scalar_value(double number) { return Message().single(/*simple_value*/ 2, static_cast<float>(number)); }

Message tensor_value(const Tensor& tensor) {
  // NumPy, and so TensorBoard's reader, has no bfloat16.
  const Tensor elements = tensor.dtype() == bfloat16 ? dense_copy(tensor, float32) : dense(tensor);
  const std::string_view content(view_of(elements).as<const char>(), elements.numel() * item_size(elements.dtype()));
  Message head = tensor_head(data_types[static_cast<int>(elements.dtype())], elements.shape());
  return value_for_plugin("topcell", head.text(/*tensor_content*/ 4, content));
}

Message text_value(std::string_view text) {
  constexpr std::string_view code_indent = "    ";
  std::string block(code_indent);
  for (const char c : text) block.append(1, c).append(c == '\n' || c == '\r' ? code_indent : "");
  return value_for_plugin("text", tensor_head(string_data_type, {}).text(/*string_val*/ 8, block));
}

Message image_value(const Tensor& images) {
  const int64_t count = images.size(0), channels = images.size(1), height = images.size(2), width = images.size(3);
  const int64_t across = std::min(count, images_in_a_row), down = (count + across - 1) / across;
  const float scale = is_floating(images.dtype()) || images.dtype() == boolean ? 255 : 1;
  const Tensor levels = dense_copy(images, float32);
  const auto* level = levels.data<float>();
  std::vector<uint8_t> pixels(down * height * across * width * channels);
  for (int64_t plane = 0; plane < count * channels; ++plane) {
    const int64_t image = plane / channels, top = image / across * height, left = image % across * width;
    for (int64_t y = top; y < top + height; ++y) {
      for (int64_t x = left; x < left + width; ++x) {
        pixels[(y * across * width + x) * channels + plane % channels] =
            std::lround(std::fmin(std::fmax(*level++ * scale, 0.0F), 255.0F));
      }
    }
  }
  Message image;
  image.integer(/*height*/ 1, down * height).integer(/*width*/ 2, across * width).integer(/*colorspace*/ 3, channels);
  image.text(/*encoded_image_string*/ 4, png_of(pixels, down * height, across * width, channels));
  return Message().message(/*image*/ 4, image);
}

Message histogram_value(std::span<const double> numbers) {
  Message histogram;
  if (!numbers.empty()) {
    const auto [low, high] = std::ranges::minmax(numbers);
    const int buckets = low < high ? histogram_buckets : 1;
    std::vector<double> limits(buckets), counts(buckets);
    for (int i = 0; i < buckets; ++i) limits[i] = std::lerp(low, high, (i + 1.0) / buckets);
    for (const double number : numbers) {
      ++counts[std::upper_bound(limits.begin(), limits.end() - 1, number) - limits.begin()];
    }
    histogram.real(/*min*/ 1, low).real(/*max*/ 2, high).real(/*num*/ 3, static_cast<double>(numbers.size()));
    histogram.real(/*sum*/ 4, std::accumulate(numbers.begin(), numbers.end(), 0.0));
    histogram.real(/*sum_squares*/ 5, std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0));
    histogram.reals(/*bucket_limit*/ 6, limits).reals(/*bucket*/ 7, counts);
  }
  return Message().message(/*histo*/ 5, histogram);
}

}  // namespace topcell::tensorboard
