// Convolutions and pools. What the library's own cannot do, such as uneven padding, is composed.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <array>
#include <cmath>
#include <ranges>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// The padding at the two ends of a dimension, as 0-d tensors.
struct Margins {
  Tensor before;
  Tensor after;
};

/// How a window slides along one dimension.
struct Axis {
  int dim;
  int64_t kernel, stride, dilation, before, after;
  std::string_view auto_pad;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  bool is_automatic() const { return auto_pad.starts_with("SAME"); }
  bool is_even() const { return !is_automatic() && before == after; }

  /// Of the entries of `count` windows, counted from the first one's start.
  Tensor positions(const Tensor& count) const {
    const Tensor starts = unsqueeze(arange(count) * stride, 1);
    return starts + arange(kernel) * dilation;
  }
  Margins halves(const Tensor& total) const {
    const Tensor whole = maximum(total, 0);
    const Tensor first = floor_divide(auto_pad == "SAME_UPPER" ? whole : whole + 1, 2);
    return {first, total - first};
  }
  /// Automatic ones give ceil(size / stride) windows.
  Margins margins(const Tensor& x) const {
    if (!is_automatic()) return {scalar(before), scalar(after)};
    return halves(maximum(reach() - 1 - remainder(size_of(x, dim) - 1, stride), 0));
  }
};

using Axes = std::vector<Axis>;

Ints each(std::span<const Axis> axes, int64_t Axis::* field) {
  Ints values;
  for (const Axis& axis : axes) values.push_back(axis.*field);
  return values;
}

/// The attributes that all these ops have.
class Sliding {
 public:
  explicit Sliding(NodeReader& node)
      : kernel_(node.ints("kernel_shape")),
        strides_(node.ints("strides")),
        dilations_(node.ints("dilations")),
        pads_(node.ints("pads")),
        auto_pad_(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    if (auto_pad_ != "NOTSET" && std::ranges::count(pads_, 0) != std::ssize(pads_)) node.lack("both auto_pad and pads");
    if (!kernel_.empty()) axes_for(kernel_);
  }

  size_t declared_axes() const { return kernel_.size(); }
  bool is_dilated() const { return std::ranges::count(dilations_, 1) != std::ssize(dilations_); }
  bool has_explicit_pads() const { return auto_pad_ == "NOTSET"; }

  /// The kernel is the weight's, if there is one.
  Axes axes(const Tensor& x, const Tensor& weight = {}) const {
    Ints kernel = weight.defined() ? Ints() : kernel_;
    for (int dim = 2; weight.defined() && dim < weight.rank(); ++dim) kernel.push_back(weight.size(dim));
    op::require(kernel_.empty() || kernel == kernel_, "kernel_shape is {}, but the weight is {}", kernel_, weight);
    op::require(!kernel.empty() && x.rank() == std::ssize(kernel) + 2, "a kernel of {} does not fit {}", kernel, x);
    return axes_for(kernel);
  }

  Axes axes_for(const Ints& kernel) const {
    const size_t count = kernel.size();
    const auto at = [](const Ints& list, const char* name, size_t size, size_t i, int64_t least) {
      if (list.empty()) return least;
      op::require(list.size() == size && list[i] >= least && list[i] <= INT32_MAX,
                  "{} needs {} numbers from {} to {}, not {}", name, size, least, INT32_MAX, list);
      return list[i];
    };
    Axes axes;
    for (size_t i = 0; i < count; ++i) {
      axes.push_back({static_cast<int>(i) + 2, at(kernel, "the kernel", count, i, 1),
                      at(strides_, "strides", count, i, 1), at(dilations_, "dilations", count, i, 1),
                      at(pads_, "pads", 2 * count, i, 0), at(pads_, "pads", 2 * count, count + i, 0), auto_pad_});
    }
    return axes;
  }

 private:
  Ints kernel_, strides_, dilations_, pads_;
  std::string_view auto_pad_;
};

/// The windows along one axis, which becomes two dimensions: the window, and the position within it.
class Windows {
 public:
  /// In `ceil_mode` the last one may reach beyond the padding, but starts before the input's end.
  Windows(const Tensor& x, const Axis& axis, bool ceil_mode) : dim_(axis.dim), rank_(x.rank()) {
    const Margins margins = axis.margins(x);
    size_ = size_of(x, dim_);
    padded_end_ = size_ + margins.after;
    Tensor last_start = padded_end_ - axis.reach();
    if (ceil_mode) {
      const Tensor within_input = size_ - 1;
      last_start = minimum(last_start + (axis.stride - 1), within_input);
    }
    const Tensor count = floor_divide(last_start + margins.before, axis.stride) + 1;
    positions_ = axis.positions(count) - margins.before;
    nearest_ = clamp(positions_, 0, size_ - 1);
  }

