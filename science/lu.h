#pragma once

// A square matrix with its LU factors.

#include <topcell/op.h>

namespace topcell::linalg {

/// The factors are untracked. An op that takes them takes the matrix too, and gives that the whole gradient: which is
/// cheaper than a way through the factors, and lets every order of derivative share them.
struct Factored {
  Tensor matrix;
  Tensor lu;
  Tensor pivots;  // [..., n, 1]

  /// matrix⁻¹ b, or matrix⁻ᵀ b. An undefined `b` stands for the identity.
  Tensor solve(const Tensor& b, bool transposed) const;
  /// matrix⁻ᵀ
  Tensor inverse_transpose() const { return solve({}, true); }
};

/// The matrix may be singular.
Factored factored(const Tensor& matrix);
/// In a gradient rule, the op's first three inputs.
Factored factored_inputs(op::GradBuilder& g);
/// What such a rule keeps.
inline constexpr uint16_t keeps_factored = op::input(0) | op::input(1) | op::input(2);

/// For a shape rule: fails unless they are factors and their pivots.
void require_factors(const op::Shaped& lu, const op::Shaped& pivots);
/// For a kernel that swaps rows by them.
void require_pivots_in_range(const Tensor& pivots);

}  // namespace topcell::linalg
