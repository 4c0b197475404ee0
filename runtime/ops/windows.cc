#include "runtime/ops/windows.h"

#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

namespace topcell::op {

Pair per_axis(const Ints& numbers, int axes, int neutral, const char* option) {
  require(numbers.size() == 1 || std::ssize(numbers) == axes, "{} needs one number, or one for each axis, not {}",
          option, numbers);
  for (const int64_t number : numbers) {
    require(number >= 0 && number <= INT32_MAX, "{} must be between 0 and {}, not {}", option, INT32_MAX, number);
  }
  return {axes == 2 ? static_cast<int>(numbers[0]) : neutral, static_cast<int>(numbers[numbers.size() - 1])};
}

Tensor size_for_axis(const Sizes& output_size, int axes, int axis) {
  const int64_t count = output_size.tensor().numel();
  require(count == 1 || count == axes, "output_size needs one number, or one for each axis");
  return select(flatten(output_size.tensor()), 0, count == 1 ? 0 : axis);
}

void Sliding::validate() const {
  require(std::ranges::min(stride) > 0, "stride must be positive");
  require(std::ranges::min(dilation) > 0, "dilation must be positive");
  require(std::ranges::min(padding) >= 0, "padding must not be negative");
}

void require_image_rank(int64_t rank, int axes) {
  require(ErrorKind::shape, rank == axes + 1 || rank == axes + 2,
          "the input needs {} dimensions, or {} with a batch, but has {}", axes + 1, axes + 2, rank);
}

void require_image(const SizeList& input, int axes) {
  require_image_rank(input.count(), axes);
  for (int axis = -axes; axis < 0; ++axis) {
    require(input[axis] > 0, "a height or a width must be positive, but one is {}", input[axis]);
  }
}

}  // namespace topcell::op
