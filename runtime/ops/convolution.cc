// A convolution is bilinear, so it and its two transposes are each other's gradients.

#include "kernels/families/convolution.h"

#include <topcell/ops/convolution.h>
#include <topcell/ops/sums.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/volumes.h"
#include "runtime/ops/windows.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

int axes_of(const SizeList& weight) {
  require(weight.count() == 3 || weight.count() == 4, "the weight needs 3 or 4 dimensions");
  return static_cast<int>(weight.count()) - 2;
}

/// Relates a convolution's input `x`, its weight `w` and its output `y`.
struct Geometry : Sliding {
  /// The last entries of `x`, at which no further window ends.
  Pair output_padding{0, 0};
  int groups = 1;
  bool same_padding = false;

  void attributes(Fields& f) {
    Sliding::attributes(f);
    f("output_padding", output_padding)("groups", groups)("same_padding", same_padding);
  }

  void validate(const SizeList& image, const SizeList& w) const {
    Sliding::validate();
    require_image(image, axes_of(w));
    require(ErrorKind::value, groups > 0, "groups must be positive");
    require(same(remainder_of(w[0], groups), 0), "the weight's first size must be divisible by {} groups", groups);
    require(!same_padding || (stride == Pair{1, 1} && padding == Pair{0, 0}),
            "same_padding needs a stride of 1, and no other padding");
    for (int axis = -axes_of(w); axis < 0; ++axis) {
      const int extra = output_padding[axis + 2];
      require(w[axis] > 0, "the kernel must not be empty");
      require(extra >= 0 && extra < std::max(stride[axis + 2], dilation[axis + 2]),
              "output_padding must be less than the stride or the dilation");
    }
  }

  /// The least size of `x` along an axis.
  Size one_window(int axis, const SizeList& w) const {
    return (same_padding ? 0 : reach(axis, w[axis])) + output_padding[axis + 2] + 1;
  }

  Shape output_shape(const SizeList& x, const SizeList& w) const {
    validate(x, w);
    const int channels = -axes_of(w) - 1;
    require_same(x[channels], w[1] * groups, "the input's channels and those that the weight takes");
    Shape y = x;
    y[channels] = w[0];
    for (int axis = channels + 1; axis < 0; ++axis) {
      const Size least = one_window(axis, w);
      require(x[axis] >= least, "the kernel needs a size of at least {}, but the input has {}", least, x[axis]);
      y[axis] = floor_div(x[axis] - least, stride[axis + 2]) + 1;
    }
    return y;
  }

  Shape least_input_shape(const SizeList& y, const SizeList& w) const {
    validate(y, w);
    const int channels = -axes_of(w) - 1;
    require_same(y[channels], w[0], "the input's channels and those that the weight takes");
    Shape x = y;
    x[channels] = w[1] * groups;
    for (int axis = channels + 1; axis < 0; ++axis) {
      x[axis] = (y[axis] - 1) * stride[axis + 2] + one_window(axis, w);
      require(x[axis] > 0, "the padding leaves a result of size {}", x[axis]);
    }
    return x;
  }

  void require_fit(const SizeList& x, const SizeList& w, const SizeList& y) const {
    require_same(y, output_shape(x, w), "the shapes of a result and its gradient");
  }

  kernels::Convolution for_kernel(const Tensor& x, const Tensor& w, const Tensor& y) const {
    const auto window = [&](int axis) {
      kernels::WindowAxis result = along(axis, x.size(axis), y.size(axis), w.size(axis));
      if (same_padding) result.padding = reach(axis, result.kernel).raw() / 2;
      return result;
    };
    const int channels = 1 - w.rank();
    return {x.dtype(),        x.rank() == w.rank() ? x.size(0) : 1,
            x.size(channels), y.size(channels),
            groups,           w.rank() == 4 ? window(-2) : kernels::WindowAxis(),
            window(-1)};
  }

  Tensor input_gradient(const Tensor& dy, const Tensor& w, Value x) const;
  Tensor weight_gradient(const Tensor& dy, const Tensor& x, Value w) const;
};

DType common_dtype(const Shaped& image, const Shaped& other) {
  require_floating(image.dtype);
  require_same(image.dtype, other.dtype, "the input and the weight");
  return image.dtype;
}

TensorType biased(const TensorType& type, const Shaped& w, const ShapedList& bias) {
  if (bias.size() == 0) return type;
  require_same(type.dtype, bias[0].dtype, "the input and the bias");
  require_same(bias[0], Shape{type.shape[1 - w.rank()]}, "the bias's shape and the result's channels");
  return type;
}

