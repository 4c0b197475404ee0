#pragma once

/// \file
/// Eigen's matrices and arrays as tensors, and the reverse, with no copy and in either storage order.
/// No other header includes this one, or Eigen; a program that does brings its own.

#include <topcell/op/call.h>
#include <topcell/wrap.h>

#include <Eigen/Core>
#include <memory>

namespace topcell {
namespace detail {

template <class Dense>
Tensor wrap_dense(Dense& dense, std::function<void()> deleter = {}) {
  if constexpr (Dense::IsVectorAtCompileTime) {
    return wrap(dense.data(), dense.size(), {dense.innerStride(), std::move(deleter)});
  } else {
    return wrap(dense.data(), {dense.rows(), dense.cols()},
                {{dense.rowStride(), dense.colStride()}, std::move(deleter)});
  }
}

template <class Dense>
using StridedMap = Eigen::Map<Dense, Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class Dense>
StridedMap<Dense> map_of(const Tensor& tensor) {
  const op::Call call("EigenMap", Location{}, tensor);
  auto* elements = const_cast<typename Dense::Scalar*>(tensor.data<typename Dense::Scalar>());
  Ints sizes = tensor.shape();
  Ints strides = tensor.strides();
  if (Dense::IsVectorAtCompileTime && tensor.rank() == 1) {
    sizes = Dense::ColsAtCompileTime == 1 ? Ints{sizes[0], 1} : Ints{1, sizes[0]};
    strides.push_back(strides[0]);
  }
  if (sizes.size() != 2) op::fail("the tensor must have rank {}", Dense::IsVectorAtCompileTime ? "1 or 2" : "2");
  const auto require_size = [](int64_t size, int64_t fixed, const char* what) {
    if (fixed != Eigen::Dynamic && size != fixed) op::fail("the type's number of {} is {}, not {}", what, fixed, size);
  };
  require_size(sizes[0], Dense::RowsAtCompileTime, "rows");
  require_size(sizes[1], Dense::ColsAtCompileTime, "columns");
  const int inner = Dense::IsRowMajor ? 1 : 0;
  return {elements, sizes[0], sizes[1], {strides[1 - inner], strides[inner]}};
}

}  // namespace detail

/// A tensor on the elements of a matrix, an array, a map or a block, which must outlive it: see `wrap`. It refuses
/// writes if they are constant. A temporary matrix is taken over, and any other expression is evaluated.
/// A vector type gives rank 1, and the rest rank 2.
template <class Expression, class Dense = std::remove_cvref_t<Expression>>
  requires Element<typename Dense::Scalar>
Tensor from_eigen(Expression&& expression) {
  using Plain = typename Dense::PlainObject;
  constexpr bool is_temporary = std::derived_from<Dense, Plain> && !std::is_lvalue_reference_v<Expression>;
  if constexpr (is_temporary || !(Dense::Flags & Eigen::DirectAccessBit)) {
    const auto owned = std::make_shared<Plain>(std::forward<Expression>(expression));
    return promise_unchanged(detail::wrap_dense(*owned, [owned] {}));
  } else {
    return detail::wrap_dense(expression);
  }
}

/// An `Eigen::Map` of a tensor's elements, which it keeps alive. The dtype must be the type's. No tape sees through it.
/// `EigenMap<const Eigen::MatrixXf>` reads a tensor of any strides. Without `const` it is `Tensor::write`, for a scope.
template <class Dense>
class EigenMap : public detail::StridedMap<Dense> {
 public:
  /// Throws unless the tensor is contiguous, may be written, and fits the type.
  explicit EigenMap(const Tensor& tensor)
      : detail::StridedMap<Dense>(detail::map_of<Dense>(tensor)), access_(tensor.write<typename Dense::Scalar>()) {}

  using detail::StridedMap<Dense>::operator=;
  /// Copies the elements, as Eigen's own maps do.
  EigenMap& operator=(const EigenMap& other) {
    detail::StridedMap<Dense>::operator=(other);
    return *this;
  }

 private:
  WriteAccess<typename Dense::Scalar> access_;
};

/// The form that only reads.
template <class Dense>
class EigenMap<const Dense> : public detail::StridedMap<const Dense> {
 public:
  /// Throws unless the tensor fits the type.
  explicit EigenMap(Tensor tensor)
      : detail::StridedMap<const Dense>(detail::map_of<const Dense>(tensor)), tensor_(std::move(tensor)) {}

 private:
  Tensor tensor_;
};

}  // namespace topcell
