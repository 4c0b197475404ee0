#pragma once

#include <mpi.h>
#include <topcell/tensor.h>

namespace topcell::mpi {

/// A new contiguous tensor with the elements of `tensor`. Throws if a tape tracks it.
Tensor untracked_copy(const Tensor& tensor, DType dtype);
/// The dtype in which tensors of `dtype` are added up.
DType summed_as(DType dtype);

/// Overwrites a contiguous tensor with that of `root`.
void broadcast_elements(MPI_Comm communicator, const Tensor& tensor, int root);
/// Overwrites contiguous tensors, of dtypes that `summed_as` gives, with the sum over the ranks of `weight` times each.
void sum_in_buckets(MPI_Comm communicator, const Tensors& tensors, double weight = 1);

}  // namespace topcell::mpi
