#pragma once

#include "kernels/layout/view.h"
#include "kernels/machine/scratch.h"

namespace topcell::kernels {

inline int64_t element_count(const View& view) {
  int64_t count = 1;
  for (int d = 0; d < view.rank; ++d) count *= view.sizes[d];
  return count;
}

inline bool is_contiguous(const View& view) {
  int64_t expected = 1;
  for (int d = view.rank - 1; d >= 0; expected *= view.sizes[d--]) {
    if (view.sizes[d] != 1 && view.strides[d] != expected) return false;
  }
  return true;
}

/// Contiguous scratch memory with the sizes of a view, which must outlive it.
class DenseScratch {
 public:
  DenseScratch(const View& like, DType dtype)
      : memory_(element_count(like) * item_size(dtype)),
        view_{memory_.as<void>(), dtype, like.rank, like.sizes, strides_} {
    int64_t stride = 1;
    for (int d = like.rank - 1; d >= 0; stride *= like.sizes[d--]) strides_[d] = stride;
  }

  View view() const { return view_; }

 private:
  Scratch memory_;
  int64_t strides_[max_rank];
  View view_;
};

}  // namespace topcell::kernels
