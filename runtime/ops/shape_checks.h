#pragma once

// A composed op reads no size and no element, so it checks an operand with a node, which gives a view of that operand.

#include <topcell/tensor.h>

namespace topcell::op {

/// What a message calls the operand.
enum class Checked {
  input,
  target,
  weight,
  pos_weight,
  bias,
  running_mean,
  running_var,
  mask,
  source,
  variance,
  repeats,
  lengths
};

/// `operand`, which must have that shape.
Tensor with_shape(const Tensor& operand, const Sizes& shape, Checked what);
/// `operand`, whose shape must end with those sizes.
Tensor ending_with(const Tensor& operand, const Sizes& sizes, Checked what);
/// `operand`, which must broadcast to that shape.
Tensor broadcasting_to(const Tensor& operand, const Sizes& shape, Checked what);
/// `operand`, which has the dtype of `input` and a number for each entry along its `dim`, shaped to broadcast to it.
Tensor along_dim(const Tensor& operand, const Tensor& input, int dim, Checked what);

/// The rule that a message gives. Files hold these as numbers, so the list grows at its end.
enum class Demand {
  probabilities,
  nonnegative_variance,
  nonnegative_repeats,
  nonnegative_bins,
  nonnegative_output_size,
  quantile_range,
  some_elements,
  several_values,
  enough_sources,
  empty_index,
  three_components,
  matching_channels,
  some_result,
  divisible_channels,
  divisible_plane,
  matching_grid,
  input_lengths,
  target_lengths,
  class_labels
};

/// `operand`, if every element of the boolean `holds` is true.
Tensor provided(const Tensor& operand, const Tensor& holds, Demand demand);

}  // namespace topcell::op
