#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

/// Sums `term(channel, row, column)` over the taps of a weight.
double over_taps(int64_t channels, const Tensor& w, const std::function<double(int64_t, int64_t, int64_t)>& term) {
  const int64_t taps = w.size(2) * w.size(3);
  double total = 0;
  for (int64_t t = 0; t < channels * taps; ++t) total += term(t / taps, t % taps / w.size(3), t % w.size(3));
  return total;
}

double padded_at(const Tensor& x, const Ints& i) {
  return i[2] >= 0 && i[2] < x.size(2) && i[3] >= 0 && i[3] < x.size(3) ? at(x, i) : 0;
}

/// Two groups of one channel, at stride 2 and padding 1.
Tensors convolved(In x) {
  return tabulate({x[0].size(0), 2, 2, x[0].size(3) / 2 + 1}, [&](const Ints& i) {
    return at(x[2], {i[1]}) + over_taps(1, x[1], [&](int64_t, int64_t r, int64_t c) {
             return at(x[1], {i[1], 0, r, c}) * padded_at(x[0], {i[0], i[1], 2 * i[2] - 1 + r, 2 * i[3] - 1 + c});
           });
  });
}

/// At dilation 2 and output padding 1.
Tensors spread(In x) {
  return tabulate({x[0].size(0), 1, 6, x[0].size(3) + 3}, [&](const Ints& i) {
    return over_taps(2, x[1], [&](int64_t from, int64_t r, int64_t c) {
      return at(x[1], {from, 0, r, c}) * padded_at(x[0], {i[0], from, i[2] - 2 * r, i[3] - 2 * c});
    });
  });
}

Tensors filtered(Draw& d, int64_t n, int64_t m) {
  return {d.reals({n, 2, 3, m + 1}), d.reals({2, 1, 2, 2}), d.reals({2})};
}
Tensors images(Draw& d, int64_t n, int64_t m) { return d.reals({n, 2, 2, 2 * m + 2}); }
Tensor pairs(In x) { return reshape(x[0], {x[0].size(0), 2, 1, 2, x[0].size(3) / 2, 2}); }

Tensors volumes(Draw& d, int64_t n, int64_t m) {
  return {d.reals({n, 2, m + 1, 2, 1}), d.reals({2, 1, 2, 2, 1}), d.reals({2})};
}

/// The sum over the planes of the kernel of `of_plane(plane of x, plane of w)`, where `source(depth, tap)` says which.
Tensor plane_by_plane(In x, int64_t depth, const std::function<int64_t(int64_t, int64_t)>& source,
                      const std::function<Tensor(const Tensor&, const Tensor&)>& of_plane) {
  Tensors planes;
  for (int64_t d = 0; d < depth; ++d) {
    Tensor total = reshape(x[2], {2, 1, 1});
    for (const int64_t tap : {0, 1}) {
      const int64_t from = source(d, tap);
      const bool is_inside = from >= 0 && from < x[0].size(2);
      total += of_plane(select(x[0], 2, is_inside ? from : 0) * is_inside, select(x[1], 2, tap));
    }
    planes.push_back(total);
  }
  return stack(planes, 2);
}

/// The maxima and the means of pairs along the last dimension, and the means once more.
Tensor pooled_pairs(const Tensor& x) {
  const Tensor even = slice(x, -1, 0, INT64_MAX, 2);
  const Tensor odd = slice(x, -1, 1, INT64_MAX, 2);
  return stack({maximum(even, odd), (even + odd) / 2, (even + odd) / 2});
}

