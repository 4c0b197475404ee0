#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

using Line = std::vector<double>;

Line column(const Tensor& x, int64_t j) {
  Line line(x.size(0));
  for (int64_t i = 0; i < x.size(0); ++i) line[i] = at(x, {i, j});
  return line;
}

/// An op that reduces each column of a matrix.
Row column_row(const std::string& name, Tensor (*op)(const Tensor&), double (*reference)(const Line&),
               int64_t least_size = 0) {
  return {name, matrices(1), [op](In x) { return op(x[0]); },
          [reference](In x) {
            return tabulate(x[0].size(1), [&](const Ints& i) { return reference(column(x[0], i[0])); });
          },
          least_size};
}

double total(const Line& line, const std::function<double(double)>& term = std::identity()) {
  return std::transform_reduce(line.begin(), line.end(), 0.0, std::plus(), term);
}

double product(const Line& line) { return std::reduce(line.begin(), line.end(), 1.0, std::multiplies()); }

double variance(const Line& line, double correction) {
  const auto count = double(line.size());
  const double mean = total(line) / count;
  return total(line, [&](double x) { return (x - mean) * (x - mean); }) / std::max(count - correction, 0.0);
}

template <int order>
double norm(const Line& line) {
  return std::pow(total(line, [](double x) { return std::pow(std::abs(x), order); }), 1.0 / order);
}

double largest(const Line& line) { return std::ranges::max(line); }
double smallest(const Line& line) { return std::ranges::min(line); }

/// The values and the places of the first `count` of each sorted column.
Tensors ranked(const Tensor& x, int64_t count, bool descending) {
  const Tensor places = tabulate({count, x.size(1)}, [&](const Ints& i) {
    const Line line = column(x, i[1]);
    Line sorted = line;
    std::ranges::sort(sorted);
    return double(std::ranges::find(line, sorted[descending ? x.size(0) - 1 - i[0] : i[0]]) - line.begin());
  });
  return {tabulate(places.shape(), [&](const Ints& i) { return at(x, {int64_t(at(places, i)), i[1]}); }), places};
}

Tensors both(const ValuesAndIndices& picked) { return {picked.values, picked.indices}; }

using X = const Tensor&;
using L = const Line&;

const bool reductions = add_rows({
    column_row(
        "all", [](X x) { return all(x > -0.5, 0); },
        [](L line) -> double { return total(line, [](double x) { return x <= -0.5; }) == 0; }),
    column_row(
        "any", [](X x) { return any(relu(x), 0); },
        [](L line) -> double { return total(line, [](double x) { return x > 0; }) > 0; }),
    column_row(
        "amax", [](X x) { return amax(x, 0); }, largest, 1),
    column_row(
        "amin", [](X x) { return amin(x, -2); }, smallest, 1),
    column_row(
        "prod", [](X x) { return prod(x, 0); }, product),
    {"prod_all", matrices(1), [](In x) { return prod(x[0]); },
     [](In x) { return scalar(product(doubles(x[0])), {float64}); }},
    {"prod_of_zeros", [](Draw& d, int64_t n, int64_t m) { return cat({zeros({2, m}, {float64}), d.reals({n, m})}); },
     [](In x) { return prod(x[0], 0); }, [](In x) { return zeros(x[0].size(1)); }},
    column_row(
        "logsumexp", [](X x) { return logsumexp(x, 0); },
        [](L line) { return std::log(total(line, [](double x) { return std::exp(x); })); }),
    column_row(
        "var", [](X x) { return var(x, 0); }, [](L line) { return variance(line, 1); }),
    column_row(
        "std", [](X x) { return stddev(x, 0, {.correction = 0.5}); },
        [](L line) { return std::sqrt(variance(line, 0.5)); }),
    column_row(
        "vector_norm_0", [](X x) { return vector_norm(x, 0, 0); }, [](L line) { return double(line.size()); }),
    column_row(
        "vector_norm_1", [](X x) { return vector_norm(x, 1, 0); }, norm<1>),
    column_row(
        "vector_norm_2", [](X x) { return vector_norm(x, 2, 0); }, norm<2>),
    column_row(
        "vector_norm_3", [](X x) { return vector_norm(x, 3, 0); }, norm<3>),
    column_row(
        "vector_norm_negative", [](X x) { return vector_norm(x, -2, 0); }, norm<-2>, 1),
    column_row(
        "vector_norm_infinite", [](X x) { return vector_norm(x, INFINITY, 0); },
        [](L line) { return std::max(largest(line), -smallest(line)); }, 1),
    {"cumsum", matrices(1), [](In x) { return cumsum(x[0], 0); },
     [](In x) {
       return tabulate(x[0].shape(), [&](const Ints& i) {
         const Line line = column(x[0], i[1]);
         return std::reduce(line.begin(), line.begin() + i[0] + 1);
       });
     }},
});

const bool order = add_rows({
    {"max_all", matrices(1), [](In x) { return max(x[0]); },
     [](In x) { return scalar(largest(doubles(x[0])), {float64}); }, 1},
    {"max", matrices(1), [](In x) { return both(max(x[0], 0, true)); }, [](In x) { return ranked(x[0], 1, true); }, 1},
    column_row(
        "min", [](X x) { return min(x, 0).values; }, smallest, 1),
    column_row(
        "argmax", [](X x) { return argmax(x, 0); },
        [](L line) { return double(std::ranges::max_element(line) - line.begin()); }, 1),
    {"argmin_all", matrices(1), [](In x) { return argmin(x[0], {}, true); },
     [](In x) { return ranked(reshape(x[0], {-1, 1}), 1, false)[1]; }, 1},
    {"sort", matrices(1), [](In x) { return both(sort(x[0], 0)); },
     [](In x) { return ranked(x[0], x[0].size(0), false); }},
    {"topk", matrices(1), [](In x) { return both(topk(x[0], size_of(x[0], 0) - 1, 0)); },
     [](In x) { return ranked(x[0], x[0].size(0) - 1, true); }, 1},
});

}  // namespace
}  // namespace topcell::testing
