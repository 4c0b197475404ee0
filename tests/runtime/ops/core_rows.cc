#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

/// The elements in row-major order, under another shape.
Tensor regrouped(const Tensor& x, const Ints& shape) { return tensor(doubles(x), shape); }

Tensor transposed(const Tensor& x) {
  return tabulate({x.size(1), x.size(0)}, [&](const Ints& i) { return at(x, {i[1], i[0]}); });
}

Tensor columns(const Tensor& x, int64_t first, int64_t count, int64_t step = 1) {
  return tabulate({x.size(0), count}, [&](const Ints& i) { return at(x, {i[0], first + step * i[1]}); });
}

Tensor row_sums(const Tensor& x, const Ints& shape, double divisor = 1) {
  return tabulate(shape, [&](const Ints& i) {
    double total = 0;
    for (int64_t j = 0; j < x.size(1); ++j) total += at(x, {i[0], j});
    return total / divisor;
  });
}

/// [..., m, k] x [..., k, n]
Tensor product(const Tensor& a, const Tensor& b, const Ints& shape) {
  return tabulate(shape, [&](const Ints& i) {
    double total = 0;
    for (int64_t k = 0; k < a.size(-1); ++k) {
      Ints left = i;
      Ints right = i;
      left[i.size() - 1] = right[i.size() - 2] = k;
      total += at(a, left) * at(b, right);
    }
    return total;
  });
}

const bool arithmetic = add_rows({
    binary_row("add", add, [](double a, double b) { return a + b; }),
    binary_row("sub", sub, [](double a, double b) { return a - b; }),
    binary_row("mul", mul, [](double a, double b) { return a * b; }),
    binary_row(
        "div", div, [](double a, double b) { return a / b; }, 0.5, 2),
    unary_row("neg", neg, [](double a) { return -a; }),
    binary_row("eq", eq, [](double a, double b) -> double { return a == b; }),
    binary_row("ne", ne, [](double a, double b) -> double { return a != b; }),
    binary_row("lt", lt, [](double a, double b) -> double { return a < b; }),
    binary_row("le", le, [](double a, double b) -> double { return a <= b; }),
    binary_row("gt", gt, [](double a, double b) -> double { return a > b; }),
    binary_row("ge", ge, [](double a, double b) -> double { return a >= b; }),
    {"where", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.flags({n, m}), d.reals({m}), d.reals({n, 1})}; },
     [](In x) { return where(x[0], x[1], x[2]); },
     [](In x) { return tabulate(x[0].shape(), [&](const Ints& i) { return at(x[at(x[0], i) != 0 ? 1 : 2], i); }); }},
});

const bool copies = add_rows({
    unary_row("clone", clone, [](double a) { return a; }),
    unary_row("contiguous", contiguous, [](double a) { return a; }),
    {"to", matrices(1), [](In x) { return to(x[0], float64); }, itself},
    {.name = "detach",
     .inputs = matrices(1),
     .function = [](In x) { return detach(x[0]); },
     .reference = itself,
     .has_true_gradient = false},
    {"hook", matrices(1), [](In x) { return hook(x[0] * x[0], [](const Tensor& dy) { return dy * 1; }); },
     [](In x) { return x[0] * x[0]; }},
    {"custom_gradient", matrices(2),
     [](In x) {
       return custom_gradient(
           x, [](In v) { return v[0] * v[1]; },
           [](const BackwardArguments& a) -> Tensors { return {a.seeds[0] * a.inputs[1], a.seeds[0] * a.inputs[0]}; });
     },
     [](In x) { return x[0] * x[1]; }},
    {"custom_gradient_that_captures", matrices(1),
     [](In x) {
       static const Tensor two = parameter(scalar(2.0, {float64}));
       return custom_gradient(
           x, [](In v) { return v[0] * two; }, [](const BackwardArguments& a) { return a.seeds[0] * 2; });
     },
     [](In x) { return x[0] * 2; }},
});

const bool views = add_rows({
    {"reshape", matrices(1), [](In x) { return reshape(x[0], {size_of(x[0], 1), 1, size_of(x[0], 0)}); },
     [](In x) { return regrouped(x[0], {x[0].size(1), 1, x[0].size(0)}); }},
    {"reshape_open", matrices(1), [](In x) { return reshape(x[0], {1, -1}); },
     [](In x) { return regrouped(x[0], {1, x[0].numel()}); }},
    {"flatten", matrices(1), [](In x) { return flatten(x[0]); }, [](In x) { return regrouped(x[0], x[0].numel()); }},
    {"unsqueeze", matrices(1), [](In x) { return unsqueeze(x[0], -2); },
     [](In x) { return regrouped(x[0], {x[0].size(0), 1, x[0].size(1)}); }},
    {"squeeze", matrices(1), [](In x) { return squeeze(unsqueeze(x[0], 0), 0); }, itself},
    {"expand", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, 1}), d.reals({m})}; },
     [](In x) { return expand(x[0], {2, -1, shape_of(x[1])}); },
     [](In x) { return tabulate({2, x[0].size(0), x[1].size(0)}, [&](const Ints& i) { return at(x[0], i); }); }},
    {"transpose", matrices(1), [](In x) { return transpose(x[0]); }, [](In x) { return transposed(x[0]); }},
    {"permute", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, 2, m}); },
     [](In x) { return permute(x[0], {2, 0, 1}); },
     [](In x) {
       return tabulate({x[0].size(2), x[0].size(0), 2}, [&](const Ints& i) { return at(x[0], {i[1], i[2], i[0]}); });
     }},
});

