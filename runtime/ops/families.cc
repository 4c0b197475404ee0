// Gathers the families of ops into the table.

#include "runtime/dispatch/op_table.h"

namespace topcell {

// Each is defined at the end of the source file of its name.
OpFamily activation_ops();
OpFamily arithmetic_ops();
OpFamily attention_ops();
OpFamily channel_norm_ops();
OpFamily class_loss_ops();
OpFamily closure_ops();
OpFamily complex_ops();
OpFamily convolution_ops();
OpFamily copy_ops();
OpFamily creation_ops();
OpFamily einsum_ops();
OpFamily gather_ops();
OpFamily indexing_ops();
OpFamily logic_ops();
OpFamily loss_ops();
OpFamily moment_ops();
OpFamily normalization_ops();
OpFamily order_ops();
OpFamily patch_ops();
OpFamily piece_ops();
OpFamily piecewise_ops();
OpFamily pooling_ops();
OpFamily power_ops();
OpFamily product_ops();
OpFamily random_ops();
OpFamily rearrangement_ops();
OpFamily recurrence_ops();
OpFamily reduction_ops();
OpFamily repeat_ops();
OpFamily resizing_ops();
OpFamily scatter_ops();
OpFamily sequence_ops();
OpFamily shape_check_ops();
OpFamily size_ops();
OpFamily slice_ops();
OpFamily softmax_ops();
OpFamily sum_ops();
OpFamily summary_ops();
OpFamily trigonometry_ops();
OpFamily view_ops();

// These are in science/.
OpFamily ctc_ops();
OpFamily determinant_ops();
OpFamily distance_ops();
OpFamily fourier_ops();
OpFamily grid_ops();
OpFamily least_squares_ops();
OpFamily likelihood_ops();
OpFamily lu_ops();
OpFamily matrix_function_ops();
OpFamily orthogonal_ops();
OpFamily sampling_ops();
OpFamily scan_ops();
OpFamily special_ops();
OpFamily statistic_ops();
OpFamily tensor_product_ops();
OpFamily triangular_ops();

// It is never destroyed, since a global's destructor may still run a step.
const OpTable& op_table() {
  constexpr OpFamily (*families[])() = {
      activation_ops,
      arithmetic_ops,
      attention_ops,
      channel_norm_ops,
      class_loss_ops,
      closure_ops,
      complex_ops,
      convolution_ops,
      copy_ops,
      creation_ops,
      einsum_ops,
      gather_ops,
      indexing_ops,
      logic_ops,
      loss_ops,
      moment_ops,
      normalization_ops,
      order_ops,
      patch_ops,
      piece_ops,
      piecewise_ops,
      pooling_ops,
      power_ops,
      product_ops,
      random_ops,
      rearrangement_ops,
      recurrence_ops,
      reduction_ops,
      repeat_ops,
      resizing_ops,
      scatter_ops,
      sequence_ops,
      shape_check_ops,
      size_ops,
      slice_ops,
      softmax_ops,
      sum_ops,
      summary_ops,
      trigonometry_ops,
      view_ops,
#ifdef TOPCELL_SCIENCE
      ctc_ops,
      determinant_ops,
      distance_ops,
      fourier_ops,
      grid_ops,
      least_squares_ops,
      likelihood_ops,
      lu_ops,
      matrix_function_ops,
      orthogonal_ops,
      sampling_ops,
      scan_ops,
      special_ops,
      statistic_ops,
      tensor_product_ops,
      triangular_ops,
#endif
  };
  static const OpTable& table = *new OpTable(families);
  return table;
}

}  // namespace topcell
