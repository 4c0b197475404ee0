#include "kernels/families/normalization.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/normalization.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>
#include <topcell/scopes.h>

#include <cfloat>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/channel_norm.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/moments.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

DimSet last_dims(const Tensor& x, int64_t count) {
  return {DimSet::all(x.rank()).bits & ~DimSet::all(x.rank() - static_cast<int>(count)).bits};
}

/// Of ops that take the last `dims` dimensions as one row.
struct Rows {
  int dims = 1;
  bool has_weight = false;
  bool has_bias = false;
  bool uncentred = false;  // then it is an RMS norm

  void attributes(Fields& f) {
    f("dims", dims)("has_weight", has_weight)("has_bias", has_bias)("uncentred", uncentred);
  }
  SizeList row_shape(const Shaped& x) const {
    require_floating(x.dtype);
    require(dims > 0 && dims <= x.rank(), "normalized_shape needs between 1 and {} sizes", x.rank());
    return x.part(x.rank() - dims, x.rank());
  }
  TensorType statistic_type(const Shaped& x) const { return {x.dtype, x.part(0, x.rank() - dims)}; }
  void require_factors(const Shaped& x, const ShapedList& factors, int count) const {
    require(std::ssize(factors) == count, "takes {} of a weight and a bias", count);
    for (size_t i = 0; i < factors.size(); ++i) {
      require_same(x.dtype, factors[i].dtype, "the input, the weight and the bias");
      require_same(factors[i], row_shape(x), "the shape of a weight or a bias and normalized_shape");
    }
  }
  kernels::LayerNorm for_kernel(const Tensor& x, const void* weight, const Tensor& mean, const Tensor& inverse) const {
    return {x.dtype(),           mean.numel(), row_shape(shaped(x)).product().raw(),
            x.body().data,       weight,       mean.body().data,
            inverse.body().data, !uncentred};
  }
};

/// Gives the gradient of `x`, then those of the weight and the bias that there are.
struct LayerNormGradient : Rows {
  static constexpr const char* name = "layer_norm_gradient";
  static constexpr std::array keeps{nothing};

  int result_count() const { return 1 + int{has_weight} + int{has_bias}; }
  void infer(std::span<TensorType> types, Shaped dy, Shaped x, Shaped mean, Shaped inverse, ShapedList weight) const {
    std::ranges::fill(types, TensorType{x.dtype, row_shape(x)});
    types[0] = {x.dtype, x};
    require_factors(x, weight, int{has_weight});
    require_same(dy, x, "the shapes of a result and its gradient");
    for (const Shaped& other : {dy, mean, inverse}) require_same(x.dtype, other.dtype, "the operands");
    for (const Shaped& other : {mean, inverse}) require_same(other, statistic_type(x).shape, "the rows");
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    kernels::layer_norm_gradient(for_kernel(in[1], has_weight ? in[4].body().data : nullptr, in[2], in[3]),
                                 out[0].body().data, has_weight ? out[1].body().data : nullptr,
                                 has_bias ? out.back().body().data : nullptr, in[0].body().data);
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// Gives the result and, for its own gradient alone, each row's mean and inverse deviation.
struct LayerNorm : Rows {
  static constexpr const char* name = "layer_norm";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(2) | input(3) | later_results};

  int result_count() const { return 3; }
  void infer(std::span<TensorType> types, Shaped x, Values sizes, Shaped eps, ShapedList factors) const {
    require_same(row_shape(x), sizes, "the input's last sizes and normalized_shape");
    require(eps.rank() == 0, "eps must be one number");
    require_factors(x, factors, int{has_weight} + int{has_bias});
    types[0] = {x.dtype, x};
    types[1] = types[2] = statistic_type(x);
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    kernels::layer_norm(for_kernel(in[0], has_weight ? in[3].body().data : nullptr, out[1], out[2]), out[0].body().data,
                        has_bias ? in[in.size() - 1].body().data : nullptr, in[2].item<double>());
  }

  Tensors composed_gradients(GradBuilder& g, const Tensor& dy, const Tensor& x) const {
    const DimSet row = last_dims(x, dims);
    const Standardized standard = standardize(x, row, !uncentred, g.input(2));
    const Tensor d_normal = has_weight ? dy * g.input(3) : dy;
    Tensors gradients = standardize_gradient(d_normal, standard.normal, standard.deviation, row, !uncentred);
    if (has_weight) gradients.push_back(dy * standard.normal);
    if (has_bias) gradients.push_back(dy);
    return gradients;
  }
  Tensors fused_gradients(GradBuilder& g, const Tensor& dy, const Tensor& x) const {
    Tensors operands{dy, x, g.result(1), g.result(2)};
    if (has_weight) operands.push_back(g.input(3));
    return call(LayerNormGradient{*this}, operands);
  }
  void gradient(GradBuilder& g) const {
    const Value x = g.input(0);
    const Tensors gradients = g.is_recorded() ? composed_gradients(g, g.seed(0), x) : fused_gradients(g, g.seed(0), x);
    g.give(x, gradients[0]);
    for (int i = 3; i < g.input_count(); ++i) g.give(g.input(i), gradients[i - 2]);
  }
  Batched batch(const Batch& b) const {
    if (b.is_mapped(2)) return {};
    if (maps_only(b, input(0))) return stacking(*this, b);
    const Tensors plain = call(LayerNorm{{.dims = dims, .uncentred = uncentred}}, b.stacked(0), b[1], b[2]);
    return Tensors{scaled_and_shifted(b, plain[0], 3, has_weight, has_bias), plain[1], plain[2]};
  }
};

/// How many values each channel of a batch has.
struct ChannelSize {
  static constexpr const char* name = "channel_size";
  static constexpr bool differentiable = false;
  bool training = false;

