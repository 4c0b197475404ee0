#pragma once

/// \file
/// Functions that run as one optimised graph.

#include <topcell/cell.h>
#include <topcell/detail/flattening.h>
#include <topcell/detail/number_tensors.h>
#include <topcell/lift.h>

#include <tuple>

namespace topcell {
namespace detail {

class JitState;

template <class T>
concept JitArgument = std::convertible_to<T, Scalar> || std::convertible_to<T, Tensors>;

/// A number as its tensor, and any other argument as it is.
template <class T>
decltype(auto) without_number(const T& argument, NumberTensors& numbers) {
  if constexpr (std::convertible_to<T, Scalar>) {
    return numbers.make(argument);
  } else {
    return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): the caller's argument outlives the call
  }
}

}  // namespace detail

/// For `jit`.
struct JitOptions {
  /// Past this many saved bytes, the least recently used phases go.
  int64_t budget = CellOptions().budget;
};

/// What every jitted function has.
class Jit {
 public:
  /// \private
  using Function = std::function<Tensors(const Tensors&)>;

  ///@{
  /// Takes over what the other has traced.
  Jit(Jit&&) noexcept;
  Jit& operator=(Jit&&) noexcept;
  ///@}
  ~Jit();

  /// Declares the arguments, so that one phase serves every size within the declaration. Forgets what was traced.
  void set_inputs(std::vector<Spec> inputs);
  /// How many graph phases have been traced so far.
  int64_t traces() const;
  /// Its counts so far, as for a cell: a step is a call, and a top cell is a phase. A call that no saved graph serves,
  /// and for which none is saved, counts as interpreted.
  CellStats stats() const;
  /// Why calls did not reuse a graph.
  Explanation explain() const;
  /// Forgets what was traced, and so reads host numbers and captured variables again. Forgets `stats` and misses too.
  void clear();

 protected:
  /// \private
  explicit Jit(std::string_view name, JitOptions options = {});
  /// \private `grouping` says how the tensors make up the function's arguments.
  Tensors run(const Tensors& arguments, const Ints& grouping, const Function& function) const;

 private:
  detail::JitState& state() const;

  std::unique_ptr<detail::JitState> state_;
};

/// What `jit` gives.
template <class F>
class Jitted : public Jit {
 public:
  /// `name` begins its messages.
  Jitted(F function, std::string_view name, JitOptions options = {})
      : Jit(name, options), function_(std::move(function)) {}

  /// Each argument is a `Tensor`, a host's tensor, a list or a number. The function gets a list as `Tensors`, and a
  /// number as a 0-d tensor that promotes like one.
  template <detail::JitArgument... Arguments>
  auto operator()(const Arguments&... arguments) const {
    if constexpr ((std::convertible_to<Arguments, Scalar> || ...)) {
      detail::NumberTensors numbers;
      return call(detail::without_number(arguments, numbers)...);
    } else {
      return call(arguments...);
    }
  }

 private:
  template <class... Arguments>
  auto call(const Arguments&... arguments) const {
    static_assert(std::invocable<F&, detail::Group<Arguments>...>,
                  "a jitted function takes tensors, also in place of numbers");
    const auto run_phase = [this](const auto& on_flat_list, const Tensors& flat, const Ints& grouping) {
      return run(flat, grouping, on_flat_list);
    };
    return detail::call_flattened(function_, run_phase, arguments...);
  }

  mutable F function_;
};

/// Traces `function` once for each graph phase, and from then on runs its optimised graph without calling it.
/// On a tape a call is one node. The function takes tensors and lists. It gives a tensor, a list, or a pair, a tuple or
/// an array of these with at most one list in it.
///
/// - A phase is for the arguments' dtypes and ranks, and widens over their sizes as a cell does. Reading a size as a
///   number ties the phase to that size; `size_of` does not. Reading an element is an error.
/// - Each call reads the present elements of every tensor that the function captures, and draws as the function would.
///   Train or eval mode, the default dtype, and which parameters are frozen, are part of the phase.
/// - **Host numbers, branches on them, and which tensor a captured variable names are fixed when it is traced.**
///   Pass whatever changes as an argument. Assigning to a captured variable inside the function is an error.
/// - `copy_from` on a buffer is repeated at each call. Any other write is an error.
/// - Where no graph could give what the function gives, as while an `OpOverride` is open, the function is called.
template <class F>
Jitted<F> jit(F function, std::string_view name = "jit", JitOptions options = {}) {
  return {std::move(function), name, options};
}

}  // namespace topcell
