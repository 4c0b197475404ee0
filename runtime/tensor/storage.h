#pragma once

// How the library makes tensors and reaches their elements.

#include <topcell/detail/tensors.h>
#include <topcell/op/shape.h>

#include <memory>
#include <span>

#include "kernels/layout/view.h"

namespace topcell {

using detail::Body;
using detail::is_placeholder;
using detail::PoolVector;
using detail::Role;
using Extents = std::span<const int64_t>;

/// The id that this thread's next tensor gets. Ids rise by one, in long runs.
uint64_t next_id();
/// Whether this thread made the tensor with that id after `next_id` gave `first_id`.
bool is_made_since(uint64_t first_id, uint64_t id);
inline bool is_made_since(uint64_t first_id, const Tensor& tensor) { return is_made_since(first_id, tensor.id()); }

/// A contiguous tensor whose elements are not set. Fails if a size is negative or they number over 2^56.
Tensor empty(DType dtype, Extents sizes);
Tensor empty(const op::TensorType& type);
Tensor empty_like(const Body& contiguous, DType dtype);
/// A 1-d `int64` tensor of these numbers.
Tensor sizes_tensor(Extents numbers);
/// A tensor that has only a dtype and a rank. `viewed` is what `viewed_parameter` gives for it.
Tensor placeholder(DType dtype, int rank, uint64_t viewed = 0);

/// Where a view's elements lie in its base.
struct Layout {
  Layout() = default;
  explicit Layout(const Body& body);
  void push_back(int64_t size, int64_t stride);

  int rank = 0;
  int64_t offset = 0;  // in elements, from the base's first
  int64_t sizes[max_rank];
  int64_t strides[max_rank];
};

Tensor view(const Tensor& base, const Layout& layout);
/// The same elements under a new identity.
Tensor alias(const Tensor& base);
/// A contiguous copy, made without an op.
Tensor dense_copy(const Tensor& tensor, DType dtype);
inline Tensor dense_copy(const Tensor& tensor) { return dense_copy(tensor, tensor.dtype()); }
/// `tensor` if it is contiguous, and otherwise a copy.
inline Tensor dense(const Tensor& tensor) { return tensor.body().contiguous ? tensor : dense_copy(tensor); }
/// For two tensors of one dtype and one shape.
bool have_same_bytes(const Tensor& a, const Tensor& b);
/// Sets every byte of a new contiguous tensor to zero.
void clear(const Tensor& tensor);

inline Extents sizes_of(const Tensor& tensor) { return {tensor.body().sizes, tensor.body().rank}; }
inline op::Shaped shaped(const Tensor& tensor) { return {{tensor.body().sizes, tensor.body().rank}, tensor.dtype()}; }
/// The elements of an `int64` tensor of rank 0 or 1.
op::Values values_of(const Tensor& tensor);
/// Whether it is a placeholder, or is mapped: see Note [Mapped tensors].
inline bool lacks_elements(const Tensor& tensor) {
  return is_placeholder(tensor) || tensor.body().role == Role::mapped;
}

inline bool same_sizes(Extents a, Extents b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

/// For a kernel. It points into the tensor, which must outlive it.
inline kernels::View view_of(const Tensor& tensor) {
  const Body& body = tensor.body();
  return {body.data, body.dtype, body.rank, body.sizes, body.strides};
}

/// Whether this handle is the only way to a contiguous tensor's elements, so that they may be overwritten or given
/// away.
inline bool is_sole_holder(const Tensor& tensor) {
  const Body& body = tensor.body();
  const Body& owner = *body.owner;
  return body.references.load(std::memory_order_acquire) == 1 && body.contiguous && body.role == Role::plain &&
         (&owner == &body || (owner.references.load(std::memory_order_acquire) == 1 && owner.role == Role::plain &&
                              owner.numel == body.numel)) &&
         !owner.destroy_payload;
}
/// Makes a sole holder a new tensor to every tape.
void renew_identity(const Tensor& tensor);

/// Makes a new tensor pass for the one with this id on every tape, because it holds what that one held when it was
/// used.
inline Tensor with_identity(Tensor made, uint64_t id) {
  made.body().id = id;
  return made;
}

/// The id of the parameter that this is a view of, other than by `detach`; 0 if there is none.
inline uint64_t viewed_parameter(const Body& body) {
  return body.owner == &body ? 0 : body.version.load(std::memory_order_relaxed);
}
/// The same elements under a new identity, as a view of no parameter.
Tensor detached_alias(const Tensor& base);

/// An empty tensor that carries an object, so that a closure can be an operand.
Tensor opaque(std::shared_ptr<const void> object);
template <class T>
const T& carried(const Tensor& tensor) {
  return *static_cast<const T*>(reinterpret_cast<const std::shared_ptr<const void>*>(&tensor.body() + 1)->get());
}

/// A view with a role and a name, for parameters and buffers.
Tensor named_view(const Tensor& base, Role role, std::string_view name);
inline std::string& name_in(Body& body) { return *reinterpret_cast<std::string*>(&body + 1); }

/// Names the elements as they are now, for `is_unchanged`.
inline uint64_t version_of(const Tensor& tensor) { return tensor.body().owner->version & -detail::one_write; }
/// Whether the elements still have that version. It is false while a `WriteAccess` is open, which can change them.
inline bool is_unchanged(const Tensor& tensor, uint64_t version) {
  return (tensor.body().owner->version & ~(detail::shared_with_host | detail::known_to_host)) == version;
}
inline bool belongs_to_parameter(const Tensor& tensor) {
  return tensor.is_parameter() || viewed_parameter(tensor.body());
}
/// Whether a host may write the elements with no change of their version, so that a gradient needs a copy of them. A
/// parameter is left out: it is large, and an optimizer writes it.
inline bool may_change_unseen(const Tensor& tensor) {
  return (tensor.body().owner->version & detail::shared_with_host) && !belongs_to_parameter(tensor);
}
inline void share_with_host(const Tensor& tensor) {
  tensor.body().owner->version |= detail::shared_with_host | detail::known_to_host;
}
/// Throws, for `reader`, if a `WriteAccess` to the elements is open.
void require_no_write_access(const Tensor& tensor, std::string_view reader);

}  // namespace topcell
