// The rows of the scans, statistics, likelihoods and geometry.

#include <cmath>
#include <numbers>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

/// `reduce` of each column's first entries.
Tensor over_prefixes(const Tensor& x, Tensor (*reduce)(Input, const Ints&, bool)) {
  return tabulate(x.shape(),
                  [&](const Ints& i) { return reduce(x(Slice(0, i[0] + 1), i[1]), {}, false).item<double>(); });
}

Row cdist_row(const std::string& name, double p) {
  return {name, [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({2, n, m + 1}), d.reals({m, m + 1})}; },
          [p](In x) { return cdist(x[0], x[1], p); },
          [p](In x) { return vector_norm(unsqueeze(x[0], 2) - x[1], p, -1); }};
}

/// Sums the probability of every path through three classes that gives the labels.
double likelihood_by_paths(const Tensor& log_probs, const std::vector<int64_t>& labels) {
  const int64_t frames = log_probs.size(0);
  double total = 0;
  for (int path = 0; path < std::pow(3, frames); ++path) {
    std::vector<int64_t> emitted;
    double log_probability = 0;
    for (int64_t t = 0, rest = path, previous = 0; t < frames; ++t, previous = rest % 3, rest /= 3) {
      if (rest % 3 != 0 && rest % 3 != previous) emitted.push_back(rest % 3);
      log_probability += at(log_probs, {t, rest % 3});
    }
    if (emitted == labels) total += std::exp(log_probability);
  }
  return total;
}

/// Bilinear, with zeros outside and the corners aligned.
Tensors sampled_by_tents(In x) {
  return tabulate({x[0].size(0), 2, 1, x[1].size(2)}, [&](const Ints& i) {
    const auto weight = [&](int axis, int64_t pixel) {
      const double coordinate = (at(x[1], {i[0], 0, i[3], axis}) + 1) / 2 * (x[0].size(3 - axis) - 1);
      return std::max(1 - std::abs(coordinate - pixel), 0.0);
    };
    double total = 0;
    for (int64_t pixel = 0; pixel < 2 * x[0].size(3); ++pixel) {
      total += weight(1, pixel % 2) * weight(0, pixel / 2) * at(x[0], {i[0], i[1], pixel % 2, pixel / 2});
    }
    return total;
  });
}

const bool added_statistics = add_squared_rows({
    {"scans", matrices(1),
     [](In x) -> Tensors {
       return {cummax(x[0], 0).values, cummin(x[0], 0).values, logcumsumexp(x[0], 0), diff(x[0])};
     },
     [](In x) -> Tensors {
       return {over_prefixes(x[0], amax), over_prefixes(x[0], amin), over_prefixes(x[0], logsumexp),
               slice(x[0], 1, 1) - slice(x[0], 1, 0, -1)};
     }},
    {"order_statistics", matrices(1),
     [](In x) -> Tensors { return {median(x[0]), median(x[0], 1).values, quantile(x[0], 0.5, 1), nanmean(x[0], 1)}; },
     [](In x) -> Tensors {
       const Tensor sorted = sort(x[0]).values;
       const Tensor lower = select(sorted, 1, (x[0].size(1) - 1) / 2);
       return {sort(flatten(x[0])).values((x[0].numel() - 1) / 2), lower,
               (lower + select(sorted, 1, x[0].size(1) / 2)) / 2, mean(x[0], 1)};
     },
     1},
    sized_by(2, {"counts",
                 [](Draw& d, int64_t n, int64_t m) -> Tensors {
                   return {d.reals({n}), d.integers({n}, m + 1), d.reals({m})};
                 },
                 [](In x) -> Tensors {
                   const Tensor sorted = unique(x[2]).values;
                   return {bincount(x[1], x[0], size_of(x[2]) + 1), sorted, searchsorted(sorted, x[0])};
                 },
                 [](In x) -> Tensors {
                   return {index_add(zeros(x[2].numel() + 1, {float64}), 0, x[1], x[0]), sort(x[2]).values,
                           sum(x[2] < unsqueeze(x[0], 1), 1)};
                 }}),
    {"tensor_products", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, 3}), d.reals({m, 3})}; },
     [](In x) -> Tensors {
       return {kron(x[0], x[1]), tensordot(x[0], x[1], {1}, {-1}), trace(x[0]),
               select(cross(unsqueeze(x[0], 1), unsqueeze(x[1], 0)), 2, 0)};
     },
     [](In x) -> Tensors {
       const Tensor all = einsum("ij,kl->ikjl", x);
       return {flatten(flatten(all, 2), 0, 1), linear(x[0], x[1]), sum(diagonal(x[0])),
               all(ellipsis, 1, 2) - all(ellipsis, 2, 1)};
     }},
    cdist_row("cdist_euclidean", 2),
    cdist_row("cdist_minkowski", 1.5),
    cdist_row("cdist_largest", INFINITY),
    {"likelihoods", matrices(3, 0.5, 2),
     [](In x) -> Tensors {
       return {gaussian_nll_loss(x[0], x[1], x[2], {.full = true, .reduction = Reduction::none}),
               poisson_nll_loss(x[0], x[1], {.log_input = false, .eps = 0.5, .reduction = Reduction::sum})};
     },
     [](In x) -> Tensors {
       return {(log(2 * std::numbers::pi * x[2]) + square(x[0] - x[1]) / x[2]) / 2, sum(x[0] - x[1] * log(x[0] + 0.5))};
     }},
    sized_by(3, {"ctc_loss",
                 [](Draw& d, int64_t n, int64_t m) -> Tensors {
                   return {d.reals({m + 3, n, 3}), d.integers({n, 2}, 2) + 1,
                           d.integers({n}, std::min<int64_t>(m, 1) + 1) + 3, d.integers({n}, 3)};
                 },
                 [](In x) { return ctc_loss(x[0], x[1], x[2], x[3], {.reduction = Reduction::none}); },
                 [](In x) {
                   return tabulate(x[2].shape(), [&](const Ints& i) {
                     const Tensor labels = x[1](i[0], Slice(0, x[3](i[0])));
                     return -std::log(
                         likelihood_by_paths(x[0](Slice(0, x[2](i[0])), i[0]), labels.to_vector<int64_t>()));
                   });
                 }}),
    {"grid_sample",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({n, 2, 2, m + 1}), d.reals({n, 1, m, 2}, -1.5, 1.5)};
     },
     [](In x) { return grid_sample(x[0], x[1], {.align_corners = true}); }, sampled_by_tents},
});

}  // namespace
}  // namespace topcell::testing
