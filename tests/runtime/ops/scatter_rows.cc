#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

/// A matrix, an index into its rows that repeats, and sources with a column to spare.
Tensors scatter_operands(Draw& d, int64_t n, int64_t m) {
  return {d.reals({n + 1, m}), d.integers({n + 2, m}, n + 1), d.reals({n + 2, m + 1})};
}

/// Folds the sources of each element, after the element itself if it counts or has none.
Tensor folded_sources(In x, bool include_self, double (*fold)(double, double), bool averages = false) {
  return tabulate(x[0].shape(), [&](const Ints& i) {
    double total = at(x[0], i);
    int count = include_self ? 1 : 0;
    for (int64_t row = 0; row < x[1].size(0); ++row) {
      if (at(x[1], {row, i[1]}) != i[0]) continue;
      const double source = at(x[2], {row, i[1]});
      total = count++ == 0 ? source : fold(total, source);
    }
    return averages ? total / std::max(count, 1) : total;
  });
}

Row scatter_reduce_row(const std::string& name, ScatterReduction reduce, double (*fold)(double, double)) {
  const bool averages = reduce == ScatterReduction::mean;
  return {"scatter_" + name, scatter_operands,
          [=](In x) -> Tensors {
            return {scatter_reduce(x[0], 0, x[1], x[2], reduce), scatter_reduce(x[0], -2, x[1], x[2], reduce, {false})};
          },
          [=](In x) -> Tensors {
            return {folded_sources(x, true, fold, averages), folded_sources(x, false, fold, averages)};
          }};
}

Tensors listed_rows(Draw& d, int64_t n, int64_t m) {
  return {d.reals({n + 1, m}), d.integers({n}, n + 1), d.reals({n, m}), d.reals({})};
}

/// `x[0]` with `replacement(entry, column)` in each row that `x[1]` lists.
Tensor with_listed_rows(In x, const std::function<double(int64_t, int64_t)>& replacement) {
  return tabulate(x[0].shape(), [&](const Ints& i) {
    for (int64_t entry = x[1].numel(); entry-- > 0;) {
      if (at(x[1], {entry}) == i[0]) return replacement(entry, i[1]);
    }
    return at(x[0], i);
  });
}

const bool added_scatters = add_squared_rows({
    {"scatter", scatter_operands, [](In x) { return scatter(x[0], 0, x[1], x[2]); },
     [](In x) { return folded_sources(x, true, [](double, double b) { return b; }); }},
    scatter_reduce_row("prod", ScatterReduction::prod, [](double a, double b) { return a * b; }),
    scatter_reduce_row("mean", ScatterReduction::mean, [](double a, double b) { return a + b; }),
    scatter_reduce_row("amax", ScatterReduction::amax, [](double a, double b) { return std::max(a, b); }),
    {"index_copy_and_fill", listed_rows,
     [](In x) -> Tensors { return {index_copy(x[0], 0, x[1], x[2]), index_fill(x[0], 0, x[1], x[3])}; },
     [](In x) -> Tensors {
       return {with_listed_rows(x, [&](int64_t entry, int64_t column) { return at(x[2], {entry, column}); }),
               with_listed_rows(x, [&](int64_t, int64_t) { return at(x[3], {}); })};
     }},
    {"masked_scatter",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.flags({m}), d.reals({m, n})}; },
     [](In x) { return masked_scatter(x[0], x[1], x[2]); },
     [](In x) {
       const std::vector<double> sources = doubles(x[2]);
       size_t next = 0;
       return tabulate(x[0].shape(), [&](const Ints& i) { return at(x[1], i) != 0 ? sources[next++] : at(x[0], i); });
     }},
    {"take_along_dim",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m + 1}), d.integers({1, m}, m + 1) - 1}; },
     [](In x) { return take_along_dim(x[0], x[1], 1); }, [](In x) { return x[0](Slice(), x[1](0)); }},
    {"repeat_interleave",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.integers({n}, 3)}; },
     [](In x) -> Tensors { return {repeat_interleave(x[0], x[1], 0), repeat_interleave(x[0], 2)}; },
     [](In x) -> Tensors {
       std::vector<int64_t> rows;
       for (int64_t row = 0; row < x[1].numel(); ++row) rows.insert(rows.end(), x[1](row).item<int64_t>(), row);
       return {index_select(x[0], 0, tensor(rows)), flatten(stack({x[0], x[0]}, 2))};
     }},
});

}  // namespace
}  // namespace topcell::testing
