#include <topcell/creation.h>
#include <topcell/nn/normalization.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/normalization.h>
#include <topcell/ops/views.h>

#include <array>

#include "nn/fresh.h"
#include "nn/limits.h"

namespace topcell::nn {
namespace {

const char* batch_norm_name(int axes) { return std::array{"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"}[axes - 1]; }
const char* instance_norm_name(int axes) {
  return std::array{"InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"}[axes - 1];
}

template <class Options>
Tensor filled_if(bool wanted, const char* layer, const Options& options, const Ints& shape, double value) {
  return wanted ? Fresh(layer, options).filled(shape, value) : Tensor();
}

}  // namespace

LayerNorm::LayerNorm(const Ints& normalized_shape, const LayerNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.elementwise_affine, "LayerNorm", options, normalized_shape, 1))),
      bias(add_parameter("bias",
                         filled_if(weight.defined() && options.bias, "LayerNorm", options, normalized_shape, 0))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor LayerNorm::operator()(Input input) const { return layer_norm(input, normalized_shape_, weight, bias, {eps_}); }

RMSNorm::RMSNorm(const Ints& normalized_shape, const RMSNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.elementwise_affine, "RMSNorm", options, normalized_shape, 1))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor RMSNorm::operator()(Input input) const { return rms_norm(input, normalized_shape_, weight, {eps_}); }

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "GroupNorm", options, num_channels, 1))),
      bias(add_parameter("bias", filled_if(options.affine, "GroupNorm", options, num_channels, 0))),
      num_groups_(num_groups),
      eps_(options.eps) {
  const op::Call call("GroupNorm", Location{}, num_groups, num_channels);
  require_at_least(1, num_groups, "num_groups");
  if (num_channels % num_groups != 0) op::fail("the groups must divide the channels");
}

Tensor GroupNorm::operator()(Input input) const { return group_norm(input, num_groups_, weight, bias, {eps_}); }

BatchNorm::BatchNorm(int axes, int64_t num_features, const BatchNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, batch_norm_name(axes), options, num_features, 1))),
      bias(add_parameter("bias", filled_if(options.affine, batch_norm_name(axes), options, num_features, 0))),
      running_mean(add_buffer("running_mean",
                              filled_if(options.track_running_stats, batch_norm_name(axes), options, num_features, 0))),
      running_var(add_buffer("running_var", running_mean.defined() ? ones_like(running_mean) : Tensor())),
      num_batches_tracked(add_buffer("num_batches_tracked", running_mean.defined() ? scalar(0) : Tensor())),
      axes_(axes),
      options_(options) {
  const op::Call call(batch_norm_name(axes), Location{});
  require_fraction(options.momentum, "momentum");
}

Tensor BatchNorm::operator()(Input input) const {
  const op::TransparentCall call(batch_norm_name(axes_), input);
  if (input->rank() != axes_ + 2 && (axes_ != 1 || input->rank() != 2)) {
    op::fail("the input must have rank {}", std::array{"2 or 3", "4", "5"}[axes_ - 1]);
  }
  const bool tracks = options_.track_running_stats;
  Tensor output =
      batch_norm(input, running_mean, running_var, weight, bias,
                 {.training = is_training() || !tracks, .momentum = options_.momentum, .eps = options_.eps});
  if (tracks && is_training()) {
    const Pause pause;
    const detail::Internal internal;
    num_batches_tracked.copy_from(num_batches_tracked + 1);
  }
  return output;
}

InstanceNorm::InstanceNorm(int axes, int64_t num_features, const InstanceNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, instance_norm_name(axes), options, num_features, 1))),
      bias(add_parameter("bias", weight.defined() ? zeros_like(weight) : Tensor())),
      running_mean(add_buffer(
          "running_mean", filled_if(options.track_running_stats, instance_norm_name(axes), options, num_features, 0))),
      running_var(add_buffer("running_var", running_mean.defined() ? ones_like(running_mean) : Tensor())),
      axes_(axes),
      options_(options) {
  const op::Call call(instance_norm_name(axes), Location{});
  require_fraction(options.momentum, "momentum");
  // PyTorch's state has this count, which stays 0.
  add_buffer("num_batches_tracked", running_mean.defined() ? scalar(0) : Tensor());
}

Tensor InstanceNorm::operator()(Input input) const {
  const op::TransparentCall call(instance_norm_name(axes_), input);
  const bool has_batch = input->rank() == axes_ + 2;
  if (!has_batch && input->rank() != axes_ + 1) op::fail("the input must have rank {} or {}", axes_ + 1, axes_ + 2);
  const bool use_input_stats = is_training() || !options_.track_running_stats;
  Tensor output = instance_norm(has_batch ? *input : unsqueeze(input, 0), running_mean, running_var, weight, bias,
                                {use_input_stats, options_.momentum, options_.eps});
  return has_batch ? output : flatten(output, 0, 1);
}

}  // namespace topcell::nn
