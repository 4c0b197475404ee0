#pragma once

/// \file
/// Padding and resampling.

#include <topcell/tensor.h>

namespace topcell {

/// What lies beyond an edge: a value, the mirror image, the edge itself, or the other end.
enum class PadMode : uint8_t { constant, reflect, replicate, circular };

/// For `pad`.
struct PadOptions {
  /// What fills the new positions.
  PadMode mode = PadMode::constant;
  /// For `constant` alone.
  Scalar value = 0;
};

/// `pad` lists the amounts before and after the last dimension, then the one before it, and so on. Negative ones crop.
Tensor pad(Input input, const Sizes& pad, const PadOptions& options = {});

/// `linear` takes one spatial dimension, `bilinear` and `bicubic` two, `trilinear` three, and the others one to three.
/// `nearest_exact` measures from the centres of pixels, and `area` is adaptive average pooling.
enum class Interpolation : uint8_t { nearest, bilinear, nearest_exact, linear, trilinear, bicubic, area };

/// One factor for all spatial dimensions, or braces with one for each.
struct ScaleFactors {
  ScaleFactors() = default;
  /// For all.
  ScaleFactors(double factor) : factors(1, factor) {}
  /// For each.
  ScaleFactors(std::initializer_list<double> factors) : factors(factors) {}

  detail::PoolVector<double> factors;  ///< \private
};

/// For `interpolate`.
struct InterpolateOptions {
  /// One size for all spatial dimensions, or one for each. Give either this or `scale_factor`.
  Sizes size = {};
  /// The result's size is the input's times this, rounded down.
  ScaleFactors scale_factor = {};
  /// How a value is found between the input's.
  Interpolation mode = Interpolation::nearest;
  /// For linear and cubic modes: the centres of the corner pixels stay in place, and not their outer corners.
  bool align_corners = false;
};

/// Resamples the spatial dimensions of [batch, channels, ...].
Tensor interpolate(Input input, const InterpolateOptions& options);

}  // namespace topcell
