#include "kernels/families/gather.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

TEST(Rows, ARunOfPlacesIsSelectedAndAddedAsSingleOnesAre) {
  const int64_t outer = 3, length = 12;
  const Extents index = {2, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 11, 4};
  const int64_t count = std::ssize(index);
  for (const int64_t inner : {1, 4, 9}) {
    const Numbers x = random_numbers(outer * length * inner, 1), terms = random_numbers(outer * count * inner, 2);
    Numbers selected, totals = x;
    for (int64_t i = 0; i < std::ssize(terms); ++i) {
      const int64_t place = (i / inner / count * length + index[i / inner % count]) * inner + i % inner;
      selected.push_back(x[place]);
      totals[place] += terms[i];
    }
    expect_everywhere(joined({selected, totals}), 4, [&](DType dtype) {
      FloatArray array(dtype, {outer, length, inner}, x), added(dtype, {outer, count, inner}, terms);
      FloatArray out(dtype, {outer, count, inner});
      select_rows(out.data(), array.data(), {dtype, outer, length, inner}, index);
      add_rows(array.data(), added.data(), {dtype, outer, length, inner}, index);
      return joined({out.values(), array.values()});
    });
  }
}

}  // namespace
}  // namespace topcell::kernels
