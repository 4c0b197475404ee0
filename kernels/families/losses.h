#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// The loss of each line of scores: -weight[target] * log_probability[target]. All is contiguous, in float32 or
/// float64.
struct ClassLoss {
  Lines lines;
  const void* scores;
  /// [outer, inner]: each is a class or `ignored`.
  const int64_t* targets;
  int64_t ignored;
  /// Null or [length].
  const void* weights;
  /// Whether the scores are logits, and not log-probabilities.
  bool of_logits;
  /// Whether the lines' losses are added up, and whether that sum is then divided by the sum of their weights.
  bool summed;
  bool averaged;
};

/// Writes the one loss, or [outer, inner] of them.
void class_loss(const ClassLoss& loss, void* out);
/// Overwrites the gradient of the scores.
void class_loss_gradient(const ClassLoss& loss, void* d_scores, const void* d_out);

/// Two contiguous arrays of float32 or float64.
struct Differences {
  DType dtype;
  int64_t count;
  const void* a;
  const void* b;
};

/// sum((a - b)²) / divisor, in `out`.
void sum_squares(const Differences& differences, void* out, double divisor);
/// out = (a - b) * factor
void scale_differences(const Differences& differences, void* out, double factor);

}  // namespace topcell::kernels
