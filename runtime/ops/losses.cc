#include "runtime/ops/losses.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/families/losses.h"
#include "kernels/layout/copy.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

TensorType difference_type(const Shaped& a, const Shaped& b) {
  require_floating(a.dtype);
  return Binary().infer(a, b);
}

/// Two contiguous tensors, broadcast to one shape.
class Compared {
 public:
  Compared(const Tensor& a, const Tensor& b) : a_(a), b_(b) {
    if (same_sizes(sizes_of(a), sizes_of(b))) return;
    const TensorType type = difference_type(shaped(a), shaped(b));
    kernels::copy(view_of(a_ = empty(type)), view_of(a));
    kernels::copy(view_of(b_ = empty(type)), view_of(b));
  }

  kernels::Differences differences() const { return {a_.dtype(), a_.numel(), a_.body().data, b_.body().data}; }
  double divisor(bool averaged) const { return averaged ? static_cast<double>(a_.numel()) : 1; }

 private:
  Tensor a_;
  Tensor b_;
};

struct SquaredErrorGradient {
  static constexpr const char* name = "squared_error_gradient";
  static constexpr std::array keeps{nothing};
  bool averaged = false;

  void attributes(Fields& f) { f("averaged", averaged); }
  TensorType infer(Shaped dy, Shaped a, Shaped b) const {
    require(dy.rank() == 0, "the loss's gradient must be one number");
    return difference_type(a, b);
  }
  void compute(Tensor& out, const Tensor& dy, const Tensor& a, const Tensor& b) const {
    const Compared pair(a, b);
    kernels::scale_differences(pair.differences(), out.body().data, 2 * dy.item<double>() / pair.divisor(averaged));
  }
  void gradient(GradBuilder& /*g*/, const Tensor& /*dz*/, Value /*dy*/, Value /*a*/, Value /*b*/) const {}
};

/// The sum or the mean of (a - b)²
struct SquaredError {
  static constexpr const char* name = "squared_error";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1)};
  bool averaged = false;

  void attributes(Fields& f) { f("averaged", averaged); }
  TensorType infer(Shaped a, Shaped b) const { return {difference_type(a, b).dtype, {}}; }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    const Compared pair(a, b);
    kernels::sum_squares(pair.differences(), out.body().data, pair.divisor(averaged));
  }
  Tensor composed_gradient(const Tensor& dy, const Tensor& difference) const {
    return difference * (averaged ? dy / size_of(difference) : dy) * 2;
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    const Tensor d = g.is_recorded() ? composed_gradient(dy, a - b) : call(SquaredErrorGradient{averaged}, dy, a, b);
    g.give(a, d);
    g.wrt(b, [&] { return -d; });
  }
  Batched batch(const Batch& b) const {
    const Tensors operands = aligned_inputs(b);
    const Tensor squares = element_rows(square(operands[0] - operands[1]));
    return averaged ? mean(squares, 1) : sum(squares, 1);
  }
};

/// log(p) and log(1 - p), but at least -100.
std::pair<Tensor, Tensor> floored_logs(const Tensor& p) {
  constexpr double lowest = -100;
  const Tensor is_zero = p == 0;
  const Tensor is_one = p == 1;
  return {where(is_zero, lowest, clamp(log(where(is_zero, 1, p)), lowest)),
          where(is_one, lowest, log1p(-where(is_one, 0, p)))};
}

/// Gives the `losses`, which were computed untracked, a gradient that leads away from a wrong probability of 0 or 1.
struct ProbabilityLoss {
  static constexpr const char* name = "probability_loss";
  static constexpr std::array<uint16_t, 3> keeps{input(0) | input(1), input(0), nothing};

