// Apart from a constant border, these ops select along one dimension at a time, by positions that a small primitive
// lists.

#include "runtime/ops/resizing.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/resizing.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// A dimension of `size` that is padded by pair number `pair` of the amounts.
struct Border {
  Border(Size size, const Values& amounts, int64_t pair)
      : before(amounts[2 * pair]),
        after(amounts[2 * pair + 1]),
        first_kept(greatest(-before, 0)),
        kept(size - first_kept + least(after, 0)),
        padded(size + before + after) {}

  void require_kept(Size least_kept) const {
    require(kept >= least_kept, "amounts {} and {} leave too little of the input", before, after);
  }

  Size before;
  Size after;
  Size first_kept;
  Size kept;
  Size padded;
};

struct PadConstant {
  static constexpr const char* name = "pad";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;

  TensorType infer(Shaped x, Values amounts, Shaped value) const {
    require(value.rank() == 0, "the value must be 0-d");
    Shape shape = x;
    for (int pair = 0; pair < amounts.count() / 2; ++pair) {
      const Border border(x[-1 - pair], amounts, pair);
      border.require_kept(0);
      shape[-1 - pair] = border.padded;
    }
    return {x.dtype, shape};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& amounts, const Tensor& value) const {
    Layout to(out.body());
    Layout from(x.body());
    for (int pair = 0, dim = x.rank() - 1; pair < amounts.numel() / 2; ++pair, --dim) {
      const Border border(from.sizes[dim], values_of(amounts), pair);
      to.offset += greatest(border.before, 0).raw() * to.strides[dim];
      from.offset += border.first_kept.raw() * from.strides[dim];
      to.sizes[dim] = from.sizes[dim] = border.kept.raw();
    }
    const Tensor inside = view(out, to);
    if (inside.numel() != out.numel()) kernels::copy(view_of(out), view_of(value));
    kernels::copy(view_of(inside), view_of(view(x, from)));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value amounts, Value /*value*/) const {
    g.wrt(x, [&] { return call(*this, dy, -amounts, scalar(0, {dy.dtype()})); });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// The position in `x` of each entry of the dimension that pair number `pair` of the amounts pads.
struct PadPositions {
  static constexpr const char* name = "pad_positions";
  static constexpr bool differentiable = false;
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  int pair = 0;
  bool reflect = false;
  bool circular = false;

  void attributes(Fields& f) { f("pair", pair)("reflect", reflect)("circular", circular); }
  TensorType infer(Shaped x, Values amounts) const {
    const Size size = x[-1 - pair];
    const Border border(size, amounts, pair);
    const Size most = greatest(border.before, border.after);
    if (reflect) require(most < size, "reflects by less than the size, {}, but an amount is {}", size, most);
    if (circular) {
      require(most <= size, "wraps around at most once, but an amount is {} for size {}", most, size);
      border.require_kept((most > 0).bit);
    } else {
      require(size > 0 && border.padded > 0, "a padded dimension must not be empty, before or after");
    }
    return {int64, {border.padded}};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& amounts) const {
    const int64_t last = x.size(-1 - pair) - 1;
    const Border border(last + 1, values_of(amounts), pair);
    int64_t* indices = mutable_data<int64_t>(out);
    for (int64_t i = 0; i < out.numel(); ++i) {
      const int64_t index = (i - border.before).raw();
      indices[i] = circular  ? (border.first_kept + remainder_of(index - border.first_kept, border.kept)).raw()
                   : reflect ? last - std::abs(last - std::abs(index))
                             : std::clamp<int64_t>(index, 0, last);
    }
  }
  Batched batch(const Batch& b) const { return by_shapes(*this, b); }
};

/// Where each new entry of `dim` lies in `x`: the nearest position; or the two around it if `linear`, or the four if
/// `cubic`, and how far it lies between the middle two. It takes the new size, and its scale factor or 0.
struct SamplePositions {
  static constexpr const char* name = "sample_positions";
  static constexpr bool differentiable = false;
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;
  int dim = 0;
  bool linear = false;
  bool align_corners = false;
  bool cubic = false;
  /// Whether the nearest position is measured from the centres of pixels.
  bool exact = false;

  void attributes(Fields& f) {
    f("dim", dim)("linear", linear)("align_corners", align_corners)("cubic", cubic)("exact", exact);
  }
  bool blends() const { return linear || cubic; }
  int result_count() const { return cubic ? 5 : linear ? 3 : 1; }
  void infer(std::span<TensorType> results, Shaped x, Values size, Shaped scale) const {
    require(x[dim] > 0 && size[0] > 0, "spatial sizes must be positive, but one goes from {} to {}", x[dim], size[0]);
    require(scale.rank() == 0, "a scale factor must be 0-d");
    std::ranges::fill(results, TensorType{int64, {size[0]}});
    if (!blends()) return;
    require_floating(x.dtype);
    results.back().dtype = x.dtype;
  }
  void compute(std::span<Tensor> results, const Tensor& x, const Tensor& /*size*/, const Tensor& scale) const {
    // As in PyTorch, positions are rounded in single precision unless the weights are double.
    kernels::with_float_type(blends() ? x.dtype() : float32,
                             [&]<class T>() { list<T>(results, x.size(dim), scale.item<double>()); });
  }

  template <class T>
  void list(std::span<Tensor> results, int64_t size, double scale) const {
    const int64_t count = results[0].numel();
    // As in PyTorch, the nearest and linear modes ignore a factor where it keeps the size, or doubles it for the
    // nearest position.
    const bool ignores_scale = !cubic && !exact && (count == size || (!linear && count == 2 * size));
    const T step = align_corners                 ? static_cast<T>(size - 1) / std::max<int64_t>(count - 1, 1)
                   : scale > 0 && !ignores_scale ? static_cast<T>(1 / scale)
                                                 : static_cast<T>(size) / count;
    const int taps = std::max(result_count() - 1, 1);
    for (int64_t i = 0; i < count; ++i) {
      T position = step * i;
      if (exact) position = step * (i + T{0.5});
      if (blends() && !align_corners) position = step * (i + T{0.5}) - T{0.5};
      if (!cubic) position = std::max<T>(position, 0);
      const int64_t low = std::clamp<int64_t>(Scalar(std::floor(position)).as<int64_t>(), -1, size - 1);
      for (int tap = 0; tap < taps; ++tap) {
        mutable_data<int64_t>(results[tap])[i] = std::clamp<int64_t>(low + tap - int{cubic}, 0, size - 1);
      }
      if (blends()) mutable_data<T>(results.back())[i] = std::min<T>(position - low, 1);
    }
  }
  Batched batch(const Batch& b) const { return by_shapes(*this, b); }
};

/// floor(size · scale)
struct ScaledSize {
  static constexpr const char* name = "scaled_size";
  static constexpr bool differentiable = false;

  TensorType infer(Unread /*size*/, Unread /*scale*/) const { return {int64, {}}; }
  void compute(Tensor& out, const Tensor& size, const Tensor& scale) const {
    *mutable_data<int64_t>(out) = Scalar(size.item<double>() * scale.item<double>()).as<int64_t>();
  }
};

Tensor resampled(const Tensor& x, const SamplePositions& op, const Tensor& size, const Tensor& scale) {
  const Tensors indices = call(op, x, size, scale);
  Tensor first = select_entries(x, op.dim, indices[0]);
  if (!op.blends()) return first;
  const int later_dims = x.rank() - op.dim - 1;
  Tensor fraction = indices[indices.size() - 1];
  if (later_dims > 0) fraction = unsqueeze_dims(fraction, {DimSet::all(later_dims).bits << 1});
  const Tensors weights = blending_weights(fraction, op.cubic);
  Tensor total = weigh(weights[0], first);
  for (size_t tap = 1; tap < weights.size(); ++tap) {
    total += weigh(weights[tap], select_entries(x, op.dim, indices[tap]));
  }
  return total;
}

/// The number of spatial dimensions that a mode needs, or 0 if it takes one to three.
int axes_of_mode(Interpolation mode) {
  switch (mode) {
    case Interpolation::linear: return 1;
    case Interpolation::bilinear:
    case Interpolation::bicubic: return 2;
    case Interpolation::trilinear: return 3;
    default: return 0;
  }
}

Tensors pad_entry(const Arguments& a) {
  const auto mode = mode_named<PadMode>(a.text(2, "constant"), pad_modes);
  return pad(a.tensor(0), a.sizes(1), {mode, a.number(3, 0)});
}

/// One number, or a tensor with one for each dimension.
ScaleFactors factors_in(const Arguments& a, size_t i) {
  if (!a.holds<Tensor>(i)) return a.has(i) ? ScaleFactors(a.real(i)) : ScaleFactors();
  ScaleFactors each;
  for (const double factor : a.tensor(i).to_vector<double>()) each.factors.push_back(factor);
  return each;
}

Tensor interpolated(const Input& input, const InterpolateOptions& options) {
  const int spatial = input->rank() - 2;
  const int needed = axes_of_mode(options.mode);
  if (needed != 0 && spatial != needed) fail(ErrorKind::shape, "this mode needs {} dimensions", needed + 2);
  if (spatial < 1 || spatial > 3) fail(ErrorKind::shape, "this mode needs 3 to 5 dimensions");
  if (options.align_corners && needed == 0)
    fail("align_corners is for the linear, bilinear, trilinear and bicubic modes");
  const Tensor& sizes = options.size.tensor();
  const auto& factors = options.scale_factor.factors;
  if ((sizes.numel() == 0) == factors.empty()) fail("needs either a size or a scale factor");
  const int64_t given = sizes.numel() + std::ssize(factors);
  if (given != 1 && given != spatial)
    fail(ErrorKind::shape, "needs one size or scale factor, or {}, but has {}", spatial, given);

  const auto entry = [&](int dim) { return given == 1 ? 0 : dim - 2; };
  const auto scale_at = [&](int dim) { return scalar(factors.empty() ? 0 : factors[entry(dim)], {float64}); };
  const auto size_at = [&](int dim, const Tensor& scale) {
    if (!factors.empty()) return call(ScaledSize{}, size_of(input, dim), scale);
    return given == 1 ? sizes : select(sizes, 0, entry(dim));
  };
  if (options.mode == Interpolation::area) {
    Tensors each;
    for (int dim = 2; dim < input->rank(); ++dim) each.push_back(flatten(size_at(dim, scale_at(dim))));
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[spatial - 1](input, cat(each));
  }

  const bool cubic = options.mode == Interpolation::bicubic;
  SamplePositions op{0, needed != 0 && !cubic, options.align_corners, cubic,
                     options.mode == Interpolation::nearest_exact};
  Tensor result = input;
  for (op.dim = input->rank() - 1; op.dim >= 2; --op.dim) {
    const Tensor scale = scale_at(op.dim);
    result = resampled(result, op, size_at(op.dim, scale), scale);
  }
  return result;
}

/// The scale factors as the table of ops has them.
Argument scale_argument(const InterpolateOptions& options) {
  const auto& factors = options.scale_factor.factors;
  if (factors.empty()) return {};
  return factors.size() == 1 ? Argument(Scalar(factors[0])) : tensor(factors);
}

Tensors interpolate_entry(const Arguments& a) {
  return interpolate(a.tensor(0), {.size = a.has(1) ? a.sizes(1) : Sizes(),
                                   .scale_factor = factors_in(a, 2),
                                   .mode = mode_named<Interpolation>(a.text(3, "nearest"), interpolation_names),
                                   .align_corners = a.flag(4)});
}

}  // namespace

Tensor pad_along(const Tensor& input, int dim, Integer before, Integer after, Scalar value) {
  PoolVector<Integer> amounts(2 * (input.rank() - 1 - dim), Integer(0));
  amounts.insert(amounts.end(), {before, after});
  return call(PadConstant{}, input, Sizes::joined(amounts.data(), amounts.size()), scalar(value, {input.dtype()}));
}

Tensors blending_weights(const Tensor& fraction, bool cubic) {
  const Tensor rest = 1 - fraction;
  if (!cubic) return {rest, fraction};
  // Keys' kernel with a = -0.75, at the distances t and 1 + t, where u = 1 - t.
  const auto inner = [](const Tensor& t) { return (t * 1.25 - 2.25) * t * t + 1; };
  const auto beyond = [](const Tensor& t, const Tensor& u) { return t * u * u * -0.75; };
  return {beyond(fraction, rest), inner(fraction), inner(rest), beyond(rest, fraction)};
}

}  // namespace op

