#pragma once

/// \file
/// How an op reports a mistake.

#include <topcell/detail/thread_state.h>
#include <topcell/tensor.h>

#include <string>

namespace topcell::op {

///@{
/// How a value appears in a message. A tensor shows as `float32[2, 3]`.
std::string to_text(const Tensor& tensor);
std::string to_text(const Input& input);
std::string to_text(const Tensors& tensors);
std::string to_text(const Operand& operand);
std::string to_text(const Integer& integer);
std::string to_text(const Sizes& sizes);
std::string to_text(const Ints& ints);
std::string to_text(const Scalar& number);
std::string to_text(DType dtype);
/// ` (model.cc:31)`, or nothing if the location is not known.
std::string to_text(Location at);
std::string to_text(std::string_view text);
inline std::string to_text(const std::string& text) { return text; }
inline std::string to_text(const char* text) { return text; }
template <class T>
  requires std::is_arithmetic_v<T>
std::string to_text(T number) {
  return to_text(Scalar(number));
}
///@}

}  // namespace topcell::op

namespace topcell::detail {

/// Refers to a value, which becomes text only if a message needs it.
class Shown {
 public:
  Shown() = default;
  template <class T>
  explicit Shown(const T& value)
      : value_(static_cast<const void*>(&value)), print_([](const void* erased) {
          using op::to_text;
          return to_text(*static_cast<const T*>(erased));
        }) {}
  std::string text() const { return print_(value_); }

 private:
  const void* value_;
  std::string (*print_)(const void*);
};

// Note [Kinds of error]
// Most errors get their kind from where they arise. One that shows a dtype is about dtypes, any other that leaves a
// shape rule is about shapes, a file's readers and writers mark theirs, and the rest are about values. Only a check for
// which that would be wrong names its kind.

[[noreturn]] void fail_with(std::optional<ErrorKind> kind, std::string_view rule, std::initializer_list<Shown> details);

/// Says for a scope whether the ops that are called are the library's own work, which no `OpOverride` reaches.
class Internal {
 public:
  explicit Internal(bool is_internal = true) : before_(thread_state.depth) {
    thread_state.depth = is_internal ? before_ + 1 : 0;
  }
  Internal(const Internal&) = delete;
  Internal& operator=(const Internal&) = delete;
  ~Internal() { thread_state.depth = before_; }

  bool before() const { return before_ != 0; }

 private:
  int before_;
};

}  // namespace topcell::detail

namespace topcell::op {

/// Throws an `Error`: the outermost call with its operands, then `rule`, where each `{}` stands for a detail, and
/// then the caller's file and line.
template <class... Details>
[[noreturn]] void fail(std::string_view rule, const Details&... details) {
  constexpr bool shows_dtype = (std::same_as<Details, DType> || ...);
  detail::fail_with(shows_dtype ? std::optional(ErrorKind::dtype) : std::nullopt, rule, {detail::Shown(details)...});
}
/// The same for an error of this kind.
template <class... Details>
[[noreturn]] void fail(ErrorKind kind, std::string_view rule, const Details&... details) {
  detail::fail_with(kind, rule, {detail::Shown(details)...});
}

/// The scope through which every public op enters. Errors and nodes name the outermost one, which the user called.
/// It refers to its operands, so pass it variables.
class Call {
 public:
  /// The first operand, an `Input` or an `Operand`, knows the caller's line.
  template <class First, class... Rest>
    requires requires(const First& first) { first.location(); }
  Call(const char* name, const First& first, const Rest&... rest) : Call(name, first.location(), first, rest...) {}
  /// For an op that takes the line by itself. Either form has room for 6 operands.
  template <class... Operands>
  Call(const char* name, Location at, const Operands&... operands) : name_(name) {
    static_assert(sizeof...(operands) <= std::size(decltype(operands_){}));
    if (detail::thread_state.call) return;
    at_ = at;
    count_ = 0;
    ((operands_[count_++] = detail::Shown(operands)), ...);
    detail::thread_state.call = this;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (detail::thread_state.call == this) detail::thread_state.call = nullptr;
  }

  /// \private
  static const Call* outermost() { return detail::thread_state.call; }
  /// \private
  const char* name() const { return name_; }
  /// \private
  Location location() const { return at_; }
  /// \private Whether another op made this call, or the library for its own ends.
  bool is_internal() const { return inside_.before(); }
  /// \private `matmul(float32[2, 3], float32[4])`
  std::string text() const;

  /// \cond
  /// Surrounds a call back into the user's code, whose ops then speak for themselves.
  class Suspension {
   public:
    Suspension() : call_(std::exchange(detail::thread_state.call, nullptr)) {}
    Suspension(const Suspension&) = delete;
    Suspension& operator=(const Suspension&) = delete;
    ~Suspension() { detail::thread_state.call = call_; }

   private:
    const Call* call_;
    detail::Internal users_{false};
  };
  /// \endcond

 private:
  const char* name_;
  Location at_;
  int count_;
  detail::Internal inside_;
  detail::Shown operands_[6];
};

/// The scope of a layer. It names errors and nodes too, but an `OpOverride` reaches the ops inside.
class TransparentCall {
 public:
  /// Takes what a `Call` does.
  template <class... Operands>
  explicit TransparentCall(const char* name, const Operands&... operands) : call_(name, operands...) {}

 private:
  Call call_;
  detail::Internal as_outside_{call_.is_internal()};
};

}  // namespace topcell::op