  TensorType infer(Unread /*p*/, Unread /*target*/, Shaped losses) const { return {losses.dtype, losses}; }
  Tensor produce(const TensorType& /*type*/, const Tensor& /*p*/, const Tensor& /*target*/,
                 const Tensor& losses) const {
    return alias(losses);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value p, Value target, Value /*losses*/) const {
    g.wrt(p, [&] { return dy * (p - target) / clamp(p * (1 - p), 1e-12); });
    g.wrt(target, [&] {
      const auto [if_true, if_false] = floored_logs(p);
      return dy * (if_false - if_true);
    });
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

Tensor floating_difference(const Tensor& input, const Tensor& target) {
  require_floating(result_type({input, target}));
  return input - target;
}

}  // namespace

void require_plain(Reduction reduction) {
  require(reduction <= Reduction::sum, "the reduction must be none, mean or sum, or for kl_div batchmean");
}

Tensor reduced(const Tensor& losses, Reduction reduction) {
  require_plain(reduction);
  return reduction == Reduction::none ? losses : reduction == Reduction::mean ? mean(losses) : sum(losses);
}

constexpr std::array<std::string_view, 4> reduction_names{"none", "mean", "sum", "batchmean"};

Reduction reduction_in(const Arguments& arguments, size_t i) {
  return static_cast<Reduction>(std::ranges::find(reduction_names, arguments.text(i, "mean")) -
                                reduction_names.begin());
}

std::string_view reduction_name(Reduction reduction) {
  return reduction <= Reduction::batchmean ? reduction_names[static_cast<size_t>(reduction)] : "unknown";
}

}  // namespace op

using namespace op;

Tensor mse_loss(Input input, const Tensor& target, LossOptions options) {
  return public_op("mse_loss", input, target).with(reduction_name(options.reduction)).run([&] {
    require_plain(options.reduction);
    if (options.reduction == Reduction::none) return square(floating_difference(input, target));
    const DType dtype = result_type({*input, target});
    const Tensor left = promoted(*input, dtype);
    return call(SquaredError{options.reduction == Reduction::mean}, left, promoted(target, dtype));
  });
}

Tensor l1_loss(Input input, const Tensor& target, LossOptions options) {
  return public_op("l1_loss", input, target).with(reduction_name(options.reduction)).run([&] {
    return reduced(abs(*input - target), options.reduction);
  });
}

Tensor huber_loss(Input input, const Tensor& target, HuberLossOptions options) {
  return public_op("huber_loss", input, target).with(reduction_name(options.reduction), options.delta).run([&] {
    require(options.delta > 0, "delta must be positive, not {}", options.delta);
    const Tensor difference = floating_difference(input, target);
    const Tensor slope = clamp(difference, -options.delta, options.delta);
    return reduced(slope * (difference - slope / 2), options.reduction);
  });
}

Tensor smooth_l1_loss(Input input, const Tensor& target, SmoothL1LossOptions options) {
  return public_op("smooth_l1_loss", input, target).with(reduction_name(options.reduction), options.beta).run([&] {
    require(options.beta >= 0, "beta must not be negative, but is {}", options.beta);
    if (options.beta == 0) return l1_loss(input, target, {options.reduction});
    const Tensor difference = floating_difference(input, target);
    const Tensor inside = clamp(difference, -options.beta, options.beta);
    const Tensor slope = inside / options.beta;
    return reduced(slope * (difference - inside / 2), options.reduction);
  });
}

Tensor kl_div(Input input, const Tensor& target, KlDivOptions options) {
  return public_op("kl_div", input, target).with(reduction_name(options.reduction), options.log_target).run([&] {
    require_floating(input->dtype());
    require_floating(target.dtype());
    const Tensor shares = options.log_target ? exp(target) : target;
    const Tensor logs = options.log_target ? target : log(where(target == 0, 1, target));
    const Tensor losses = weigh(shares, logs - *input);
    if (options.reduction != Reduction::batchmean) return reduced(losses, options.reduction);
    return input->rank() == 0 ? sum(losses) : divided_sum(losses, DimSet::all(losses.rank()), false, size_of(input, 0));
  });
}

