// Ops that cut, pad and rearrange tensors.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// The product of the sizes in [begin, end).
Tensor size_between(const Tensor& x, int64_t begin, int64_t end) {
  return begin == end ? scalar(1) : size_of(x, counting(begin, end));
}

/// `shape`, with the size of `x` in place of each 0. A symbol is taken as it is, so that it stays one.
Tensor with_zeros_copied(const Tensor& shape, const Tensor& x) {
  const op::SizeVector sizes = sizes_in(shape);
  if (sizes.empty() && is_placeholder(shape)) {
    const Tensor own = pad(shape_of(x), {0, shape.numel() - x.rank()});
    return where(shape == 0, own, shape);
  }
  const auto is_copied = [&](int dim) {
    return dim < x.rank() && is_certain(same(sizes[dim], 0)) && !is_certain(same(size_at(x, dim), 0));
  };
  const Ints dims = counting(0, std::ssize(sizes));
  if (std::ranges::none_of(dims, is_copied)) return shape;
  Tensors copied;
  for (const int64_t dim : dims) copied.push_back(is_copied(dim) ? size_of(x, dim) : entry(shape, dim));
  return stack(copied);
}

/// What `expand` needs to broadcast `x` with `shape`. Undefined if a trace cannot tell which of two sizes wins.
Tensor expanded_sizes(const Tensor& x, const Tensor& shape) {
  const op::SizeVector sizes = sizes_in(shape);
  if (sizes.empty() || shape.rank() != 1) return {};
  const int64_t unlisted = x.rank() - std::ssize(sizes);
  Ints changes;  // they turn a 1 into -1, which keeps a size
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const auto dim = static_cast<int>(unlisted + i);
    op::require(sizes[i] >= 0, "a size must not be negative, but one is {}", sizes[i]);
    const op::Size own = dim < 0 ? 1 : size_at(x, dim);
    if (sizes[i].emitter() && !is_certain(same(own, 1)) && !is_certain(same(own, sizes[i]))) return {};
    changes.push_back(dim >= 0 && is_certain(same(sizes[i], 1)) ? -2 : 0);
  }
  const Tensor listed = shape + tensor(changes);
  return unlisted > 0 ? cat({tensor(std::vector<int64_t>(unlisted, -1)), listed}) : listed;
}

/// Entry i of the flipped dimension is entry -1 - i of the original.
Tensor sliced_backwards(const Tensor& x, int dim, const Tensor& start, const Tensor& end, int64_t step) {
  const Tensor first = -1 - maximum(start, -size_of(x, dim));
  const Tensor last = -1 - end;
  return slice(flip(x, dim), dim, first, last, -std::max(step, -INT64_MAX));
}

/// ONNX lists the amounts before each of `dims`, and then those after. Leading dimensions that `pads` never changes are
/// left out, since some modes copy for each.
Tensor amounts_from_last(const Tensor& pads, const Ints& dims, int rank, bool is_constant) {
  op::require_same(size_at(pads, 0), 2 * dims.size(), "the numbers of pads and of the axes' ends");
  std::vector<Tensor> amounts(2 * rank, scalar(0));
  size_t needed = 0;
  for (size_t i = 0; i < 2 * dims.size(); ++i) {
    const size_t pair = rank - 1 - dims[i % dims.size()];
    const Tensor& amount = amounts[2 * pair + i / dims.size()] = entry(pads, i);
    if (!is_constant || amount.item<int64_t>() != 0) needed = std::max(needed, 2 * pair + 2);
  }
  amounts.resize(needed);
  return needed == 0 ? Tensor() : stack(amounts);
}

/// The channels as a matrix of so many rows, transposed.
Tensor regrouped_channels(const Tensor& x, const Tensor& rows) {
  const Tensor columns = floor_divide(size_of(x, 1), rows);
  return flatten(transpose(unflatten(x, 1, {rows, columns}), 1, 2), 1, 2);
}

