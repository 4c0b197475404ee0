#pragma once

/// \file
/// Functions that run as one optimised graph.

#include <topcell/cell.h>
#include <topcell/lift.h>

#include <tuple>

namespace topcell {
namespace detail {
class JitState;
}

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

  /// Each argument is a `Tensor`, a host's tensor, or a list, which the function gets as `Tensors`.
  template <std::convertible_to<Tensors>... Arguments>
  auto operator()(const Arguments&... arguments) const {
    const Ints grouping{Tensors(arguments).size()...};
    Tensors results = run(detail::tensors_among(arguments...), grouping, [this, &grouping](const Tensors& flat) {
      [[maybe_unused]] Groups groups{flat.begin(), grouping.begin()};
      return Tensors(std::apply(function_, std::tuple<Group<Arguments>...>{groups.template next<Arguments>()...}));
    });
    using Result = std::remove_cvref_t<std::invoke_result_t<F&, Group<Arguments>...>>;
    if constexpr (AnyTensor<Result>) {
      return lift<Result>(results[0]);
    } else {
      return results;
    }
  }

 private:
  template <class T>
  using Group = std::conditional_t<AnyTensor<T>, T, Tensors>;

  struct Groups {
    const Tensor* tensor;
    const int64_t* count;

    template <class T>
    Group<T> next() {
      Tensors group;
      for (int64_t left = *count++; left > 0; --left) group.push_back(*tensor++);
      if constexpr (AnyTensor<T>) {
        return lift<T>(group[0]);
      } else {
        return group;
      }
    }
  };

  mutable F function_;
};

/// Traces `function` once for each graph phase, and from then on runs its optimised graph without calling it.
/// On a tape a call is one node. The function takes and gives a `Tensor` or `Tensors`.
///
/// - A phase is for the arguments' dtypes and ranks, and widens over their sizes as a cell does. Reading a size as a
///   number ties the phase to that size; `size_of` does not. Reading an element is an error.
/// - Each call reads the present elements of every tensor that the function captures, and draws as the function would.
///   Train or eval mode, and which parameters are frozen, are part of the phase.
/// - **Host numbers, branches on them, and which tensor a captured variable names are fixed when it is traced.**
///   Pass whatever changes as an argument. Assigning to a captured variable inside the function is an error.
/// - `copy_from` on a buffer is repeated at each call. Any other write is an error.
/// - Where no graph could give what the function gives, as while an `OpOverride` is open, the function is called.
template <class F>
Jitted<F> jit(F function, std::string_view name = "jit", JitOptions options = {}) {
  return {std::move(function), name, options};
}

}  // namespace topcell
