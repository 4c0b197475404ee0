#include "interop/mpi/transfers.h"

#include <topcell/creation.h>

#include <algorithm>
#include <complex>
#include <memory>

namespace topcell::mpi {
namespace {

// Large enough to hide a message's latency, and small enough that packing overlaps sending.
constexpr int64_t bucket_bytes = 4 << 20;

/// The tensors of type `T` are laid end to end and cut into buckets. Each is sent as soon as it is full.
template <Element T>
void sum_those_of(MPI_Comm communicator, const Tensors& all, double weight, MPI_Datatype type) {
  Tensors tensors;
  int64_t total = 0;
  for (const Tensor& tensor : all) {
    if (tensor.dtype() != dtype_of<T>) continue;
    tensors.push_back(tensor);
    total += tensor.numel();
  }
  if (total == 0) return;

  // Two buffers, since in place Open MPI passes whole buckets along a tree, however many ranks there are.
  const auto buffers = std::make_unique_for_overwrite<T[]>(2 * total);
  T* const packed = buffers.get();
  T* const sums = packed + total;
  constexpr int64_t bucket = bucket_bytes / sizeof(T);
  std::vector<MPI_Request> requests(total / bucket + 1, MPI_REQUEST_NULL);
  int64_t filled = 0, sent = 0;
  for (const Tensor& tensor : tensors) {
    const T* elements = tensor.data<T>();
    std::transform(elements, elements + tensor.numel(), packed + filled,
                   [factor = static_cast<T>(weight)](T element) { return element * factor; });
    filled += tensor.numel();
    for (; sent < total && std::min(sent + bucket, total) <= filled; sent += bucket) {
      const auto count = static_cast<int>(std::min(bucket, total - sent));
      MPI_Iallreduce(packed + sent, sums + sent, count, type, MPI_SUM, communicator, &requests[sent / bucket]);
    }
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);

  const T* next = sums;
  for (const Tensor& tensor : tensors) {
    std::copy_n(next, tensor.numel(), tensor.write<T>().data());
    next += tensor.numel();
  }
}

}  // namespace

Tensor untracked_copy(const Tensor& tensor, DType dtype) {
  Tensor copy = zeros(tensor.shape(), {dtype});
  copy.copy_from(tensor);
  return copy;
}

DType summed_as(DType dtype) { return promote_types(dtype, is_floating(dtype) ? float32 : int32); }

void broadcast_elements(MPI_Comm communicator, const Tensor& tensor, int root) {
  const int64_t size = tensor.numel() * item_size(tensor.dtype());
  for (int64_t sent = 0; sent < size; sent += bucket_bytes) {
    const auto count = static_cast<int>(std::min(bucket_bytes, size - sent));
    MPI_Bcast(static_cast<char*>(tensor.body().data) + sent, count, MPI_BYTE, root, communicator);
  }
}

void sum_in_buckets(MPI_Comm communicator, const Tensors& tensors, double weight) {
  int ranks = 0;
  MPI_Comm_size(communicator, &ranks);
  if (ranks == 1 && weight == 1) return;
  sum_those_of<float>(communicator, tensors, weight, MPI_FLOAT);
  sum_those_of<double>(communicator, tensors, weight, MPI_DOUBLE);
  sum_those_of<std::complex<float>>(communicator, tensors, weight, MPI_C_FLOAT_COMPLEX);
  sum_those_of<std::complex<double>>(communicator, tensors, weight, MPI_C_DOUBLE_COMPLEX);
  sum_those_of<int32_t>(communicator, tensors, weight, MPI_INT32_T);
  sum_those_of<int64_t>(communicator, tensors, weight, MPI_INT64_T);
}

}  // namespace topcell::mpi
