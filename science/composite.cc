#include <topcell/creation.h>
#include <topcell/distributions/composite.h>
#include <topcell/distributions/continuous.h>
#include <topcell/scopes.h>

#include <ranges>
#include <utility>

#include "science/densities.h"

namespace topcell::distributions {
namespace {

/// True where the last `count` dimensions are true throughout.
Tensor all_of_last(const Tensor& mask, int count) { return sum_of_last(~mask, count) == 0; }

int reinterpreted_dims(const Distribution& base, int64_t count) {
  const op::Call scope("Independent", Location{});
  const int64_t rank = base.batch_shape().numel();
  op::require(count >= 0 && count <= rank, "cannot take {} dimensions from a batch of {}", count, rank);
  return static_cast<int>(count);
}

/// `x` with `count` more dimensions of size 1 at its end.
Tensor with_trailing_ones(Tensor x, int count) {
  for (int i = 0; i < count; ++i) x = unsqueeze(x, -1);
  return x;
}

/// The mean under a mixture's weights of `values`, whose shape is [..., component, event...].
Tensor mixed(const MixtureSameFamily& d, const Tensor& values) {
  const Tensor weights = with_trailing_ones(d.mixture_distribution().probs(), d.event_rank());
  return sum(op::weigh(weights, values), -1 - d.event_rank());
}

/// log(1 + Σ weight · exp(log_ratio)), over the weights that are 0. It is 0, but has the derivatives that the
/// logarithm of such a weight cannot pass on.
Tensor gain_from_absent(const Categorical& mixture, const Tensor& log_ratios) {
  const Tensor weights = mixture.probs();
  // Beyond this the gradient could overflow, and times a weight of 0 spoil those of the other weights.
  const double limit = weights.dtype() == float64 && log_ratios.dtype() == float64 ? 600 : 60;
  const Tensor exponents = where(mixture.logits() == -INFINITY, clamp(log_ratios, {}, limit), -INFINITY);
  return log1p(sum(weights * exp(exponents), -1));
}

Tensor through_all(const std::vector<Transform>& transforms, Tensor x) {
  for (const Transform& transform : transforms) x = transform.forward(x);
  return x;
}

/// An ordinary argument for any transform.
Tensor transform_probe(DType dtype) { return scalar(0.5, {dtype}); }

DType transformed_dtype(const Distribution& base, const std::vector<Transform>& transforms) {
  const Pause pause;
  return through_all(transforms, transform_probe(base.dtype())).dtype();
}

MeanAndVariance transformed_moments(const TransformedDistribution& d) {
  MeanAndVariance moments{d.base_dist().mean(), d.base_dist().variance()};
  bool is_normal = dynamic_cast<const Normal*>(&d.base_dist()) != nullptr;
  for (const Transform& transform : d.transforms()) {
    const auto& [kind, loc, scale] = transform.identity();
    if (kind == Transform::Identity::Kind::affine) {
      moments = {loc + scale * moments.mean, square(scale) * moments.variance};
    } else if (kind == Transform::Identity::Kind::exp && is_normal) {
      moments = log_normal_moments(moments);
      is_normal = false;
    } else {
      op::fail("has no formula for the moments of these transforms; estimate them from draws");
    }
  }
  return moments;
}

}  // namespace

Independent::Independent(detail::AnyDistribution base, int64_t reinterpreted_batch_ndims)
    : Distribution({"Independent", base->dtype(),
                    base->event_rank() + reinterpreted_dims(*base, reinterpreted_batch_ndims), base->has_rsample()}),
      base_(std::move(base)),
      dims_(static_cast<int>(reinterpreted_batch_ndims)) {}

Tensor Independent::batch() const { return leading_sizes(base_->batch_shape(), dims_); }

Tensor Independent::event() const {
  return Sizes{trailing_sizes(base_->batch_shape(), dims_), base_->event_shape()}.tensor();
}

Constraints Independent::constraints() const {
  return {{"the base must be valid", all_of_last(base_->is_valid(), dims_)}};
}

Tensor Independent::draw(const Tensor& shape, const SampleOptions& options) const {
  return draw_from(*base_, Sizes{shape, trailing_sizes(base_->batch_shape(), dims_)}.tensor(), options);
}

Tensor Independent::find_log_prob(const Tensor& value) const {
  const Tensor total = sum_of_last(base_->log_prob(value), dims_);
  // One element outside the support leaves the others no gradient either.
  return where(total == -INFINITY, -INFINITY, total);
}

Tensor Independent::find_mean() const { return base_->mean(); }
Tensor Independent::find_variance() const { return base_->variance(); }
Tensor Independent::find_entropy() const { return sum_of_last(base_->entropy(), dims_); }

MixtureSameFamily::MixtureSameFamily(Categorical mixture, detail::AnyDistribution components)
    : Distribution(
          {"MixtureSameFamily", promote_types(mixture.dtype(), components->dtype()), components->event_rank(), false}),
      mixture_(std::move(mixture)),
      components_(std::move(components)) {
  const op::Call scope(name(), Location{});
  const Pause pause;
  const Tensor shape = components_->batch_shape();
  op::require(shape.numel() > 0, "the components' batch needs a dimension");
  op::ending_with(mixture_.probs(), trailing_sizes(shape, 1), op::Checked::weight);
}

Tensor MixtureSameFamily::batch() const {
  const Tensor of_components = leading_sizes(components_->batch_shape(), 1);
  return op::broadcast_sizes(mixture_.batch_shape(), of_components);
}

Tensor MixtureSameFamily::event() const { return components_->event_shape(); }

Constraints MixtureSameFamily::constraints() const {
  return {{"the mixture must be valid", mixture_.is_valid()},
          {"the components must be valid", all_of_last(components_->is_valid(), 1)}};
}

// It draws from every component, and keeps one.
Tensor MixtureSameFamily::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor picks = with_trailing_ones(draw_from(mixture_, shape, options), 1 + event_rank());
  const Sizes shape_of_all{shape, trailing_sizes(components_->batch_shape(), 1)};
  const Tensor candidates = draw_from(*components_, shape_of_all.tensor(), options);
  const int dim = -1 - event_rank();
  return select(gather(candidates, dim, expand(picks, {shape, 1, event()})), dim, 0);
}

