// Elementwise ops and reductions whose meaning in ONNX is not quite PyTorch's.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

bool is_list_of_sizes(const Tensor& x) { return x.dtype() == int64 && x.rank() == 1; }

/// In a trace, a comparison of sizes that their symbols decide; else undefined.
Tensor decided_equality(const Tensor& a, const Tensor& b) {
  if (!(is_traced(a) || is_traced(b)) || !is_list_of_sizes(a) || !is_list_of_sizes(b)) return {};
  const op::SizeVector left = sizes_in(a), right = sizes_in(b);
  if (left.empty() || left.size() != right.size()) return {};
  std::vector<bool> equal;
  for (size_t i = 0; i < left.size(); ++i) {
    const op::Size bit = same(left[i], right[i]).bit;
    if (bit.emitter()) return {};
    equal.push_back(bit.raw() != 0);
  }
  return tensor(equal);
}

}  // namespace

/// Integers round towards zero. Only ops that keep sizes symbolic are used for that.
Tensor divided(const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype())) return a / b;
  if (a.dtype() == uint8) return floor_divide(a, b);
  const Tensor magnitude = maximum(b, -b);
  const Tensor above_zero = floor_divide(maximum(a, 0), magnitude);
  const Tensor quotient = above_zero - floor_divide(minimum(a, 0), -magnitude);
  return quotient * clamp(b, -1, 1);
}

/// The result has the base's dtype, but neither operand is narrowed on the way.
Tensor raised(const Tensor& base, const Tensor& exponent) {
  if (is_floating(base.dtype()) || !is_floating(exponent.dtype())) {
    const DType wide = promote_types(base.dtype(), exponent.dtype());
    return in_dtype(pow(in_dtype(base, wide), in_dtype(exponent, wide)), base.dtype());
  }
  // A whole exponent is applied in integers, since float64 holds only 53 bits of the power.
  const Tensor whole = to(exponent, int64);
  const Tensor is_whole = to(whole, exponent.dtype()) == exponent;
  const Tensor exact = raised(base, whole);
  const Tensor truncated = to(raised(to(base, float64), exponent), base.dtype());
  return where(is_whole, exact, truncated);
}

Operator bind_mod(NodeReader& node) {
  return [has_sign_of_dividend = node.flag("fmod")](const Operands& in) -> Tensors {
    if (!has_sign_of_dividend || in[0].dtype() == uint8) return remainder(in[0], in[1]);
    const Tensor magnitude = abs(in[1]);
    const Tensor negative = -magnitude;
    return remainder(in[0], where(in[0] < 0, negative, magnitude));
  };
}

Operator bind_cast(NodeReader& node) {
  node.flag("saturate");  // of 8-bit floats alone
  const Supported<DType> target = dtype_numbered(node.required<int64_t>("to"));
  if (const auto* unsupported = std::get_if<Unsupported>(&target)) {
    node.lack(unsupported->what);
    return {};
  }
  return [dtype = std::get<DType>(target)](const Operands& in) -> Tensors { return in_dtype(in[0], dtype); };
}

Operator bind_clip(NodeReader& node) {
  const auto is_limit = [&](size_t i, double value) {
    const Tensor limit = node.constant(i);
    return limit.defined() && is_floating(limit.dtype()) && limit.item<double>() == value;
  };
  // This is how PyTorch writes ReLU6, which unlike `clamp` passes no gradient at its limits.
  if (node.from_pytorch && is_limit(1, 0) && is_limit(2, 6)) {
    return [](const Operands& in) -> Tensors {
      const Tensor is_capped = in[0] >= 6;
      return where(is_capped, 6, relu(in[0]));
    };
  }
  return [](const Operands& in) -> Tensors {
    const auto limit = [&](size_t i) { return in.has(i) ? std::optional<Operand>(in.tensors[i]) : std::nullopt; };
    return in.has(1) || in.has(2) ? clamp(in[0], limit(1), limit(2)) : in[0];
  };
}

Operator bind_is_inf(NodeReader& node) {
  return [below = node.flag("detect_negative", true), above = node.flag("detect_positive", true)](const Operands& in) {
    const Tensor is_wanted = where(in[0] < 0, below, above);
    return Tensors(isinf(in[0]) & is_wanted);
  };
}

// PyTorch writes `expand` as Where(Equal(sizes, -1), 1, sizes), so these two keep symbols.
Operator bind_equal(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const Tensor decided = decided_equality(in[0], in[1]);
    return decided.defined() ? decided : in[0] == in[1];
  };
}

Operator bind_where(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const bool picks_symbols = !is_traced(in[0]) && is_traced(in[2]) && is_list_of_sizes(in[2]);
    if (!picks_symbols) return where(in[0], in[1], in[2]);
    const Tensor chosen = tensor(in[0].to_vector<int64_t>(), in[0].shape());
    const Tensor first = in[1] * chosen;
    return first + in[2] * (1 - chosen);
  };
}

Operator bind_range(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const Tensor start = reshape(in[0], {}), limit = reshape(in[1], {}), delta = reshape(in[2], {});
    const Tensor count =
        is_floating(start.dtype()) ? to(ceil((limit - start) / delta), int64) : -floor_divide(start - limit, delta);
    return start + arange(maximum(count, 0), {start.dtype()}) * delta;
  };
}

Operator bind_reduction(NodeReader& node, Tensor (*reduce)(Input, const Ints&, bool), int64_t axes_input_since) {
  const bool none_means_none = node.opset >= axes_input_since && node.flag("noop_with_empty_axes");
  return [=, axes = node.list("axes", 1, axes_input_since), keep = node.flag("keepdims", true)](const Operands& in) {
    const Ints dims = setting_list(axes(in), "axes");
    if (!dims.empty() || !none_means_none) return Tensors(in_dtype(reduce(in[0], dims, keep), in[0].dtype()));
    // Over no axes each element is reduced alone, which still gives |x| for a norm.
    const Tensor alone = reduce(unsqueeze(flatten(in[0]), 1), {1}, false);
    return Tensors(reshape(in_dtype(alone, in[0].dtype()), shape_of(in[0])));
  };
}

Operator bind_arg(NodeReader& node, Tensor (*pick)(Input, std::optional<int64_t>, bool)) {
  const bool last = node.opset >= 12 && node.flag("select_last_index");
  return [=, axis = node.integer("axis", 0), keep = node.flag("keepdims", true)](const Operands& in) -> Tensors {
    if (!last) return pick(in[0], axis, keep);
    const Tensor from_end = pick(flip(in[0], axis), axis, keep);
    return size_of(in[0], axis) - 1 - from_end;
  };
}

Operator bind_cumsum(NodeReader& node) {
  return [exclusive = node.flag("exclusive"), reverse = node.flag("reverse")](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], setting(in[1], "axis").item<int64_t>());
    Tensor x = reverse ? flip(in[0], dim) : in[0];
    if (exclusive) x = slice(padded_along(x, dim, 1, 0), dim, 0, -1);
    x = in_dtype(cumsum(x, dim), x.dtype());
    return reverse ? flip(x, dim) : x;
  };
}

Operator bind_top_k(NodeReader& node) {
  node.flag("sorted");  // if not, any order will do
  return [axis = node.integer("axis", -1), largest = node.flag("largest", true)](const Operands& in) -> Tensors {
    const auto [values, indices] = topk(in[0], reshape(in[1], {}), axis, {largest});
    return {values, indices};
  };
}

}  // namespace topcell::onnx
