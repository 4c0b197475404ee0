#pragma once

/// \file
/// What a gradient rule takes. The rule calls ordinary ops. They run at once on an uncached tape, become nodes of a
/// gradient graph when one is built, and are recorded for higher orders. So it never reads a size or an element.

#include <topcell/tensor.h>

namespace topcell {
namespace op {
class GradBuilder;
}

/// An input or a result of the op that is being differentiated. Any op takes it as a tensor, if the op `keeps` it.
class Value {
 public:
  /// \private
  Value(op::GradBuilder& builder, int position) : builder_(&builder), position_(position) {}

  /// Its elements.
  operator const Tensor&() const;
  /// Needs nothing kept.
  DType dtype() const;
  /// Needs nothing kept.
  int rank() const;
  /// Its shape as an `int64` tensor, which needs nothing kept.
  friend Tensor shape_of(Value value);
  /// \private Among the op's inputs, which its results follow.
  int position() const { return position_; }

 private:
  op::GradBuilder* builder_;
  int position_;
};

/// The shape of a value, as an `int64` tensor.
Tensor shape_of(Value value);

namespace op {

using topcell::Value;

/// A bit of an entry of `keeps`: the gradient reads input `i`. Inputs from 13 on count as one.
constexpr uint16_t input(size_t i) { return static_cast<uint16_t>(1U << (i < 13 ? i : 13)); }
/// The same for the op's results.
inline constexpr uint16_t result = 3U << 14;
/// The same for its results other than the first, such as a norm's statistics.
inline constexpr uint16_t later_results = 1U << 14;
/// The gradient reads no elements.
inline constexpr uint16_t nothing = 0;
/// It reads all the inputs and results.
inline constexpr uint16_t everything = 0xffff;

/// Takes a rule's gradients. It skips unwanted inputs, undoes broadcasting, checks shapes and accumulates.
class GradBuilder {
 public:
  /// Gives `input` the gradient that `make` returns, if it is wanted. An input that is given none has no rule.
  template <class Make>
  void wrt(Value input, const Make& make) {
    if (wants(input)) give(input, make());
  }
  /// Whether a gradient is asked for.
  virtual bool wants(Value input) const = 0;
  /// An undefined tensor stands for zeros.
  virtual void give(Value input, Tensor gradient) = 0;
  /// Gives a matrix `transpose(left) · right`. The products that a loop gives one weight are made as one.
  virtual void give_product(Value input, Tensor left, Tensor right) = 0;

  /// \private Takes out what `input` has been given so far, so that the rule can add to a part of it and give it back.
  /// It may be undefined.
  virtual Tensor take_total(Value input) = 0;

  /// The op's number of inputs.
  virtual int input_count() const = 0;
  /// Input number `i`.
  Value input(int i) { return {*this, i}; }
  /// Result number `k`.
  Value result(int k = 0) { return {*this, input_count() + k}; }
  /// The gradient of result `k`; zeros if nothing reached it.
  virtual const Tensor& seed(int k) = 0;
  /// Whether a gradient reached result `k`.
  virtual bool is_reached(int k) const = 0;
  /// Says that no reached result depends on `input`, which therefore gets no gradient, not even zeros.
  virtual void leave_unreached(Value input) = 0;
  /// Whether this gradient will be differentiated or mapped in turn. If not, a rule may use a fused op without rules.
  virtual bool is_recorded() const = 0;

 protected:
  ~GradBuilder() = default;

 private:
  friend Value;
  friend Tensor topcell::shape_of(Value value);
  virtual const Tensor& tensor_at(int position) = 0;
  virtual Tensor shape_at(int position) = 0;
  virtual DType dtype_at(int position) const = 0;
  virtual int rank_at(int position) const = 0;
};

}  // namespace op

/// \cond
inline Value::operator const Tensor&() const { return builder_->tensor_at(position_); }
inline DType Value::dtype() const { return builder_->dtype_at(position_); }
inline int Value::rank() const { return builder_->rank_at(position_); }
inline Tensor shape_of(Value value) { return value.builder_->shape_at(value.position_); }
/// \endcond

}  // namespace topcell