int64_t block_size(NodeReader& node) {
  const int64_t size = node.required<int64_t>("blocksize");
  op::require(size > 0 && size <= INT32_MAX, "blocksize must be from 1 to {}, but is {}", INT32_MAX, size);
  return size;
}

}  // namespace

Operator bind_shape(NodeReader& node) {
  const int64_t start = node.opset >= 15 ? node.integer("start", 0) : 0;
  const int64_t end = node.opset >= 15 ? node.integer("end", INT64_MAX) : INT64_MAX;
  return [=](const Operands& in) -> Tensors {
    return start == 0 && end == INT64_MAX ? shape_of(in[0]) : slice(shape_of(in[0]), 0, start, end);
  };
}

Operator bind_reshape(NodeReader& node) {
  return [zero_copies = node.opset < 14 || !node.flag("allowzero")](const Operands& in) -> Tensors {
    return reshape(in[0], zero_copies ? with_zeros_copied(in[1], in[0]) : in[1]);
  };
}

Operator bind_flatten(NodeReader& node) {
  return [axis = node.integer("axis", 1)](const Operands& in) -> Tensors {
    const int rank = in[0].rank();
    const int dim = axis == rank ? rank : dim_named(in[0], axis);
    return reshape(in[0], {size_between(in[0], 0, dim), size_between(in[0], dim, rank)});
  };
}

Operator bind_squeeze(NodeReader& node) {
  return [axes = node.list("axes", 1, 13)](const Operands& in) -> Tensors {
    const Ints dims = dims_named(axes(in), in[0].rank(), 0);
    for (const int64_t dim : dims) op::require_same(size_at(in[0], dim), 1, "a dropped size and 1");
    return dims.empty() ? squeeze(in[0]) : squeeze(in[0], dims);
  };
}

Operator bind_unsqueeze(NodeReader& node) {
  const ListOperand axes = node.list("axes", 1, 13);
  op::require(axes.attribute.defined() || node.has_input(1), "needs axes");
  return [axes](const Operands& in) -> Tensors {
    const Ints dims = setting_list(axes(in), "axes");
    const int64_t rank = in[0].rank() + std::ssize(dims);
    op::require(rank <= max_rank, "a tensor has at most {} dimensions", max_rank);
    const op::DimSet added = op::DimSet::of(dims, static_cast<int>(rank));
    Tensor x = in[0];
    for (int dim = 0; dim < rank; ++dim) {
      if (added.has(dim)) x = unsqueeze(x, dim);
    }
    return x;
  };
}

Operator bind_transpose(NodeReader& node) {
  return [order = node.ints("perm")](const Operands& in) -> Tensors {
    Ints reversed;
    for (int dim = in[0].rank(); order.empty() && dim-- > 0;) reversed.push_back(dim);
    return permute(in[0], order.empty() ? reversed : order);
  };
}

/// Unlike `expand`, it broadcasts both ways.
Operator bind_expand(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const Tensor sizes = expanded_sizes(in[0], in[1]);
    if (sizes.defined()) return expand(in[0], sizes);
    const Tensor everywhere = expand(scalar(true), in[1]);
    return where(everywhere, in[0], scalar(0, {in[0].dtype()}));
  };
}

Operator bind_slice(NodeReader& node) {
  return [starts = node.list("starts", 1, 10), ends = node.list("ends", 2, 10),
          axes = node.list("axes", 3, 10)](const Operands& in) -> Tensors {
    const Ints dims = dims_named(axes(in), in[0].rank(), starts(in).numel());
    const Ints steps = setting_list(in[4], "steps");
    for (const Tensor& list : {starts(in), ends(in), in[4]}) {
      if (list.defined()) op::require_same(size_at(list, 0), dims.size(), "the numbers of bounds, steps and axes");
    }
    Tensor x = in[0];
    for (size_t i = 0; i < dims.size(); ++i) {
      const Tensor start = entry(starts(in), i), end = entry(ends(in), i);
      const int64_t step = steps.empty() ? 1 : steps[i];
      x = step < 0 ? sliced_backwards(x, dims[i], start, end, step) : slice(x, dims[i], start, end, step);
    }
    return x;
  };
}

