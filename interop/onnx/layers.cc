// Dense layers, normalisations and losses.

#include <topcell/creation.h>
#include <topcell/ops.h>
#include <topcell/random.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

Tensor times(const Tensor& x, double factor) { return factor == 1 ? x : x * factor; }

/// The mean and the biased variance over `dims`, which are kept.
std::pair<Tensor, Tensor> moments(const Tensor& x, const Ints& dims) {
  const Tensor centre = mean(x, dims, true);
  return {centre, mean(square(x - centre), dims, true)};
}

/// The running statistics after this batch, as ONNX defines those outputs.
Tensors moved_statistics(const Operands& in, double momentum) {
  Ints others = counting(2, in[0].rank());
  others.push_back(0);
  const auto [centre, variance] = moments(in[0], others);
  const auto moved = [&](const Tensor& running, const Tensor& batch) {
    const Tensor kept = running * momentum;
    return kept + flatten(batch) * (1 - momentum);
  };
  return {moved(in[3], centre), moved(in[4], variance)};
}

/// Whether a weight or a bias has an entry for each element of a row, where ONNX also lets it broadcast.
bool spans_row(const Tensor& factor, int dims) {
  bool spans = factor.rank() == dims;
  for (int dim = 0; spans && dim < dims; ++dim) {
    spans = !size_at(factor, dim).emitter() && size_at(factor, dim).raw() != 1;
  }
  return spans;
}

}  // namespace

Operator bind_gemm(NodeReader& node) {
  return [alpha = node.real("alpha", 1), beta = node.real("beta", 1), transpose_a = node.flag("transA"),
          transpose_b = node.flag("transB")](const Operands& in) -> Tensors {
    op::require(in[0].rank() == 2 && in[1].rank() == 2, "needs two matrices, not {} and {}", in[0], in[1]);
    const Tensor a = transpose_a ? transpose(in[0]) : in[0];
    const bool is_linear = transpose_b && alpha == 1 && beta == 1 && in.has(2) && spans_row(in[2], 1);
    if (is_linear) return linear(a, in[1], in[2]);
    const Tensor product = times(transpose_b ? linear(a, in[1]) : matmul(a, in[1]), alpha);
    return in_dtype(in.has(2) && beta != 0 ? product + times(in[2], beta) : product, a.dtype());
  };
}

Operator bind_batch_norm(NodeReader& node) {
  const bool trains = node.opset >= 14 ? node.flag("training_mode") : node.output_count() > 1;
  const bool gives_statistics = node.wants(1) || node.wants(2);
  node.folds = false;
  return [=, eps = node.real("epsilon", 1e-5F), momentum = node.real("momentum", 0.9F)](const Operands& in) -> Tensors {
    if (!trains || !in.training) return {batch_norm(in[0], in[3], in[4], in[1], in[2], {.eps = eps}), in[3], in[4]};
    const Tensors statistics = gives_statistics ? moved_statistics(in, momentum) : Tensors();
    const bool are_buffers = in[3].body().role == detail::Role::buffer && in[4].body().role == detail::Role::buffer;
    const Tensor y = batch_norm(in[0], are_buffers ? in[3] : Tensor(), are_buffers ? in[4] : Tensor(), in[1], in[2],
                                {.training = true, .momentum = 1 - momentum, .eps = eps});
    return join(y, statistics);
  };
}

Operator bind_layer_norm(NodeReader& node) {
  const DType stashed = node.dtype("stash_type").value_or(float32);
  const bool gives_statistics = node.wants(1) || node.wants(2);
  return [=, axis = node.integer("axis", -1), eps = node.real("epsilon", 1e-5F)](const Operands& in) -> Tensors {
    const Ints dims = counting(dim_named(in[0], axis), in[0].rank());
    const auto count = static_cast<int>(dims.size());
    if (!gives_statistics && spans_row(in[1], count) && (!in.has(2) || spans_row(in[2], count))) {
      return layer_norm(in[0], in[1].shape(), in[1], in[2], {eps});
    }
    const Tensor x = widened(in[0]);
    const auto [centre, variance] = moments(x, dims);
    const Tensor inverse = rsqrt(variance + eps);
    const Tensor y = (x - centre) * inverse * in[1];
    return {in_dtype(in.has(2) ? y + in[2] : y, in[0].dtype()), in_dtype(centre, stashed), in_dtype(inverse, stashed)};
  };
}

Operator bind_rms_norm(NodeReader& node) {
  node.dtype("stash_type");  // halves are widened in any case
  return [axis = node.integer("axis", -1), eps = node.real("epsilon", 1e-5F)](const Operands& in) -> Tensors {
    const Ints dims = counting(dim_named(in[0], axis), in[0].rank());
    if (in[0].dtype() == in[1].dtype() && spans_row(in[1], static_cast<int>(dims.size()))) {
      return rms_norm(in[0], in[1].shape(), in[1], {eps});
    }
    const Tensor x = widened(in[0]);
    return in_dtype(x * rsqrt(mean(square(x), dims, true) + eps) * in[1], in[1].dtype());
  };
}

