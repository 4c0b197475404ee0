#pragma once

// A kernel size, like each list among the options, is one number for all axes or one each.

#include <topcell/nn/module.h>
#include <topcell/ops/convolution.h>
#include <topcell/random.h>

namespace topcell::nn {

/// As for the op, with the layer's own.
struct ConvOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  int64_t groups = 1;
  bool same_padding = false;
  bool bias = true;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// `conv1d` or `conv2d` with its own weight and bias.
template <int Axes>
class Conv : public Module {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, const ConvOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;
  const Tensor& bias;

 private:
  topcell::ConvOptions options_;
};

extern template class Conv<1>;
extern template class Conv<2>;

class Conv1d : public Conv<1> {
  using Conv::Conv;
};

class Conv2d : public Conv<2> {
  using Conv::Conv;
};

/// As for the op, with the layer's own.
struct ConvTransposeOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Ints dilation = 1;
  DType dtype = float32;
  std::optional<Generator> generator = {};
};

/// `conv_transpose2d` with its own weight and bias.
class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, const Ints& kernel_size,
                  const ConvTransposeOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;
  const Tensor& bias;

 private:
  topcell::ConvTransposeOptions options_;
};

}  // namespace topcell::nn
