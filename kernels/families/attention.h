#pragma once

#include "kernels/families/random.h"
#include "kernels/layout/view.h"

namespace topcell::kernels {

/// The operands of out = dropout(softmax(scale * query key^T + mask)) value, all of one dtype, float32 or float64.
/// Every view but the mask, a gradient too, has the same rank and the same leading sizes. As an exception the last
/// leading size of the key or the value may divide the query's: neighbouring heads then share a matrix.
/// Any stride will do, 0 too in an input, but a view that is written must be contiguous in its last dimension.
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
  /// Has no data if there is none. Otherwise it has two dimensions or more, and broadcasts to [..., queries, keys].
  /// A `boolean` one is true where a query sees a key.
  View mask = {};
  /// The weights that are dropped are those that `dropout` would drop of a contiguous [..., queries, keys].
  double dropout_p = 0;
  Key dropout_key = {};
};

/// A query that has no keys, or only scores of -inf, gives zeros and a `log_sum_exp` of -inf.
void attend(const Attention& attention);

/// Overwrites the three gradients. Each has a matrix like its operand's for each head of the query, and
/// `d_out` is shaped like `out`.
void attend_gradient(const Attention& attention, View d_query, View d_key, View d_value, View d_out);

/// Overwrites the gradient of a floating mask, which is contiguous and has the mask's shape.
void attend_mask_gradient(const Attention& attention, View d_mask, View d_out);

}  // namespace topcell::kernels
