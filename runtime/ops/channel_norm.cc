// The primitives behind batch, group and instance norms.

#include "runtime/ops/channel_norm.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/views.h>

#include "kernels/families/normalization.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/moments.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct GroupChannels {
  static constexpr const char* name = "group_channels";
  static constexpr std::array keeps{nothing};

  TensorType infer(Shaped x, Values groups) const {
    require(x.rank() >= 2, "the input needs a batch and channels");
    require(groups.count() == 1 && groups[0] > 0, "num_groups must be one positive number");
    require(same(remainder_of(x[1], groups[0]), 0), "{} channels do not divide into {} groups", x[1], groups[0]);
    return {x.dtype, {x[0], groups[0], floor_div(x[1], groups[0]) * x.part(2, x.rank()).product()}};
  }
  Tensor produce(const TensorType& type, const Tensor& x, const Tensor& /*groups*/) const {
    Layout layout;
    for (int dim = 0; dim < 3; ++dim) {
      layout.push_back(type.shape[dim].raw(), type.shape.list().part(dim + 1, 3).product().raw());
    }
    return view(dense(x), layout);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*groups*/) const {
    g.give(x, reshape(dy, shape_of(x)));
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, true); }
};

DimSet all_but_channels_of(int rank) { return {DimSet::all(rank).bits & ~2U}; }

struct ChannelLines {
  bool has_groups = false;
  bool has_weight = false;
  bool has_bias = false;

  void attributes(Fields& f) { f("has_groups", has_groups)("has_weight", has_weight)("has_bias", has_bias); }
  static TensorType factor_type(const Shaped& x) {
    require_floating(x.dtype);
    require(x.rank() >= 2, "the input needs a batch and channels");
    return {x.dtype, reduced_shape(x, all_but_channels_of(x.rank()), true)};
  }
  static void require_types(const ShapedList& given, int count, const TensorType& type) {
    require(std::ssize(given) == count, "takes {} of a weight and a bias", count);
    for (size_t i = 0; i < given.size(); ++i) require_type(given[i], type);
  }
  static void require_type(const Shaped& given, const TensorType& type) {
    require_same(type.dtype, given.dtype, "the operands");
    require_same(type.shape, given, "the shapes of the operands");
  }
  TensorType statistic_type(const Shaped& x, const Values& groups) const {
    if (!has_groups) return {x.dtype, {x[1]}};
    return {x.dtype, GroupChannels().infer(x, groups).shape.list().part(0, 2)};
  }
  kernels::ChannelNorm for_kernel(const Tensor& x, const void* weight, const Tensor& mean,
                                  const Tensor& inverse) const {
    return {x.dtype(),
            x.size(0),
            x.size(1),
            shaped(x).part(2, x.rank()).product().raw(),
            has_groups ? mean.size(1) : 0,
            x.body().data,
            weight,
            mean.body().data,
            inverse.body().data};
  }
};

/// Gives the gradient of `x`, then those of the weight and the bias that there are.
struct ChannelNormGradient : ChannelLines {
  static constexpr const char* name = "channel_norm_gradient";
  static constexpr std::array keeps{nothing};
  static constexpr bool may_overwrite = true;

