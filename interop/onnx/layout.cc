// Ops that make, pick and rearrange elements.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

Tensor constant_value(NodeReader& node) {
  for (const char* name : {"value", "value_floats"}) {
    if (const auto* value = node.find<Tensor>(name)) return *value;
  }
  if (const auto* value = node.find<double>("value_float")) return scalar(*value);
  if (const auto* value = node.find<int64_t>("value_int")) return scalar(*value);
  if (const auto* value = node.find<Ints>("value_ints")) return tensor(*value);
  op::fail("lacks a value that is a dense tensor of numbers");
}

Scalar only_number(const Tensor& x) { return is_floating(x.dtype()) ? Scalar(x.item<double>()) : x.item<int64_t>(); }

/// The product of the sizes in [begin, end).
Tensor size_between(const Tensor& x, int64_t begin, int64_t end) {
  return begin == end ? scalar(1) : size_of(x, counting(begin, end));
}

/// `shape`, with the size of `x` in place of each 0. A symbol is taken as it is, so that it stays one.
Tensor with_zeros_copied(const Tensor& shape, const Tensor& x) {
  const op::SizeVector sizes = sizes_in(shape);
  if (sizes.empty() && is_traced(shape)) {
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

/// Indices that may count from the end, counted from the front.
Tensor positions_along(const Tensor& x, int dim, const Tensor& indices) {
  const Tensor from_end = indices + size_of(x, dim);
  return where(indices < 0, from_end, indices);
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

}  // namespace

Operator bind_constant(NodeReader& node) {
  return [value = constant_value(node)](const Operands&) -> Tensors { return value; };
}

Operator bind_constant_of_shape(NodeReader& node) {
  const Tensor value = node.get("value", scalar(0.0));
  return [number = only_number(value), dtype = value.dtype()](const Operands& in) -> Tensors {
    return full(in[0], number, {dtype});
  };
}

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
    const Tensor everywhere = expand(scalar(true), in[1]);
    return where(everywhere, in[0], scalar(0, {in[0].dtype()}));
  };
}

/// A few fixed entries of a list are taken one by one, which keeps sizes symbolic.
Operator bind_gather(NodeReader& node) {
  const Tensor fixed = node.constant(1);
  const bool is_short = fixed.defined() && fixed.rank() == 1 && fixed.numel() <= max_rank;
  return [axis = node.integer("axis", 0), listed = is_short ? setting_list(fixed, "") : Ints()](const Operands& in) {
    const int dim = dim_named(in[0], axis);
    if (in[1].rank() == 0) return Tensors(select(in[0], dim, in[1]));
    if (listed.empty() || in[0].dtype() != int64 || in[0].rank() != 1) {
      return Tensors(picked(in[0], dim, positions_along(in[0], dim, in[1])));
    }
    Tensors sizes;
    for (const int64_t i : listed) sizes.push_back(entry(in[0], i));
    return Tensors(stack(sizes));
  };
}

Operator bind_gather_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    return gather(in[0], dim, positions_along(in[0], dim, in[1]));
  };
}

Operator bind_slice(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const Ints dims = dims_named(in[3], in[0].rank(), in[1].numel());
    const Ints steps = setting_list(in[4], "steps");
    for (const size_t i : {1, 2, 4}) {
      if (in.has(i)) op::require_same(size_at(in[i], 0), dims.size(), "the numbers of bounds, steps and axes");
    }
    Tensor x = in[0];
    for (size_t i = 0; i < dims.size(); ++i) {
      const Tensor start = entry(in[1], i), end = entry(in[2], i);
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

Operator bind_piece(NodeReader& node) {
  node.flag("keepdims");  // of a split without sizes alone
  return [axis = node.integer("axis", 0)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    const auto position = setting(in[2], "the position").item<int64_t>();
    op::require(position >= 0, "lacks a position that counts from the end");
    if (in[1].rank() != 0) {
      op::require(position < in[1].numel(), "there is no piece {}", position);
      return split(in[0], in[1], dim)[position];
    }
    const Tensor start = in[1] * position;
    const Tensor piece = slice(in[0], dim, start, start + in[1]);
    if (position > 0) op::require(size_at(piece, dim) > 0, "there is no piece {}", position);
    return piece;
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
  const PadOptions options{mode, has_value && !value_varies ? only_number(node.constant(2)) : 0};
  return [=, is_constant = node.constant(1).defined()](const Operands& in) -> Tensors {
    const int rank = in[0].rank();
    const Tensor amounts = amounts_from_last(in[1], dims_named(in[3], rank, rank), rank, is_constant);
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

}  // namespace topcell::onnx
