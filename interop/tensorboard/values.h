#pragma once

// Each kind of summary as a `Summary.Value` of TensorBoard's summary.proto, without its tag.

#include <topcell/tensor.h>

#include "interop/tensorboard/message.h"

namespace topcell::tensorboard {

Message scalar_value(double number);
Message tensor_value(const Tensor& tensor);
/// Shown as it is, never as Markdown.
Message text_value(std::string_view text);
/// Of [n, 1 or 3, height, width], which is not empty.
Message image_value(const Tensor& images);
/// Of finite numbers.
Message histogram_value(std::span<const double> numbers);

}  // namespace topcell::tensorboard
