#pragma once

/// \file
/// Invertible functions of each element, for a `TransformedDistribution`.

#include <topcell/tensor.h>

#include <functional>

namespace topcell::distributions {

/// A function y(x) of each element, which rises or falls throughout.
class Transform {
 public:
  /// One of its three parts.
  using Function = std::function<Tensor(const Tensor&)>;

  /// A transform of your own. Where no x gives y, `inverse` must give NaN or an infinity.
  Transform(Function forward, Function inverse, Function log_abs_det_jacobian);

  /// y, of x.
  Tensor forward(const Tensor& x) const { return forward_(x); }
  /// x, of y.
  Tensor inverse(const Tensor& y) const { return inverse_(y); }
  /// `log(abs(dy / dx))`, of x.
  Tensor log_abs_det_jacobian(const Tensor& x) const { return log_slope_(x); }

  /// \cond
  /// Which transform it is, so that moments can pass through it and two can be compared.
  struct Identity {
    enum class Kind { own, affine, exp, sigmoid, tanh, softplus } kind = Kind::own;
    Tensor loc = {};
    Tensor scale = {};
  };

  const Identity& identity() const { return identity_; }

 protected:
  Transform(Identity identity, Function forward, Function inverse, Function log_slope);
  /// \endcond

 private:
  Identity identity_;
  Function forward_;
  Function inverse_;
  Function log_slope_;
};

/// `loc + scale * x`
struct AffineTransform : Transform {
  /// Both broadcast, and `scale` is not 0.
  AffineTransform(Operand loc, Operand scale);

 private:
  AffineTransform(const Tensor& loc, const Tensor& scale, DType dtype);
};

/// `exp(x)`
struct ExpTransform : Transform {
  /// Onto the positive numbers.
  ExpTransform();
};

/// `log1p(exp(x))`
struct SoftplusTransform : Transform {
  /// Onto the positive numbers.
  SoftplusTransform();
};

/// `sigmoid(x)`
struct SigmoidTransform : Transform {
  /// Onto (0, 1). It never rounds to either end.
  SigmoidTransform();
};

/// `tanh(x)`
struct TanhTransform : Transform {
  /// Onto (-1, 1). It never rounds to either end.
  TanhTransform();
};

}  // namespace topcell::distributions