const bool slices = add_rows({
    {"slice", matrices(1), [](In x) { return slice(x[0], 1, 1, INT64_MAX, 2); },
     [](In x) { return columns(x[0], 1, x[0].size(1) / 2, 2); }},
    {"narrow", matrices(1), [](In x) { return narrow(x[0], 1, -1, 1); },
     [](In x) { return columns(x[0], x[0].size(1) - 1, 1); }, 1},
    {"select", matrices(1), [](In x) { return select(x[0], 1, size_of(x[0], 1) - 1); },
     [](In x) { return regrouped(columns(x[0], x[0].size(1) - 1, 1), x[0].size(0)); }, 1},
    {"slice_scatter", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m + 1}), d.reals({n, m})}; },
     [](In x) { return slice_scatter(x[0], x[1], 1, 1); },
     [](In x) {
       return tabulate(x[0].shape(), [&](const Ints& i) { return i[1] ? at(x[1], {i[0], i[1] - 1}) : at(x[0], i); });
     }},
    {"split", matrices(1), [](In x) { return split(x[0], {1, size_of(x[0], 1) - 1}, 1); },
     [](In x) -> Tensors { return {columns(x[0], 0, 1), columns(x[0], 1, x[0].size(1) - 1)}; }, 1},
    {"chunk", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, 2 * m + 1}); },
     [](In x) { return chunk(x[0], 2, 1); },
     [](In x) -> Tensors {
       const int64_t half = x[0].size(1) / 2;
       return {columns(x[0], 0, half + 1), columns(x[0], half + 1, half)};
     },
     1, true},
    {"unbind", matrices(1), [](In x) { return unbind(x[0], 1); },
     [](In x) {
       Tensors pieces;
       for (int64_t j = 0; j < x[0].size(1); ++j) pieces.push_back(regrouped(columns(x[0], j, 1), x[0].size(0)));
       return pieces;
     },
     0, true},
    {"cat", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, 2}), d.reals({0}), d.reals({n, m})}; },
     [](In x) { return cat(x, 1); },
     [](In x) {
       return tabulate({x[0].size(0), 2 + x[2].size(1)},
                       [&](const Ints& i) { return i[1] < 2 ? at(x[0], i) : at(x[2], {i[0], i[1] - 2}); });
     }},
    {"stack", matrices(2), [](In x) { return stack(x, 1); },
     [](In x) {
       return tabulate({x[0].size(0), 2, x[0].size(1)}, [&](const Ints& i) { return at(x[i[1]], {i[0], i[2]}); });
     }},
});

const bool sums = add_rows({
    {"sum", matrices(1), [](In x) { return sum(x[0], 1); }, [](In x) { return row_sums(x[0], x[0].size(0)); }},
    {"sum_all", matrices(1), [](In x) { return sum(x[0]); },
     [](In x) { return regrouped(row_sums(regrouped(x[0], {1, x[0].numel()}), 1), {}); }},
    {"mean", matrices(1), [](In x) { return mean(x[0], -1, true); },
     [](In x) { return row_sums(x[0], {x[0].size(0), 1}, double(x[0].size(1))); }},
    {"sum_to_size", matrices(1), [](In x) { return sum_to_size(x[0], {size_of(x[0], 0), 1}); },
     [](In x) { return row_sums(x[0], {x[0].size(0), 1}); }},
});

const bool products = add_rows({
    {"matmul", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.reals({m, 4})}; },
     [](In x) { return matmul(x[0], x[1]); }, [](In x) { return product(x[0], x[1], {x[0].size(0), 4}); }},
    {"matmul_batches",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({2, 1, 3, m}), d.reals({n, m, 2})}; },
     [](In x) { return matmul(x[0], x[1]); }, [](In x) { return product(x[0], x[1], {2, x[1].size(0), 3, 2}); }},
    {"matmul_vectors", [](Draw& d, int64_t n, int64_t) -> Tensors { return {d.reals({n}), d.reals({n})}; },
     [](In x) { return matmul(x[0], x[1]); }, [](In x) { return sum(x[0] * x[1]); }},
    {"linear",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({2, n, m}), d.reals({4, m}), d.reals({4})}; },
     [](In x) { return linear(x[0], x[1], x[2]); },
     [](In x) { return product(x[0], transposed(x[1]), {2, x[0].size(1), 4}) + x[2]; }},
    {"linear_in_a_loop",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.reals({m, m}), d.reals({m})}; },
     [](In x) { return linear(linear(linear(x[0], x[1], x[2]), x[1], x[2]), x[1] * 2) + sum(x[1]); },
     [](In x) {
       const auto layer = [&](const Tensor& h) { return product(h, transposed(x[1]), x[0].shape()); };
       return 2 * layer(layer(layer(x[0]) + x[2]) + x[2]) + sum(x[1]);
     }},
});

}  // namespace
}  // namespace topcell::testing
