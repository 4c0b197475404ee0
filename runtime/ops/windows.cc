#include "runtime/ops/windows.h"

namespace topcell::op {

Pair per_axis(const Ints& numbers, int axes, int neutral, const char* option) {
  require(numbers.size() == 1 || std::ssize(numbers) == axes, "{} needs one number, or one for each axis, not {}",
          option, numbers);
  for (const int64_t number : numbers) {
    require(number >= 0 && number <= INT32_MAX, "{} must be between 0 and {}, not {}", option, INT32_MAX, number);
  }
  return {axes == 2 ? static_cast<int>(numbers[0]) : neutral, static_cast<int>(numbers[numbers.size() - 1])};
}

void Sliding::validate() const {
  require(std::ranges::min(stride) > 0, "stride must be positive");
  require(std::ranges::min(dilation) > 0, "dilation must be positive");
  require(std::ranges::min(padding) >= 0, "padding must not be negative");
}

void require_image(const SizeList& input, int axes) {
  require(input.count() == axes + 1 || input.count() == axes + 2,
          "the input needs {} dimensions, or {} with a batch, but has {}", axes + 1, axes + 2, input.count());
  for (int axis = -axes; axis < 0; ++axis) {
    require(input[axis] > 0, "a height or a width must be positive, but one is {}", input[axis]);
  }
}

}  // namespace topcell::op