Tensor MixtureSameFamily::find_log_prob(const Tensor& value) const {
  const Tensor of_each = components_->log_prob(unsqueeze(value, -1 - event_rank()));
  const Tensor joint = of_each + mixture_.logits();
  // Where no component can give the value, the shares in the gradient of `logsumexp` would be 0 / 0.
  const Tensor outside = all(joint == -INFINITY, -1);
  const Tensor total = logsumexp(where(unsqueeze(outside, -1), 0, joint), -1);
  return where(outside, -INFINITY, total + gain_from_absent(mixture_, of_each - unsqueeze(total, -1)));
}

Tensor MixtureSameFamily::find_mean() const { return mixed(*this, components_->mean()); }

Tensor MixtureSameFamily::find_variance() const {
  const Tensor centre = unsqueeze(find_mean(), -1 - event_rank());
  const Tensor between = square(components_->mean() - centre);
  return mixed(*this, components_->variance() + between);
}

TransformedDistribution::TransformedDistribution(detail::AnyDistribution base, std::vector<Transform> transforms)
    : Distribution(
          {"TransformedDistribution", transformed_dtype(*base, transforms), base->event_rank(), base->has_rsample()}),
      base_(std::move(base)),
      transforms_(std::move(transforms)) {}

// A transform's own parameters may widen the batch, but not the event.
Tensor TransformedDistribution::batch() const {
  const Pause pause;
  const Tensor arguments = expand(transform_probe(dtype()), {base_->batch_shape(), event()});
  const Tensor results = through_all(transforms_, arguments);
  return leading_sizes(shape_of(op::ending_with(results, event(), op::Checked::input)), event_rank());
}

Tensor TransformedDistribution::event() const { return base_->event_shape(); }
Constraints TransformedDistribution::constraints() const { return {{"the base must be valid", base_->is_valid()}}; }

Tensor TransformedDistribution::draw(const Tensor& shape, const SampleOptions& options) const {
  return through_all(transforms_, op::promoted(draw_from(*base_, shape, options), dtype()));
}

Tensor TransformedDistribution::find_log_prob(const Tensor& value) const {
  Tensor x = value;
  Tensor log_slope = zeros_like(value);
  Tensor outside = zeros_like(value, {boolean});
  for (const Transform& transform : std::views::reverse(transforms_)) {
    // A value that the transform never gives is replaced by one that it does, as in `on_support`.
    const Tensor is_never_given = ~(isfinite(transform.inverse(detach(x))) | isnan(x));
    const Tensor stand_in = detach(transform.forward(transform_probe(x.dtype())));
    x = transform.inverse(where(is_never_given, stand_in, x));
    log_slope += transform.log_abs_det_jacobian(x);
    outside |= is_never_given;
  }
  const Tensor of_base = base_->log_prob(x);
  const Tensor inside = of_base - sum_of_last(log_slope, event_rank());
  return where(all_of_last(~outside, event_rank()) & (of_base != -INFINITY), inside, -INFINITY);
}

Tensor TransformedDistribution::find_mean() const { return transformed_moments(*this).mean; }
Tensor TransformedDistribution::find_variance() const { return transformed_moments(*this).variance; }

}  // namespace topcell::distributions