const void* data_if_given(Inputs in, size_t i) { return i < in.size() ? in[i].body().data : nullptr; }

/// The result of a convolution without weights, whose kernel may have any size.
void fill_with_bias(const Tensor& out, Inputs in, size_t bias) {
  if (in.size() <= bias) return clear(out);
  Layout channels(in[bias].body());
  while (channels.rank < in[1].rank() - 1) channels.push_back(1, 0);
  kernels::copy(view_of(out), view_of(view(in[bias], channels)));
}

/// For an op whose input 1 is the weight.
void give_bias(GradBuilder& g, int bias, const Tensor& dy) {
  if (g.input_count() <= bias || !g.wants(g.input(bias))) return;
  Ints others;
  for (int dim = 0; dim < dy.rank(); ++dim) {
    if (dim != dy.rank() + 1 - g.input(1).rank()) others.push_back(dim);
  }
  g.give(g.input(bias), sum(dy, others));
}

struct Convolve : Geometry {
  static constexpr const char* name = "convolve";
  static constexpr std::array keeps{input(1), input(0), nothing};
  static constexpr std::array<uint16_t, 2> linear_in{input(0) | input(2), input(1) | input(2)};

  TensorType infer(Shaped x, Shaped w, ShapedList bias) const {
    return biased({common_dtype(x, w), output_shape(x, w)}, w, bias);
  }
  void compute(Tensor& y, Inputs in) const {
    if (in[1].numel() == 0) return fill_with_bias(y, in, 2);
    kernels::convolve(for_kernel(in[0], in[1], y), y.body().data, in[0].body().data, in[1].body().data,
                      data_if_given(in, 2));
  }
  void gradient(GradBuilder& g, const Tensor& dy) const {
    const Value x = g.input(0);
    const Value w = g.input(1);
    give_bias(g, 2, dy);
    g.wrt(w, [&] { return weight_gradient(dy, x, w); });
    g.wrt(x, [&] { return input_gradient(dy, w, x); });
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == b.rank(1)); }
};

/// With a stride several shapes of `x` give one `y`. An empty list chooses the least.
struct ConvolveTransposed : Geometry {
  static constexpr const char* name = "convolve_transposed";
  static constexpr std::array keeps{input(1), input(0), nothing};
  static constexpr std::array<uint16_t, 2> linear_in{input(0) | input(3), input(1) | input(3)};

  TensorType infer(Shaped y, Shaped w, Values x, ShapedList bias) const {
    if (x.count() != 0) require_fit(x, w, y);
    return biased({common_dtype(y, w), x.count() != 0 ? Shape(x) : least_input_shape(y, w)}, w, bias);
  }
  void compute(Tensor& x, Inputs in) const {
    if (in[1].numel() == 0) return fill_with_bias(x, in, 3);
    kernels::convolve_transposed(for_kernel(x, in[1], in[0]), x.body().data, in[0].body().data, in[1].body().data,
                                 data_if_given(in, 3));
  }
  void gradient(GradBuilder& g, const Tensor& dx) const {
    const Value y = g.input(0);
    const Value w = g.input(1);
    give_bias(g, 3, dx);
    g.wrt(w, [&] { return weight_gradient(y, dx, w); });
    g.wrt(y, [&] { return call(Convolve{*this}, dx, w); });
  }
  Batched batch(const Batch& b) const { return by_samples(*this, b, b.rank(0) == b.rank(1), input(0), input(2)); }
};

struct ConvolveWeightGradient : Geometry {
  static constexpr const char* name = "convolve_weight_gradient";
  static constexpr std::array keeps{input(1), input(0), nothing};