Operator bind_instance_norm(NodeReader& node) {
  return [eps = node.real("epsilon", 1e-5F)](const Operands& in) -> Tensors {
    return group_norm(in[0], size_of(in[0], 1), in[1], in[2], {eps});
  };
}

Operator bind_group_norm(NodeReader& node) {
  node.dtype("stash_type");  // halves are widened in any case
  return [groups = node.required<int64_t>("num_groups"), eps = node.real("epsilon", 1e-5F),
          is_by_groups = node.opset < 21](const Operands& in) -> Tensors {
    const auto by_channels = [&](const Tensor& factor) {
      if (!is_by_groups) return factor;
      const Tensor count = size_of(factor);
      const Tensor repeats = floor_divide(size_of(in[0], 1), count);
      return flatten(expand(unsqueeze(factor, 1), {-1, repeats}));
    };
    const Tensor weight = by_channels(in[1]);
    return group_norm(in[0], groups, weight, by_channels(in[2]), {eps});
  };
}

Operator bind_mean_variance_norm(NodeReader& node) {
  return [dims = node.get("axes", Ints{0, 2, 3})](const Operands& in) -> Tensors {
    const Tensor x = widened(in[0]);
    const auto [centre, variance] = moments(x, dims);
    const Tensor centred = x - centre;
    return in_dtype(centred / (sqrt(variance) + 1e-9), in[0].dtype());
  };
}

Operator bind_lp_norm(NodeReader& node) {
  return [axis = node.integer("axis", -1), order = node.integer("p", 2)](const Operands& in) -> Tensors {
    const Tensor norm = vector_norm(in[0], static_cast<double>(order), axis, true);
    return in[0] / where(norm == 0, 1, norm);
  };
}

// x / (bias + alpha · the mean square of the `size` channels around) ^ beta
Operator bind_local_response_norm(NodeReader& node) {
  const int64_t size = node.required<int64_t>("size");
  op::require(size > 0, "the size must be positive, but is {}", size);
  return [size, alpha = node.real("alpha", 1e-4F), beta = node.real("beta", 0.75),
          bias = node.real("bias", 1)](const Operands& in) -> Tensors {
    const Tensor x = widened(in[0]);
    const Tensor squares = padded_along(flatten(unsqueeze(square(x), -1), 2), 1, (size - 1) / 2, size / 2);
    const Tensor means = avg_pool2d(unsqueeze(squares, 1), {size, 1}, {.stride = 1});
    return in_dtype(x * pow(reshape(means, shape_of(x)) * alpha + bias, -beta), in[0].dtype());
  };
}

Operator bind_dropout(NodeReader& node) {
  if (node.opset < 12) node.real("ratio", 0);  // those opsets never train
  DropoutOptions options;
  if (const int64_t* seed = node.opset >= 12 ? node.find<int64_t>("seed") : nullptr) options.generator.emplace(*seed);
  node.folds = false;
  return [options, gives_mask = node.wants(1)](const Operands& in) -> Tensors {
    const bool drops = in.training && in.has(2) && setting(in[2], "training_mode").item<bool>();
    const double ratio = drops && in.has(1) ? setting(in[1], "ratio").item<double>() : 0.5;
    if (!gives_mask) return drops ? dropout(in[0], ratio, options) : in[0];
    const Tensor factors = drops ? dropout(ones_like(in[0]), ratio, options) : ones_like(in[0]);
    return {in[0] * factors, factors != 0};
  };
}

Operator bind_softmax(NodeReader& node, Tensor (*function)(Input, int64_t)) {
  const bool takes_later_dims_too = node.opset < 13;
  return [=, axis = node.integer("axis", takes_later_dims_too ? 1 : -1)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    if (!takes_later_dims_too || dim + 1 == in[0].rank()) return function(in[0], dim);
    const Tensor rows = function(flatten(in[0], dim), dim);
    return reshape(rows, shape_of(in[0]));
  };
}

Operator bind_class_loss(NodeReader& node, bool takes_logits) {
  const std::string_view name = node.choice("reduction", {"mean", "sum", "none"});
  const Reduction reduction = name == "mean" ? Reduction::mean : name == "sum" ? Reduction::sum : Reduction::none;
  return [=, ignored = node.integer("ignore_index", INT64_MIN), gives_logs = node.wants(1)](const Operands& in) {
    const Tensor targets = in_dtype(in[1], int64);
    if (takes_logits && !gives_logs) return Tensors(cross_entropy(in[0], targets, {in[2], ignored, reduction}));
    const Tensor logs = takes_logits ? log_softmax(in[0], 1) : in[0];
    return Tensors{nll_loss(logs, targets, {in[2], ignored, reduction}), logs};
  };
}

}  // namespace topcell::onnx
