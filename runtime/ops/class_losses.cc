#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/softmax.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/families/losses.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/losses.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/softmax.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

int class_dim(int rank) {
  require(ErrorKind::shape, rank > 0, "the input needs a dimension of classes");
  return rank > 1 ? 1 : 0;
}

/// Of ops on (scores, targets, ignore_index, [weight]).
struct ClassLossKind {
  bool of_logits = false;
  bool summed = false;
  bool averaged = false;

  void attributes(Fields& f) { f("of_logits", of_logits)("summed", summed)("averaged", averaged); }

  Shape loss_shape(const ShapedList& in) const {
    const Shaped scores = in[0];
    const int dim = class_dim(scores.rank());
    const Shape lines = reduced_shape(scores, {1U << dim}, false);
    require_floating(scores.dtype);
    require(in[1].dtype == int64, "class indices must be int64, not {}", in[1].dtype);
    require_same(in[1], dim == 0 && in[1].rank() == 1 ? Shape{1} : lines,
                 "the target's shape and the input's without its classes");
    require(in[2].dtype == int64 && in[2].rank() == 0, "ignore_index must be one int64");
    if (in.size() > 3) {
      require_same(scores.dtype, in[3].dtype, "the input and the weight");
      require_same(in[3], Shape{scores[dim]}, "the weight's shape and the number of classes");
    }
    return summed ? Shape() : lines;
  }

  kernels::ClassLoss checked(Inputs in) const {
    const kernels::Lines lines = lines_of(in[0], class_dim(in[0].rank()));
    const auto* targets = in[1].data<int64_t>();
    const int64_t ignored = *in[2].data<int64_t>();
    for (const int64_t target : std::span(targets, in[1].numel())) {
      if ((target < 0 || target >= lines.length) && target != ignored) {
        fail(ErrorKind::index, "target {} is out of range for {} classes", target, lines.length);
      }
    }
    const void* weights = in.size() > 3 ? in[3].body().data : nullptr;
    return {lines, in[0].body().data, targets, ignored, weights, of_logits, summed, averaged};
  }
};

/// `front`, then the inputs of the differentiated op from `first` on.
Tensors followed_by_inputs(Tensors front, GradBuilder& g, int first) {
  for (int i = first; i < g.input_count(); ++i) front.push_back(g.input(i));
  return front;
}

/// The operands of a class loss under `vmap`, from input `first` on, as those of one loss whose first dimension is the
/// batch.
struct StackedLoss {
  StackedLoss(const Batch& b, size_t first) : has_samples(b.rank(first) > 1) {
    operands.push_back(classes_second(b.stacked(first)));
    operands.push_back(has_samples || b.rank(first + 1) == 0 ? b.stacked(first + 1)
                                                             : without_leading(b.stacked(first + 1), 1));
    for (size_t i = first + 2; i < b.size(); ++i) operands.push_back(b[i]);
  }

  /// It is its own inverse.
  Tensor classes_second(const Tensor& scores) const { return has_samples ? transpose(scores, 1, 2) : scores; }
  /// What each element's mean divides by.
  Tensor total_weights() const;

  bool has_samples;
  Tensors operands;
};

struct ClassLoss : ClassLossKind {
  static constexpr const char* name = "class_loss";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1) | input(2) | input(3), nothing};

  TensorType infer(ShapedList in) const { return {in[0].dtype, loss_shape(in)}; }
  void compute(Tensor& out, Inputs in) const { kernels::class_loss(checked(in), out.body().data); }
  void gradient(GradBuilder& g, const Tensor& dy) const;
  Batched batch(const Batch& b) const {
    if (!maps_only(b, first_two)) return {};
    const StackedLoss loss(b, 0);
    const Tensor lines = call(ClassLoss{{of_logits}}, loss.operands);
    if (!summed) return lines;
    const Tensor totals = sum(element_rows(lines), 1);
    return averaged ? totals / loss.total_weights() : totals;
  }
};

// A line whose log-probabilities are all -1 has its target's weight as its loss.
Tensor StackedLoss::total_weights() const {
  const Tensor scores = expand(scalar(-1, {operands[0].dtype()}), shape_of(operands[0]));
  const Tensors others = std::span(operands.begin() + 1, operands.end());
  return sum(element_rows(call(ClassLoss{}, join(scores, others))), 1);
}

/// Takes the loss's gradient first. For log-probabilities it is the transpose of `ClassLoss`; for logits it has no
/// rule.
struct ClassLossGradient : ClassLossKind {
  static constexpr const char* name = "class_loss_gradient";
  static constexpr std::array<uint16_t, 2> keeps{input(2) | input(3) | input(4), nothing};

