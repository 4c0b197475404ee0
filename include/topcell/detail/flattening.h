#pragma once

// The arguments and the results of a jitted or a mapped function pass through the library as flat lists of tensors.

#include <topcell/lift.h>

#include <tuple>

namespace topcell::detail {

/// A pair, a tuple or an array. Its parts are tensors, lists or more of these.
template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T, size_t i>
using PartOf = std::remove_const_t<std::tuple_element_t<i, T>>;

/// The parts of a type, at any depth.
struct PartCounts {
  size_t tensors = 0;
  size_t lists = 0;

  constexpr PartCounts operator+(PartCounts other) const { return {tensors + other.tensors, lists + other.lists}; }
};

template <class T>
constexpr PartCounts count_parts() {
  if constexpr (AnyTensor<T>) {
    return {.tensors = 1};
  } else if constexpr (TupleLike<T>) {
    const auto add_up = []<size_t... i>(std::index_sequence<i...>) {
      return (PartCounts() + ... + count_parts<PartOf<T, i>>());
    };
    return add_up(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return {.lists = 1};
  }
}

/// The tensors of a value, in order.
template <class T>
Tensors flattened(const T& value) {
  if constexpr (TupleLike<T> && !AnyTensor<T>) {
    return std::apply([](const auto&... parts) { return join({flattened(parts)...}); }, value);
  } else {
    static_assert(std::convertible_to<T, Tensors>,
                  "the function must give tensors, lists, pairs or tuples, and no struct");
    return Tensors(value);
  }
}

/// The inverse: makes a `T` of the tensors from `next` on, and moves that past them. A list in it takes `list_size`.
template <class T>
T take_flattened(const Tensor*& next, size_t list_size) {
  if constexpr (AnyTensor<T>) {
    return lift<T>(*next++);
  } else if constexpr (TupleLike<T>) {
    const auto take_parts = [&]<size_t... i>(std::index_sequence<i...>) {
      return T{take_flattened<PartOf<T, i>>(next, list_size)...};
    };
    return take_parts(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    T list;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): not every list can reserve
    for (size_t i = 0; i < list_size; ++i) list.push_back(lift<ElementOf<T>>(*next++));
    return list;
  }
}

/// What a jitted function gives, where its function gives a `Result`. A list by itself stays `Tensors`.
template <class Result>
auto unflattened(Tensors results) {  // NOLINT(performance-unnecessary-value-param): a list is moved on
  if constexpr (AnyTensor<Result> || TupleLike<Result>) {
    constexpr PartCounts counts = count_parts<Result>();
    static_assert(counts.lists <= 1, "the result of a jitted function may hold only one list");
    const Tensor* next = results.begin();
    return take_flattened<Result>(next, results.size() - counts.tensors);
  } else {
    return results;
  }
}

/// The tensors among a function's arguments.
template <class... Arguments>
Tensors tensors_among(const Arguments&... arguments) {
  Tensors tensors;
  [[maybe_unused]] const auto add = [&]<class T>(const T& argument) {
    if constexpr (std::convertible_to<T, Tensors>) {
      for (const Tensor& tensor : Tensors(argument)) tensors.push_back(tensor);
    }
  };
  (add(arguments), ...);
  return tensors;
}

/// How a function gets an argument of this type. One that holds no tensors is passed on as it is.
template <class T>
using Group =
    std::conditional_t<AnyTensor<T>, T, std::conditional_t<std::convertible_to<T, Tensors>, Tensors, const T&>>;

/// `argument`, with the tensors from `next` on in place of its own.
template <class T>
Group<T> take_group(const T& argument, const Tensor*& next) {
  if constexpr (std::convertible_to<T, Tensors>) {
    return take_flattened<Group<T>>(next, Tensors(argument).size());
  } else {
    return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): the caller's argument outlives the call
  }
}

/// Calls `run(on_flat_list, tensors, grouping)`, where the first is `function` as one from a list to a list, and the
/// last has the number of tensors in each argument.
template <class F, class Run, class... Arguments>
auto call_flattened(F& function, const Run& run, const Arguments&... arguments) {
  const Ints grouping{tensors_among(arguments).size()...};
  const auto on_flat_list = [&](const Tensors& flat) {
    [[maybe_unused]] const Tensor* next = flat.begin();
    // Braces are evaluated from left to right.
    std::tuple<Group<Arguments>...> groups{take_group(arguments, next)...};
    return flattened(std::apply(function, std::move(groups)));
  };
  using Result = std::remove_cvref_t<std::invoke_result_t<F&, Group<Arguments>...>>;
  return unflattened<Result>(run(on_flat_list, tensors_among(arguments...), grouping));
}

}  // namespace topcell::detail
