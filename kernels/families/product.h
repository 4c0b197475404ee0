#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

struct ProductOptions {
  /// n contiguous elements that are added to each row of the finished product.
  const void* bias = nullptr;
  /// Whether the finished product is added to what `out` holds.
  bool accumulate = false;
};

/// Contiguous out[..., m, n] = a[..., m, k] b[..., k, n], all of one dtype. The inputs are strided, and their leading
/// dimensions broadcast to those of `out`. The order of each sum depends on m, n and k alone.
/// The dtype is a floating one, or an integer one, which wraps. Halves are summed as floats, and rounded once.
/// `out` overlaps neither input, nor the bias.
void product(View out, View a, View b, ProductOptions options = {});
/// The same for floats, where a term with a factor of 0 adds nothing, and no partial sum overflows.
void careful_product(View out, View a, View b);

}  // namespace topcell::kernels
