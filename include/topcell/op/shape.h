#pragma once

/// \file
/// What a shape rule takes and gives. The type of each parameter says what the result depends on.

#include <topcell/op/size.h>

#include <span>

namespace topcell::detail {
/// Out of line, so that the functions which call it are small enough to be inlined.
[[noreturn]] void fail_for_dim(int64_t dim, int64_t count);
}  // namespace topcell::detail

namespace topcell::op {

/// `dim` counted from the front; a negative one counts from the end. As in PyTorch, a 0-d tensor takes 0 and -1.
inline int wrap_dim(int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) fail(ErrorKind::index, "dim {} is out of range for rank {}", dim, rank);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

/// Some of a tensor's dimensions.
struct DimSet {
  uint32_t bits = 0;  ///< Bit `dim` is set for each.

  /// Every dimension.
  static DimSet all(int rank) { return {(1U << rank) - 1}; }
  /// Fails for a dimension that is out of range or repeated.
  static DimSet of(const Ints& dims, int rank);
  /// Whether `dim`, counted from the front, is among them.
  bool has(int dim) const { return (bits >> dim & 1) != 0; }
};

/// What a value rule fills.
using SizeVector = detail::PoolVector<Size>;

/// A list symbol: a view of numbers or of symbols.
class SizeList {
 public:
  SizeList() = default;
  /// Refers to `count` numbers.
  SizeList(const int64_t* numbers, int64_t count, int64_t stride = 1)
      : numbers_(numbers), count_(count), stride_(stride) {}
  /// Refers to sizes.
  SizeList(std::span<const Size> symbols) : symbols_(symbols.data()), count_(std::ssize(symbols)) {}

  /// The number of entries.
  int64_t count() const { return count_; }
  /// A negative position counts from the end.
  Size operator[](int64_t i) const {
    if (i < -count_ || i >= count_) detail::fail_for_dim(i, count_);
    if (i < 0) i += count_;
    return symbols_ ? symbols_[i] : Size(numbers_[i * stride_]);
  }
  /// The entries in [begin, end).
  SizeList part(int64_t begin, int64_t end) const;
  /// Of all the entries; 1 for none.
  Size product() const;
  /// Copies the entries to the end of `out`.
  void append_to(SizeVector& out) const;

 private:
  const int64_t* numbers_ = nullptr;
  const Size* symbols_ = nullptr;
  int64_t count_ = 0;
  int64_t stride_ = 1;
};

/// An input whose dtype and shape matter.
struct Shaped : SizeList {
  DType dtype;  ///< Of its elements.
  /// The number of its dimensions.
  int rank() const { return static_cast<int>(count()); }
};

/// An `int64` input, of rank 0 or 1, whose elements matter.
struct Values : SizeList {};

/// An input that does not matter.
struct Unread {};

/// A result's shape.
class Shape {
 public:
  Shape() {}  // NOLINT(modernize-use-equals-default): that would zero every entry
  /// From braces.
  Shape(std::initializer_list<Size> sizes) : Shape(SizeList(std::span(sizes.begin(), sizes.size()))) {}
  /// A copy of a list, such as an input's shape.
  Shape(const SizeList& sizes) { append(sizes); }
  ///@{
  /// Copies only the sizes in use.
  Shape(const Shape& other) : rank_(other.rank_) { std::copy_n(other.sizes_, rank_, sizes_); }
  Shape& operator=(const Shape& other) {
    if (this != &other) std::copy_n(other.sizes_, rank_ = other.rank_, sizes_);
    return *this;
  }
  ///@}

  /// The number of its dimensions.
  int rank() const { return rank_; }
  ///@{
  /// One size; a negative `dim` counts from the end.
  Size operator[](int dim) const { return list()[dim]; }
  Size& operator[](int dim) {
    if (dim < -rank_ || dim >= rank_) detail::fail_for_dim(dim, rank_);
    return sizes_[dim < 0 ? dim + rank_ : dim];
  }
  ///@}
  /// Adds a last dimension.
  void push_back(Size size) {
    if (rank_ == max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    sizes_[rank_++] = size;
  }
  /// Adds several.
  void append(const SizeList& sizes) {
    for (int64_t i = 0; i < sizes.count(); ++i) push_back(sizes[i]);
  }
  ///@{
  /// A view of the sizes.
  SizeList list() const { return std::span<const Size>(sizes_, rank_); }
  operator SizeList() const { return list(); }
  ///@}

 private:
  int rank_ = 0;
  Size sizes_[max_rank];
};

/// What a shape rule gives.
struct TensorType {
  DType dtype;  ///< Of the result's elements.
  Shape shape;  ///< The result's sizes.
};

/// The shape that both broadcast to.
Shape broadcast(const SizeList& a, const SizeList& b);
/// `require_same` for the ranks and for each size.
void require_same(const SizeList& a, const SizeList& b, std::string_view what);
/// Fails unless `from` broadcasts to `to` without changing it.
void require_broadcasts(const SizeList& from, const SizeList& to, std::string_view what);
/// Fails with "`what` must have one dtype".
void require_same(DType a, DType b, std::string_view what);
/// Fails unless it is `float32` or `float64`.
void require_floating(DType dtype);

///@{
/// How it appears in a message.
std::string to_text(const SizeList& sizes);
std::string to_text(const TensorType& type);
///@}

/// The tensors that an op runs on.
class Inputs {
 public:
  Inputs() = default;
  /// Refers to pointers, none of which is null.
  Inputs(std::span<const Tensor* const> tensors) : tensors_(tensors) {}
  /// Their number.
  size_t size() const { return tensors_.size(); }
  /// Input number `i`.
  const Tensor& operator[](size_t i) const { return *tensors_[i]; }
  /// Those from `first` on.
  Inputs from(size_t first) const { return tensors_.subspan(first); }

 private:
  std::span<const Tensor* const> tensors_;
};

/// How they appear in a message.
std::string to_text(const Inputs& inputs);

}  // namespace topcell::op

namespace topcell::detail {

/// What is known of an input while a graph is built.
struct SymbolicInput {
  op::Shaped shaped;
  op::Values values;
};

}  // namespace topcell::detail

namespace topcell::op {

/// As a rule's last parameter: all the remaining inputs, whose dtypes and shapes matter.
class ShapedList {
 public:
  /// \private
  explicit ShapedList(Inputs tensors) : tensors_(tensors) {}
  /// \private
  explicit ShapedList(std::span<const detail::SymbolicInput> symbolic) : symbolic_(symbolic) {}

  /// Their number.
  size_t size() const { return tensors_.size() + symbolic_.size(); }
  /// The dtype and shape of input `i`.
  Shaped operator[](size_t i) const {
    if (i >= size()) fail("takes more than {} inputs", size());
    if (!symbolic_.empty()) return symbolic_[i].shaped;
    const detail::Body& body = tensors_[i].body();
    return {{body.sizes, body.rank}, body.dtype};
  }
  /// \private
  Values values(size_t i) const;
  /// Those from `first` on.
  ShapedList from(size_t first) const {
    return symbolic_.empty() ? ShapedList(tensors_.from(first)) : ShapedList(symbolic_.subspan(first));
  }

 private:
  Inputs tensors_;
  std::span<const detail::SymbolicInput> symbolic_;
};

/// The same for a value rule, to which their elements matter.
struct ValuesList {
  ShapedList inputs;  ///< \private
  /// Their number.
  size_t size() const { return inputs.size(); }
  /// The elements of input `i`.
  Values operator[](size_t i) const { return inputs.values(i); }
};

}  // namespace topcell::op
