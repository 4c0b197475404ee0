#include <cmath>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

/// Element (i, j) is that of the matrix `x` at (from(i, rows, 0), from(j, columns, 1)), or 7 if that is outside.
Tensor moved(const Tensor& x, const Ints& shape, const std::function<int64_t(int64_t, int64_t, int)>& from) {
  return tabulate(shape, [&](const Ints& i) {
    const int64_t row = from(i[0], x.size(0), 0);
    const int64_t column = from(i[1], x.size(1), 1);
    return row < 0 || row >= x.size(0) || column < 0 || column >= x.size(1) ? 7 : at(x, {row, column});
  });
}

/// Pads columns by (1, 2) and rows by (-1, 1). `from` takes a place relative to the input, and the dim.
Row pad_row(const std::string& name, PadOptions options, int64_t (*from)(int64_t place, int64_t size, int dim)) {
  return {name, [](Draw& d, int64_t n, int64_t m) -> Tensors { return d.reals({n + 2, m + 3}); },
          [=](In x) { return pad(x[0], {1, 2, -1, 1}, options); },
          [=](In x) {
            return moved(x[0], {x[0].size(0), x[0].size(1) + 3},
                         [&](int64_t i, int64_t size, int dim) { return from(dim == 0 ? i + 1 : i - 1, size, dim); });
          }};
}

Row triangle_row(const std::string& name, Tensor (*op)(Input, Integer), bool upper) {
  return {name, [](Draw& d, int64_t n, int64_t m) -> Tensors { return d.reals({2, n, m}); },
          [=](In x) { return op(x[0], -1); },
          [=](In x) {
            return tabulate(x[0].shape(), [&](const Ints& i) {
              return (upper ? i[2] - i[1] >= -1 : i[2] - i[1] <= -1) ? at(x[0], i) : 0;
            });
          }};
}

const bool rearrangements = add_rows({
    {"flip", matrices(1), [](In x) { return flip(x[0], {0, -1}); },
     [](In x) { return moved(x[0], x[0].shape(), [](int64_t i, int64_t size, int) { return size - 1 - i; }); }},
    {"roll", matrices(1), [](In x) { return roll(x[0], {-1, 7}, {0, 1}); },
     [](In x) {
       return moved(x[0], x[0].shape(),
                    [](int64_t i, int64_t size, int dim) { return modulo(i - (dim ? 7 : -1), size); });
     }},
    {"tile", matrices(1), [](In x) { return tile(x[0], {2, 3}); },
     [](In x) {
       return moved(x[0], {2 * x[0].size(0), 3 * x[0].size(1)}, [](int64_t i, int64_t size, int) { return i % size; });
     }},
    {"diagonal", matrices(1), [](In x) { return diagonal(x[0], -1); },
     [](In x) {
       return tabulate(std::max<int64_t>(std::min(x[0].size(0) - 1, x[0].size(1)), 0),
                       [&](const Ints& i) { return at(x[0], {i[0] + 1, i[0]}); });
     }},
    triangle_row("tril", tril, false),
    triangle_row("triu", triu, true),
    pad_row("pad_constant", {.value = 7}, [](int64_t i, int64_t, int) { return i; }),
    pad_row("pad_reflect", {PadMode::reflect},
            [](int64_t i, int64_t size, int) { return i < size ? std::abs(i) : 2 * size - 2 - i; }),
    pad_row("pad_replicate", {PadMode::replicate},
            [](int64_t i, int64_t size, int) { return std::clamp<int64_t>(i, 0, size - 1); }),
    // The first row is cropped before the others wrap around.
    pad_row("pad_circular", {PadMode::circular},
            [](int64_t i, int64_t size, int dim) { return dim == 0 && i == size ? 1 : modulo(i, size); }),
});

Tensors image(Draw& d, int64_t n, int64_t m) { return d.reals({m, 1, n + 1, m + 1}); }

