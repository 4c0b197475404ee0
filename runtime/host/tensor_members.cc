#include <topcell/detail/tensors.h>
#include <topcell/tensor.h>

#include <cstring>

#include "runtime/dispatch/audit.h"
#include "runtime/graph/tracer.h"
#include "runtime/host/host_reads.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

void require_elements(const Tensor& tensor) {
  if (is_mapped(tensor)) fail_to_read_mapped(tensor);
  if (is_placeholder(tensor) || (thread_state.tracer && tensor.body().role >= Role::buffer)) {
    op::fail(
        "the elements of {} cannot be read: a graph is being traced, and it must serve later calls with other "
        "elements too; use ops such as where, or read the result outside",
        tensor);
  }
}

Tensor with_role(const Tensor& given, Role role, std::string_view name) {
  const Tensor& value = resolved_for_host(given);
  require_elements(value);
  if (thread_state.audit) thread_state.audit->lose_track_of(value);
  return named_view(value.body().owner->role == Role::index_copy ? dense_copy(value) : value, role, name);
}

[[gnu::noinline]] const void* checked_elements(const Tensor& tensor, DType wanted) {
  const op::Call call("data", Location{}, tensor);
  const Tensor& read = read_on_host(tensor);
  if (read.dtype() != wanted) op::fail("the elements are {}, not {}; convert them with to()", read.dtype(), wanted);
  return read.body().data;
}

/// What `call_with` has put in the place of `parameter`, or null.
detail::StandIn* whole_stand_in(const Tensor& parameter) {
  return thread_state.substitution ? thread_state.substitution->find_whole(parameter.id()) : nullptr;
}

}  // namespace

const Tensor& read_on_host(const Tensor& tensor) {
  const Tensor& read = resolved_for_host(tensor);
  require_elements(read);
  if (thread_state.tracer) thread_state.tracer->read_elements(read);
  if (thread_state.audit) thread_state.audit->read_on_host(read);
  return read;
}

bool detail::needs_derivative(const Tensor& tensor) {
  return is_tracked(resolved(tensor)) || (is_mapped(tensor) && is_tracked(unmapped_stack(tensor)));
}

void detail::fail_to_rebind(const Tensor& state, const char* assignment) {
  op::fail(
      "{} on the {} {} would give the handle a new tensor and leave the {} as it is; to change its elements use "
      "copy_from or an optimizer, and for a new tensor write `a = a {} b`",
      assignment, state.is_parameter() ? "parameter" : "buffer", state, state.is_parameter() ? "parameter" : "buffer",
      std::string_view(assignment, std::strlen(assignment) - 1));
}

void Tensor::throw_undefined() { op::fail("a tensor is undefined"); }

int64_t Tensor::size(int64_t dim) const {
  if (dim < -rank() || dim >= rank()) {
    const op::Call call("size", Location{}, *this, dim);
    op::fail(ErrorKind::index, "dim {} is out of range for rank {}", dim, rank());
  }
  const auto wrapped = static_cast<int>(dim < 0 ? dim + rank() : dim);
  if (!is_placeholder(*this)) return body_->sizes[wrapped];
  Tracer& tracer = tracer_of(*this);
  return tracer.read_size(tracer.type_of(*this).shape[wrapped]);
}

Ints Tensor::shape() const {
  Ints shape;
  for (int dim = 0; dim < rank(); ++dim) shape.push_back(size(dim));
  return shape;
}

int64_t Tensor::numel() const {
  if (!lacks_elements(*this)) return body_->numel;
  int64_t numel = 1;
  for (const int64_t size : shape()) numel *= size;
  return numel;
}

Ints Tensor::strides() const {
  const Tensor& read = resolved_for_host(*this);
  require_elements(read);
  return Extents(read.body_->strides, read.body_->rank);
}

bool Tensor::is_contiguous() const {
  return (thread_state.substitution ? resolved_for_host(*this) : *this).body().contiguous;
}

Scalar Tensor::only_element(Location at) const {
  const op::Call call("item", at, *this);
  const void* element = read_on_host(*this).body_->data;
  if (numel() != 1) op::fail(ErrorKind::shape, "needs one element, but there are {}", numel());
  if (is_complex(dtype())) op::fail(ErrorKind::dtype, "a complex element is no real number; read it as a std::complex");
  if (detail::computed_as(dtype()) != dtype()) return dense_copy(detail::computed_as(dtype()), at).only_element(at);
  return kernels::with_type(dtype(), [&]<class T>() { return Scalar(*static_cast<const T*>(element)); });
}

Tensor Tensor::only_element(DType dtype, Location at) const {
  const op::Call call("item", at, *this);
  if (numel() != 1) op::fail(ErrorKind::shape, "needs one element, but there are {}", numel());
  return dense_copy(dtype, at);
}

const void* Tensor::elements(DType wanted) const {
  const bool is_observed = thread_state.tracer || thread_state.substitution || thread_state.audit;
  return dtype() != wanted || lacks_elements(*this) || is_observed ? checked_elements(*this, wanted) : body_->data;
}

Tensor Tensor::dense_copy(DType dtype, Location at) const {
  const op::Call call("to_vector", at, *this);
  return topcell::dense_copy(read_on_host(*this), dtype);
}

bool Tensor::is_trainable() const {
  const detail::StandIn* stand_in = whole_stand_in(*this);
  if (stand_in && !stand_in->replacement.is_parameter()) return stand_in->is_trainable;
  const Tensor& read = stand_in ? stand_in->replacement : *this;
  if (thread_state.tracer && read.is_parameter()) thread_state.tracer->read_role(read);
  return read.body_->role == Role::trainable;
}

void Tensor::set_trainable(bool trainable) const {
  const op::Call call("set_trainable", Location{}, *this);
  if (!is_parameter()) op::fail("only a parameter can be frozen or trained; make one with parameter()");
  if (thread_state.tracer) return thread_state.tracer->require_function("freezes or thaws a parameter");
  detail::StandIn* stand_in = whole_stand_in(*this);
  if (stand_in && !stand_in->replacement.is_parameter()) {
    stand_in->is_trainable = trainable;
    stand_in->detached = trainable ? Tensor() : detached_alias(stand_in->replacement);
    return;
  }
  (stand_in ? stand_in->replacement : *this).body_->role = trainable ? Role::trainable : Role::frozen;
}

std::string_view Tensor::name() const { return body().role >= Role::buffer ? name_in(*body_) : std::string_view(); }

void Tensor::set_name(std::string_view name) const {
  const op::Call call("set_name", Location{}, *this);
  if (body().role < Role::buffer) op::fail("only a parameter or a buffer has a name");
  name_in(*body_) = name;
}

Tensor Tensors::operator[](size_t i) const {
  if (i >= size()) op::fail(ErrorKind::index, "index {} is out of range for a list of {} tensors", i, size());
  return items_[i];
}

Tensors join(std::initializer_list<Tensors> lists) {
  Tensors joined;
  for (const Tensors& list : lists) {
    for (const Tensor& tensor : list) joined.push_back(tensor);
  }
  return joined;
}

Tensor parameter(const Tensor& value, std::string_view name) {
  const op::Call call("parameter", Location{}, value);
  if (!is_differentiable(value.dtype())) op::fail(ErrorKind::dtype, "only a floating tensor has a gradient");
  return with_role(value, Role::trainable, name);
}

Tensor buffer(const Tensor& value, std::string_view name) {
  const op::Call call("buffer", Location{}, value);
  return with_role(value, Role::buffer, name);
}

}  // namespace topcell