  /// Of a tensor with the input's shape.
  Tensor entries(const Tensor& x, Scalar padding) const {
    const Tensor nearest = picked(x, dim_, nearest_);
    return where(is_inside(), nearest, padding);
  }
  Tensor is_inside() const { return aligned(positions_ == nearest_); }
  Tensor is_inside_padding() const { return aligned(positions_ < padded_end_); }

 private:
  Tensor aligned(const Tensor& mask) const { return with_trailing_dims(mask, rank_ - dim_ - 1); }

  int dim_;
  int rank_;
  Tensor size_, padded_end_, positions_, nearest_;
};

/// Whether the library's pools take these windows.
bool is_plain_pool(const Axes& axes, bool takes_dilation) {
  return axes.size() <= 2 && std::ranges::all_of(axes, [&](const Axis& axis) {
           return axis.is_even() && axis.before <= axis.kernel / 2 && (takes_dilation || axis.dilation == 1);
         });
}

Tensor convolved(Tensor x, const Tensor& weight, const Tensor& bias, Axes axes, int64_t groups) {
  for (Axis& axis : axes) {
    if (axis.is_even()) continue;
    const Margins margins = axis.margins(x);
    x = padded_along(x, axis.dim, margins.before, margins.after);
    axis.before = 0;
  }
  const ConvOptions options{each(axes, &Axis::stride), each(axes, &Axis::before), each(axes, &Axis::dilation), groups};
  return std::array{conv1d, conv2d, conv3d}.at(axes.size() - 1)(x, weight, bias, options);
}

}  // namespace

Operator bind_conv(NodeReader& node) {
  const Sliding sliding(node);
  if (sliding.declared_axes() > 3) node.lack("more than 3 axes");
  return [sliding, groups = node.integer("group", 1)](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes(in[0], in[1]);
    op::require(axes.size() <= 3, "lacks more than 3 axes");
    return convolved(in[0], in[1], in[2], axes, groups);
  };
}

Operator bind_conv_transpose(NodeReader& node) {
  const Sliding sliding(node);
  if (sliding.declared_axes() > 3) node.lack("more than 3 axes");
  return [sliding, groups = node.integer("group", 1), extra = node.ints("output_padding"),
          wanted = node.ints("output_shape")](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes(in[0], in[1]);
    op::require(axes.size() <= 3, "lacks more than 3 axes");
    for (const Ints& list : {extra, wanted}) {
      op::require(list.empty() || list.size() == axes.size(), "needs one number for each axis, not {}", list);
    }
    const auto transposed = std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}.at(axes.size() - 1);
    ConvTransposeOptions options{
        .stride = each(axes, &Axis::stride), .groups = groups, .dilation = each(axes, &Axis::dilation)};
    if (wanted.empty() && std::ranges::all_of(axes, &Axis::is_even)) {
      options.padding = each(axes, &Axis::before);
      if (!extra.empty()) options.output_padding = extra;
      return transposed(in[0], in[1], in[2], options);
    }
    Tensor y = transposed(in[0], in[1], {}, options);
    for (size_t i = 0; i < axes.size(); ++i) {
      const Axis& axis = axes[i];
      const int64_t added = extra.empty() ? 0 : extra[i];
      const Margins cut = !wanted.empty()       ? axis.halves(size_of(y, axis.dim) + added - wanted[i])
                          : axis.is_automatic() ? axis.halves(scalar(axis.reach() - axis.stride) + added)
                                                : axis.margins(y);
      const Tensor before = -cut.before;
      y = padded_along(y, axis.dim, before, added - cut.after);
    }
    return in.has(2) ? y + with_trailing_dims(in[2], y.rank() - 2) : y;
  };
}

Operator bind_max_pool(NodeReader& node) {
  node.required<Ints>("kernel_shape");
  const bool gives_indices = node.wants(1);
  const bool is_column_major = node.flag("storage_order");
  const Sliding sliding(node);
  return [=, ceil_mode = node.flag("ceil_mode") && sliding.has_explicit_pads()](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes(in[0]);
    if (!gives_indices && is_plain_pool(axes, true)) {
      const auto pool = axes.size() == 1 ? max_pool1d : max_pool2d;
      return pool(in[0], each(axes, &Axis::kernel),
                  {each(axes, &Axis::stride), each(axes, &Axis::before), each(axes, &Axis::dilation), ceil_mode});
    }
    Tensor x = is_floating(in[0].dtype()) ? in[0] : to(in[0], float64);
    Tensor indices;
    if (gives_indices) {
      Ints order{0, 1};
      for (const Axis& axis : axes) order.push_back(is_column_major ? x.rank() + 1 - axis.dim : axis.dim);
      const Tensor shape = shape_of(permute(x, order));
      indices = permute(reshape(arange(size_of(x)), shape), order);
    }
    // From the last axis, so that of equal elements the first in row-major order wins.
    for (const Axis& axis : std::views::reverse(axes)) {
      const Windows windows(x, axis, ceil_mode);
      const int within = axis.dim + 1;
      const auto [largest, positions] = max(windows.entries(x, -INFINITY), within, true);
      if (gives_indices) indices = select(gather(windows.entries(indices, 0), within, positions), within, 0);
      x = select(largest, within, 0);
    }
    return {in_dtype(x, in[0].dtype()), indices};
  };
}

