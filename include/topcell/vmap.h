#pragma once

/// \file
/// Functions that are written for one element, and run on a whole batch; see docs/vmap.md.

#include <topcell/functional.h>

#include <optional>

namespace topcell {

/// In place of a dimension: the argument or the result is the same for all elements.
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// The dimensions that run over the batch: one for all tensors, or else one for each argument, or for each tensor. A
/// negative one counts from the end.
class MappedDims {
 public:
  /// The first dimension of each tensor.
  MappedDims() = default;
  /// That dimension of each.
  template <detail::WholeNumber T>
  MappedDims(T dim) : dims_{static_cast<int64_t>(dim)} {}
  /// None of any.
  MappedDims(std::nullopt_t none) : dims_{none} {}
  /// From braces, such as `{0, unmapped}`.
  MappedDims(std::initializer_list<std::optional<int64_t>> dims) : dims_(dims) {}
  /// From a list that was built up.
  MappedDims(const std::vector<std::optional<int64_t>>& dims) : dims_(dims.begin(), dims.end()) {}

  /// \private
  const detail::PoolVector<std::optional<int64_t>>& list() const { return dims_; }

 private:
  detail::PoolVector<std::optional<int64_t>> dims_;
};

/// What a random call inside `vmap` gives.
enum class Randomness : uint8_t {
  different,  ///< Each element gets numbers of its own.
  same,       ///< All get those that one call outside would.
};

/// For `vmap`.
struct VmapOptions {
  MappedDims in_dims = {};                        ///< Where the arguments have the batch.
  MappedDims out_dims = {};                       ///< Where the results get it.
  Randomness randomness = Randomness::different;  ///< For the function's random calls.
};

namespace detail {

/// Maps a function of a flat list. `grouping` has the number of tensors in each of the user's arguments.
Tensors run_mapped(const ListFunction& function, const Tensors& arguments, const Ints& grouping,
                   const VmapOptions& options, Location at);

}  // namespace detail

/// What `vmap` gives.
template <class F>
class Vmapped {
 public:
  /// As for `vmap`.
  Vmapped(F function, VmapOptions options, Location at)
      : function_(std::move(function)), options_(std::move(options)), at_(at) {}

  /// Each argument is a `Tensor`, a host's tensor, or a list, which the function gets as `Tensors`. Anything else,
  /// such as a number, is passed on as it is.
  template <class... Arguments>
    requires std::invocable<F&, detail::Group<Arguments>...>
  auto operator()(const Arguments&... arguments) const {
    const auto run = [this](const auto& on_flat_list, const Tensors& flat, const Ints& grouping) {
      return detail::run_mapped(on_flat_list, flat, grouping, options_, at_);
    };
    return detail::call_flattened(function_, run, arguments...);
  }

 private:
  mutable F function_;
  VmapOptions options_;
  Location at_;
};

/// A function that gives what `function` would for each element of a batch, stacked. It calls `function` once, on
/// tensors that have the shape of one element, and each op then runs once for the whole batch. The function takes
/// tensors and lists. It gives a tensor, a list, or a pair, a tuple or an array of these with at most one list in it.
///
/// It is an error to read a mapped tensor on the host, to write one into a tensor that is not mapped, and to call an op
/// whose result's size depends on mapped elements.
template <class F>
Vmapped<F> vmap(F function, VmapOptions options = {}, Location at = Location::here()) {
  return {std::move(function), std::move(options), at};
}

}  // namespace topcell
