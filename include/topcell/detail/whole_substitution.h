#pragma once

#include <topcell/scopes.h>

#include <tuple>

namespace topcell::detail {

/// The substitution of `call_with`. The replacements stand in for everything that a module does with its parameters:
/// ops, reads on the host, writes, freezing, and giving them back.
class WholeSubstitution {
 public:
  [[nodiscard]] WholeSubstitution(const Tensors& originals, const Tensors& replacements)
      : scope_(Substitution::pair_up(originals, replacements, true)) {}
  /// Opens an earlier scope again.
  [[nodiscard]] explicit WholeSubstitution(std::shared_ptr<StandIns> stand_ins) : scope_(std::move(stand_ins)) {}

  template <class Function, class... Arguments>
  auto call(Function& function, Arguments&&... arguments) const {
    const auto run = [&] { return function(as_argument(std::forward<Arguments>(arguments))...); };
    using Result = decltype(run());
    if constexpr (std::is_copy_constructible_v<Result>) {
      const Result result = run();
      const Returning returning(*this);
      return Result(result);
    } else {
      return run();
    }
  }

  /// An argument that is an original, or a view of one, means that tensor and not its replacement. So it gets an
  /// identity of its own.
  Tensor kept_apart(const Tensor& argument) const;
  Tensors kept_apart(const Tensors& arguments) const;
  /// What the caller gave for `original`; null for any other tensor.
  Body* given_for(const Body& original) const;

 private:
  /// A result may hold a parameter that no op has read, in a list, a struct or a class of any kind. Only its copy
  /// constructor knows where. So for this scope, a copy of an original's handle is a handle to its replacement.
  class Returning {
   public:
    explicit Returning(const WholeSubstitution& from);
    Returning(const Returning&) = delete;
    Returning& operator=(const Returning&) = delete;
    ~Returning();
  };

  bool would_replace(const Tensor& argument) const;
  bool would_replace(const Tensors& arguments) const;

  /// `held` is a temporary of the caller.
  template <class Argument>
  Argument&& as_argument(Argument&& argument, std::tuple<Tensor, Tensors, std::vector<Tensor>>&& held = {}) const {
    using Type = std::remove_cvref_t<Argument>;
    if constexpr (std::same_as<Type, Tensor> || std::same_as<Type, Tensors>) {
      if (would_replace(argument)) return static_cast<Argument&&>(std::get<Type>(held) = kept_apart(argument));
    } else if constexpr (std::same_as<Type, std::vector<Tensor>>) {
      if (const Tensors list = argument; would_replace(list)) {
        const Tensors apart = kept_apart(list);
        return static_cast<Argument&&>(std::get<Type>(held) = Type(apart.begin(), apart.end()));
      }
    }
    return std::forward<Argument>(argument);
  }

  Substitution scope_;
};

}  // namespace topcell::detail
