// Ops that have at most a small primitive of their own. Several share a row.

#include <cmath>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

/// Keys' kernel, as its author wrote it.
double keys_kernel(double distance) {
  const double d = std::abs(distance);
  const double a = -0.75;
  return d <= 1  ? (a + 2) * d * d * d - (a + 3) * d * d + 1
         : d < 2 ? a * d * d * d - 5 * a * d * d + 8 * a * d - 4 * a
                 : 0;
}

/// Resamples the last dimension to 5 entries.
Tensor resampled_by(const Tensor& x, double (*kernel)(double)) {
  Ints shape = x.shape();
  const int64_t size = std::exchange(shape[x.rank() - 1], 5);
  return tabulate(shape, [&](Ints i) {
    const double position = (i[x.rank() - 1] + 0.5) * size / 5 - 0.5;
    double total = 0;
    for (int64_t tap = -3; tap < size + 3; ++tap) {
      i[x.rank() - 1] = std::clamp<int64_t>(tap, 0, size - 1);
      total += kernel(position - tap) * at(x, i);
    }
    return total;
  });
}

double tent_kernel(double distance) { return std::max(1 - std::abs(distance), 0.0); }

const bool added_compositions = add_squared_rows({
    {"vector_products", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n}), d.reals({m})}; },
     [](In x) -> Tensors { return {dot(x[0], sin(x[0])), outer(x[0], x[1])}; },
     [](In x) -> Tensors { return {sum(x[0] * sin(x[0])), einsum("i,j->ij", x)}; }},
    {"diagonals", matrices(1), [](In x) -> Tensors { return {diag_embed(x[0], -1, 2, 0), diag(x[0], 1)}; },
     [](In x) -> Tensors {
       const int64_t side = x[0].size(1) + 1;
       return {tabulate({side, x[0].size(0), side},
                        [&](const Ints& i) { return i[2] == i[0] + 1 ? at(x[0], {i[1], i[0]}) : 0; }),
               diagonal(x[0], 1)};
     }},
    {"shuffles", [](Draw& d, int64_t n, int64_t m) { return d.reals({4, n, m}); },
     [](In x) -> Tensors {
       return {pixel_shuffle(x[0], 2), pixel_unshuffle(pixel_shuffle(x[0], 2), 2),
               movedim(unflatten(x[0], 0, {1, -1}), 1, -1)};
     },
     [](In x) -> Tensors {
       const auto shuffled = [&](const Ints& i) { return at(x[0], {i[1] % 2 * 2 + i[2] % 2, i[1] / 2, i[2] / 2}); };
       return {tabulate({1, 2 * x[0].size(1), 2 * x[0].size(2)}, shuffled), x[0],
               unsqueeze(permute(x[0], {1, 2, 0}), 0)};
     }},
    {"cumprod", matrices(1), [](In x) { return cumprod(x[0], 0); },
     [](In x) {
       return tabulate(x[0].shape(),
                       [&](const Ints& i) { return prod(x[0](Slice(0, i[0] + 1), i[1])).item<double>(); });
     }},
    {"directions", matrices(2),
     [](In x) -> Tensors { return {normalize(x[0], {.p = 1}), cosine_similarity(x[0], x[1], {.dim = -1})}; },
     [](In x) -> Tensors {
       return {x[0] / sum(abs(x[0]), 1, true), sum(x[0] * x[1], 1) / sqrt(sum(square(x[0]), 1) * sum(square(x[1]), 1))};
     },
     1},
    {"instance_norm",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, 2, m + 2}), d.reals({2}), d.reals({2})}; },
     [](In x) { return instance_norm(x[0], {}, {}, x[1], x[2], {.eps = 0.1}); },
     [](In x) { return group_norm(x[0], 2, x[1], x[2], {.eps = 0.1}); }},
    {"losses_of_probabilities", matrices(2, 0.1, 0.9),
     [](In x) -> Tensors {
       return {binary_cross_entropy(x[0], x[1], {.reduction = Reduction::none}),
               smooth_l1_loss(x[0], x[1], {Reduction::sum, 0.25})};
     },
     [](In x) -> Tensors {
       return {-x[1] * log(x[0]) - (1 - x[1]) * log(1 - x[0]), huber_loss(x[0], x[1], {Reduction::sum, 0.25}) * 4};
     }},
    {"interpolate_modes", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, 1, m + 1}); },
     [](In x) -> Tensors {
       const Tensor volume = reshape(x[0], {shape_of(x[0]), 1, 1});
       return {interpolate(x[0], {.size = 5, .mode = Interpolation::linear}),
               flatten(interpolate(unsqueeze(x[0], 3), {.size = {5, 1}, .mode = Interpolation::bicubic}), 2),
               flatten(interpolate(volume, {.size = {5, 1, 1}, .mode = Interpolation::trilinear}), 2),
               interpolate(x[0], {.size = 1, .mode = Interpolation::nearest_exact}),
               interpolate(x[0], {.size = 1, .mode = Interpolation::area})};
     },
     [](In x) -> Tensors {
       return {resampled_by(x[0], tent_kernel), resampled_by(x[0], keys_kernel), resampled_by(x[0], tent_kernel),
               narrow(x[0], 2, x[0].size(2) / 2, 1), mean(x[0], 2, true)};
     }},
});

}  // namespace
}  // namespace topcell::testing
