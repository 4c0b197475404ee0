#include <topcell/nn/convolution.h>

#include <array>

#include "nn/fresh.h"
#include "nn/limits.h"

namespace topcell::nn {
namespace {

template <int Axes>
constexpr const char* conv_name = std::array{"Conv1d", "Conv2d", "Conv3d"}[Axes - 1];
template <int Axes>
constexpr const char* conv_transpose_name =
    std::array{"ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"}[Axes - 1];

int64_t fan_in(const Tensor& weight) { return weight.numel() / weight.size(0); }

/// [first, second / groups, kernel...]
template <class Options>
Tensor fresh_weight(const char* layer, int64_t first, int64_t second, const Ints& kernel_size, size_t axes,
                    const Options& options) {
  const op::Call call(layer, Location{});
  require_at_least(1, options.groups, "groups");
  Ints shape{first, second / options.groups};
  for (const int64_t channels : {first, second}) {
    require_at_least(1, channels, "the number of channels");
    if (channels % options.groups != 0) op::fail("{} groups must divide {} channels", options.groups, channels);
  }
  if (kernel_size.size() != 1 && kernel_size.size() != axes) {
    op::fail("kernel_size must be one number, or one for each axis, but is {}", kernel_size);
  }
  for (size_t axis = 0; axis < axes; ++axis) {
    shape.push_back(kernel_size[axis % kernel_size.size()]);
    require_at_least(1, shape[2 + axis], "kernel_size");
  }
  const Fresh fresh(layer, options);
  return fresh.uniform(shape, fan_in(fresh.unset(shape)));
}

template <class Options>
Tensor fresh_bias(const char* layer, int64_t channels, const Tensor& weight, const Options& options) {
  return options.bias ? Fresh(layer, options).uniform(channels, fan_in(weight)) : Tensor();
}

}  // namespace

template <int Axes>
Conv<Axes>::Conv(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, const ConvOptions& options)
    : weight(add_parameter("weight",
                           fresh_weight(conv_name<Axes>, out_channels, in_channels, kernel_size, Axes, options))),
      bias(add_parameter("bias", fresh_bias(conv_name<Axes>, out_channels, weight, options))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.same_padding} {}

template <int Axes>
Tensor Conv<Axes>::operator()(Input input) const {
  return std::array{conv1d, conv2d, conv3d}[Axes - 1](input, weight, bias, options_);
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;

template <int Axes>
ConvTranspose<Axes>::ConvTranspose(int64_t in_channels, int64_t out_channels, const Ints& kernel_size,
                                   const ConvTransposeOptions& options)
    : weight(add_parameter(
          "weight", fresh_weight(conv_transpose_name<Axes>, in_channels, out_channels, kernel_size, Axes, options))),
      bias(add_parameter("bias", fresh_bias(conv_transpose_name<Axes>, out_channels, weight, options))),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

template <int Axes>
Tensor ConvTranspose<Axes>::operator()(Input input) const {
  return std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[Axes - 1](input, weight, bias, options_);
}

template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace topcell::nn