  TensorType infer(Shaped dy, ShapedList in) const {
    require_same(dy.dtype, in[0].dtype, "a loss and its gradient");
    require_same(dy, loss_shape(in), "the shapes of a loss and its gradient");
    return {dy.dtype, in[0]};
  }
  void compute(Tensor& out, Inputs in) const {
    kernels::class_loss_gradient(checked(in.from(1)), out.body().data, in[0].body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dz) const {
    if (of_logits) return;
    g.wrt(g.input(0), [&] { return call(ClassLoss{*this}, followed_by_inputs(dz, g, 2)); });
    g.give(g.input(1), {});
  }
  Batched batch(const Batch& b) const {
    if (!maps_only(b, first_three)) return {};
    const StackedLoss loss(b, 1);
    const Tensor targets = loss.operands[1];
    Tensor dy = b.stacked(0);
    if (summed && averaged) dy = dy / loss.total_weights();
    if (summed) dy = expand(unsqueeze_dims(dy, in_stack(DimSet::all(targets.rank() - 1))), shape_of(targets));
    return loss.classes_second(call(ClassLossGradient{{of_logits}}, join(dy, loss.operands)));
  }
};

void ClassLoss::gradient(GradBuilder& g, const Tensor& dy) const {
  const Value scores = g.input(0);
  if (!g.wants(scores)) return;
  const bool composed = of_logits && g.is_recorded();
  const Tensor d = call(ClassLossGradient{{of_logits && !composed, summed, averaged}}, followed_by_inputs(dy, g, 0));
  if (!composed) return g.give(scores, d);
  const int dim = class_dim(scores.rank());
  g.give(scores, log_softmax_gradient(d, log_softmax(scores, dim), dim));
}

Tensor class_loss(const Tensor& scores, const Tensor& target, const NllLossOptions& options, bool of_logits) {
  require_plain(options.reduction);
  const ClassLoss op{{of_logits, options.reduction != Reduction::none, options.reduction == Reduction::mean}};
  const Tensor classes = target.dtype() == uint8 ? promoted(target, int64) : target;
  const Tensor ignored = scalar(options.ignore_index);
  return options.weight.defined() ? call(op, scores, classes, ignored, options.weight)
                                  : call(op, scores, classes, ignored);
}

Tensor weighted(const Tensor& logs, const Tensor& weight) {
  return weight.defined() ? weigh(along_dim(weight, logs, class_dim(logs.rank()), Checked::weight), logs) : logs;
}

Tensor probability_loss(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  require(options.ignore_index < 0, "ignore_index needs class indices, not probabilities");
  const int dim = class_dim(logits.rank());
  require(ErrorKind::shape, target.rank() == logits.rank(),
          "a floating target is probabilities, shaped like the input; class indices must be int64");
  Tensor shares = with_shape(target, shape_of(logits), Checked::target);
  if (const std::optional<double> smoothing = options.label_smoothing) {
    const Tensor even_share = scalar(*smoothing, {shares.dtype()}) / size_of(logits, dim);
    shares = shares * (1 - *smoothing) + even_share;
  }
  return reduced(-sum(weigh(shares, weighted(log_softmax(logits, dim), options.weight)), dim), options.reduction);
}

/// (1 - smoothing) · the target's loss + smoothing · the mean loss of all classes
Tensor smoothed_loss(const Tensor& logits, const Tensor& target, const NllLossOptions& options, double smoothing) {
  const int dim = class_dim(logits.rank());
  const Tensor logs = log_softmax(logits, dim);
  const Tensor sharp = weigh(scalar(1 - smoothing, {logs.dtype()}), class_loss(logs, target, options, false));
  const auto picked = [&](const Tensor& repeated, const Tensor& weight, Reduction reduction) {
    return class_loss(expand(repeated, shape_of(logs)), target, {weight, options.ignore_index, reduction}, false);
  };
  const Tensor average = mean(weighted(logs, options.weight), dim, true);
  const Tensor even = weigh(scalar(smoothing, {logs.dtype()}), average);
  if (options.reduction != Reduction::mean) return sharp + picked(even, {}, options.reduction);
  const Tensor total_weight = picked(scalar(-1, {logs.dtype()}), options.weight, Reduction::sum);
  return sharp + divided_sum(picked(even, {}, Reduction::none), DimSet::all(logs.rank() - 1), false, total_weight);
}

}  // namespace
}  // namespace op

using namespace op;

Tensor nll_loss(Input input, const Tensor& target, const NllLossOptions& options) {
  return public_op("nll_loss", input, target)
      .with(options.weight, options.ignore_index, reduction_name(options.reduction))
      .run([&] { return class_loss(input, target, options, false); });
}

Tensor cross_entropy(Input input, const Tensor& target, const CrossEntropyOptions& options) {
  return public_op("cross_entropy", input, target)
      .with(options.weight, options.ignore_index, reduction_name(options.reduction), options.label_smoothing)
      .run([&] {
        const double smoothing = options.label_smoothing.value_or(0);
        require(smoothing >= 0 && smoothing <= 1, "label_smoothing must be between 0 and 1, not {}", smoothing);
        if (is_floating(target.dtype())) return probability_loss(input, target, options);
        const NllLossOptions picking{options.weight, options.ignore_index, options.reduction};
        return options.label_smoothing ? smoothed_loss(input, target, picking, smoothing)
                                       : class_loss(input, target, picking, true);
      });
}

OpFamily class_loss_ops() {
  using A = const Arguments&;
  return {{{"nll_loss", "input, target, weight, ignore_index, reduction",
            [](A a) -> Tensors {
              return nll_loss(a.tensor(0), a.tensor(1), {a.optional_tensor(2), a.integer(3, -100), reduction_in(a, 4)});
            }},
           {"cross_entropy", "input, target, weight, ignore_index, reduction, label_smoothing",
            [](A a) -> Tensors {
              CrossEntropyOptions options{a.optional_tensor(2), a.integer(3, -100), reduction_in(a, 4)};
              if (a.has(5)) options.label_smoothing = a.real(5);
              return cross_entropy(a.tensor(0), a.tensor(1), options);
            }}},
          primitives<ClassLoss, ClassLossGradient>()};
}

}  // namespace topcell