const bool added_windows = add_squared_rows({
    {"conv2d", filtered, [](In x) { return conv2d(x[0], x[1], x[2], {.stride = 2, .padding = 1, .groups = 2}); },
     convolved},
    {"conv_transpose2d", filtered,
     [](In x) { return conv_transpose2d(x[0], x[1], {}, {.output_padding = 1, .dilation = 2}); }, spread},
    {"conv1d",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m + 1}), d.reals({2, n, 2}), d.reals({2})}; },
     [](In x) { return conv1d(x[0], x[1], x[2], {.same_padding = true}); },
     [](In x) {
       const Tensor next = cat({slice(x[0], 1, 1), zeros_like(slice(x[0], 1, 0, 1))}, 1);
       return matmul(select(x[1], 2, 0), x[0]) + matmul(select(x[1], 2, 1), next) + unsqueeze(x[2], 1);
     }},
    {"max_pool2d", images, [](In x) { return max_pool2d(x[0], 2); },
     [](In x) {
       const Tensor columns = maximum(select(pairs(x), 3, 0), select(pairs(x), 3, 1));
       return maximum(select(columns, -1, 0), select(columns, -1, 1));
     }},
    {"avg_pool2d", images, [](In x) { return avg_pool2d(x[0], 2); }, [](In x) { return mean(pairs(x), {3, 5}); }},
    {"adaptive_avg_pool2d", images, [](In x) { return adaptive_avg_pool2d(x[0], {2, 1}); },
     [](In x) { return mean(x[0], 3, true); }},
    {"conv3d", volumes,
     [](In x) { return conv3d(x[0], x[1], x[2], {.stride = {2, 1, 1}, .padding = {1, 0, 0}, .groups = 2}); },
     [](In x) {
       return plane_by_plane(
           x, x[0].size(2) / 2 + 1, [](int64_t d, int64_t tap) { return 2 * d - 1 + tap; },
           [](const Tensor& image, const Tensor& w) { return conv2d(image, w, {}, {.groups = 2}); });
     }},
    {"conv_transpose3d", volumes,
     [](In x) {
       return conv_transpose3d(x[0], x[1], x[2],
                               {.padding = {1, 0, 0}, .output_padding = {1, 0, 0}, .groups = 2, .dilation = {2, 1, 1}});
     },
     [](In x) {
       return plane_by_plane(
           x, x[0].size(2) + 1, [](int64_t d, int64_t tap) { return d + 1 - 2 * tap; },
           [](const Tensor& image, const Tensor& w) { return conv_transpose2d(image, w, {}, {.groups = 2}); });
     }},
    {"pools_of_lines", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, 1, 2 * m + 2}); },
     [](In x) {
       return stack(
           {max_pool1d(x[0], 2), avg_pool1d(x[0], 2), adaptive_avg_pool1d(x[0], {floor_divide(size_of(x[0], 2), 2)})});
     },
     [](In x) { return pooled_pairs(x[0]); }},
    {"pools_of_volumes", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, 1, 2 * m + 2, 1, 2}); },
     [](In x) {
       const Sizes halved{floor_divide(size_of(x[0], 2), 2), 1, 1};
       return flatten(
           stack({max_pool3d(x[0], {2, 1, 2}), avg_pool3d(x[0], {2, 1, 2}), adaptive_avg_pool3d(x[0], halved)}), 3);
     },
     [](In x) {
       const Tensor windows = reshape(x[0], {x[0].size(0), 1, x[0].size(2) / 2, 4});
       return stack({amax(windows, 3), mean(windows, 3), mean(windows, 3)});
     }},
    {"adaptive_max_pool2d", images, [](In x) { return adaptive_max_pool2d(x[0], {3, 1}); },
     [](In x) {
       const Tensor rows = amax(x[0], 3, true);
       return stack({select(rows, 2, 0), amax(rows, 2), select(rows, 2, 1)}, 2);
     }},
    {"unfold", filtered,
     [](In x) {
       return matmul(reshape(x[1], {1, 8}),
                     unfold(x[0], 2, {.dilation = {2, 1}, .padding = {0, 1}, .stride = {1, 2}})) +
              sum(x[2]);
     },
     [](In x) { return flatten(conv2d(x[0], transpose(x[1], 0, 1), {}, {{1, 2}, {0, 1}, {2, 1}}), 2) + sum(x[2]); }},
});

}  // namespace
}  // namespace topcell::testing
