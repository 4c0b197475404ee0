#include <topcell/distributions/transforms.h>

#include <utility>

#include "science/densities.h"

namespace topcell::distributions {
namespace {

using TransformKind = Transform::Identity::Kind;

}  // namespace

Transform::Transform(Function forward, Function inverse, Function log_abs_det_jacobian)
    : Transform({}, std::move(forward), std::move(inverse), std::move(log_abs_det_jacobian)) {}

Transform::Transform(Identity identity, Function forward, Function inverse, Function log_slope)
    : identity_(std::move(identity)),
      forward_(std::move(forward)),
      inverse_(std::move(inverse)),
      log_slope_(std::move(log_slope)) {
  op::require(forward_ && inverse_ && log_slope_, "a Transform needs all three functions");
}

AffineTransform::AffineTransform(Operand loc, Operand scale)
    : AffineTransform(kept_parameter(loc), kept_parameter(scale), dtype_for({loc, scale}, {})) {}

AffineTransform::AffineTransform(const Tensor& loc, const Tensor& scale, DType dtype)
    : Transform(
          {TransformKind::affine, loc, scale},
          [=](const Tensor& x) { return op::promoted(loc + scale * x, promote_types(dtype, x.dtype())); },
          [=](const Tensor& y) { return op::promoted((y - loc) / scale, promote_types(dtype, y.dtype())); },
          [=](const Tensor& /*x*/) { return log(abs(scale)); }) {}

ExpTransform::ExpTransform()
    : Transform(
          {TransformKind::exp}, [](const Tensor& x) { return exp(x); }, [](const Tensor& y) { return log(y); },
          [](const Tensor& x) { return x; }) {}

SoftplusTransform::SoftplusTransform()
    : Transform(
          {TransformKind::softplus}, [](const Tensor& x) { return -logsigmoid(-x); },
          [](const Tensor& y) { return y + log(-expm1(-y)); }, [](const Tensor& x) { return logsigmoid(x); }) {}

SigmoidTransform::SigmoidTransform()
    : Transform(
          {TransformKind::sigmoid},
          [](const Tensor& x) { return below_one(above_zero(sigmoid(x), x.dtype()), x.dtype()); },
          [](const Tensor& y) { return logit(y); }, [](const Tensor& x) { return logsigmoid(x) + logsigmoid(-x); }) {}

// tanh′ x = (2 eˣ sigmoid(-2x))²
TanhTransform::TanhTransform()
    : Transform(
          {TransformKind::tanh}, [](const Tensor& x) { return -below_one(-below_one(tanh(x), x.dtype()), x.dtype()); },
          [](const Tensor& y) { return atanh(y); },
          [](const Tensor& x) { return 2 * (std::numbers::ln2 + x + logsigmoid(-2 * x)); }) {}

}  // namespace topcell::distributions
