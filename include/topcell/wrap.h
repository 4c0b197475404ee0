#pragma once

/// \file
/// Tensors on a host's memory, with no copy. The library writes there only when told to, as by `copy_from` or an
/// optimizer. The host may write at any time between two calls, so a tape copies the elements that its gradient will
/// read. It does not copy a parameter: call `mark_written()` if you write one while a tape needs it.

#include <topcell/tensor.h>

#include <functional>

namespace topcell {

/// For `wrap`.
struct WrapOptions {
  /// In elements; they may be 0 or negative. If left out: row-major.
  Ints strides = {};
  /// Called once, when no tensor, view or tape needs the memory any more, or when `wrap` throws. It runs on the thread
  /// that lets go last, and must not throw. Without one, the memory must outlive them all.
  std::function<void()> deleter = {};
};

/// A tensor whose element [0, 0, ...] is at `elements`, which is aligned for one element.
Tensor wrap(void* elements, DType dtype, const Ints& shape, WrapOptions options = {});
/// The same, but it refuses writes, and so do its views.
Tensor wrap(const void* elements, DType dtype, const Ints& shape, WrapOptions options = {});

/// Either of these, as the pointer's type says.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor wrap(T* elements, const Ints& shape, WrapOptions options = {}) {
  return wrap(elements, dtype_of<std::remove_const_t<T>>, shape, std::move(options));
}

/// Promises that the host will not change the elements while a tape needs them, so that no tape copies them. It holds
/// for every view of that memory, whether from `wrap` or shared by DLPack. Gives `tensor`.
Tensor promise_unchanged(const Tensor& tensor);

/// Whether the elements are a host's constant memory.
bool is_read_only(const Tensor& tensor);

}  // namespace topcell
