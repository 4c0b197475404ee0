// Numbers and tensors of sizes, joined into the one operand that an op takes.

#include "runtime/ops/sizes.h"

#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// The sizes that two lists of sizes broadcast to.
struct BroadcastSizes {
  static constexpr const char* name = "broadcast_sizes";
  static constexpr bool differentiable = false;

  TensorType infer(Values a, Values b) const { return {int64, {broadcast(a, b).rank()}}; }
  void values(SizeVector& out, Values a, Values b) const { broadcast(a, b).list().append_to(out); }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    const Shape sizes = broadcast(values_of(a), values_of(b));
    for (int i = 0; i < sizes.rank(); ++i) mutable_data<int64_t>(out)[i] = sizes[i].raw();
  }
};

}  // namespace

Tensor broadcast_sizes(const Tensor& a, const Tensor& b) { return call(BroadcastSizes{}, a, b); }

Tensor sizes_between(const Tensor& x, Integer begin, Integer end) { return slice(shape_of(x), 0, begin, end); }

Tensor sizes_around(const Tensor& x, int dim, Integer sizes) {
  return Sizes{sizes_between(x, 0, dim), sizes, sizes_between(x, dim + 1, max_rank)}.tensor();
}

}  // namespace op

using namespace op;

Sizes::Sizes(const Ints& numbers) : tensor_(sizes_tensor({numbers.data(), numbers.size()})) {}

Tensor Sizes::joined(const Integer* parts, size_t count) {
  const detail::Internal internal;
  Tensors pieces;
  PoolVector<int64_t> numbers;
  numbers.reserve(count);
  for (const Integer& part : std::span(parts, count)) {
    const Tensor* tensor = part.tensor();
    if (!tensor) {
      numbers.push_back(part.number());
      continue;
    }
    if ((tensor->dtype() != int64 && tensor->dtype() != int32) || tensor->rank() > 1) {
      fail(ErrorKind::dtype, "sizes and bounds must be integers of rank 0 or 1, not {}", *tensor);
    }
    if (!numbers.empty()) pieces.push_back(sizes_tensor(std::exchange(numbers, {})));
    pieces.push_back(promoted(tensor->rank() == 0 ? unsqueeze(*tensor, 0) : *tensor, int64));
  }
  if (pieces.empty()) return sizes_tensor(numbers);
  if (!numbers.empty()) pieces.push_back(sizes_tensor(numbers));
  return pieces.size() == 1 ? pieces[0] : cat(pieces);
}

OpFamily size_ops() { return {{}, primitives<BroadcastSizes>()}; }

}  // namespace topcell
