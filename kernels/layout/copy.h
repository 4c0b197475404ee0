#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// out = in, broadcast and converted. Both may be strided; they do not overlap.
/// A float out of an integer's range saturates in int64 and wraps from there; NaN gives 0.
void copy(View out, View in);

}  // namespace topcell::kernels