/// Each pixel is the sum of all pixels, weighted by tents around `position(i, size, dim)`.
Tensor under_tents(const Tensor& x, int64_t rows, int64_t columns, double (*position)(double, double, int)) {
  const auto tent = [&](int64_t to, int64_t from, int dim) {
    const double size = x.size(2 + dim);
    return std::max(1 - std::abs(std::clamp(position(to, size, dim), 0.0, size - 1) - from), 0.0);
  };
  return tabulate({x.size(0), 1, rows, columns}, [&](const Ints& i) {
    double total = 0;
    for (int64_t row = 0; row < x.size(2); ++row) {
      for (int64_t column = 0; column < x.size(3); ++column) {
        total += tent(i[2], row, 0) * tent(i[3], column, 1) * at(x, {i[0], 0, row, column});
      }
    }
    return total;
  });
}

const bool interpolations = add_rows({
    {"interpolate_nearest", image, [](In x) { return interpolate(x[0], {.size = 4}); },
     [](In x) { return under_tents(x[0], 4, 4, [](double i, double size, int) { return std::floor(i * size / 4); }); }},
    {"interpolate_scaled", image,
     [](In x) { return interpolate(x[0], {.scale_factor = {1.5, 2}, .mode = Interpolation::bilinear}); },
     [](In x) {
       return under_tents(x[0], x[0].size(2) * 3 / 2, x[0].size(3) * 2,
                          [](double i, double, int dim) { return (i + 0.5) / (dim ? 2 : 1.5) - 0.5; });
     }},
    {"interpolate_aligned", image,
     [](In x) { return interpolate(x[0], {.size = {3, 5}, .mode = Interpolation::bilinear, .align_corners = true}); },
     [](In x) {
       return under_tents(x[0], 3, 5, [](double i, double size, int dim) { return i * (size - 1) / (dim ? 4 : 2); });
     }},
});

const bool einsums = add_rows({
    {"einsum_broadcasting",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({2, n, m, 2}), d.reals({1, 2, 3, 1})}; },
     [](In x) { return einsum("...ijk,...klj->l...i", x); },
     [](In x) {
       return tabulate({3, 2, x[0].size(1)}, [&](const Ints& i) {
         double total = 0;
         for (int64_t j = 0; j < x[0].size(2); ++j) {
           for (int k = 0; k < 2; ++k) total += at(x[0], {i[1], i[2], j, k}) * at(x[1], {0, k, i[0], 0});
         }
         return total;
       });
     }},
    {"einsum_chain",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, n}), d.reals({n, m}), d.reals({2})}; },
     [](In x) { return einsum("ii, ij, B", x); },
     [](In x) { return unsqueeze(x[2], 1) * matmul(diagonal(x[0]), x[1]); }},
    {"einsum_in_any_order",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({2, n, m}), d.reals({1, 1, 3}), d.reals({3, 2}), d.reals({2})};
     },
     [](In x) { return einsum("bij,bjk,kl,b->ib", x); },
     [](In x) { return transpose(sum(x[0], 2) * unsqueeze(x[3], 1) * sum(matmul(x[1], x[2]))); }},
});

const bool sequences = add_rows({
    {"arange", matrices(1), [](In x) { return x[0] * arange(size_of(x[0], 1) * 2, 0, -2); },
     [](In x) {
       return tabulate(x[0].shape(), [&](const Ints& i) { return at(x[0], i) * 2 * (x[0].size(1) - i[1]); });
     }},
    {"linspace", matrices(1), [](In x) { return x[0] * linspace(1, 3, size_of(x[0], 1), {float64}); },
     [](In x) {
       const double step = 2.0 / std::max<int64_t>(x[0].size(1) - 1, 1);
       return tabulate(x[0].shape(), [&](const Ints& i) { return at(x[0], i) * (1 + step * i[1]); });
     }},
    {"integer_linspace", matrices(1), [](In x) { return x[0] * linspace(0, 7, size_of(x[0], 1), {uint8}); },
     [](In x) {
       const int64_t gaps = std::max<int64_t>(x[0].size(1) - 1, 1);
       return tabulate(x[0].shape(), [&](const Ints& i) { return at(x[0], i) * std::floor(7.0 * i[1] / gaps); });
     }},
    {"eye", matrices(1), [](In x) { return x[0] * eye(size_of(x[0], 0), size_of(x[0], 1)); },
     [](In x) { return tril(triu(x[0])); }},
});

}  // namespace
}  // namespace topcell::testing