  static Size count(const Shaped& x) { return x.rank() < 2 ? 0 : x[0] * x.part(2, x.rank()).product(); }

  void attributes(Fields& f) { f("training", training); }
  TensorType infer(Shaped x) const {
    require(x.rank() >= 2 || same(x.product(), 0), "the input needs a batch and channels");
    require(!training || !same(count(x), 1), "training needs more than one value for each channel");
    return {int64, {}};
  }
  void values(SizeVector& out, Shaped x) const { out.push_back(count(x)); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return scalar(count(shaped(x)).raw()); }
  Batched batch(const Batch& b) const { return by_shapes(*this, b); }
};

Tensor normalize_rows(const Tensor& x, int dims, const Sizes& sizes, double eps, const Tensor& weight = {},
                      const Tensor& bias = {}, bool uncentred = false) {
  Tensors operands{x, sizes.tensor(), scalar(eps, {float64})};
  if (weight.defined()) operands.push_back(weight);
  if (bias.defined()) operands.push_back(bias);
  return call(LayerNorm{{dims, weight.defined(), bias.defined(), uncentred}}, operands)[0];
}

using detail::widened;

/// Undefined if the operand is.
Tensor per_channel(const Tensor& operand, const Tensor& x, Checked what) {
  return operand.defined() ? along_dim(widened(operand), x, 1, what) : operand;
}

Tensor scaled(const Tensor& x, const Tensor& weight) { return weight.defined() ? x * weight : x; }
Tensor shifted(const Tensor& x, const Tensor& bias) { return bias.defined() ? x + bias : x; }

/// Moves it towards statistic · correction. An empty batch leaves it as it is.
void move_towards(const Tensor& running, const Tensor& statistic, const Operand& correction, const Tensor& count,
                  double momentum) {
  const Tensor gain = scalar(momentum, {statistic.dtype()});
  const Tensor kept = weigh(scalar(1 - momentum, {statistic.dtype()}), widened(running));
  running.copy_from(where(count > 0, kept + mul(weigh(gain, flatten(statistic)), correction), running));
}

ChannelNormed normalize_by_batch(const Tensor& x, double eps, const Tensor& weight, const Tensor& bias) {
  if (x.rank() > 2) return normalize_channels(x, std::nullopt, eps, weight, bias);
  // Here the channels lie side by side, which suits the kernels of plain ops.
  const Standardized columns = standardize(x, {0b1}, true, scalar(eps, {float64}));
  return {shifted(scaled(columns.normal, weight), bias), columns.mean, columns.variance};
}

Tensor normalize_batch(Input input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                       const Tensor& bias, const BatchNormOptions& options, bool update) {
  return public_op("batch_norm", input)
      .with(running_mean, running_var, weight, bias, options.training, options.momentum, options.eps,
            Unlisted{.writes_statistics = update})
      .run([&] {
        const Tensor& x = input;
        if (is_half(x.dtype())) {
          return to(normalize_batch(widened(x), running_mean, running_var, weight, bias, options, update), x.dtype());
        }
        require_floating(x.dtype());
        require(running_mean.defined() == running_var.defined(), "needs both running statistics, or neither");
        require(options.training || running_mean.defined(), "needs running statistics unless it is training");
        const Tensor count = call(ChannelSize{options.training}, x);
        if (x.rank() < 2) return clone(x);
        const Tensor factor = per_channel(weight, x, Checked::weight);
        const Tensor offset = per_channel(bias, x, Checked::bias);
        const Tensor centre = per_channel(running_mean, x, Checked::running_mean);
        const Tensor variance = per_channel(running_var, x, Checked::running_var);
        if (!options.training) {
          const Tensor centred = x - centre;
          return shifted(centred * scaled(rsqrt(variance + options.eps), factor), offset);
        }

        const ChannelNormed batch = normalize_by_batch(x, options.eps, factor, offset);
        if (update && running_mean.defined()) {
          const Pause pause;
          const Tensor samples = to(maximum(count, 2), x.dtype());
          move_towards(running_mean, batch.mean, 1, count, options.momentum);
          move_towards(running_var, batch.variance, samples / (samples - 1), count, options.momentum);
        }
        return batch.output;
      });
}

Tensor normalize_instances(Input input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                           const Tensor& bias, const InstanceNormOptions& options, bool update) {
  return public_op("instance_norm", input)
      .with(running_mean, running_var, weight, bias, options.use_input_stats, options.momentum, options.eps,
            Unlisted{.writes_statistics = update})
      .run([&] {
        const Tensor& x = input;
        if (is_half(x.dtype())) {
          return to(normalize_instances(widened(x), running_mean, running_var, weight, bias, options, update),
                    x.dtype());
        }
        require(running_mean.defined() == running_var.defined(), "needs both running statistics, or neither");
        if (!options.use_input_stats) {
          require(running_mean.defined(), "needs running statistics unless it uses those of the input");
          return batch_norm(x, running_mean, running_var, weight, bias, {.eps = options.eps});
        }
        require(ErrorKind::shape, x.rank() >= 3, "the input needs a batch, channels and at least one more dimension");
        const Tensor factor = per_channel(weight, x, Checked::weight);
        const Tensor offset = per_channel(bias, x, Checked::bias);
        // These two are only checked.
        per_channel(running_mean, x, Checked::running_mean);
        per_channel(running_var, x, Checked::running_var);
        const Tensor planes = flatten(x, 2);
        const Tensor images = provided(x, size_of(planes, 2) != 1, Demand::several_values);
        if (update && running_mean.defined()) {
          const Pause pause;
          move_towards(running_mean, mean(planes, {0, 2}), 1, size_of(x), options.momentum);
          move_towards(running_var, mean(var(planes, 2), 0), 1, size_of(x), options.momentum);
        }
        return normalize_channels(images, Sizes{maximum(size_of(x, 1), 1)}, options.eps, factor, offset).output;
      });
}

/// Traces and graphs hand an op plain tensors, which it must leave as they were.
bool writes_statistics(const Arguments& a) {
  return a.writes_statistics() || (a.has(1) && a.tensor(1).body().role == Role::buffer);
}

}  // namespace
}  // namespace op

