#pragma once

/// \file
/// NumPy's indexing: `x(0, Slice(1, {}), new_axis, ellipsis, rows)` is `x[0, 1:, None, ..., rows]`.
/// Integers and positive steps give a view. Index tensors, masks and negative steps give a copy, which refuses writes.

#include <topcell/tensor.h>

#include <span>

namespace topcell {

/// An end of a `Slice`: a number, a 0-d `int64` tensor, or `{}` for an open one.
struct Bound {
  Bound() = default;
  /// A negative number counts from the end.
  template <detail::WholeNumber T>
  Bound(T number) : number(static_cast<int64_t>(number)), is_open(false) {}
  /// A 0-d `int64` tensor.
  Bound(Tensor tensor) : tensor(std::move(tensor)), is_open(false) {}

  Tensor tensor;        ///< \private
  int64_t number = 0;   ///< \private
  bool is_open = true;  ///< \private
};

/// Python's `start:end:step`. `Slice()` is `:`, `Slice(2)` is `2:`, and `Slice({}, {}, -1)` is `::-1`.
struct Slice {
  /// `end` is left out of the slice.
  explicit Slice(Bound start = {}, Bound end = {}, int64_t step = 1)
      : start(std::move(start)), end(std::move(end)), step(step) {}

  Bound start;   ///< Its first entry.
  Bound end;     ///< Just past its last.
  int64_t step;  ///< Not 0.
};

/// The type of `new_axis`.
struct NewAxis {};
/// Inserts a dimension of size 1.
inline constexpr NewAxis new_axis;
/// The type of `ellipsis`.
struct Ellipsis {};
/// Stands for all dimensions that no other entry takes.
inline constexpr Ellipsis ellipsis;

/// One entry of a subscript, with the caller's file and line. A 0-d integer tensor counts as an integer.
class Index {
 public:
  /// \private
  enum class Kind : uint8_t { integer, slice, new_axis, ellipsis, tensor };

  ///@{
  /// From what a subscript may hold.
  template <detail::WholeNumber T>
  Index(T number, Location at = Location::here()) : kind_(Kind::integer), slice_(number), at_(at) {}
  Index(Slice slice, Location at = Location::here()) : kind_(Kind::slice), slice_(std::move(slice)), at_(at) {}
  Index(NewAxis /*tag*/, Location at = Location::here()) : kind_(Kind::new_axis), at_(at) {}
  Index(Ellipsis /*tag*/, Location at = Location::here()) : kind_(Kind::ellipsis), at_(at) {}
  Index(const Tensor& tensor, Location at = Location::here()) : kind_(Kind::tensor), slice_(tensor), at_(at) {}
  template <class Host, class = detail::HostsTensor<Host>>
  Index(const Host& host, Location at = Location::here()) : Index(Tensor(host), at) {}
  ///@}

  /// \private
  Kind kind() const { return kind_; }
  /// \private An integer or a tensor is its `start`.
  const Slice& slice() const { return slice_; }
  /// \private
  Location location() const { return at_; }

 private:
  Kind kind_;
  Slice slice_;
  Location at_;
};

/// A whole subscript, in braces or as a range. It refers to its entries, so it is never kept beyond a call.
struct Indices : std::span<const Index> {
  using std::span<const Index>::span;
  /// From braces.
  Indices(std::initializer_list<Index> entries) : std::span<const Index>(entries.begin(), entries.size()) {}
};

/// For `index_put` and `index_update`.
struct IndexPutOptions {
  /// Adds the values, once for each time that an element is named. Otherwise the last one replaces it.
  bool accumulate = false;
};

/// `input[indices]`, which is what `input(...)` calls.
Tensor index(Input input, Indices indices);
/// `target[indices] = values`, broadcast and converted. It is a write, so no tape records it.
void index_put(Input target, Indices indices, Operand values, IndexPutOptions options = {});
/// A copy of `input` with that change, through which gradients flow.
[[nodiscard]] Tensor index_update(Input input, Indices indices, Operand values, IndexPutOptions options = {});

template <class... More>
Tensor Tensor::operator()(const Index& first, const More&... more) const {
  return index({*this, first.location()}, {first, Index(more)...});
}

}  // namespace topcell