  int result_count() const { return 1 + int{has_weight} + int{has_bias}; }
  void infer(std::span<TensorType> types, Shaped dy, Shaped x, Values groups, Shaped mean, Shaped inverse,
             ShapedList weight) const {
    std::ranges::fill(types, factor_type(x));
    types[0] = {x.dtype, x};
    require_types(weight, int{has_weight}, factor_type(x));
    require_type(dy, types[0]);
    for (const Shaped& statistic : {mean, inverse}) require_type(statistic, statistic_type(x, groups));
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    kernels::channel_norm_gradient(for_kernel(in[1], has_weight ? in[5].body().data : nullptr, in[3], in[4]),
                                   out[0].body().data, has_weight ? out[1].body().data : nullptr,
                                   has_bias ? out.back().body().data : nullptr, in[0].body().data);
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// Gives the result, and each line's mean, inverse deviation and variance.
struct ChannelNorm : ChannelLines {
  static constexpr const char* name = "channel_norm";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(2) | input(3) | later_results};

  int result_count() const { return 4; }
  void infer(std::span<TensorType> types, Shaped x, Values groups, Shaped eps, ShapedList factors) const {
    require_types(factors, int{has_weight} + int{has_bias}, factor_type(x));
    require(eps.rank() == 0, "eps must be one number");
    std::ranges::fill(types, statistic_type(x, groups));
    types[0] = {x.dtype, x};
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    kernels::channel_norm(for_kernel(in[0], has_weight ? in[3].body().data : nullptr, out[1], out[2]),
                          out[0].body().data, out[3].body().data, has_bias ? in[in.size() - 1].body().data : nullptr,
                          in[2].item<double>());
  }

  Tensors composed_gradients(GradBuilder& g, const Tensor& dy, const Tensor& x) const {
    const auto as_lines = [&](const Tensor& images) {
      return has_groups ? group_channels(images, g.input(1)) : images;
    };
    const auto as_images = [&](const Tensor& lines) { return has_groups ? reshape(lines, shape_of(x)) : lines; };
    const DimSet line = has_groups ? DimSet{0b100} : all_but_channels_of(x.rank());
    const Standardized standard = standardize(as_lines(x), line, true, g.input(2));
    const Tensor d_normal = as_lines(has_weight ? dy * g.input(3) : dy);
    Tensors gradients = as_images(standardize_gradient(d_normal, standard.normal, standard.deviation, line, true));
    if (has_weight) gradients.push_back(dy * as_images(standard.normal));
    if (has_bias) gradients.push_back(dy);
    return gradients;
  }
  Tensors fused_gradients(GradBuilder& g, const Tensor& dy, const Tensor& x) const {
    Tensors operands{dy, x, g.input(1), g.result(1), g.result(2)};
    if (has_weight) operands.push_back(g.input(3));
    return call(ChannelNormGradient{*this}, operands);
  }
  void gradient(GradBuilder& g) const {
    const Value x = g.input(0);
    const Tensors gradients = g.is_recorded() ? composed_gradients(g, g.seed(0), x) : fused_gradients(g, g.seed(0), x);
    g.give(x, gradients[0]);
    for (int i = 3; i < g.input_count(); ++i) g.give(g.input(i), gradients[i - 2]);
  }
  // The elements become further samples of a group norm, and further channels of a batch norm.
  Batched batch(const Batch& b) const {
    if (b.is_mapped(2)) return {};
    const Tensor x = b.stacked(0);
    const int dim = has_groups ? 0 : 1;
    const Tensor size = size_of(x, dim + 1);
    const Tensors plain = call(ChannelNorm{{has_groups}}, merged_into(x, dim), b[1], b[2]);
    Tensors stacks = scaled_and_shifted(b, parted(b, plain[0], dim, size), 3, has_weight, has_bias);
    for (int k = 1; k < result_count(); ++k) stacks.push_back(parted(b, plain[k], 0, size));
    return stacks;
  }
};

}  // namespace

Tensor group_channels(const Tensor& x, const Tensor& groups) { return call(GroupChannels{}, x, groups); }

ChannelNormed normalize_channels(const Tensor& x, const std::optional<Sizes>& groups, double eps, const Tensor& weight,
                                 const Tensor& bias) {
  Tensors operands{x, groups.value_or(Sizes()).tensor(), scalar(eps, {float64})};
  if (weight.defined()) operands.push_back(weight);
  if (bias.defined()) operands.push_back(bias);
  const Tensors results = call(ChannelNorm{{groups.has_value(), weight.defined(), bias.defined()}}, operands);
  return {results[0], results[1], results[3]};
}

}  // namespace op

OpFamily channel_norm_ops() { return {{}, primitives<op::ChannelNorm, op::ChannelNormGradient, op::GroupChannels>()}; }

}  // namespace topcell
