// Resampling, one dimension at a time. Positions are rounded as PyTorch rounds them, which decides the nearest entry.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <algorithm>
#include <cmath>
#include <tuple>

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

/// How one dimension is resampled.
struct Stretch {
  Tensor count;
  /// What `count` follows from, or 0 if it was given.
  double scale;
  /// The part of the dimension that `tf_crop_and_resize` takes, as fractions of it.
  double begin = 0, end = 1;
};

class Resampler {
 public:
  /// Before opset 11 no attribute said how to find positions. The nearest is then that of PyTorch, or of ONNX Runtime.
  explicit Resampler(NodeReader& node)
      : mode_(node.choice("mode", {"nearest", "linear", "cubic"})),
        rounding_(node.opset >= 11
                      ? node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})
                      : (node.from_pytorch ? "floor" : "ceil_if_shrinking")),
        coordinates_(node.opset < 11
                         ? "asymmetric"
                         : node.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric",
                                        "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        cubic_(node.real("cubic_coeff_a", -0.75)),
        outside_value_(node.real("extrapolation_value", 0)),
        antialias_(node.flag("antialias")),
        excludes_outside_(node.flag("exclude_outside")),
        from_pytorch_(node.from_pytorch) {}

  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Stretch scaled(const Tensor& size, double scale) const {
    if (from_pytorch_) scale = unrounded(scale);
    return {scaled_count(size, scale, from_pytorch_ ? float64 : float32), scale};
  }

  /// Halves and integers are mixed as `float32`.
  Tensor widened_input(const Tensor& x) const {
    return mode_ == "nearest" || x.dtype() == float64 ? x : in_dtype(x, float32);
  }

  Tensor resampled(const Tensor& x, int dim, const Stretch& stretch) const {
    const Tensor size = size_of(x, dim);
    const Tensor position = positions(size, stretch, mode_ == "nearest" ? float32 : x.dtype());
    Tensor y = mode_ == "nearest"                ? entries_at(x, dim, nearest(position, stretch))
               : antialias_ || excludes_outside_ ? filtered(x, dim, position, stretch)
                                                 : interpolated(x, dim, position);
    if (!crops()) return y;
    const Tensor is_inside = position >= 0;
    return masked_fill(y, with_trailing_dims(~(is_inside & (position <= size - 1)), x.rank() - dim - 1),
                       outside_value_);
  }

 private:
  int reach() const { return mode_ == "linear" ? 1 : 2; }

  static Tensor entries_at(const Tensor& x, int dim, const Tensor& indices) {
    const Tensor last = size_of(x, dim) - 1;
    return picked(x, dim, clamp(to(indices, int64), 0, last));
  }

  Tensor interpolated(const Tensor& x, int dim, const Tensor& position) const {
    const Tensor below = floor(position);
    Tensor y;
    for (int tap = 1 - reach(); tap <= reach(); ++tap) {
      const Tensor neighbour = below + tap;
      const Tensor share =
          with_trailing_dims(weight(abs(position - neighbour), tap == 0 || tap == 1), x.rank() - dim - 1);
      const Tensor term = entries_at(x, dim, neighbour) * share;
      y = y.defined() ? y + term : term;
    }
    return y;
  }

  /// With weights that are made to sum to 1. Against aliasing, they spread as far as the dimension shrinks.
  Tensor filtered(const Tensor& x, int dim, const Tensor& position, const Stretch& stretch) const {
    const Tensor size = size_of(x, dim);
    const Tensor spread = antialias_ ? maximum(step_of(size, stretch, x.dtype()), 1) : scalar(1, {x.dtype()});
    const Tensor taps = to(ceil(spread * reach()), int64);
    const Tensor centre = unsqueeze(position, 1), offsets = arange(taps * 2) - taps + 1;
    const Tensor neighbours = floor(centre) + offsets;
    const Tensor d = abs(neighbours - centre) / spread;
    const Tensor inner = weight(d, true), outer = weight(d, false);
    Tensor counts = d < reach();
    // PyTorch leaves out what lies beyond the ends whatever its file says.
    if (excludes_outside_ || from_pytorch_) counts &= clamp(neighbours, 0, size - 1) == neighbours;
    const Tensor weights = where(counts, where(d < 1, inner, outer), 0);
    const Tensor shares = with_trailing_dims(weights / sum(weights, 1, true), x.rank() - dim - 1);
    return sum(entries_at(x, dim, neighbours) * shares, dim + 1);
  }

  /// The distance between new entries, in old ones.
  static Tensor step_of(const Tensor& size, const Stretch& stretch, DType dtype) {
    return stretch.scale == 0 ? to(size, dtype) / stretch.count : scalar(1 / stretch.scale, {dtype});
  }

  /// Where each new entry lies among the old ones.
  Tensor positions(const Tensor& size, const Stretch& stretch, DType dtype) const {
    const auto& [count, scale, begin, end] = stretch;
    const Tensor i = arange(count, {dtype});
    const Tensor old_length = to(size, dtype);
    if (coordinates_ == "align_corners" || crops()) {
      // ONNX's own tests take the scaled length before it is rounded down, and PyTorch takes it after.
      const Tensor length = scale == 0 || from_pytorch_ ? to(count, dtype) : old_length * scale;
      const Tensor gaps = maximum(length - 1, 1);
      const Tensor last = old_length - 1;
      if (!crops()) return i * last / gaps;
      const Tensor fractions = i / gaps;
      return (where(length > 1, fractions, 0.5) * (end - begin) + begin) * last;
    }
    Tensor step = step_of(size, stretch, dtype);
    if (from_pytorch_ && !antialias_ && mode_ != "cubic" && scale != std::floor(scale)) {
      // As in `interpolate`, a scale is ignored where it keeps the size, or doubles it for the nearest entry.
      step = where(count == size, 1, step);
      if (mode_ == "nearest") step = where(count == size * 2, 0.5, step);
    }
    if (coordinates_ == "asymmetric") return i * step;
    Tensor centres = (i + 0.5) * step;
    if (coordinates_ == "tf_half_pixel_for_nn") return centres;
    centres -= 0.5;
    if (coordinates_ == "half_pixel_symmetric") return centres + (old_length - step * count) / 2;
    return coordinates_ == "half_pixel" ? centres : where(count > 1, centres, 0);
  }

  Tensor nearest(const Tensor& position, const Stretch& stretch) const {
    if (rounding_ == "ceil_if_shrinking") return stretch.scale < 1 ? ceil(position) : floor(position);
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
  double cubic_, outside_value_;
  bool antialias_, excludes_outside_, from_pytorch_;
};

/// The one scale with which `x` just fits into `sizes`, or else just covers them.
double common_scale(const Tensor& x, const Ints& dims, const Ints& sizes, bool fits_inside) {
  std::vector<double> scales;
  scales.reserve(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) scales.push_back(static_cast<double>(sizes[i]) / x.size(dims[i]));
  return fits_inside ? std::ranges::min(scales) : std::ranges::max(scales);
}

}  // namespace