using namespace op;

Tensor layer_norm(Input input, const Ints& normalized_shape, const Tensor& weight, const Tensor& bias,
                  NormOptions options) {
  return public_op("layer_norm", input, normalized_shape).with(weight, bias, options.eps).run([&] {
    return normalize_rows(input, static_cast<int>(normalized_shape.size()), normalized_shape, options.eps, weight,
                          bias);
  });
}

Tensor rms_norm(Input input, const Ints& normalized_shape, const Tensor& weight, RmsNormOptions options) {
  return public_op("rms_norm", input, normalized_shape).with(weight, options.eps).run([&] {
    require_floating(input->dtype());
    require(ErrorKind::shape, !normalized_shape.empty(), "normalized_shape needs at least one size");
    const Sizes sizes = normalized_shape;
    const Tensor x = ending_with(input, sizes, Checked::input);
    const double eps = options.eps.value_or(x.dtype() == float32 ? FLT_EPSILON : DBL_EPSILON);
    if (weight.defined()) require_same(x.dtype(), weight.dtype(), "the input and the weight");
    const Tensor factor = weight.defined() ? with_shape(weight, sizes, Checked::weight) : weight;
    return normalize_rows(x, static_cast<int>(normalized_shape.size()), sizes, eps, factor, {}, true);
  });
}

