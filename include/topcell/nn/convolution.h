#pragma once

/// \file
/// Convolution layers.
/// A kernel size, like each list among the options, is one number for all axes or one each.

#include <topcell/nn/module.h>
#include <topcell/ops/convolution.h>
#include <topcell/random.h>

namespace topcell::nn {

/// For `Conv1d`, `Conv2d` and `Conv3d`.
struct ConvOptions {
  Ints stride = 1;                          ///< The step between windows.
  Ints padding = 0;                         ///< Zeros on both sides.
  Ints dilation = 1;                        ///< The step between a kernel's elements.
  int64_t groups = 1;                       ///< The groups of channels that are convolved apart.
  bool same_padding = false;                ///< In place of `padding`: keeps the input's size.
  bool bias = true;                         ///< Whether there are biases.
  DType dtype = default_dtype();            ///< Of the parameters.
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// `conv1d`, `conv2d` or `conv3d` with its own weight and bias.
template <int Axes>
class Conv : public Module {
 public:
  /// Draws its parameters as PyTorch does.
  Conv(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, const ConvOptions& options = {});
  /// Takes [batch, channels, ...] or [channels, ...].
  Tensor operator()(Input input) const;

  const Tensor& weight;  ///< [out, in / groups, kernel sizes...]
  const Tensor& bias;    ///< [out]

 private:
  topcell::ConvOptions options_;
};

extern template class Conv<1>;
extern template class Conv<2>;
extern template class Conv<3>;

/// Over [batch, channels, length].
class Conv1d : public Conv<1> {
  using Conv::Conv;
};

/// Over [batch, channels, height, width].
class Conv2d : public Conv<2> {
  using Conv::Conv;
};

/// Over [batch, channels, depth, height, width].
class Conv3d : public Conv<3> {
  using Conv::Conv;
};

/// For the transposed convolutions.
struct ConvTransposeOptions {
  Ints stride = 1;                          ///< The step between windows of the result.
  Ints padding = 0;                         ///< How much is cut from both sides of the result.
  Ints output_padding = 0;                  ///< How much is added to its far side.
  int64_t groups = 1;                       ///< The groups of channels that are convolved apart.
  bool bias = true;                         ///< Whether there are biases.
  Ints dilation = 1;                        ///< The step between a kernel's elements.
  DType dtype = default_dtype();            ///< Of the parameters.
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// A transposed convolution with its own weight and bias.
template <int Axes>
class ConvTranspose : public Module {
 public:
  /// Draws its parameters as PyTorch does.
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Ints& kernel_size,
                const ConvTransposeOptions& options = {});
  /// Takes [batch, channels, ...] or [channels, ...].
  Tensor operator()(Input input) const;

  const Tensor& weight;  ///< [in, out / groups, kernel sizes...]
  const Tensor& bias;    ///< [out]

 private:
  topcell::ConvTransposeOptions options_;
};

extern template class ConvTranspose<1>;
extern template class ConvTranspose<2>;
extern template class ConvTranspose<3>;

/// Over [batch, channels, length].
class ConvTranspose1d : public ConvTranspose<1> {
  using ConvTranspose::ConvTranspose;
};

/// Over [batch, channels, height, width].
class ConvTranspose2d : public ConvTranspose<2> {
  using ConvTranspose::ConvTranspose;
};

/// Over [batch, channels, depth, height, width].
class ConvTranspose3d : public ConvTranspose<3> {
  using ConvTranspose::ConvTranspose;
};

}  // namespace topcell::nn
