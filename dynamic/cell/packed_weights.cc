#include "dynamic/cell/packed_weights.h"

#include "kernels/layout/copy.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace {

/// The same elements, with each row of the product's right operand contiguous.
Tensor with_contiguous_rows(const Tensor& weight, bool is_transposed) {
  const int along_row = is_transposed ? 0 : 1;
  const int64_t rows = weight.size(1 - along_row), columns = weight.size(along_row);
  // Rows that lie a large power of two apart would compete for a few sets of the cache.
  const int64_t per_line = 64 / item_size(weight.dtype());
  const int64_t stride = columns % (4 * per_line) == 0 ? columns + per_line : columns;
  const int64_t elements = rows * stride;
  Layout layout(weight.body());
  layout.strides[along_row] = 1;
  layout.strides[1 - along_row] = stride;
  Tensor packed = view(empty(weight.dtype(), {&elements, 1}), layout);
  Layout in_order;
  in_order.push_back(rows, stride);
  in_order.push_back(columns, 1);
  Layout source;
  source.push_back(rows, weight.body().strides[1 - along_row]);
  source.push_back(columns, weight.body().strides[along_row]);
  kernels::copy(view_of(view(packed, in_order)), view_of(view(weight, source)));
  return packed;
}

}  // namespace

bool PackedWeights::would_help(detail::Primitive op, op::Inputs inputs) {
  if (op.definition != &op::matmul_definition() || inputs[1].rank() != 2 || !is_floating(inputs[1].dtype())) {
    return false;
  }
  // A vector times a matrix is quick in either layout, and so is a product with few columns.
  constexpr int64_t least_columns = 8;
  const int along_row = op::transposes_right(op.attributes) ? 0 : 1;
  const int64_t depth = inputs[1].size(1 - along_row);
  return inputs[0].numel() > depth && inputs[1].size(along_row) >= least_columns &&
         inputs[1].body().strides[along_row] != 1;
}

const Tensor& PackedWeights::packed(detail::Primitive product, const Tensor& weight) {
  constexpr size_t most_entries = 64;
  constexpr int64_t most_elements = 4 << 20;
  constexpr int uses_before_packing = 2;
  const uint64_t version = weight.body().owner->version;
  // The low bits are set if the elements may change while the version does not.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as std::min does
  if (version % detail::one_write != 0 || weight.body().role < Role::buffer) return weight;

  const bool is_transposed = op::transposes_right(product.attributes);
  auto entry = std::ranges::find_if(
      entries_, [&](const Entry& known) { return known.id == weight.id() && known.is_transposed == is_transposed; });
  if (entry == entries_.end()) {
    if (entries_.size() == most_entries) return weight;  // NOLINT(bugprone-return-const-ref-from-parameter)
    entry = entries_.insert(entry, {weight.id(), version, is_transposed, 0, {}});
  }
  if (entry->version != version) *entry = {weight.id(), version, is_transposed, 0, {}};
  if (entry->uses++ == uses_before_packing && packed_elements_ + weight.numel() <= most_elements) {
    entry->packed = with_contiguous_rows(weight, is_transposed);
    packed_elements_ += weight.numel();
  }
  return entry->packed.defined() ? entry->packed : weight;
}

void PackedWeights::clear() noexcept {
  entries_.clear();
  packed_elements_ = 0;
}

}  // namespace topcell
