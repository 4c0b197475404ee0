#pragma once

#include <topcell/detail/definition.h>

#include <optional>

#include "runtime/shapes/size_emitter.h"

namespace topcell {

/// What is known of a value without running anything: its type and, for a small integer tensor, its elements.
struct Inferred {
  op::TensorType type;
  std::optional<op::SizeVector> values = {};

  /// All that a real tensor tells.
  static Inferred of(const Tensor& tensor);
};

/// Runs ops' shape and value rules on symbols.
class OperationBuilder {
 public:
  /// An integer tensor with more elements than this is data, not sizes.
  static constexpr int64_t most_values = 32;

  explicit OperationBuilder(SizeEmitter& emitter) : emitter_(emitter) {}

  /// An input whose elements matter and are not known is given opaque ones, which later ops share.
  void build(detail::Primitive op, std::span<Inferred* const> inputs, std::span<Inferred> results);
  /// The shape rule alone, whose sizes stay as it gives them.
  void infer(detail::Primitive op, std::span<Inferred* const> inputs, std::span<op::TensorType> types);

 private:
  bool give_values(Inferred& input, int64_t most);
  op::ShapedList list(std::span<Inferred* const> inputs);

  SizeEmitter& emitter_;
  detail::PoolVector<detail::SymbolicInput> symbolic_;
  detail::PoolVector<op::TensorType> types_;
};

}  // namespace topcell
