#pragma once

/// \file
/// Modules that hold others in order.

#include <topcell/detail/default_arguments.h>
#include <topcell/nn/module.h>
#include <topcell/op/call.h>

#include <functional>

namespace topcell::nn {

/// Applies modules and functions of one tensor in turn. Each is named by its position, so functions keep PyTorch's
/// names in step: `Sequential(Linear(4, 8), tc::relu, Linear(8, 2))` has `0.weight` and `2.weight`.
class Sequential : public Module {
 public:
  Sequential() = default;
  /// Takes over modules and functions, in order.
  template <detail::SequentialStep... Steps>
  explicit Sequential(Steps... steps) {
    (push_back(std::move(steps)), ...);
  }

  /// Appends a module, and gives it back at its lasting address.
  template <std::derived_from<Module> Child>
  Child& push_back(Child child) {
    Child& added = add(std::to_string(size()), std::move(child));
    if constexpr (requires(Tensor tensor, Location at) { added({tensor, at}); }) {
      steps_.emplace_back(std::ref(added));
    } else {
      steps_.emplace_back([&added](Input input) -> Tensor { return added(*input); });
    }
    return added;
  }
  /// Appends a function.
  void push_back(std::function<Tensor(const Tensor&)> function) {
    // An op is called directly, so that it learns the caller's line.
    auto* const op = function.target<Tensor (*)(Input)>();
    op ? steps_.emplace_back(*op) : steps_.emplace_back(std::move(function));
  }
  /// Appends an activation that has further parameters, such as `elu` or `softplus`, with their defaults.
  template <class Second, class... More>
  void push_back(Tensor (*activation)(Input, Second, More...)) {
    steps_.emplace_back(detail::with_default_arguments(activation));
  }
  /// The number of steps, functions included.
  size_t size() const { return steps_.size(); }

  /// Gives each step the result of the one before.
  Tensor operator()(Input input) const {
    Tensor value = input;
    for (const auto& step : steps_) value = step({value, input.location()});
    return value;
  }

 private:
  std::vector<std::function<Tensor(Input)>> steps_;
};

/// Modules of one type, each named by its position.
template <std::derived_from<Module> Child>
class ModuleList : public Module {
 public:
  /// For range-based loops.
  struct Iterator {
    ///@{
    /// As for any iterator.
    Child& operator*() const { return **position; }
    Iterator& operator++() { return *this = {position + 1}; }
    bool operator==(const Iterator&) const = default;
    ///@}

    Child* const* position;  ///< \private
  };

  ModuleList() = default;
  /// Calls `make()` for each of `count` modules.
  template <std::invocable Make>
  ModuleList(int64_t count, Make make) {
    for (int64_t i = 0; i < count; ++i) push_back(make());
  }

  /// Appends a module, and gives it back at its lasting address.
  template <std::derived_from<Child> Kind>
  Kind& push_back(Kind child) {
    Kind& added = add(std::to_string(size()), std::move(child));
    children_.push_back(&added);
    return added;
  }
  ///@{
  /// As in `std::vector`, but an index is checked.
  size_t size() const { return children_.size(); }
  Child& operator[](size_t i) const {
    if (i >= size()) op::fail(ErrorKind::index, "index {} is out of range for a list of {} modules", i, size());
    return *children_[i];
  }
  Iterator begin() const { return {children_.data()}; }
  Iterator end() const { return {children_.data() + size()}; }
  ///@}

 private:
  std::vector<Child*> children_;
};

/// The list holds what `make` gives.
template <std::invocable Make>
ModuleList(int64_t, Make) -> ModuleList<std::invoke_result_t<Make>>;

}  // namespace topcell::nn
