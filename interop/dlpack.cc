#include <dlpack/dlpack.h>
#include <topcell/dlpack.h>
#include <topcell/wrap.h>

#include <algorithm>

#include "grad/journal.h"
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
      "no dtype has type code {}, {} bits and {} lanes; convert it to bool, uint8, a signed integer, a real of 16 to "
      "64 bits, or a complex number of 64 or 128",
      given.code, given.bits, given.lanes);
}

struct Exported {
  Tensor tensor;
  DLManagedTensor managed;
};

void delete_exported(DLManagedTensor* managed) { delete static_cast<Exported*>(managed->manager_ctx); }

void give_back(DLManagedTensor* managed) {
  if (managed->deleter) managed->deleter(managed);
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  const op::Call call("to_dlpack", Location{}, tensor);
  const Tensor& shared = read_on_host(tensor);
  if (is_read_only(shared)) op::fail("it wraps constant memory, which the receiver could write; clone it first");
  // An alias keeps these very elements, even if `set_dtype` gives the tensor others.
  auto* exported = new Exported{detached_alias(shared), {}};
  copy_saved_elements(shared);
  share_with_host(shared);
  Body& body = exported->tensor.body();
  exported->managed = {
      {body.data, {kDLCPU, 0}, body.rank, dlpack_type(body.dtype), body.sizes, body.strides, 0},
      exported,
      delete_exported,
  };
  return &exported->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const op::Call call("from_dlpack", Location{});
  if (!managed) op::fail("the pointer is null");
  std::unique_ptr<DLManagedTensor, decltype(&give_back)> held(managed, give_back);
  // One of our own comes back as a view, so that a write through either is counted for both.
  if (managed->deleter == delete_exported) return static_cast<Exported*>(managed->manager_ctx)->tensor;

  const auto& [data, device, rank, type, sizes, strides, byte_offset] = managed->dl_tensor;
  if (device.device_type != kDLCPU) {
    op::fail("the memory must be the CPU's, but its device type is {}", static_cast<int>(device.device_type));
  }
  if (rank < 0 || rank > max_rank) op::fail("the rank must be from 0 to {}, but is {}", max_rank, int{rank});
  if (rank != 0 && !sizes) op::fail("the shape is null");
  const DType dtype = dtype_from(type);
  const Ints shape = Extents(sizes, rank);
  WrapOptions options{Extents(strides, strides ? rank : 0), [managed] { give_back(managed); }};
  void* first = data ? static_cast<char*>(data) + byte_offset : nullptr;
  static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): `wrap` gives it back from here on
  return wrap(first, dtype, shape, std::move(options));
}

}  // namespace topcell
