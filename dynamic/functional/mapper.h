#pragma once

#include "runtime/modes/transform.h"
#include "runtime/tensor/mapped.h"

namespace topcell {

/// The transform of one `vmap`. It runs an op whose inputs are mapped at its level on their stacks, by the op's
/// batching rule or else by a loop. See Note [Mapped tensors].
class Mapper final : public Transform {
 public:
  /// `count` is the size of the batch, as a 0-d tensor.
  Mapper(const MapLevel& level, const Tensor& count) : Transform(true), level_(level), count_(count) {}

 private:
  void apply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) override;
  void write(const Tensor& target, const Tensor& source) override;

  bool concerns(const detail::Definition& definition, op::Inputs inputs) const;
  op::Batched by_rule(detail::Primitive op, op::Inputs inputs, size_t result_count) const;
  Tensors by_loop(detail::Primitive op, op::Inputs inputs, size_t result_count) const;
  [[noreturn]] void fail_for_sizes() const;

  const MapLevel& level_;
  const Tensor& count_;
};

/// Runs a primitive on a list of tensors.
Tensors execute_on(detail::Primitive op, const Tensors& inputs, size_t result_count);

}  // namespace topcell
