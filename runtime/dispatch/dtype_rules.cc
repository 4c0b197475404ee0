#include "runtime/dispatch/dtype_rules.h"

#include <topcell/detail/tensors.h>
#include <topcell/ops/copies.h>

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/modes/promotion.h"

namespace topcell {
namespace {

template <size_t count>
consteval std::array<std::string_view, count> sorted_names(const std::string_view (&names)[count]) {
  std::array<std::string_view, count> sorted = std::to_array(names);
  std::ranges::sort(sorted);
  return sorted;
}

// clang-format off
/// These take every dtype as it is. They round nothing, or compare with a number as the dtype has it, or are a product.
constexpr auto ops_on_any_dtype = sorted_names({
    "cat", "chunk", "clone", "conj", "contiguous", "detach", "diag", "diag_embed", "diagonal", "dot", "embedding", "eq",
    "expand", "fftshift", "flatten", "flip", "full_like", "gather", "ifftshift", "imag", "index_copy", "index_fill",
    "index_select", "linear", "masked_fill", "masked_scatter", "masked_select", "matmul", "movedim", "narrow", "ne",
    "nonzero", "ones_like", "pad", "permute", "pixel_shuffle", "pixel_unshuffle", "rand_like", "randint_like",
    "randn_like", "real", "repeat_interleave", "reshape", "roll", "scatter", "select", "shape_of", "size_of", "slice",
    "slice_scatter", "split", "squeeze", "stack", "take_along_dim", "tile", "to", "transpose", "tril", "triu", "unbind",
    "unflatten", "unfold", "unsqueeze", "view_as_complex", "view_as_real", "where", "zeros_like",
});

/// These do so for the halves alone. Some choose their result's dtype, and two norms write to their statistics.
constexpr auto ops_on_halves = sorted_names({
    "arange", "batch_norm", "bernoulli", "bincount", "ge", "gt", "histogram_summary", "image_summary", "instance_norm",
    "le", "linspace", "lt", "scalar_summary", "tensor_summary",
});

/// The other ops that are right for complex numbers.
constexpr auto ops_on_complex_numbers = sorted_names({
    "abs", "add", "angle", "cross", "cumsum", "diff", "div", "einsum", "exp", "fft", "fftn", "ifft", "ifftn",
    "index_add", "irfft", "irfftn", "isclose", "isfinite", "isinf", "isnan", "kron", "log", "mean", "mul", "neg",
    "outer", "pow", "prod", "reciprocal", "scatter_add", "sqrt", "square", "stft", "sub", "sum", "sum_to_size",
    "tensor_summary", "tensordot", "trace",
});

/// Their results have the dtype of their first operand, even beside weights, a mask or factors of a wider one.
constexpr auto ops_that_follow_their_input = sorted_names({
    "dropout", "group_norm", "interpolate", "layer_norm", "rms_norm", "scaled_dot_product_attention",
});
// clang-format on

[[noreturn]] void refuse_complex(DTypeSet given) {
  op::fail("is not defined for {}", static_cast<DType>(std::countr_zero(given & complex_dtypes)));
}

/// Widens the halves among an op's arguments, and finds the dtype that its floating ones promote to.
class HalfWidener {
 public:
  void widen(Argument& argument) {
    if (auto* tensor = std::get_if<Tensor>(&argument)) *tensor = widened(*tensor);
    if (auto* list = std::get_if<Tensors>(&argument)) {
      Tensors all;
      for (const Tensor& tensor : *list) all.push_back(widened(tensor));
      *list = std::move(all);
    }
  }

  /// As in any promotion, 0-d tensors count only if there are no others.
  DType promoted() const { return of_arrays_ != boolean ? of_arrays_ : of_numbers_; }

 private:
  Tensor widened(const Tensor& tensor) {
    if (!is_floating(tensor.dtype())) return tensor;
    if (promotes_as_number(tensor)) return to(tensor, float32);
    DType& group = tensor.rank() == 0 ? of_numbers_ : of_arrays_;
    group = promote_types(group, tensor.dtype());
    return detail::widened(tensor);
  }

  DType of_arrays_ = boolean;
  DType of_numbers_ = boolean;
};

}  // namespace

bool must_widen(std::string_view op, DTypeSet given) {
  if (std::ranges::binary_search(ops_on_any_dtype, op)) return false;
  if (given & complex_dtypes) {
    if (!std::ranges::binary_search(ops_on_complex_numbers, op)) refuse_complex(given);
    return false;
  }
  // An op that the table lacks is one primitive, which only the library calls.
  return !std::ranges::binary_search(ops_on_halves, op) && find_op(op);
}

Tensors call_widened(const OpEntry& op, std::span<Argument> arguments, const Unlisted& unlisted) {
  const bool follows_input = std::ranges::binary_search(ops_that_follow_their_input, std::string_view(op.name));
  const std::optional<DType> first =
      follows_input ? std::optional(std::get<Tensor>(arguments[0]).dtype()) : std::nullopt;
  HalfWidener widener;
  for (Argument& argument : arguments) widener.widen(argument);
  const DType dtype = first.value_or(widener.promoted());
  Tensors rounded;
  for (const Tensor& result : op.function(Arguments(op, arguments, &unlisted))) {
    rounded.push_back(result.dtype() == float32 && is_half(dtype) ? to(result, dtype) : result);
  }
  return rounded;
}

bool must_widen(const detail::Definition& primitive, DTypeSet given) {
  // Views, graphs, closures and writes read no element as a number. Nor need a user's op that makes its own result.
  if (primitive.takes_any_dtype || primitive.gives_view || primitive.run) return false;
  if (primitive.produce && (primitive.has_effect || !is_built_in(primitive))) return false;
  // An elementwise op is refused if it turns out to have no loop.
  if ((given & complex_dtypes) && !primitive.takes_complex && !primitive.elementwise) refuse_complex(given);
  return (given & narrow_dtypes & ~(primitive.takes_half ? half_dtypes : 0)) != 0;
}

void execute_widened(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  detail::PoolVector<Tensor> converted(inputs.size());
  detail::PoolVector<const Tensor*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType computed = detail::computed_as(inputs[i].dtype());
    converted[i] = computed == inputs[i].dtype() ? inputs[i] : to(inputs[i], computed);
    pointers[i] = &converted[i];
  }
  detail::execute(op, op::Inputs(pointers), results);
  for (Tensor& result : results) {
    const auto source = std::ranges::find(converted, result.dtype(), &Tensor::dtype);
    if (source == converted.end()) continue;
    const DType dtype = inputs[source - converted.begin()].dtype();
    if (dtype != result.dtype()) result = to(result, dtype);
  }
}

}  // namespace topcell