  TensorType infer(Shaped y, Shaped x, Values w) const {
    require_fit(x, w, y);
    return {common_dtype(x, y), w};
  }
  void compute(Tensor& w, const Tensor& y, const Tensor& x, const Tensor& /*shape*/) const {
    kernels::convolve_weight_gradient(for_kernel(x, w, y), w.body().data, y.body().data, x.body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dw, Value y, Value x, Value /*shape*/) const {
    g.wrt(y, [&] { return call(Convolve{*this}, x, dw); });
    g.wrt(x, [&] { return input_gradient(y, dw, x); });
  }
};

Tensor Geometry::input_gradient(const Tensor& dy, const Tensor& w, Value x) const {
  return call(ConvolveTransposed{*this}, dy, w, shape_of(x));
}

Tensor Geometry::weight_gradient(const Tensor& dy, const Tensor& x, Value w) const {
  return call(ConvolveWeightGradient{*this}, dy, x, shape_of(w));
}

template <class Options>
Geometry geometry_of(const Options& options, const Tensor& weight, int axes) {
  require(ErrorKind::shape, weight.rank() == axes + 2, "the weight needs {} dimensions", axes + 2);
  Geometry geometry{{per_axis(options.stride, axes, 1, "stride"), per_axis(options.padding, axes, 0, "padding"),
                     per_axis(options.dilation, axes, 1, "dilation")}};
  geometry.groups = per_axis(options.groups, 1, 1, "groups")[1];
  return geometry;
}

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options, int axes) {
  if (axes == 3) return convolve_volumes(x, weight, bias, options);
  Convolve op{geometry_of(options, weight, axes)};
  op.same_padding = options.same_padding;
  return bias.defined() ? call(op, x, weight, bias) : call(op, x, weight);
}

template <Tensor (*Function)(Input, const Tensor&, const Tensor&, const ConvOptions&)>
OpEntry convolution_entry(const char* name) {
  return {name, "input, weight, bias, stride, padding, dilation, groups", [](const Arguments& a) -> Tensors {
            const std::string_view named = a.holds<std::string>(4) ? a.text(4) : "";
            const Ints padding = named == "same" || named == "valid" ? 0 : a.ints(4, 0);
            return Function(a.tensor(0), a.tensor(1), a.optional_tensor(2),
                            {a.ints(3, 1), padding, a.ints(5, 1), a.integer(6, 1), named == "same"});
          }};
}

Tensor convolution(const char* name, int axes, const Input& input, const Tensor& weight, const Tensor& bias,
                   const ConvOptions& options) {
  const auto padding = [&] { return options.same_padding ? Argument(std::string("same")) : options.padding; };
  return public_op(name, input, weight).with(bias, options.stride, padding, options.dilation, options.groups).run([&] {
    return convolve(input, weight, bias, options, axes);
  });
}

template <Tensor (*Function)(Input, const Tensor&, const Tensor&, const ConvTransposeOptions&)>
OpEntry transposed_convolution_entry(const char* name) {
  return {name, "input, weight, bias, stride, padding, output_padding, groups, dilation",
          [](const Arguments& a) -> Tensors {
            return Function(a.tensor(0), a.tensor(1), a.optional_tensor(2),
                            {a.ints(3, 1), a.ints(4, 0), a.ints(5, 0), a.integer(6, 1), a.ints(7, 1)});
          }};
}

Tensor transposed_convolution(const char* name, int axes, const Input& input, const Tensor& weight, const Tensor& bias,
                              const ConvTransposeOptions& options) {
  return public_op(name, input, weight)
      .with(bias, options.stride, options.padding, options.output_padding, options.groups, options.dilation)
      .run([&] {
        if (axes == 3) return convolve_volumes_transposed(input, weight, bias, options);
        ConvolveTransposed op{geometry_of(options, weight, axes)};
        op.output_padding = per_axis(options.output_padding, axes, 0, "output_padding");
        const Sizes least;
        return bias.defined() ? call(op, *input, weight, least.tensor(), bias)
                              : call(op, *input, weight, least.tensor());
      });
}

}  // namespace
}  // namespace op

using namespace op;

Tensor conv1d(Input input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolution("conv1d", 1, input, weight, bias, options);
}

Tensor conv2d(Input input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolution("conv2d", 2, input, weight, bias, options);
}

Tensor conv3d(Input input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolution("conv3d", 3, input, weight, bias, options);
}

Tensor conv_transpose1d(Input input, const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) {
  return transposed_convolution("conv_transpose1d", 1, input, weight, bias, options);
}

Tensor conv_transpose2d(Input input, const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) {
  return transposed_convolution("conv_transpose2d", 2, input, weight, bias, options);
}

Tensor conv_transpose3d(Input input, const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) {
  return transposed_convolution("conv_transpose3d", 3, input, weight, bias, options);
}

OpFamily convolution_ops() {
  return {{convolution_entry<conv1d>("conv1d"), convolution_entry<conv2d>("conv2d"),
           convolution_entry<conv3d>("conv3d"), transposed_convolution_entry<conv_transpose1d>("conv_transpose1d"),
           transposed_convolution_entry<conv_transpose2d>("conv_transpose2d"),
           transposed_convolution_entry<conv_transpose3d>("conv_transpose3d")},
          primitives<Convolve, ConvolveTransposed, ConvolveWeightGradient>()};
}

}  // namespace topcell
