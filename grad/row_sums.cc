#include "grad/row_sums.h"

#include <algorithm>
#include <array>

#include "kernels/families/gather.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

Extents listed_rows(const Tensor& positions) {
  return positions.defined() ? Extents(positions.data<int64_t>(), positions.numel()) : Extents();
}

}  // namespace

Tensor spread_rows(const RowTerms& terms, int64_t length) {
  Tensor sums = empty(terms.values.dtype(), std::array{length, terms.values.size(1)});
  clear(sums);
  op::write_entries(sums, 0, terms.positions, terms.values, true);
  return sums;
}

detail::GradientRows merge_rows(const RowTerms& terms) {
  const Extents positions = listed_rows(terms.positions);
  PoolVector<int64_t> distinct(positions.begin(), positions.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  PoolVector<int64_t> ranks(positions.size());
  std::ranges::transform(positions, ranks.begin(), [&](int64_t position) {
    return std::ranges::lower_bound(distinct, position) - distinct.begin();
  });
  return {spread_rows({terms.values, sizes_tensor(ranks)}, std::ssize(distinct)), sizes_tensor(distinct)};
}

detail::GradientRows rows_in_use(const Tensor& gradient, const Tensor& positions) {
  if (gradient.rank() != 2 || lacks_elements(gradient))
    op::fail("it updates the rows of matrices, unlike {}", gradient);
  const Tensor whole = dense(gradient), is_nonzero = dense_copy(whole, boolean);
  const int64_t length = whole.size(0), width = whole.size(1);
  PoolVector<uint8_t> is_listed(length);
  for (const int64_t row : listed_rows(positions)) is_listed[row] = true;
  PoolVector<int64_t> used;
  const bool* flags = is_nonzero.data<bool>();
  for (int64_t row = 0; row < length; ++row, flags += width) {
    if (is_listed[row] || kernels::count_true(flags, width) != 0) used.push_back(row);
  }
  const Tensor values = empty(whole.dtype(), std::array{std::ssize(used), width});
  kernels::select_rows(values.body().data, whole.body().data, op::lines_of(whole, 0), used);
  return {values, sizes_tensor(used)};
}

}  // namespace topcell
