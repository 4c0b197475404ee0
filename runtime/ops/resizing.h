#pragma once

#include <topcell/ops/resizing.h>

namespace topcell::op {

inline constexpr std::string_view interpolation_names[] = {"nearest",   "bilinear", "nearest-exact", "linear",
                                                           "trilinear", "bicubic",  "area"};

/// `pad` with a constant, of the one dimension `dim`, which counts from the front.
Tensor pad_along(const Tensor& input, int dim, Integer before, Integer after, Scalar value = 0);
/// The weights of the two neighbours of a point that lies a `fraction` of the way between them, or if `cubic` of four.
Tensors blending_weights(const Tensor& fraction, bool cubic);

}  // namespace topcell::op
