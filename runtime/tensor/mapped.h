#pragma once

// Note [Mapped tensors]
// Inside `vmap`, a tensor that differs between the elements of the batch is *mapped*. It has the dtype and the sizes of
// one element, and no elements of its own: it carries a *stack*, whose first dimension runs over the batch. Under
// nested calls of `vmap`, that stack may be mapped in turn.
//
// So composed ops, gradient rules and the tapes inside the function see one element, and need know nothing of the
// batch. A mapped tensor shares the count of writes with its stack. If the stack is a placeholder, it is one too.

#include <topcell/op/batch.h>

#include "runtime/tensor/storage.h"

namespace topcell {

/// One call of `vmap`.
struct detail::MapLevel {
  enum class Kind : uint8_t {
    different_draws,
    same_draws,
    derivative,  // the elements are the rows or columns of a Jacobian, which share one run of the function
  };

  Kind kind;
  Location at;
  uint64_t id = next_id();
};
using detail::MapLevel;

struct Mapping {
  Tensor stack;
  MapLevel level;
};

/// One element of `stack`.
Tensor mapped(Tensor stack, const MapLevel& level);

inline bool is_mapped(const Tensor& tensor) { return lacks_elements(tensor) && tensor.body().destroy_payload; }
inline const Mapping& mapping_of(const Tensor& mapped) { return *reinterpret_cast<const Mapping*>(&mapped.body() + 1); }
inline bool is_mapped_at(const Tensor& tensor, const MapLevel& level) {
  return is_mapped(tensor) && mapping_of(tensor).level.id == level.id;
}

/// The tensor behind all the levels of mapping, whose first dimensions are those levels from the outermost on.
inline const Tensor& unmapped_stack(const Tensor& tensor) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as std::min does
  return is_mapped(tensor) ? unmapped_stack(mapping_of(tensor).stack) : tensor;
}

/// Whether this handle is the only way to a mapped tensor's elements, so that they may be overwritten.
inline bool is_sole_holder_of_stack(const Tensor& tensor, uint32_t holders = 1) {
  const Body& body = tensor.body();
  // Each level of mapping holds the owner too.
  if (is_mapped(tensor)) return body.references == 1 && is_sole_holder_of_stack(mapping_of(tensor).stack, holders + 1);
  return body.references == holders && body.owner == &body && body.role == Role::plain && !body.destroy_payload;
}

/// Fails for a mapped tensor whose elements the host wants.
[[noreturn]] void fail_to_read_mapped(const Tensor& mapped);
/// Fails for a mapped tensor that is used where its `vmap` is not running.
[[noreturn]] void fail_for_escaped(const Tensor& mapped);

}  // namespace topcell
