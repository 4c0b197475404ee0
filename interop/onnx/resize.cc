// Resampling, one dimension at a time. Positions are rounded as PyTorch rounds them, which decides the nearest entry.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <cmath>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// PyTorch works with a scale in double precision, but exports it in single. This is the simplest fraction that gives
/// the same float, such as 17/10 or 2/3, if there is one.
double unrounded(double scale) {
  for (int denominator = 1; denominator <= 1000; ++denominator) {
    const double fraction = std::round(scale * denominator) / denominator;
    if (static_cast<float>(fraction) == scale) return fraction;
  }
  return scale;
}

/// floor(size · scale), which stays symbolic for a whole scale.
Tensor scaled_count(const Tensor& size, double scale, DType precision) {
  op::require(scale > 0 && scale <= INT32_MAX, "a scale must be from 0 to {}, but one is {}", INT32_MAX, scale);
  return scale == std::floor(scale) ? size * static_cast<int64_t>(scale) : to(to(size, precision) * scale, int64);
}

class Resampler {
 public:
  explicit Resampler(NodeReader& node)
      : mode_(node.choice("mode", {"nearest", "linear", "cubic"})),
        rounding_(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        coordinates_(node.choice("coordinate_transformation_mode", {"half_pixel", "pytorch_half_pixel", "asymmetric",
                                                                    "align_corners", "tf_half_pixel_for_nn"})),
        cubic_(node.real("cubic_coeff_a", -0.75)),
        from_pytorch_(node.from_pytorch) {}

  Tensor scaled(const Tensor& x, int dim, double scale) const {
    if (from_pytorch_) scale = unrounded(scale);
    return resampled(x, dim, scaled_count(size_of(x, dim), scale, from_pytorch_ ? float64 : float32), scale);
  }

  /// To `count` entries, which follow from `scale` unless that is 0.
  Tensor resampled(const Tensor& x, int dim, const Tensor& count, double scale) const {
    const Tensor size = size_of(x, dim);
    const Tensor last = size - 1;
    const auto entries_at = [&](const Tensor& indices) { return picked(x, dim, clamp(to(indices, int64), 0, last)); };
    if (mode_ == "nearest") return entries_at(nearest(positions(size, count, scale, float32)));
    op::require_floating(x.dtype());
    const Tensor position = positions(size, count, scale, x.dtype());
    const Tensor below = floor(position);
    const int half = mode_ == "linear" ? 1 : 2;
    Tensor y;
    for (int tap = 1 - half; tap <= half; ++tap) {
      const Tensor neighbour = below + tap;
      const Tensor share =
          with_trailing_dims(weight(abs(position - neighbour), tap == 0 || tap == 1), x.rank() - dim - 1);
      const Tensor term = entries_at(neighbour) * share;
      y = y.defined() ? y + term : term;
    }
    return y;
  }

 private:
  /// Where each new entry lies among the old ones.
  Tensor positions(const Tensor& size, const Tensor& count, double scale, DType dtype) const {
    const Tensor i = arange(count, {dtype});
    const Tensor old_length = to(size, dtype);
    if (coordinates_ == "align_corners") {
      // ONNX's own tests take the scaled length before it is rounded down, and PyTorch takes it after.
      const Tensor length = scale == 0 || from_pytorch_ ? to(count, dtype) : old_length * scale;
      const Tensor gaps = maximum(length - 1, 1);
      return i * (old_length - 1) / gaps;
    }
    Tensor step = scale == 0 ? old_length / count : scalar(1 / scale, {dtype});
    if (from_pytorch_ && mode_ != "cubic" && scale != std::floor(scale)) {
      // As in `interpolate`, a scale is ignored where it keeps the size, or doubles it for the nearest entry.
      step = where(count == size, 1, step);
      if (mode_ == "nearest") step = where(count == size * 2, 0.5, step);
    }
    if (coordinates_ == "asymmetric") return i * step;
    Tensor centres = (i + 0.5) * step;
    if (coordinates_ == "tf_half_pixel_for_nn") return centres;
    centres -= 0.5;
    return coordinates_ == "half_pixel" ? centres : where(count > 1, centres, 0);
  }

  Tensor nearest(const Tensor& position) const {
    if (rounding_ == "round_prefer_floor") return ceil(position - 0.5);
    if (rounding_ == "round_prefer_ceil") return floor(position + 0.5);
    return rounding_ == "floor" ? floor(position) : ceil(position);
  }

  /// Of an entry at distance `d`; the cubic is Keys's.
  Tensor weight(const Tensor& d, bool is_neighbour) const {
    if (mode_ == "linear") return 1 - d;
    return is_neighbour ? ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * cubic_;
  }

  std::string_view mode_, rounding_, coordinates_;
  double cubic_;
  bool from_pytorch_;
};

}  // namespace

Operator bind_resize(NodeReader& node) {
  node.accept_only("antialias", 0);
  node.accept_only("exclude_outside", 0);
  node.choice("keep_aspect_ratio_policy", {"stretch"});
  node.real("extrapolation_value", 0);  // of tf_crop_and_resize alone, like the roi
  const Ints* listed = node.find<Ints>("axes");
  return [resampler = Resampler(node), axes = listed ? tensor(*listed) : Tensor()](const Operands& in) -> Tensors {
    const Ints dims = dims_named(axes, in[0].rank(), in[0].rank());
    const bool has_scales = in.has(2) && in[2].numel() != 0;
    op::require(has_scales != (in.has(3) && in[3].numel() != 0), "needs either scales or sizes");
    op::require_same(size_at(in[has_scales ? 2 : 3], 0), dims.size(), "the numbers of axes and of scales or sizes");
    const std::vector<double> scales =
        has_scales ? setting(in[2], "scales").to_vector<double>() : std::vector<double>();
    const op::SizeVector sizes = has_scales ? op::SizeVector() : sizes_in(in[3]);
    Tensor x = in[0];
    for (size_t i = dims.size(); i-- > 0;) {
      const auto dim = static_cast<int>(dims[i]);
      if (has_scales) {
        if (scales[i] != 1) x = resampler.scaled(x, dim, scales[i]);
      } else if (dim >= 2 || sizes.empty() || !is_certain(same(sizes[i], size_at(x, dim)))) {
        // A height or a width is resampled even if it stays, so that a step's path does not depend on it.
        x = resampler.resampled(x, dim, entry(in[3], i), 0);
      }
    }
    return x;
  };
}

}  // namespace topcell::onnx
