#include <topcell/dlpack.h>
#include <topcell/wrap.h>

#include <algorithm>

#include "grad/journal.h"
#include "interop/dlpack_versioned.h"
#include "runtime/host/host_reads.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

constexpr uint8_t dlpack_bool = 6;  // kDLBool, from DLPack 0.8 on
/// In the order of `DType`.
constexpr uint8_t dlpack_codes[] = {dlpack_bool, kDLUInt,  kDLInt, kDLInt, kDLFloat,   kDLBfloat,
                                    kDLFloat,    kDLFloat, kDLInt, kDLInt, kDLComplex, kDLComplex};
static_assert(std::size(dlpack_codes) == detail::dtype_count);

DLDataType dlpack_type(DType dtype) {
  return {dlpack_codes[static_cast<int>(dtype)], static_cast<uint8_t>(8 * item_size(dtype)), 1};
}

DType dtype_from(DLDataType given) {
  for (size_t i = 0; i < std::size(dlpack_codes); ++i) {
    const DLDataType type = dlpack_type(static_cast<DType>(i));
    if (type.code == given.code && type.bits == given.bits && type.lanes == given.lanes) return static_cast<DType>(i);
  }
  op::fail(
      ErrorKind::dtype,
      "no dtype has type code {}, {} bits and {} lanes; convert it to bool, uint8, a signed integer, a real of 16 to "
      "64 bits, or a complex number of 64 or 128",
      given.code, given.bits, given.lanes);
}

template <class Managed>
struct Exported {
  Tensor tensor;
  Managed managed = {};
};

template <class Managed>
void delete_exported(Managed* managed) {
  delete static_cast<Exported<Managed>*>(managed->manager_ctx);
}

template <class Managed>
void give_back(Managed* managed) {
  if (managed->deleter) managed->deleter(managed);
}

/// Gives it back, unless it is released first.
template <class Managed>
using HeldDlpack = std::unique_ptr<Managed, decltype(&give_back<Managed>)>;

template <class Managed>
HeldDlpack<Managed> take_over(Managed* managed) {
  if (!managed) op::fail("the pointer is null");
  return {managed, give_back<Managed>};
}

template <class Managed>
Managed* export_elements(const Tensor& shared) {
  // An alias keeps these very elements, even if `set_dtype` gives the tensor others.
  auto exported = std::make_unique<Exported<Managed>>(Exported<Managed>{detached_alias(shared)});
  copy_saved_elements(shared);
  share_with_host(shared);
  Body& body = exported->tensor.body();
  Managed& managed = exported->managed;
  managed.dl_tensor = {body.data, {kDLCPU, 0}, body.rank, dlpack_type(body.dtype), body.sizes, body.strides, 0};
  managed.deleter = delete_exported<Managed>;
  managed.manager_ctx = exported.release();
  return &managed;
}

template <class Managed>
Tensor import_elements(HeldDlpack<Managed> held, bool read_only) {
  // One of our own comes back as a view, so that a write through either is counted for both.
  if (held->deleter == delete_exported<Managed>) {
    Tensor own = static_cast<Exported<Managed>*>(held->manager_ctx)->tensor;
    if (is_read_only(own) || !read_only) return own;
  }

  const auto& [data, device, rank, type, sizes, strides, byte_offset] = held->dl_tensor;
  if (device.device_type != kDLCPU) {
    op::fail("the memory must be the CPU's, but its device type is {}", static_cast<int>(device.device_type));
  }
  if (rank < 0 || rank > max_rank) {
    op::fail(ErrorKind::shape, "the rank must be from 0 to {}, but is {}", max_rank, int{rank});
  }
  if (rank != 0 && !sizes) op::fail("the shape is null");
  const DType dtype = dtype_from(type);
  const Ints shape = Extents(sizes, rank);
  WrapOptions options{Extents(strides, strides ? rank : 0), [managed = held.get()] { give_back(managed); }};
  void* first = data ? static_cast<char*>(data) + byte_offset : nullptr;
  static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): `wrap` gives it back from here on
  return read_only ? wrap(static_cast<const void*>(first), dtype, shape, std::move(options))
                   : wrap(first, dtype, shape, std::move(options));
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  const op::Call call("to_dlpack", Location{}, tensor);
  const Tensor& shared = read_on_host(tensor);
  if (is_read_only(shared)) op::fail("it wraps constant memory, which the receiver could write; clone it first");
  return export_elements<DLManagedTensor>(shared);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  const op::Call call("to_dlpack", Location{}, tensor);
  const Tensor& shared = read_on_host(tensor);
  auto* managed = export_elements<DLManagedTensorVersioned>(shared);
  managed->version = {1, 0};
  managed->flags = is_read_only(shared) ? dlpack_read_only : 0;
  return managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const op::Call call("from_dlpack", Location{});
  return import_elements(take_over(managed), false);
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed) {
  const op::Call call("from_dlpack", Location{});
  auto held = take_over(managed);
  // Of another major version, only the deleter may be used.
  const auto [major, minor] = managed->version;
  if (major != 1) op::fail("the version must be 1.x, but is {}.{}", major, minor);
  return import_elements(std::move(held), (managed->flags & dlpack_read_only) != 0);
}

}  // namespace topcell
