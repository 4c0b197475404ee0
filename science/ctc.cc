// A target of n labels has 2n + 1 states: its labels, with a blank before and after each. An alignment is a path
// through them, and the loss is minus the log of the sum of the paths' probabilities.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/likelihoods.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "kernels/layout/copy.h"
#include "kernels/science/lattice.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/losses.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/resizing.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/softmax.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

kernels::Lattice lattice_of(const Tensor& totals) {
  return {totals.dtype(), totals.size(0) - 1, totals.size(1), totals.size(2)};
}

/// Entry s along the last dimension is entry s - `moves` of `x`, or `fill`.
Tensor states_before(const Tensor& x, int moves, double fill) {
  const int last = x.rank() - 1;
  return slice(pad_along(x, last, moves, 0, fill), last, 0, -moves);
}

/// For each frame and state, the entries of `y` at the frame before from which it is reached, in a new last dimension.
Tensor lattice_origins(const Tensor& y, double fill) {
  const Tensor earlier = slice(y, 0, 0, -1);
  return stack({earlier, states_before(earlier, 1, fill), states_before(earlier, 2, fill)}, -1);
}

/// y[t + 1, n, s] = terms[t + 1, n, s] + Σ weights[t, n, s, k] y[t, n, s - k]; or its transpose, from the end. Each is
/// the other's gradient.
struct LatticeRecurrence {
  static constexpr const char* name = "lattice_recurrence";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, input(0)};
  bool from_end = false;

  void attributes(Fields& f) { f("from_end", from_end); }
  TensorType infer(Shaped weights, Shaped terms) const {
    require_floating(terms.dtype);
    require_same(weights.dtype, terms.dtype, "the operands");
    require(terms.rank() == 3, "the terms need three dimensions");
    require_same(weights, Shape{terms[0] - 1, terms[1], terms[2], kernels::lattice_moves},
                 "the shapes of the weights and the moves");
    return {terms.dtype, terms};
  }
  void compute(Tensor& out, const Tensor& weights, const Tensor& terms) const {
    kernels::copy(view_of(out), view_of(terms));
    kernels::lattice_recurrence(lattice_of(out), from_end, out.body().data, weights.body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value weights, Value terms) const {
    const Tensor back = call(LatticeRecurrence{!from_end}, weights, dy);
    g.wrt(weights, [&] {
      const Tensor& y = g.result();
      const Tensor origins = lattice_origins(from_end ? back : y, 0);
      return origins * unsqueeze(slice(from_end ? y : back, 0, 1), -1);
    });
    g.give(terms, back);
  }
};

/// The log-probability of being in each state after each number of frames, from those of the states' classes.
struct AlignmentTotals {
  static constexpr const char* name = "alignment_totals";
  static constexpr std::array<uint16_t, 1> keeps{input(1) | result};

  TensorType infer(Shaped scores, Shaped skip_scores) const {
    require_floating(scores.dtype);
    require(scores.rank() == 3, "the scores need three dimensions");
    require_same(scores.dtype, skip_scores.dtype, "the operands");
    require_same(scores.part(1, 3), skip_scores, "the shapes of a frame and the skips");
    return {scores.dtype, {scores[0] + 1, scores[1], scores[2]}};
  }
  void compute(Tensor& out, const Tensor& scores, const Tensor& skip_scores) const {
    kernels::alignment_totals(lattice_of(out), out.body().data, scores.body().data, skip_scores.body().data);
  }
  // A total hands its gradient to those that it is made of, in the shares of a softmax.
  void gradient(GradBuilder& g, const Tensor& dy, Value scores, Value skip_scores) const {
    const Tensor move_scores = pad_along(unsqueeze(skip_scores, 2), 2, kernels::lattice_moves - 1, 0);
    const Tensor shares = masked_softmax(lattice_origins(g.result(), -HUGE_VAL) + move_scores);
    g.give(scores, slice(call(LatticeRecurrence{true}, shares, dy), 0, 1));
  }
};

Tensor lengths_of_batch(const Sizes& lengths, const Tensor& batch) {
  require(ErrorKind::dtype, !is_floating(lengths.tensor().dtype()), "lengths must be integers");
  return with_shape(promoted(flatten(lengths.tensor()), int64), {batch}, Checked::lengths);
}

