#pragma once

/// \file
/// The parameter types of ops. They refer to their argument, so they are never kept beyond a call.
/// `Input` and `Operand` have a destructor so that they are passed by address. A trivial type would be copied with wide
/// loads just after its narrow stores, which stalls the processor. So would a `Location` that was copied whole.

#include <topcell/tensor.h>

namespace topcell {
namespace detail {

/// A `Tensor`, or a handle that leads to one, as a gradient rule's `Value` does.
template <class T>
concept TensorLike = std::same_as<T, Tensor> || requires(const T& handle) {
  { handle.operator const Tensor&() };
};

/// The tensor of a host's. One that its adapter gives by value goes into `held`, a temporary of the op's caller.
template <class Host>
const Tensor& tensor_of(const Host& host, Tensor& held) {
  if constexpr (std::is_lvalue_reference_v<HostsTensor<Host>>) {
    return Adapter<Host>::to_tensor(host);
  } else {
    return held = Adapter<Host>::to_tensor(host);
  }
}

/// A 0-d tensor with a copy of one element.
Tensor element_as_tensor(const void* element, DType dtype);

[[noreturn]] void fail_to_rebind(const Tensor& state, const char* assignment);

/// The left side of an assignment such as `a -= b`. On a parameter or a buffer that would change the handle alone.
inline const Tensor& rebound(const Tensor& a, const char* assignment) {
  if (a.body().role >= Role::buffer) fail_to_rebind(a, assignment);
  return a;  // NOLINT(bugprone-return-const-ref-from-parameter): the left side of an assignment is no temporary
}

}  // namespace detail

/// An op's first tensor, with the caller's file and line.
class Input {
 public:
  /// From a tensor, or a gradient rule's `Value`.
  template <detail::TensorLike T>
  Input(const T& tensor, Location at = Location::here()) : tensor_(&static_cast<const Tensor&>(tensor)), at_(at) {}
  /// From a host's tensor.
  template <class Host, class = detail::HostsTensor<Host>>
    requires(!detail::TensorLike<Host>)
  Input(const Host& host, Location at = Location::here(), Tensor&& held = {})
      : Input(detail::tensor_of(host, held), at) {}
  ~Input() {}

  ///@{
  /// The tensor.
  operator const Tensor&() const { return *tensor_; }
  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }
  ///@}
  /// Where the op was called.
  Location location() const { return {at_.file, at_.line}; }

 private:
  const Tensor* tensor_;
  Location at_;
};

/// A tensor or a number, with the caller's file and line. A number may change at every step without causing a miss.
class Operand {
 public:
  /// From a tensor, or a gradient rule's `Value`.
  template <detail::TensorLike T>
  Operand(const T& tensor, Location at = Location::here()) : tensor_(&static_cast<const Tensor&>(tensor)), at_(at) {}
  /// From a number.
  template <class T>
    requires std::is_arithmetic_v<T> || std::same_as<T, Scalar>
  Operand(T number, Location at = Location::here()) : number_(number), at_(at) {}
  /// From a `std::complex`, which counts as a 0-d tensor of its type.
  template <detail::ComplexNumber T>
  Operand(const T& number, Location at = Location::here(), Tensor&& held = {})
      : Operand(held = detail::element_as_tensor(&number, dtype_of<T>), at) {}
  /// Inside a `std::optional` it would outlive `held`.
  template <detail::ComplexNumber T>
  explicit Operand(const T& number) = delete;
  /// From a host's tensor.
  template <class Host, class = detail::HostsTensor<Host>>
    requires(!detail::TensorLike<Host>)
  Operand(const Host& host, Location at = Location::here(), Tensor&& held = {})
      : Operand(detail::tensor_of(host, held), at) {}
  /// Inside a `std::optional` it would outlive `held`; write `Tensor(host)`.
  template <class Host, class Given = detail::HostsTensor<Host>>
    requires(!detail::TensorLike<Host> && !std::is_lvalue_reference_v<Given>)
  explicit Operand(const Host& host) = delete;
  ~Operand() {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// The number, if it is no tensor.
  Scalar number() const { return number_; }
  /// Where the op was called.
  Location location() const { return {at_.file, at_.line}; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
  Location at_;
};

/// A size, a bound or an index: a number, or an `int64` tensor such as `size_of` gives.
class Integer {
 public:
  /// From a number.
  template <detail::WholeNumber T>
  Integer(T number) : number_(static_cast<int64_t>(number)) {}
  /// From a tensor.
  template <detail::TensorLike T>
  Integer(const T& tensor) : tensor_(&static_cast<const Tensor&>(tensor)) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// The number, if it is no tensor.
  int64_t number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  int64_t number_ = 0;
};

/// Whatever `Ints` takes, an `int64` tensor such as `shape_of` gives, or braces that mix numbers and such tensors.
class Sizes {
 public:
  Sizes() : Sizes(Ints()) {}
  /// From a shape.
  Sizes(const Ints& numbers);
  /// From braces.
  Sizes(std::initializer_list<Integer> parts) : Sizes(joined(parts.begin(), parts.size())) {}
  /// From one integer, or a range of them.
  template <class T>
    requires detail::WholeNumber<T> || detail::WholeNumbers<T>
  Sizes(const T& numbers) : Sizes(Ints(numbers)) {}
  /// From a tensor.
  template <detail::TensorLike T>
  Sizes(const T& tensor) : tensor_(static_cast<const Tensor&>(tensor)) {}

  /// \private Joins `count` parts.
  static Tensor joined(const Integer* parts, size_t count);
  /// The sizes, as an op's operand.
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
};

}  // namespace topcell