Operator bind_resize(NodeReader& node) {
  const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Ints* listed = node.find<Ints>("axes");
  const size_t scales_input = node.opset < 11 ? 1 : 2;
  return [=, resampler = Resampler(node), axes = listed ? tensor(*listed) : Tensor()](const Operands& in) -> Tensors {
    const Ints dims = dims_named(axes, in[0].rank(), in[0].rank());
    const bool has_scales = in.has(scales_input) && in[scales_input].numel() != 0;
    op::require(has_scales != (in.has(3) && in[3].numel() != 0), "needs either scales or sizes");
    const Tensor& given = in[has_scales ? scales_input : 3];
    op::require(given.shape() == Ints(dims.size()), "needs a scale or a size for each of {} axes", dims.size());
    const auto reals = [&](bool exists, const Tensor& list) {
      return exists ? setting(list, "each scale and region").to_vector<double>() : std::vector<double>();
    };
    const std::vector<double> scales = reals(has_scales, given), region = reals(resampler.crops(), in[1]);
    op::require(region.size() == (resampler.crops() ? 2 * dims.size() : 0), "the region needs two ends for each axis");
    const bool keeps_ratio = !has_scales && policy != "stretch";
    const double common =
        keeps_ratio ? common_scale(in[0], dims, setting_list(given, "sizes"), policy == "not_larger") : 0;
    const op::SizeVector sizes = has_scales ? op::SizeVector() : sizes_in(given);
    Tensor x = resampler.widened_input(in[0]);
    for (size_t i = dims.size(); i-- > 0;) {
      const auto dim = static_cast<int>(dims[i]);
      // A height or a width is resampled even if it stays, so that a step's path does not depend on it.
      const bool stays =
          has_scales ? scales[i] == 1 : dim < 2 && !sizes.empty() && is_certain(same(sizes[i], size_at(x, dim)));
      if (stays && !keeps_ratio && !resampler.crops()) continue;
      Stretch stretch = has_scales    ? resampler.scaled(size_of(x, dim), scales[i])
                        : keeps_ratio ? Stretch{scalar(Scalar(common * x.size(dim) + 0.5).as<int64_t>()), common}
                                      : Stretch{entry(given, i), 0};
      if (resampler.crops()) std::tie(stretch.begin, stretch.end) = std::pair(region[i], region[dims.size() + i]);
      x = resampler.resampled(x, dim, stretch);
    }
    if (x.dtype() == in[0].dtype() || is_floating(in[0].dtype())) return in_dtype(x, in[0].dtype());
    const auto [lowest, highest] = limits_of(in[0].dtype());
    return to(clamp(round(x), lowest, highest), in[0].dtype());
  };
}

}  // namespace topcell::onnx
