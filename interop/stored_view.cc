#include "interop/stored_view.h"

#include <topcell/op/call.h>

#include <algorithm>
#include <numeric>

#include "kernels/layout/copy.h"
#include "runtime/tensor/storage.h"

namespace topcell::formats {
namespace {

/// The `count` elements from `first` on, with the view's signs.
ByteSource signed_elements(const StoredView& view, int64_t first, int64_t count) {
  const StoredType& type = *view.array.type;
  ByteSource source = view.storage->bytes(first * type.width, (first + count) * type.width);
  if (!view.negates_real && !view.negates_imaginary) return source;
  return {source.name, [&, source](std::span<char> bytes) {
            const size_t found = source.read(bytes), part = is_complex(type.dtype) ? type.width / 2 : type.width;
            for (size_t at = 0; at + part <= found; at += part) {
              const bool negates = at % type.width == 0 ? view.negates_real : view.negates_imaginary;
              if (negates) bytes[view.array.big_endian ? at : at + part - 1] ^= '\x80';
            }
            return found;
          }};
}

/// Reads the elements at `stored`, whose strides descend, into `target`.
void read_strided(const StoredView& whole, const Layout& stored, const Tensor& target) {
  const auto reach = [&](int dim) { return (stored.sizes[dim] - 1) * stored.strides[dim]; };
  int64_t span = 1;  // from the first element to the last
  bool is_dense = true;
  int widest = 0;
  for (int dim = stored.rank; dim-- > 0;) {
    is_dense &= stored.sizes[dim] == 1 || stored.strides[dim] == span;
    span += reach(dim);
    if (reach(dim) > reach(widest)) widest = dim;
  }
  const auto read_span = [&](const Tensor& into) {
    StoredArray array = whole.array;
    array.shape = into.shape();
    array.read_into(into, signed_elements(whole, stored.offset, span));
  };
  if (is_dense) return read_span(target);

  // A span is read whole if it is small and not mostly gaps. Otherwise it is cut in two.
  if (span <= std::min<int64_t>(1 << 18, 16 * target.numel() + 4096)) {
    const Tensor staged = empty(whole.array.type->dtype, {&span, 1});
    read_span(staged);
    Layout within = stored;
    within.offset = 0;
    return kernels::copy(view_of(target), view_of(view(staged, within)));
  }
  const auto half = [&](Layout layout, bool is_second) {
    const int64_t first_size = layout.sizes[widest] / 2;
    layout.sizes[widest] = is_second ? layout.sizes[widest] - first_size : first_size;
    if (is_second) layout.offset += first_size * layout.strides[widest];
    return layout;
  };
  for (const bool is_second : {false, true}) {
    read_strided(whole, half(stored, is_second), view(target, half(Layout(target.body()), is_second)));
  }
}

}  // namespace

void StoredView::require_inside(std::string_view subject) const {
  if (array.byte_count(subject) == 0) return;
  // A double is exact up to any file's size, and does not overflow beyond it.
  auto last = static_cast<double>(offset);
  for (size_t dim = 0; dim < strides.size(); ++dim) last += static_cast<double>(array.shape[dim] - 1) * strides[dim];
  const int64_t count = storage->size / array.type->width;
  if (last < static_cast<double>(count)) return;
  refuse(subject, "reaches beyond its storage of {} elements, with shape {}, strides {} and offset {}", count,
         op::to_text(array.shape), op::to_text(strides), offset);
}

void StoredView::read_into(const Tensor& target) const {
  if (target.numel() == 0) return;
  // In the storage's order of dimensions, a transposed tensor is read straight through.
  std::vector<size_t> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t dim) { return -strides[dim]; });
  Layout stored, placed;
  stored.offset = offset;
  for (const size_t dim : order) {
    if (array.shape[dim] == 1) continue;  // its stride may be anything
    stored.push_back(array.shape[dim], strides[dim]);
    placed.push_back(array.shape[dim], target.body().strides[dim]);
  }
  read_strided(*this, stored, view(target, placed));
}

}  // namespace topcell::formats
