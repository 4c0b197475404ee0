#pragma once

/// \file
/// Parts of a tensor along one dimension, which are views, and their inverses.

#include <topcell/tensor.h>

#include <array>

namespace topcell {
namespace detail {

Tensors split_every(Input input, int64_t size, int64_t dim);

/// Puts the pieces that `op` has made of `input` into `places`. Fails unless there are `count` of them.
void place_pieces(const char* op, Input input, const Tensors& pieces, Tensor* places, size_t count);

template <size_t count>
std::array<Tensor, count> counted_pieces(const char* op, Input input, const Tensors& pieces) {
  std::array<Tensor, count> places;
  place_pieces(op, input, pieces, places.data(), count);
  return places;
}

}  // namespace detail

/// Python's `[start:end:step]`: negative bounds count from the end, and bounds are clamped. `step` is positive.
Tensor slice(Input input, int64_t dim = 0, Integer start = 0, Integer end = INT64_MAX, Integer step = 1);
/// `length` entries from `start`, all of which must exist.
Tensor narrow(Input input, int64_t dim, Integer start, Integer length);
/// Entry `index`, without that dimension.
Tensor select(Input input, int64_t dim, Integer index);
/// A copy of `input` with `src` in place of that slice.
Tensor slice_scatter(Input input, const Tensor& src, int64_t dim = 0, Integer start = 0, Integer end = INT64_MAX,
                     Integer step = 1);

/// Pieces of the given sizes.
Tensors split(Input input, const Sizes& sizes, int64_t dim = 0);
/// Pieces of `size`, of which the last may be shorter. One number is a size for all, where braces list each size.
template <detail::WholeNumber T>
Tensors split(Input input, T size, int64_t dim = 0) {
  return detail::split_every(input, static_cast<int64_t>(size), dim);
}
/// At most `chunks` pieces of one size, of which the last may be shorter.
Tensors chunk(Input input, int64_t chunks, int64_t dim = 0);
/// Every entry along `dim`, without that dimension.
Tensors unbind(Input input, int64_t dim = 0);

///@{
/// The same with exactly `count` pieces, or else an error: `auto [a, b] = chunk<2>(x, 1)`.
template <size_t count>
std::array<Tensor, count> split(Input input, const Sizes& sizes, int64_t dim = 0) {
  return detail::counted_pieces<count>("split", input, split(input, sizes, dim));
}
template <size_t count, detail::WholeNumber T>
std::array<Tensor, count> split(Input input, T size, int64_t dim = 0) {
  return detail::counted_pieces<count>("split", input, split(input, size, dim));
}
template <size_t count>
std::array<Tensor, count> chunk(Input input, int64_t dim = 0) {
  return detail::counted_pieces<count>("chunk", input, chunk(input, count, dim));
}
template <size_t count>
std::array<Tensor, count> unbind(Input input, int64_t dim = 0) {
  return detail::counted_pieces<count>("unbind", input, unbind(input, dim));
}
///@}

/// Joins along a dimension that the tensors have.
Tensor cat(const Tensors& tensors, int64_t dim = 0, Location at = Location::here());
/// Joins along a new dimension.
Tensor stack(const Tensors& tensors, int64_t dim = 0, Location at = Location::here());

template <detail::WholeNumber T>
Tensors Tensor::split(T size, int64_t dim, Location at) const {
  return topcell::split({*this, at}, size, dim);
}

template <size_t count>
auto Tensor::chunk(int64_t dim, Location at) const {
  return topcell::chunk<count>({*this, at}, dim);
}

}  // namespace topcell