using namespace op;

Tensor pad(Input input, const Sizes& pad, const PadOptions& options) {
  return public_op("pad", input, pad).with(mode_name(options.mode, pad_modes), options.value).run([&] {
    const Tensor& amounts = pad.tensor();
    const int64_t count = amounts.numel();
    if (count % 2 != 0 || count / 2 > input->rank())
      fail(ErrorKind::shape, "needs two amounts for each of the last dimensions to pad");
    if (options.mode == PadMode::constant) {
      return call(PadConstant{}, *input, amounts, scalar(options.value, {input->dtype()}));
    }
    if (options.value.as<double>() != 0) fail("only the constant mode takes a value");
    if (count == 0) fail("needs amounts for at least one dimension");
    Tensor result = input;
    for (int pair = 0; pair < count / 2; ++pair) {
      const PadPositions op{pair, options.mode == PadMode::reflect, options.mode == PadMode::circular};
      result = select_entries(result, input->rank() - 1 - pair, call(op, *input, amounts));
    }
    return result;
  });
}

Tensor interpolate(Input input, const InterpolateOptions& options) {
  const auto size = [&] { return options.size.tensor().numel() == 0 ? Tensor() : options.size.tensor(); };
  const auto scale_factor = [&] { return scale_argument(options); };
  return public_op("interpolate", input)
      .with(size, scale_factor, mode_name(options.mode, interpolation_names), options.align_corners)
      .run([&] { return interpolated(input, options); });
}

OpFamily resizing_ops() {
  return {{{"pad", "input, pad, mode, value", pad_entry},
           {"interpolate", "input, size, scale_factor, mode, align_corners", interpolate_entry}},
          primitives<PadConstant, PadPositions, SamplePositions, ScaledSize>()};
}

}  // namespace topcell
