// Numbers and tensors of sizes, joined into the one operand that an op takes.

#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "runtime/ops/elementwise.h"
#include "runtime/tensor/storage.h"

namespace topcell {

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
      fail("sizes and bounds must be integers of rank 0 or 1, not {}", *tensor);
    }
    if (!numbers.empty()) pieces.push_back(sizes_tensor(std::exchange(numbers, {})));
    pieces.push_back(promoted(tensor->rank() == 0 ? unsqueeze(*tensor, 0) : *tensor, int64));
  }
  if (pieces.empty()) return sizes_tensor(numbers);
  if (!numbers.empty()) pieces.push_back(sizes_tensor(numbers));
  return pieces.size() == 1 ? pieces[0] : cat(pieces);
}

}  // namespace topcell