Tensor binary_cross_entropy(Input input, const Tensor& target, const BinaryCrossEntropyOptions& options) {
  return public_op("binary_cross_entropy", input, target)
      .with(options.weight, reduction_name(options.reduction))
      .run([&] {
        require(!options.pos_weight.defined(), "pos_weight is for binary_cross_entropy_with_logits");
        require_floating(input->dtype());
        require_same(input->dtype(), target.dtype(), "the input and the target");
        const Tensor shape = shape_of(input);
        const Tensor shares = with_shape(target, shape, Checked::target);
        const Tensor in_range = (*input >= 0) & (*input <= 1) & (shares >= 0) & (shares <= 1);
        const Tensor p = provided(input, in_range, Demand::probabilities);
        const auto [if_true, if_false] = floored_logs(detach(p));
        const Tensor fixed_shares = detach(shares);
        Tensor losses = call(ProbabilityLoss{}, p, shares, (fixed_shares - 1) * if_false - fixed_shares * if_true);
        if (options.weight.defined()) losses = weigh(broadcasting_to(options.weight, shape, Checked::weight), losses);
        return reduced(losses, options.reduction);
      });
}

Tensor binary_cross_entropy_with_logits(Input input, const Tensor& target, const BinaryCrossEntropyOptions& options) {
  return public_op("binary_cross_entropy_with_logits", input, target)
      .with(options.weight, reduction_name(options.reduction), options.pos_weight)
      .run([&] {
        require_floating(input->dtype());
        require_floating(target.dtype());
        const Tensor shape = shape_of(input);
        const Tensor shares = with_shape(target, shape, Checked::target);
        const Tensor positive_shares =
            options.pos_weight.defined()
                ? weigh(shares, broadcasting_to(options.pos_weight, shape, Checked::pos_weight))
                : shares;
        // -log(sigmoid(x)) = log(1 + e⁻ˣ), and -log(1 - sigmoid(x)) = log(1 + eˣ).
        const Tensor if_positive = weigh(positive_shares, log1p_exp(-input));
        const Tensor negative_shares = 1 - shares;
        Tensor losses = if_positive + weigh(negative_shares, log1p_exp(input));
        if (options.weight.defined()) losses = weigh(broadcasting_to(options.weight, shape, Checked::weight), losses);
        return reduced(losses, options.reduction);
      });
}

OpFamily loss_ops() {
  using A = const Arguments&;
  return {
      {{"mse_loss", "input, target, reduction",
        [](A a) -> Tensors { return mse_loss(a.tensor(0), a.tensor(1), {reduction_in(a, 2)}); }},
       {"l1_loss", "input, target, reduction",
        [](A a) -> Tensors { return l1_loss(a.tensor(0), a.tensor(1), {reduction_in(a, 2)}); }},
       {"huber_loss", "input, target, reduction, delta",
        [](A a) -> Tensors { return huber_loss(a.tensor(0), a.tensor(1), {reduction_in(a, 2), a.real(3, 1)}); }},
       {"smooth_l1_loss", "input, target, reduction, beta",
        [](A a) -> Tensors { return smooth_l1_loss(a.tensor(0), a.tensor(1), {reduction_in(a, 2), a.real(3, 1)}); }},
       {"binary_cross_entropy", "input, target, weight, reduction",
        [](A a) -> Tensors {
          return binary_cross_entropy(a.tensor(0), a.tensor(1), {a.optional_tensor(2), reduction_in(a, 3)});
        }},
       {"kl_div", "input, target, reduction, log_target",
        [](A a) -> Tensors { return kl_div(a.tensor(0), a.tensor(1), {reduction_in(a, 2), a.flag(3)}); }},
       {"binary_cross_entropy_with_logits", "input, target, weight, reduction, pos_weight",
        [](A a) -> Tensors {
          return binary_cross_entropy_with_logits(a.tensor(0), a.tensor(1),
                                                  {a.optional_tensor(2), reduction_in(a, 3), a.optional_tensor(4)});
        }}},
      primitives<SquaredError, SquaredErrorGradient, ProbabilityLoss>()};
}

}  // namespace topcell
