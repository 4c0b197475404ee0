#pragma once

/// \file
/// Layers without tensors. Each calls the op of its name. `Sequential` also takes plain functions, such as `tc::relu`.

#include <topcell/nn/module.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/convolution.h>
#include <topcell/ops/math.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/resizing.h>
#include <topcell/ops/views.h>
#include <topcell/random.h>

namespace topcell::nn {

/// For `Dropout`.
struct DropoutOptions {
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// `dropout` in training mode, and nothing otherwise.
class Dropout : public Module {
 public:
  /// `p` is the chance that an element is dropped.
  explicit Dropout(double p = 0.5, DropoutOptions options = {});
  /// Gives the shape that it gets.
  Tensor operator()(Input input) const;

 private:
  double p_;
  DropoutOptions options_;
};

/// An op on windows of one size, with its arguments.
template <class Options, Tensor (*Op)(Input, const Ints&, const Options&)>
class Windowed : public Module {
 public:
  /// Keeps the op's arguments.
  explicit Windowed(Ints kernel_size, Options options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  /// For one size in braces, which could otherwise mean a copy of such a layer.
  template <detail::WholeNumber T>
  explicit Windowed(const T (&size)[1], Options options = {}) : Windowed(Ints(size), std::move(options)) {}
  /// Calls the op.
  Tensor operator()(Input input) const { return Op(input, kernel_size_, options_); }

 private:
  Ints kernel_size_;
  Options options_;
};

/// Each window's maximum, over one axis.
class MaxPool1d : public Windowed<MaxPoolOptions, max_pool1d> {
  using Windowed::Windowed;
};

/// Each window's maximum, over two axes.
class MaxPool2d : public Windowed<MaxPoolOptions, max_pool2d> {
  using Windowed::Windowed;
};

/// Each window's maximum, over three axes.
class MaxPool3d : public Windowed<MaxPoolOptions, max_pool3d> {
  using Windowed::Windowed;
};

/// Each window's mean, over one axis.
class AvgPool1d : public Windowed<AvgPoolOptions, avg_pool1d> {
  using Windowed::Windowed;
};

/// Each window's mean, over two axes.
class AvgPool2d : public Windowed<AvgPoolOptions, avg_pool2d> {
  using Windowed::Windowed;
};

/// Each window's mean, over three axes.
class AvgPool3d : public Windowed<AvgPoolOptions, avg_pool3d> {
  using Windowed::Windowed;
};

/// Each window as a column.
class Unfold : public Windowed<UnfoldOptions, unfold> {
  using Windowed::Windowed;
};

/// A pool whose result has given sizes.
template <Tensor (*Op)(Input, const Sizes&)>
class AdaptivePool : public Module {
 public:
  /// Keeps the op's argument.
  explicit AdaptivePool(Ints output_size) : output_size_(std::move(output_size)) {}
  /// For one size in braces, which could otherwise mean a copy of such a layer.
  template <detail::WholeNumber T>
  explicit AdaptivePool(const T (&size)[1]) : AdaptivePool(Ints(size)) {}
  /// Calls the op.
  Tensor operator()(Input input) const { return Op(input, output_size_); }

 private:
  Ints output_size_;
};

/// Means that have a given length.
class AdaptiveAvgPool1d : public AdaptivePool<adaptive_avg_pool1d> {
  using AdaptivePool::AdaptivePool;
};

/// Means that have a given height and width.
class AdaptiveAvgPool2d : public AdaptivePool<adaptive_avg_pool2d> {
  using AdaptivePool::AdaptivePool;
};

/// Means that have a given depth, height and width.
class AdaptiveAvgPool3d : public AdaptivePool<adaptive_avg_pool3d> {
  using AdaptivePool::AdaptivePool;
};

/// Maxima that have a given height and width.
class AdaptiveMaxPool2d : public AdaptivePool<adaptive_max_pool2d> {
  using AdaptivePool::AdaptivePool;
};

/// Resamples the spatial dimensions.
class Upsample : public Module {
 public:
  /// Keeps the op's options.
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  /// Calls `interpolate`.
  Tensor operator()(Input input) const { return interpolate(input, options_); }

 private:
  InterpolateOptions options_;
};

/// Trades channels for height and width.
class PixelShuffle : public Module {
 public:
  /// Keeps the op's argument.
  explicit PixelShuffle(int64_t upscale_factor) : factor_(upscale_factor) {}
  /// Calls `pixel_shuffle`.
  Tensor operator()(Input input) const { return pixel_shuffle(input, factor_); }

 private:
  int64_t factor_;
};

/// Trades height and width for channels.
class PixelUnshuffle : public Module {
 public:
  /// Keeps the op's argument.
  explicit PixelUnshuffle(int64_t downscale_factor) : factor_(downscale_factor) {}
  /// Calls `pixel_unshuffle`.
  Tensor operator()(Input input) const { return pixel_unshuffle(input, factor_); }

 private:
  int64_t factor_;
};

/// Cuts one dimension into several.
class Unflatten : public Module {
 public:
  /// Keeps the op's arguments.
  Unflatten(int64_t dim, Ints sizes) : dim_(dim), sizes_(std::move(sizes)) {}
  /// Calls `unflatten`.
  Tensor operator()(Input input) const { return unflatten(input, dim_, sizes_); }

 private:
  int64_t dim_;
  Ints sizes_;
};

/// Unlike the op, it leaves the batch dimension alone by default.
class Flatten : public Module {
 public:
  /// Keeps the op's arguments.
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  /// Calls `flatten`.
  Tensor operator()(Input input) const { return flatten(input, start_dim_, end_dim_); }

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// The Gaussian error linear unit.
class GELU : public Module {
 public:
  /// Keeps the op's options.
  explicit GELU(GeluOptions options = {}) : options_(options) {}
  /// Calls `gelu`.
  Tensor operator()(Input input) const { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

/// The rectified linear unit.
struct ReLU : Module {
  /// Calls `relu`.
  Tensor operator()(Input input) const { return relu(input); }
};

/// The sigmoid linear unit.
struct SiLU : Module {
  /// Calls `silu`.
  Tensor operator()(Input input) const { return silu(input); }
};

/// The logistic function.
struct Sigmoid : Module {
  /// Calls `sigmoid`.
  Tensor operator()(Input input) const { return sigmoid(input); }
};

/// The hyperbolic tangent.
struct Tanh : Module {
  /// Calls `tanh`.
  Tensor operator()(Input input) const { return tanh(input); }
};

}  // namespace topcell::nn
