#pragma once

// A tensor on a host's memory is a view of an empty owner that carries the deleter. An owner that carries something is
// never a sole holder, so no op or gradient graph computes in place there.

#include <topcell/tensor.h>

#include <functional>

namespace topcell {

/// The host's memory, for as long as we use it.
struct Loan {
  Loan(std::function<void()>& deleter, bool read_only) : read_only(read_only) { this->deleter.swap(deleter); }
  Loan(Loan&& other) noexcept : Loan(other.deleter, other.read_only) {}
  ~Loan() {
    if (deleter) deleter();
  }

  std::function<void()> deleter;
  bool read_only;
};

/// Throws if `target` is a host's memory that is constant, or whose strides let elements overlap.
void require_host_allows_write(const Tensor& target);
/// Whether writing one could change the other. A host may wrap the same memory twice, so their owners do not tell.
bool may_overlap(const Tensor& a, const Tensor& b);
/// A copy that takes no more memory than the elements lie in, also if they are expanded or overlap.
Tensor compact_copy(const Tensor& tensor);
/// For each of `sources`, whether writing one of `targets` could change it.
std::vector<bool> overlapped_by(const Tensors& targets, const Tensors& sources);

}  // namespace topcell
