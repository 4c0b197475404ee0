#pragma once

#include <topcell/detail/definition.h>

#include "runtime/tensor/storage.h"

namespace topcell {

/// The product kernel reads its right operand along rows, so it first transposes a layer's weight. For a weight that a
/// step multiplies many times, this keeps the transposed copy until the step ends. No product's bits depend on strides.
class PackedWeights {
 public:
  /// Whether the op is a product whose kernel would transpose its second input.
  static bool would_help(detail::Primitive op, op::Inputs inputs);

  /// `weight`, or a tensor with the same elements that the product reads faster. It lasts until the next call.
  const Tensor& packed(detail::Primitive product, const Tensor& weight);
  void clear() noexcept;

 private:
  struct Entry {
    uint64_t id;
    uint64_t version;
    bool is_transposed;  // by the product
    int uses;
    Tensor packed;
  };

  PoolVector<Entry> entries_;
  int64_t packed_elements_ = 0;
};

}  // namespace topcell