/// The class of each state, as [batch, states]. A short target is filled up with blanks.
Tensor classes_of_states(const Tensor& targets, const Tensor& given_lengths, int64_t blank) {
  require(ErrorKind::dtype, !is_floating(targets.dtype()), "the targets must be integers");
  require(ErrorKind::shape, targets.rank() == 1 || targets.rank() == 2, "the targets need one or two dimensions");
  const bool is_padded = targets.rank() == 2;
  const Tensor batch = size_of(given_lengths);
  const Tensor width = size_of(targets, -1);
  const Tensor fit = is_padded ? size_of(targets, 0) == batch : sum(given_lengths) == width;
  const Tensor lengths =
      provided(given_lengths, fit & (given_lengths >= 0) & (given_lengths <= width), Demand::target_lengths);
  const Tensor starts = is_padded ? arange(batch) * width : cumsum(lengths, 0) - lengths;

  const Tensor longest = squeeze_dims(maximum(tight_bound(lengths, {1}, true), 0), {1});
  const Tensor states = arange(longest * 2 + 1);
  const Tensor is_label = (states % 2 == 1) & (states < unsqueeze(lengths, 1) * 2);
  const Tensor labels = pad_along(promoted(flatten(targets), int64), 0, 1, 0, blank);
  return select_entries(labels, 0, where(is_label, unsqueeze(starts, 1) + floor_divide(states, 2) + 1, 0));
}

/// The log-probability of each state's class in each frame. The frames past a sequence's end may hold anything.
Tensor scores_of_states(const Tensor& log_probs, const Tensor& given_classes, const Tensor& frames) {
  const Tensor count = size_of(log_probs, 2);
  const Tensor classes = provided(given_classes, (given_classes >= 0) & (given_classes < count), Demand::class_labels);
  const Tensor positions = unsqueeze(arange(size_of(frames)), 1) * count + classes;
  const Tensor is_used = unsqueeze(unsqueeze(arange(size_of(log_probs, 0)), 1) < frames, 2);
  return where(is_used, select_entries(flatten(log_probs, 1), 1, positions), 0);
}

/// One loss for each sequence of a batch.
Tensor alignment_losses(const Tensor& log_probs, const Tensor& targets, const Tensor& given_frames,
                        const Tensor& lengths, const CtcLossOptions& options) {
  const Tensor in_range = (given_frames >= 0) & (given_frames <= size_of(log_probs, 0));
  const Tensor frames = provided(given_frames, in_range, Demand::input_lengths);
  const Tensor classes = classes_of_states(targets, lengths, options.blank);
  // A path may skip a blank unless the labels around it are equal.
  const Tensor skip_scores = where(classes == states_before(classes, 2, 0), scalar(-HUGE_VAL, {log_probs.dtype()}), 0);
  const Tensor totals = call(AlignmentTotals{}, scores_of_states(log_probs, classes, frames), skip_scores);
  const Tensor at_end = squeeze_dims(take_along_dim(totals, unsqueeze_dims(frames, {0b101}), 0), {1});

  // A path ends in the last label, or in the blank after it.
  const Tensor states_left = unsqueeze(lengths, 1) * 2 - arange(size_of(classes, 1));
  const Tensor endings = where((states_left == 0) | (states_left == 1), at_end, -HUGE_VAL);
  if (!options.zero_infinity) return -logsumexp(endings, 1);
  const Tensor is_impossible = all(endings == -HUGE_VAL, 1);
  return where(is_impossible, 0, -logsumexp(where(unsqueeze(is_impossible, 1), 0, endings), 1));
}

Tensors ctc_loss_entry(const Arguments& a) {
  return ctc_loss(a.tensor(0), a.tensor(1), a.sizes(2), a.sizes(3), {a.integer(4, 0), reduction_in(a, 5), a.flag(6)});
}

}  // namespace
}  // namespace op

using namespace op;

Tensor ctc_loss(Input log_probs, const Tensor& targets, const Sizes& input_lengths, const Sizes& target_lengths,
                CtcLossOptions options) {
  return public_op("ctc_loss", log_probs, targets)
      .with(input_lengths, target_lengths, options.blank, reduction_name(options.reduction), options.zero_infinity)
      .run([&] {
        require(ErrorKind::shape, log_probs->rank() == 2 || log_probs->rank() == 3,
                "log_probs needs 2 dimensions, or 3 with a batch");
        require_floating(log_probs->dtype());
        const bool has_batch = log_probs->rank() == 3;
        const Tensor x = has_batch ? *log_probs : unsqueeze(log_probs, 1);
        const Tensor rows = has_batch || targets.rank() != 1 ? targets : unsqueeze(targets, 0);
        const Tensor frames = lengths_of_batch(input_lengths, size_of(x, 1));
        const Tensor lengths = lengths_of_batch(target_lengths, size_of(x, 1));
        Tensor losses = alignment_losses(x, rows, frames, lengths, options);
        if (options.reduction == Reduction::mean) losses /= maximum(lengths, 1);
        return reduced(has_batch ? losses : squeeze_dims(losses, {1}), options.reduction);
      });
}

OpFamily ctc_ops() {
  return {{{"ctc_loss", "log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity",
            ctc_loss_entry}},
          primitives<AlignmentTotals, LatticeRecurrence>()};
}

}  // namespace topcell
