#pragma once

#include <topcell/op.h>

#include <optional>

namespace topcell::op {

/// The statistics, one for each line, have no gradient.
struct ChannelNormed {
  Tensor output;
  Tensor mean;
  Tensor variance;
};

/// Normalises x[batch, channels, ...]. A line is a channel of the whole batch if there are no `groups`, and
/// otherwise one of so many groups of channels in one image. The weight and the bias are undefined or [1,
/// channels, 1...].
ChannelNormed normalize_channels(const Tensor& x, const std::optional<Sizes>& groups, double eps, const Tensor& weight,
                                 const Tensor& bias);

/// [batch, channels, ...] -> [batch, groups, the rest]
Tensor group_channels(const Tensor& x, const Tensor& groups);

}  // namespace topcell::op