Tensor group_norm(Input input, Integer num_groups, const Tensor& weight, const Tensor& bias, NormOptions options) {
  return public_op("group_norm", input, num_groups).with(weight, bias, options.eps).run([&] {
    if (input->rank() > 2) {
      const Tensor factor = per_channel(weight, input, Checked::weight);
      const Tensor offset = per_channel(bias, input, Checked::bias);
      return normalize_channels(input, Sizes{num_groups}, options.eps, factor, offset).output;
    }
    const Tensor groups = group_channels(input, Sizes{num_groups}.tensor());
    const Tensor rows = normalize_rows(groups, 1, {size_of(groups, -1)}, options.eps);
    const Tensor normal = reshape(rows, shape_of(input));
    const Tensor offset = per_channel(bias, input, Checked::bias);
    return shifted(scaled(normal, per_channel(weight, input, Checked::weight)), offset);
  });
}

Tensor batch_norm(Input input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, BatchNormOptions options) {
  return normalize_batch(input, running_mean, running_var, weight, bias, options, true);
}

Tensor instance_norm(Input input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                     const Tensor& bias, InstanceNormOptions options) {
  return normalize_instances(input, running_mean, running_var, weight, bias, options, true);
}

Tensor normalize(Input input, const NormalizeOptions& options) {
  return public_op("normalize", input).with(options.p, options.dim, options.eps).run([&] {
    return *input / clamp(vector_norm(input, options.p, options.dim, true), options.eps);
  });
}

Tensor cosine_similarity(Input x1, const Tensor& x2, CosineSimilarityOptions options) {
  return public_op("cosine_similarity", x1, x2).with(options.dim, options.eps).run([&] {
    require(options.eps >= 0, "eps must not be negative, but is {}", options.eps);
    const DType dtype = result_type({*x1, x2});
    const Tensor shape = broadcast_sizes(shape_of(x1), shape_of(x2));
    const int rank = std::max(x1->rank(), x2.rank());
    const int dim = wrap_dim(options.dim, rank);
    // Only the vectors' own dimension is stretched, so that no vector is normalised once for each of its partners.
    const auto direction = [&](const Tensor& x) {
      Tensor whole = unsqueeze_dims(promoted(x, dtype), DimSet::all(rank - x.rank()));
      if (rank > 0) whole = expand(whole, sizes_around(whole, dim, select(shape, 0, dim)));
      return normalize(whole, {2, dim, options.eps});
    };
    const Tensor first = direction(x1);
    return sum(first * direction(x2), dim);
  });
}

OpFamily normalization_ops() {
  using A = const Arguments&;
  return {{{"layer_norm", "input, normalized_shape, weight, bias, eps",
            [](A a) -> Tensors {
              return layer_norm(a.tensor(0), a.ints(1), a.optional_tensor(2), a.optional_tensor(3), {a.real(4, 1e-5)});
            }},
           {"rms_norm", "input, normalized_shape, weight, eps",
            [](A a) -> Tensors {
              return rms_norm(a.tensor(0), a.ints(1), a.optional_tensor(2),
                              a.has(3) ? RmsNormOptions{a.real(3)} : RmsNormOptions());
            }},
           {"group_norm", "input, num_groups, weight, bias, eps",
            [](A a) -> Tensors {
              return group_norm(a.tensor(0), a.index(1), a.optional_tensor(2), a.optional_tensor(3), {a.real(4, 1e-5)});
            }},
           {"batch_norm", "input, running_mean, running_var, weight, bias, training, momentum, eps",
            [](A a) -> Tensors {
              return normalize_batch(a.tensor(0), a.optional_tensor(1), a.optional_tensor(2), a.optional_tensor(3),
                                     a.optional_tensor(4), {a.flag(5), a.real(6, 0.1), a.real(7, 1e-5)},
                                     writes_statistics(a));
            }},
           {"instance_norm", "input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps",
            [](A a) -> Tensors {
              return normalize_instances(a.tensor(0), a.optional_tensor(1), a.optional_tensor(2), a.optional_tensor(3),
                                         a.optional_tensor(4), {a.flag(5, true), a.real(6, 0.1), a.real(7, 1e-5)},
                                         writes_statistics(a));
            }},
           {"normalize", "input, p, dim, eps",
            [](A a) -> Tensors { return normalize(a.tensor(0), {a.real(1, 2), a.ints(2, 1), a.real(3, 1e-12)}); }},
           {"cosine_similarity", "x1, x2, dim, eps",
            [](A a) -> Tensors {
              return cosine_similarity(a.tensor(0), a.tensor(1), {a.integer(2, 1), a.real(3, 1e-8)});
            }}},
          primitives<LayerNorm, LayerNormGradient, ChannelSize>()};
}

}  // namespace topcell