Operator bind_average_pool(NodeReader& node) {
  node.required<Ints>("kernel_shape");
  const Sliding sliding(node);
  const bool ceil_mode = node.flag("ceil_mode") && sliding.has_explicit_pads();
  const bool counts_padding = node.flag("count_include_pad");
  // ONNX's releases disagree on whether what lies beyond the padding counts. PyTorch, which says no, has no dilation.
  if (ceil_mode && counts_padding && sliding.is_dilated())
    node.lack("all of dilations, ceil_mode and count_include_pad");
  return [=](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes(in[0]);
    if (is_plain_pool(axes, false)) {
      const auto pool = axes.size() == 1 ? avg_pool1d : avg_pool2d;
      return pool(in[0], each(axes, &Axis::kernel),
                  {each(axes, &Axis::stride), each(axes, &Axis::before), ceil_mode, counts_padding});
    }
    Tensor x = widened(in[0]);
    for (const Axis& axis : axes) {
      const Windows windows(x, axis, ceil_mode);
      const Tensor count = sum(counts_padding ? windows.is_inside_padding() : windows.is_inside(), 1);
      x = sum(windows.entries(x, 0), axis.dim + 1) / count;
    }
    return in_dtype(x, in[0].dtype());
  };
}

Operator bind_lp_pool(NodeReader& node) {
  node.required<Ints>("kernel_shape");
  const Sliding sliding(node);
  const bool ceil_mode = node.flag("ceil_mode") && sliding.has_explicit_pads();
  return [=, order = static_cast<double>(node.integer("p", 2))](const Operands& in) -> Tensors {
    Tensor x = widened(in[0]);
    for (const Axis& axis : sliding.axes(x)) {
      x = vector_norm(Windows(x, axis, ceil_mode).entries(x, 0), order, axis.dim + 1);
    }
    return in_dtype(x, in[0].dtype());
  };
}

// The indices count within the least input that the pool can have had. A given shape adds zeros at the far ends.
Operator bind_max_unpool(NodeReader& node) {
  node.required<Ints>("kernel_shape");
  return [sliding = Sliding(node)](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes(in[0]);
    Tensors sizes{size_of(in[0], 0), size_of(in[0], 1)};
    for (const Axis& axis : axes) {
      sizes.push_back((size_of(in[0], axis.dim) - 1) * axis.stride + (axis.reach() - axis.before - axis.after));
    }
    const Tensor shape = stack(sizes), positions = flatten(in[1]), values = flatten(in[0]);
    Tensor y = reshape(scatter(flatten(zeros(shape, {values.dtype()})), 0, positions, values), shape);
    for (const Axis& axis : axes) {
      if (in.has(2)) y = padded_along(y, axis.dim, 0, entry(in[2], axis.dim) - sizes[axis.dim]);
    }
    return y;
  };
}

// [batch, channels × a window's entries, windows] is added up into the padded image, whose padding is then cut off.
Operator bind_columns_to_image(NodeReader& node) {
  return [sliding = Sliding(node)](const Operands& in) -> Tensors {
    const Axes axes = sliding.axes_for(setting_list(in[2], "block_shape"));
    op::require(in[0].rank() == 3 && in[1].shape() == Ints(axes.size()), "needs columns, and a size for each axis");
    Tensor positions = zeros({1, 1}, {int64});  // of each entry of each window
    Ints margins;
    for (const Axis& axis : axes) margins.push_back(axis.before + axis.after);
    const Tensor padded_shape = in[1] + tensor(margins);
    for (const Axis& axis : axes) {
      const Tensor size = entry(padded_shape, axis.dim - 2);
      const Tensor along = unsqueeze(transpose(axis.positions(floor_divide(size - axis.reach(), axis.stride) + 1)), 1);
      positions = flatten(flatten(unsqueeze(unsqueeze(positions, 1), 3) * size + along, 2), 0, 1);
    }
    op::require_same(size_at(in[0], 2), size_at(positions, 1), "the numbers of columns and windows");
    const Tensor batch = size_of(in[0], 0), entries = size_of(positions, 0), count = size_of(positions);
    const Tensor channels = floor_divide(size_of(in[0], 1), entries),
                 shape = Sizes{batch, channels, padded_shape}.tensor();
    const Tensor columns = reshape(in[0], {batch, channels, count}), index = flatten(positions);
    Tensor y = reshape(index_add(flatten(zeros(shape, {columns.dtype()}), 2), 2, index, columns), shape);
    for (const Axis& axis : axes) y = padded_along(y, axis.dim, -axis.before, -axis.after);
    return y;
  };
}

}  // namespace topcell::onnx
