// Elementwise ops and reductions whose meaning in ONNX is not quite PyTorch's.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <cmath>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

bool is_list_of_sizes(const Tensor& x) { return x.dtype() == int64 && x.rank() == 1; }

/// Whether a trace may know the elements: those of sizes as symbols, and those of flags that it has decided.
bool may_be_known(const Tensor& x) {
  if (is_placeholder(x)) return x.dtype() == int64 && x.rank() <= 1;
  const bool is_state = x.body().role >= detail::Role::buffer;
  return (x.dtype() == int64 || x.dtype() == boolean) && x.rank() <= 1 && x.numel() <= max_rank && !is_state;
}

/// In a trace, the flags that `rule` gives if the symbols decide them; else undefined. A branch can then follow them.
Tensor decided(const Tensor& a, const Tensor& b, SizeRule rule) {
  if (!detail::is_tracing() || !may_be_known(a) || !may_be_known(b)) return {};
  const op::SizeVector left = sizes_in(a), right = sizes_in(b);
  const size_t count = std::max(left.size(), right.size());
  if (std::min(left.size(), right.size()) != 1 && (left.size() != right.size() || count == 0)) return {};
  std::vector<bool> flags;
  for (size_t i = 0; i < count; ++i) {
    const op::Size bit = rule(left[i % left.size()], right[i % right.size()]).bit;
    if (bit.emitter()) return {};
    flags.push_back(bit.raw() != 0);
  }
  return a.rank() + b.rank() == 0 ? scalar(bool{flags[0]}) : tensor(flags);
}

Tensor cast_to(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype || dtype != boolean || !detail::is_tracing()) return in_dtype(x, dtype);
  const Tensor known = decided(x, scalar(0), [](op::Size a, op::Size b) { return !same(a, b); });
  return known.defined() ? known : to(x, dtype);
}

/// These say how to round to an 8-bit float.
void skip_rounding_attributes(NodeReader& node) {
  node.flag("saturate");
  node.find<std::string>("round_mode");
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

Tensor extreme(const Tensor& x, const Ints& dims, bool keepdim, bool largest) {
  const Ints reduced = dims.empty() ? counting(0, x.rank()) : dims;
  const auto is_empty = [&](int64_t dim) { return x.rank() > 0 && is_certain(same(size_at(x, dim_named(x, dim)), 0)); };
  if (std::ranges::none_of(reduced, is_empty)) return largest ? amax(x, dims, keepdim) : amin(x, dims, keepdim);
  const Tensor zeros = in_dtype(sum(x, dims, keepdim), x.dtype());
  if (is_floating(x.dtype())) return zeros + (largest ? -HUGE_VAL : HUGE_VAL);
  const auto [lowest, highest] = limits_of(x.dtype());
  return full_like(zeros, largest ? lowest : highest);
}

Operator bind_mod(NodeReader& node) {
  return [has_sign_of_dividend = node.flag("fmod")](const Operands& in) -> Tensors {
    return has_sign_of_dividend ? fmod(in[0], in[1]) : remainder(in[0], in[1]);
  };
}

Operator bind_bit_shift(NodeReader& node) {
  node.required<std::string>("direction");
  return [is_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT"](const Operands& in) -> Tensors {
    return is_left ? bitwise_left_shift(in[0], in[1]) : bitwise_right_shift(in[0], in[1]);
  };
}

Operator bind_cast(NodeReader& node) {
  skip_rounding_attributes(node);
  return [dtype = node.required_dtype("to")](const Operands& in) -> Tensors { return cast_to(in[0], dtype); };
}

Operator bind_cast_like(NodeReader& node) {
  skip_rounding_attributes(node);
  return [](const Operands& in) -> Tensors { return cast_to(in[0], in[1].dtype()); };
}

Operator bind_bit_cast(NodeReader& node) {
  return [dtype = node.required_dtype("to")](const Operands& in) -> Tensors {
    op::require(item_size(dtype) == item_size(in[0].dtype()), "{} is not as wide as {}", in[0], dtype);
    const Tensor dense = setting(contiguous(in[0]), "the input");
    // A byte may be other than 0 and 1.
    return in_dtype(from_memory(dense.body().data, dense.numel(), dtype == boolean ? uint8 : dtype, dense.shape()),
                    dtype);
  };
}

Operator bind_is_inf(NodeReader& node) {
  return [below = node.flag("detect_negative", true), above = node.flag("detect_positive", true)](const Operands& in) {
    const Tensor is_wanted = where(in[0] < 0, below, above);
    return Tensors(isinf(in[0]) & is_wanted);
  };
}

Operator bind_predicate(Tensor (*function)(Operand, Operand), SizeRule rule) {
  return [=](const Operands& in) -> Tensors {
    const Tensor other = in.size() > 1 ? in[1] : scalar(false);
    const Tensor known = decided(in[0], other, rule);
    return known.defined() ? known : function(in[0], other);
  };
}

// PyTorch writes `expand` as Where(Equal(sizes, -1), 1, sizes), so this keeps symbols.
Operator bind_where(NodeReader& /*node*/) {
  return [](const Operands& in) -> Tensors {
    const bool picks_symbols = !is_placeholder(in[0]) && is_placeholder(in[2]) && is_list_of_sizes(in[2]);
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

Operator bind_cumulative(NodeReader& node, Tensor (*accumulate)(Input, int64_t), int neutral) {
  return [=, exclusive = node.flag("exclusive"), reverse = node.flag("reverse")](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], setting(in[1], "axis").item<int64_t>());
    Tensor x = reverse ? flip(in[0], dim) : in[0];
    if (exclusive) x = slice(padded_along(x, dim, 1, 0, neutral), dim, 0, -1);
    x = in_dtype(accumulate(x, dim), x.dtype());
    return reverse ? flip(x, dim) : x;
  };
}

Operator bind_top_k(NodeReader& node) {
  node.flag("sorted");  // if not, any order will do
  const Tensor count = node.opset < 10 ? scalar(node.required<int64_t>("k")) : Tensor();
  return [=, axis = node.integer("axis", -1), largest = node.flag("largest", true)](const Operands& in) -> Tensors {
    const auto [values, indices] = topk(in[0], count.defined() ? count : reshape(in[1], {}), axis, {largest});
    return {values, indices};
  };
}

}  // namespace topcell::onnx
