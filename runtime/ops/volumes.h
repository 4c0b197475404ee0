#pragma once

// The bodies of the convolutions and pools over three axes, which are composed of those over two.

#include <topcell/ops/convolution.h>
#include <topcell/ops/pooling.h>

namespace topcell::op {

Tensor convolve_volumes(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options);
Tensor convolve_volumes_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                   const ConvTransposeOptions& options);

Tensor max_pool_volumes(const Tensor& input, const Ints& kernel_size, const MaxPoolOptions& options);
Tensor average_pool_volumes(const Tensor& input, const Ints& kernel_size, const AvgPoolOptions& options);
Tensor adaptive_pool_volumes(const Tensor& input, const Sizes& output_size);

}  // namespace topcell::op