Operator bind_split(NodeReader& node) {
  const auto count = static_cast<int64_t>(node.output_count());
  if (node.opset >= 18) op::require_same(node.integer("num_outputs", count), count, "num_outputs and the outputs");
  return [count, axis = node.integer("axis", 0), sizes = node.list("split", 1, 13)](const Operands& in) {
    if (sizes(in).defined()) {
      op::require_same(size_at(sizes(in), 0), count, "the numbers of sizes and outputs");
      return split(in[0], sizes(in), axis);
    }
    const Tensor total = size_of(in[0], axis);
    std::vector<Tensor> even(count, floor_divide(total + (count - 1), count));
    even.back() = total - even.back() * (count - 1);
    return split(in[0], stack(even), axis);
  };
}

Operator bind_pad(NodeReader& node) {
  const std::string_view name = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const PadMode mode = name == "constant"  ? PadMode::constant
                       : name == "reflect" ? PadMode::reflect
                       : name == "edge"    ? PadMode::replicate
                                           : PadMode::circular;
  const bool has_value = mode == PadMode::constant && node.has_input(2);
  const bool value_varies = has_value && !node.constant(2).defined();
  const Scalar value = node.opset < 11              ? node.real("value", 0)
                       : has_value && !value_varies ? only_number(node.constant(2))
                                                    : 0;
  const PadOptions options{mode, mode == PadMode::constant ? value : 0};
  const ListOperand pads = node.list("pads", 1, 11);
  op::require(pads.attribute.defined() || node.has_input(1), "needs pads");
  return [=, is_constant = !node.has_input(1) || node.constant(1).defined()](const Operands& in) -> Tensors {
    const int rank = in[0].rank();
    const Tensor amounts = amounts_from_last(pads(in), dims_named(in[3], rank, rank), rank, is_constant);
    if (!amounts.defined()) return in[0];
    const Tensor padded = pad(in[0], amounts, options);
    if (!value_varies) return padded;
    const Tensor is_inside = pad(expand(scalar(true), shape_of(in[0])), amounts);
    return where(is_inside, padded, reshape(in[2], {}));
  };
}

Operator bind_trilu(NodeReader& node) {
  return [triangle = node.flag("upper", true) ? triu : tril](const Operands& in) -> Tensors {
    return triangle(in[0], in.has(1) ? reshape(in[1], {}) : scalar(0));
  };
}

Operator bind_center_crop_pad(NodeReader& node) {
  const Ints* listed = node.find<Ints>("axes");
  return [axes = listed ? tensor(*listed) : Tensor()](const Operands& in) -> Tensors {
    const Ints dims = dims_named(axes, in[0].rank(), in[0].rank());
    op::require_same(size_at(in[1], 0), dims.size(), "the numbers of sizes and axes");
    Tensor x = in[0];
    for (size_t i = 0; i < dims.size(); ++i) {
      const Tensor size = size_of(x, dims[i]);
      const Tensor change = in_dtype(entry(in[1], i), int64) - size;
      const Tensor before = divided(change, scalar(2));
      x = padded_along(x, dims[i], before, change - before);
    }
    return x;
  };
}

Operator bind_depth_to_space(NodeReader& node) {
  const bool channels_first = node.choice("mode", {"DCR", "CRD"}) == "CRD";
  return [channels_first, block = block_size(node)](const Operands& in) -> Tensors {
    op::require(in[0].rank() == 4, "needs a batch of images, not {}", in[0]);
    if (channels_first) return pixel_shuffle(in[0], block);
    return pixel_shuffle(regrouped_channels(in[0], scalar(block * block)), block);
  };
}

Operator bind_space_to_depth(NodeReader& node) {
  return [block = block_size(node)](const Operands& in) -> Tensors {
    op::require(in[0].rank() == 4, "needs a batch of images, not {}", in[0]);
    const Tensor channels = size_of(in[0], 1);
    return regrouped_channels(pixel_unshuffle(in[0], block), channels);
  };
}

}  // namespace topcell::onnx
