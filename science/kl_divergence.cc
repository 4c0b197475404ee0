#include <topcell/creation.h>
#include <topcell/detail/tensors.h>
#include <topcell/distributions.h>

#include <algorithm>

#include "runtime/graph/tracer.h"
#include "science/densities.h"
#include "science/sampling.h"

namespace topcell::distributions {
namespace {

/// r - 1 - log r, which is the divergence between exponential distributions whose means have the ratio r.
Tensor ratio_divergence(const Tensor& ratio) { return ratio - 1 - log(ratio); }

// A transform that both share changes nothing, so this serves two `LogNormal`s too.
template <class NormalKind>
Tensor kl_normals(const NormalKind& p, const NormalKind& q) {
  const Tensor of_scales = ratio_divergence(square(p.scale / q.scale));
  return 0.5 * (of_scales + square((p.loc - q.loc) / q.scale));
}

Tensor kl_multivariate_normals(const MultivariateNormal& p, const MultivariateNormal& q) {
  const Tensor of_p = p.scale_tril();
  const Tensor of_q = q.scale_tril();
  const Tensor for_each_column = of_q.rank() > 2 ? unsqueeze(of_q, -3) : of_q;
  const Tensor of_spread = sum(squared_mahalanobis(for_each_column, transpose(of_p)) - 1, -1);
  const Tensor of_means = squared_mahalanobis(of_q, p.loc - q.loc);
  return 0.5 * (of_spread + of_means) + half_log_det(of_q) - half_log_det(of_p);
}

// d + e⁻ᵈ is smooth at a gap of 0, where the derivatives of `abs` would lose its curvature.
Tensor kl_laplaces(const Laplace& p, const Laplace& q) {
  const Tensor ratio = p.scale / q.scale;
  const Tensor gap = (p.loc - q.loc) / p.scale;
  const Tensor d = where(gap < 0, -gap, gap);
  return ratio * (d + expm1(-d)) + ratio_divergence(ratio);
}

Tensor kl_cauchys(const Cauchy& p, const Cauchy& q) {
  const Tensor squared_distance = square(p.scale - q.scale) + square(p.loc - q.loc);
  return log1p(squared_distance / (4 * p.scale * q.scale));
}

Tensor kl_normal_laplace(const Normal& p, const Laplace& q) {
  const Tensor z = (p.loc - q.loc) / (std::numbers::sqrt2 * p.scale);
  const Tensor mean_distance =
      std::numbers::sqrt2 * p.scale * (std::numbers::inv_sqrtpi * exp(-square(z)) + z * erf(z));
  return mean_distance / q.scale + log(2 * q.scale) - p.entropy();
}

Tensor kl_exponentials(const Exponential& p, const Exponential& q) { return ratio_divergence(q.rate / p.rate); }

Tensor kl_gammas(const Gamma& p, const Gamma& q) {
  const Tensor a = wide(p.concentration);
  const Tensor b = wide(q.concentration);
  const Tensor ratio = wide(q.rate) / wide(p.rate);
  const Tensor of_shapes = (a - b) * digamma(a) - lgamma(a) + lgamma(b);
  return of_shapes + a * (ratio - 1) - b * log(ratio);
}

Tensor kl_concentrations(const Tensor& a, const Tensor& b) {
  const Tensor mean_logs = digamma(a) - digamma(sum(a, -1, true));
  return log_beta(b) - log_beta(a) + sum((a - b) * mean_logs, -1);
}

Tensor kl_dirichlets(const Dirichlet& p, const Dirichlet& q) {
  const Tensor a = wide(p.concentration);
  return kl_concentrations(a, wide(q.concentration));
}

Tensor kl_betas(const Beta& p, const Beta& q) {
  const auto both_of = [](const Beta& d) {
    const Tensor shape = d.batch_shape();
    return stack({expand(wide(d.concentration1), shape), expand(wide(d.concentration0), shape)}, -1);
  };
  const Tensor a = both_of(p);
  return kl_concentrations(a, both_of(q));
}

Tensor kl_chances(const detail::Chance& p, const detail::Chance& q) {
  const detail::Chance precise{wide(p.given), p.is_logit};
  const Tensor success = precise.of_success();
  const Tensor failure = precise.of_failure();
  return precise.log_likelihood(success, failure) - q.log_likelihood(success, failure);
}

Tensor kl_bernoullis(const Bernoulli& p, const Bernoulli& q) { return kl_chances(p.chance(), q.chance()); }

Tensor kl_binomials(const Binomial& p, const Binomial& q) {
  const Tensor more = p.total_count - q.total_count;
  op::require_everywhere(more >= 0, more, "kl_divergence", "p's total_count less q's must be 0 or more");
  return where(more > 0, INFINITY, op::weigh(p.total_count, kl_chances(p.chance(), q.chance())));
}

Tensor kl_categoricals(const Categorical& p, const Categorical& q) {
  const Tensor chances = p.probs();
  const Tensor of_q = op::ending_with(q.logits(), {size_of(chances, -1)}, op::Checked::target);
  const Tensor of_p = p.logits();
  // A chance that only rounds to 0 still makes the divergence infinite, if `q` rules its position out.
  const Tensor is_ruled_out = (of_q == -INFINITY) & (of_p > -INFINITY);
  return sum(where(is_ruled_out, INFINITY, op::weigh(chances, of_p - of_q)), -1);
}

Tensor kl_poissons(const Poisson& p, const Poisson& q) {
  const Tensor a = wide(p.rate);
  const Tensor b = wide(q.rate);
  return xlogy(a, a) - xlogy(a, b) + (b - a);
}

Tensor kl_bernoulli_poisson(const Bernoulli& p, const Poisson& q) {
  return q.rate - xlogy(p.probs(), q.rate) - p.entropy();
}

template <class Bounded>
Tensor kl_poisson_bounded(const Poisson& p, const Bounded& q) {
  return where(p.rate > 0, INFINITY, -q.log_prob(0));
}

Tensor kl_independents(const Independent& p, const Independent& q) {
  return sum_of_last(kl_divergence(p.base_dist(), q.base_dist()), p.event_rank() - p.base_dist().event_rank());
}

/// The transforms drop out of the divergence only while they stay equal, which a gradient by one of them would undo.
void require_one_or_constant(const Tensor& a, const Tensor& b) {
  if (a.id() == b.id()) return;
  for (const Tensor& parameter : {a, b}) {
    op::require(!detail::needs_derivative(parameter),
                "a tensor of an AffineTransform that is tracked must be the very same one in both; or else detach it");
    if (thread_state.tracer && (lacks_elements(parameter) || parameter.is_parameter())) {
      thread_state.tracer->require_function("takes a divergence between AffineTransforms of different tensors");
    }
  }
}

Tensor kl_transformeds(const TransformedDistribution& p, const TransformedDistribution& q) {
  using Kind = Transform::Identity::Kind;
  const auto is_alike = [](const Transform& a, const Transform& b) {
    const auto& [kind, loc, scale] = a.identity();
    if (kind != b.identity().kind || kind == Kind::own) return false;
    if (kind == Kind::affine) {
      require_one_or_constant(loc, b.identity().loc);
      require_one_or_constant(scale, b.identity().scale);
      const Tensor same_loc = loc == b.identity().loc;
      const Tensor same = same_loc & (scale == b.identity().scale);
      op::require_everywhere(same, same, "kl_divergence", "each AffineTransform must be the same in both");
    }
    return true;
  };
  op::require(std::ranges::equal(p.transforms(), q.transforms(), is_alike),
              "needs the same built-in transforms in both");
  return kl_divergence(p.base_dist(), q.base_dist());
}

/// The ends of a distribution's support, and the means of log x and log(1 - x) where those exist.
struct Reach {
  Tensor low = wide(-INFINITY);
  Tensor high = wide(INFINITY);
  Tensor mean_log = wide(0);
  Tensor mean_log_of_rest = wide(0);
};

/// The mean of log x between two ends.
Tensor uniform_mean_log(const Tensor& low, const Tensor& high) {
  const Tensor a = clamp(wide(low), 0);
  const Tensor b = clamp(wide(high), 0);
  return (xlogy(b, b) - xlogy(a, a)) / (high - low) - 1;
}

std::optional<Reach> reach_of(const Distribution& p) {
  if (dynamic_cast<const Normal*>(&p) || dynamic_cast<const Laplace*>(&p)) return Reach{};
  if (const auto* d = dynamic_cast<const Exponential*>(&p)) {
    return Reach{.low = wide(0), .mean_log = -std::numbers::egamma - log(d->rate)};
  }
  if (const auto* d = dynamic_cast<const Gamma*>(&p)) {
    return Reach{.low = wide(0), .mean_log = digamma(d->concentration) - log(d->rate)};
  }
  if (const auto* d = dynamic_cast<const Beta*>(&p)) {
    const Tensor of_total = digamma(d->concentration1 + d->concentration0);
    return Reach{wide(0), wide(1), digamma(d->concentration1) - of_total, digamma(d->concentration0) - of_total};
  }
  if (const auto* d = dynamic_cast<const Uniform*>(&p)) {
    return Reach{d->low, d->high, uniform_mean_log(d->low, d->high), uniform_mean_log(1 - d->high, 1 - d->low)};
  }
  return std::nullopt;
}

/// The mean of `q.log_prob` under `p`, for a `q` that is linear in what is known of `p`; otherwise undefined.
Tensor mean_log_prob(const Distribution& p, const Reach& reach, const Distribution& q) {
  if (const auto* d = dynamic_cast<const Normal*>(&q)) {
    return d->log_prob(p.mean()) - p.variance() / (2 * square(d->scale));
  }
  if (const auto* d = dynamic_cast<const Uniform*>(&q)) {
    return where((reach.low < d->low) | (reach.high > d->high), -INFINITY, -d->entropy());
  }
  if (const auto* d = dynamic_cast<const Exponential*>(&q))
    return where(reach.low < 0, -INFINITY, d->log_prob(p.mean()));
  if (const auto* d = dynamic_cast<const Gamma*>(&q)) {
    const Tensor constant = d->concentration * log(d->rate) - lgamma(d->concentration);
    const Tensor inside = constant + (d->concentration - 1) * reach.mean_log - d->rate * p.mean();
    return where(reach.low < 0, -INFINITY, inside);
  }
  if (const auto* d = dynamic_cast<const Beta*>(&q)) {
    const Tensor unscaled = (d->concentration1 - 1) * reach.mean_log + (d->concentration0 - 1) * reach.mean_log_of_rest;
    const Tensor inside = unscaled - log_beta(d->concentration1, d->concentration0);
    return where((reach.low < 0) | (reach.high > 1), -INFINITY, inside);
  }
  return {};
}

/// The formula's result if `p` and `q` are of its classes, and otherwise undefined.
template <class P, class Q>
Tensor kl_if_fits(Tensor (*formula)(const P&, const Q&), const Distribution& p, const Distribution& q) {
  const auto* first = dynamic_cast<const P*>(&p);
  const auto* second = dynamic_cast<const Q*>(&q);
  return first && second ? formula(*first, *second) : Tensor();
}

template <auto... formulas>
Tensor kl_by_first_of(const Distribution& p, const Distribution& q) {
  Tensor found;
  static_cast<void>(((found = kl_if_fits(formulas, p, q)).defined() || ...));
  return found;
}

Tensor kl_across_families(const Distribution& p, const Distribution& q) {
  const std::optional<Reach> reach = reach_of(p);
  const Tensor of_q = reach ? mean_log_prob(p, *reach, q) : Tensor();
  return of_q.defined() ? -p.entropy() - of_q : of_q;
}

}  // namespace

Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  const char* p_name = p.name();
  const char* q_name = q.name();
  const op::TransparentCall scope("kl_divergence", Location{}, p_name, q_name);
  op::require(p.event_rank() == q.event_rank(), "the events must have one rank");
  if (p.event_rank() != 0) op::with_shape(expand(scalar(0), q.event_shape()), p.event_shape(), op::Checked::target);
  const Tensor found =
      kl_by_first_of<kl_normals<Normal>, kl_normals<LogNormal>, kl_multivariate_normals, kl_laplaces, kl_cauchys,
                     kl_normal_laplace, kl_exponentials, kl_gammas, kl_betas, kl_dirichlets, kl_bernoullis,
                     kl_binomials, kl_categoricals, kl_poissons, kl_bernoulli_poisson, kl_poisson_bounded<Bernoulli>,
                     kl_poisson_bounded<Binomial>, kl_independents, kl_transformeds, kl_across_families>(p, q);
  op::require(found.defined(), "has no formula for this pair; estimate it from draws and log_prob");
  const Tensor rounded = op::promoted(found, promote_types(p.dtype(), q.dtype()));
  const Tensor p_shape = p.batch_shape();
  return expand(rounded, op::broadcast_sizes(p_shape, q.batch_shape()));
}

}  // namespace topcell::distributions
