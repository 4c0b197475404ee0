#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

int64_t place_at(const Tensor& index, const Ints& i) { return static_cast<int64_t>(at(index, i)); }

/// A matrix with one more row than the index can name, which is never empty.
Tensors table_and_rows(Draw& d, int64_t n, int64_t m) { return {d.reals({n + 2, m}), d.integers({m + 3}, n + 1)}; }

Tensor selected_rows(In x) {
  return tabulate({x[1].size(0), x[0].size(1)}, [&](const Ints& i) { return at(x[0], {place_at(x[1], i[0]), i[1]}); });
}

/// `x` after `x[index[k]] = source[k]`, or `+=`.
Tensor updated_rows(In x, bool accumulate) {
  return tabulate(x[0].shape(), [&](const Ints& i) {
    double value = at(x[0], i);
    for (int64_t k = 0; k < x[1].size(0); ++k) {
      if (place_at(x[1], k) == i[0]) value = (accumulate ? value : 0) + at(x[2], {k, i[1]});
    }
    return value;
  });
}

Tensors table_rows_and_source(Draw& d, int64_t n, int64_t m) {
  return join(table_and_rows(d, n, m), d.reals({m + 3, m}));
}

Tensors matrix_and_mask(Draw& d, int64_t n, int64_t m) { return {d.reals({n, m}), d.flags({n, m})}; }

Tensor masked(In x) {
  std::vector<double> kept;
  tabulate(x[0].shape(), [&](const Ints& i) { return at(x[1], i) != 0 ? kept.emplace_back(at(x[0], i)) : 0; });
  return tensor(kept);
}

const bool gathers = add_rows({
    {"gather",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n + 1, m + 1}), d.integers({n, 4}, m + 1)}; },
     [](In x) { return gather(x[0], 1, x[1]); },
     [](In x) { return tabulate(x[1].shape(), [&](const Ints& i) { return at(x[0], {i[0], place_at(x[1], i)}); }); }},
    {"scatter_add",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({n + 1, m}), d.integers({4, m}, n + 1), d.reals({5, m + 1})};
     },
     [](In x) { return scatter_add(x[0], 0, x[1], x[2]); },
     [](In x) {
       return tabulate(x[0].shape(), [&](const Ints& i) {
         double total = at(x[0], i);
         for (int k = 0; k < 4; ++k) total += place_at(x[1], {k, i[1]}) == i[0] ? at(x[2], {k, i[1]}) : 0;
         return total;
       });
     }},
    {"index_select", table_and_rows, [](In x) { return index_select(x[0], 0, x[1]); }, selected_rows},
    {"index_select_columns", table_and_rows, [](In x) { return transpose(index_select(transpose(x[0]), -1, x[1])); },
     selected_rows},
    {"index_add", table_rows_and_source, [](In x) { return index_add(x[0], 0, x[1], x[2]); },
     [](In x) { return updated_rows(x, true); }},
    {"embedding", table_and_rows, [](In x) { return embedding(x[1], x[0], -1); }, selected_rows},
    {"one_hot", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.integers({n}, m + 1), d.reals({m + 1})}; },
     [](In x) { return one_hot(x[0], size_of(x[1])) * x[1]; },
     [](In x) {
       return tabulate({x[0].size(0), x[1].size(0)},
                       [&](const Ints& i) { return place_at(x[0], i[0]) == i[1] ? at(x[1], i) : 0; });
     }},
    sized_by(1,
             {"masked_select", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.flags({m})}; },
              [](In x) { return masked_select(x[0], x[1]); }, masked}),
    sized_by(1, {"nonzero", matrix_and_mask,
                 [](In x) {
                   const Tensor places = nonzero(x[1]);
                   return x[0](places(Slice(), 0), places(Slice(), 1));
                 },
                 masked}),
});

const bool subscripts = add_rows({
    {"index_region", [](Draw& d, int64_t n, int64_t m) -> Tensors { return d.reals({n, 2, m}); },
     [](In x) { return x[0](Slice({}, {}, -2), new_axis, -1, Slice(1)); },
     [](In x) {
       const int64_t n = x[0].size(0);
       return tabulate({(n + 1) / 2, 1, std::max<int64_t>(x[0].size(2) - 1, 0)},
                       [&](const Ints& i) { return at(x[0], {n - 1 - 2 * i[0], 1, i[2] + 1}); });
     }},
    {"index_scattered",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({n + 1, m, 3}), d.integers({m, 1}, n + 1), d.integers({2}, 3)};
     },
     [](In x) { return x[0](x[1], ellipsis, x[2] - 3); },
     [](In x) {
       return tabulate({x[1].size(0), 2, x[0].size(1)}, [&](const Ints& i) {
         return at(x[0], {place_at(x[1], {i[0], 0}), i[2], place_at(x[2], i[1])});
       });
     }},
    sized_by(1, {"index_mask", matrix_and_mask, [](In x) { return x[0](x[1]); }, masked}),
    {"index_update_region", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.reals({m})}; },
     [](In x) { return index_update(x[0], {Slice(1), Slice({}, {}, -1)}, x[1]); },
     [](In x) {
       return tabulate(x[0].shape(),
                       [&](const Ints& i) { return i[0] == 0 ? at(x[0], i) : at(x[1], x[0].size(1) - 1 - i[1]); });
     }},
    {"index_update_repeated", table_rows_and_source, [](In x) { return index_update(x[0], {x[1]}, x[2]); },
     [](In x) { return updated_rows(x, false); }},
    {"index_update_accumulating", table_rows_and_source,
     [](In x) { return index_update(x[0], {x[1], Slice()}, x[2], {.accumulate = true}); },
     [](In x) { return updated_rows(x, true); }},
    sized_by(1, {"index_update_mask",
                 [](Draw& d, int64_t n, int64_t m) { return join(matrix_and_mask(d, n, m), d.reals({})); },
                 [](In x) { return index_update(x[0], {x[1]}, x[2]); }, [](In x) { return where(x[1], x[2], x[0]); }}),
});

}  // namespace
}  // namespace topcell::testing
