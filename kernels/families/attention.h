#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// The operands of out = softmax(scale * query key^T) value, all of one dtype, float32 or float64.
/// Every view, a gradient too, has the same rank and the same leading sizes. Any stride will do, 0 too in an input,
/// but a view that is written must be contiguous in its last dimension.
struct Attention {
  /// [..., queries, width]
  View query;
  /// [..., keys, width]
  View key;
  /// [..., keys, value_width]
  View value;
  /// [..., queries, value_width]. `attend` writes it; its gradient ignores it, so it need not be kept.
  View out;
  /// Contiguous [..., queries]: the log of each softmax's denominator. `attend` writes it; its gradient reads it.
  void* log_sum_exp;
  double scale;
  /// Whether query i sees only the keys 0 to i.
  bool causal;
};

/// A query that has no keys, or only scores of -inf, gives zeros and a `log_sum_exp` of -inf.
void attend(const Attention& attention);

/// Overwrites the three gradients. Each is shaped like its operand, and `d_out` like `out`.
void attend_gradient(const Attention& attention, View d_query, View d_key, View d_value, View d_out);

}  // namespace topcell::kernels
