// Writes are never recorded, so each one that a gradient could miss is refused here or counted in a version.

#include "runtime/host/writes.h"

#include <topcell/creation.h>

#include <cstring>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/audit.h"
#include "runtime/graph/tracer.h"
#include "runtime/modes/transform.h"
#include "runtime/tensor/host_memory.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

void require_not_computed(const Body& target) {
  for (const Observer* tape = thread_state.observers; tape; tape = tape->outer()) {
    if (tape->computed(target.id) || tape->computed(target.owner->id)) {
      op::fail("the target was computed on an open tape, whose gradient would not see the write; use an op instead");
    }
  }
}

}  // namespace

void require_writable(const Tensor& target) {
  const Body& body = target.body();
  if (is_mapped(target)) fail_to_read_mapped(target);
  if (thread_state.tracer || is_placeholder(target)) {
    op::fail("a graph is being traced, which can repeat no write but copy_from on a buffer");
  }
  if (body.owner->role == Role::index_copy) {
    op::fail("the target is a copy that an index tensor made, so the write would be lost; use index_put");
  }
  for (int dim = 0; dim < body.rank; ++dim) {
    if (body.strides[dim] == 0 && body.sizes[dim] > 1 && body.numel != 0) {
      op::fail("the target is expanded, so its elements share memory; clone it first");
    }
  }
  require_host_allows_write(target);
  require_not_computed(body);
}

void require_untracked_source(const Tensor& source) {
  if (is_tracked(source)) op::fail("no gradient flows through a write; detach the source, or use an op instead");
}

void begin_write(const Tensor& target) {
  require_writable(target);
  target.mark_written();
}

void overwrite(const Tensor& target, const Tensor& source) {
  const Tensor from = may_overlap(source, target) ? dense_copy(source) : source;
  begin_write(target);
  kernels::copy(view_of(target), view_of(from));
}

void Tensor::copy_from(Operand source) const {
  const op::Call call("copy_from", source.location(), *this, source);
  const Tensor given = source.tensor() ? *source.tensor() : scalar(source.number(), {dtype()});
  const Tensor& from = resolved(given);
  require_untracked_source(from);
  const Tensor& target = resolved_for_host(*this);
  if (thread_state.audit) thread_state.audit->write(target, from);
  if (thread_state.transform) {
    require_not_computed(target.body());
    return thread_state.transform->handle_write(target, from);
  }
  if (thread_state.tracer) return thread_state.tracer->write(target, from);
  if (lacks_elements(target)) fail_without_elements(target);
  if (lacks_elements(from)) fail_without_elements(from);
  op::require_broadcasts(shaped(from), shaped(target), "the source");
  overwrite(target, from);
}

const Tensor& Tensor::target_of_write(DType dtype) const {
  const op::Call call("write", Location{}, *this);
  static_cast<void>(elements(dtype));
  if (!is_contiguous()) op::fail("needs a contiguous tensor; use copy_from");
  const Tensor& target = resolved_for_host(*this);
  begin_write(target);
  return target;
}

void Tensor::set_dtype(DType dtype) const {
  const op::Call call("set_dtype", Location{}, *this, dtype);
  Body& body = this->body();
  if (body.role < Role::buffer) op::fail("only a parameter or a buffer changes in place; use to()");
  if (is_parameter() && !is_differentiable(dtype)) op::fail(ErrorKind::dtype, "a parameter must stay floating");
  if (thread_state.observers || thread_state.tracer) op::fail("a dtype cannot change while a tape is open");
  if (dtype == body.dtype) return;
  require_no_write_access(*this, "the conversion");
  const Tensor converted = dense_copy(dtype, {});
  Body& owner = converted.body();
  owner.version = version_of(*this) + detail::one_write;
  owner.references.fetch_add(1, std::memory_order_relaxed);
  detail::release(std::exchange(body.owner, &owner));
  body.version = 0;  // it is a view of no parameter any more
  body.dtype = dtype;
  body.data = owner.data;
  body.contiguous = true;
  std::memcpy(body.strides, owner.strides, sizeof(body.strides));
}

}  // namespace topcell
