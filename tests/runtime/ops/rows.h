#pragma once

#include "tests/support/tensors.h"

namespace topcell::testing {

using In = const Tensors&;

/// One use of an op. Each row is checked against its reference; against finite differences, to second order; cached
/// against uncached at every width; traced on symbols against eager; on strided inputs; through overrides; mapped
/// against looped; in forward mode against reverse; and on sizes 0 and 1.
struct Row {
  std::string name;
  /// Inputs for two sizes. Gradients are taken by those that are `float64`.
  std::function<Tensors(Draw&, int64_t n, int64_t m)> inputs;
  std::function<Tensors(In)> function;
  /// Plain loops, or for a fused op its composed form. Only shapes and values are compared.
  std::function<Tensors(In)> reference;
  /// The least `n` and `m` that the op accepts.
  int64_t least_size = 0;
  /// Whether the number or the ranks of the nodes depend on sizes, as for `chunk`; only then may the op read one.
  bool reads_sizes = false;
  /// False where the gradient is by definition not the derivative, as for `detach`.
  bool has_true_gradient = true;
  /// Whether a gradient that is itself recorded has nodes for each step of a loop, and so a path for each length.
  bool unrolls_recorded_gradient = false;
  /// Whether the elements of an input that is not floating decide a size, so that `vmap` cannot map it.
  bool has_sizes_from_data = false;
};

/// Call it at namespace scope: `const bool added_losses = add_rows({...});`
bool add_rows(const std::vector<Row>& rows);
/// The same with each result squared. The gradient of a linear op has its own gradient taken only if something that is
/// not linear follows.
bool add_squared_rows(std::vector<Row> rows);

inline Tensors itself(In x) { return x[0]; }

/// Inputs of shape [n, m], uniform in [low, high).
std::function<Tensors(Draw&, int64_t, int64_t)> matrices(int count, double low = -1, double high = 1);
Row unary_row(const std::string& name, Tensor (*op)(Input), double (*reference)(double), double low = -2,
              double high = 2);
/// On shapes [n, m] and [n, 1].
Row binary_row(const std::string& name, Tensor (*op)(Operand, Operand), double (*reference)(double, double),
               double low = -2, double high = 2);

}  // namespace topcell::testing
