#include "command/transformed_steps.h"

#include <fmt/core.h>
#include <topcell/creation.h>
#include <topcell/ops.h>
#include <topcell/random.h>
#include <topcell/vmap.h>

#include <algorithm>
#include <cmath>

#include "command/evaluator.h"
#include "runtime/tensor/finite_check.h"

namespace topcell::command {
namespace {

Tensors leaves_of(const TraceLine& step) {
  Tensors leaves;
  for (const Leaf& leaf : step.leaves) leaves.push_back(tensor_of(leaf.value));
  return leaves;
}

/// The outputs and then the gradients.
Tensors play_on(const TraceLine& step, const Tensors& leaves, StandInOps& stand_ins) {
  Tape tape;
  Evaluator evaluator(step, tape, leaves, stand_ins);
  const Tensors outputs = evaluator.run_ops();
  return step.wrt.empty() ? outputs : join(outputs, evaluator.gradients(outputs));
}

/// What another order of the same operations may change, as a part of a result's scale.
double rounding_of(DType dtype) {
  if (!is_differentiable(dtype)) return 0;
  return is_half(dtype) ? 5e-2 : detail::part_of(dtype) == float32 ? 1e-4 : 1e-8;
}

void require_match(const Tensor& mapped, const Tensor& alone, size_t result, size_t copy) {
  const Tensor wide = to(alone, promote_types(alone.dtype(), float64));
  const double scale = wide.numel() == 0 ? 1 : amax(where(isfinite(wide), abs(wide), 0)).item<double>();
  const double tolerance = rounding_of(alone.dtype()) * std::max(scale, 1.0);
  const bool has_type = mapped.dtype() == alone.dtype() && mapped.shape() == alone.shape();
  if (has_type && allclose(to(mapped, wide.dtype()), wide, {.rtol = 0, .atol = tolerance, .equal_nan = true})) return;
  throw Error(fmt::format("under vmap, result {} of copy {} differs from that of a plain run", result, copy));
}

/// A copy of a step's leaves, and what a plain run gives for it.
struct Copy {
  Tensors leaves;
  std::optional<Tensors> results = {};
};

Copy scaled_copy(const TraceLine& step, const Tensors& leaves, double factor, StandInOps& stand_ins) try {
  Tensors scaled;
  for (const Tensor& leaf : leaves) scaled.push_back(is_differentiable(leaf.dtype()) ? leaf * factor : leaf);
  return {scaled, play_on(step, scaled, stand_ins)};
} catch (const Error&) {
  return {leaves};
}

/// A step as the function ⟨seed, outputs⟩ of a shift of each value that it differentiates by.
class Objective {
 public:
  Objective(const TraceLine& step, StandInOps& stand_ins) : step_(step), stand_ins_(stand_ins) {}

  Tensor operator()(const Tensors& shifts) {
    const auto shifted = [&](ValueId id, Tensor value) {
      are_values_finite_ &= first_non_finite(value).empty();
      for (size_t i = 0; i < shifts.size(); ++i) {
        if (step_.wrt[i] == id) value = value + shifts[i];
      }
      return value;
    };
    Tape tape;
    Evaluator evaluator(step_, tape, leaves_of(step_), stand_ins_, shifted);
    const Tensors outputs = evaluator.run_ops();
    const Tensors seeds = evaluator.seeds_for(outputs);
    Tensor total = scalar(0, {float64});
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (is_differentiable(outputs[k].dtype())) total = total + inner_product(seeds[k], outputs[k]);
    }
    return total;
  }

  /// Of the calls so far.
  bool are_values_finite() const { return are_values_finite_; }

  /// An undefined `a` stands for 1.
  static Tensor inner_product(const Tensor& a, const Tensor& b) {
    const DType wide = promote_types(b.dtype(), float64);
    return real(sum(a.defined() ? conj(to(a, wide)) * to(b, wide) : to(b, wide)));
  }

 private:
  const TraceLine& step_;
  StandInOps& stand_ins_;
  bool are_values_finite_ = true;
};

bool are_all_finite(const Tensors& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) { return first_non_finite(tensor).empty(); });
}

/// ⟨seed, J v⟩ must be ⟨gradient, v⟩.
void check_directions(Objective& objective, const Tensors& shifts, const Tensors& gradients) {
  const Generator generator(0);
  for (int trial = 0; trial < 3; ++trial) {
    Tensors direction;
    double expected = 0, tolerance = 0;
    for (const Tensor& gradient : gradients) {
      const Tensor part = randn_like(gradient, {.generator = generator});
      direction.push_back(part);
      expected += Objective::inner_product(gradient, part).item<double>();
      tolerance += rounding_of(part.dtype()) * (1 + Objective::inner_product(abs(gradient), abs(part)).item<double>());
    }
    const auto change = jvp(std::ref(objective), shifts, direction).product[0].item<double>();
    if (std::abs(change - expected) <= tolerance || !objective.are_values_finite()) continue;
    throw Error(fmt::format("along a direction, forward mode gives {} and the gradient {}", change, expected));
  }
}

}  // namespace

Tensors play_mapped(const TraceLine& step, StandInOps& stand_ins) {
  const Tensors leaves = leaves_of(step);
  const std::array copies{Copy{leaves}, scaled_copy(step, leaves, 1 - 0x1p-7, stand_ins),
                          scaled_copy(step, leaves, 1 - 0x1p-6, stand_ins)};
  Tensors stacks;
  for (size_t i = 0; i < leaves.size(); ++i) {
    stacks.push_back(stack({copies[0].leaves[i], copies[1].leaves[i], copies[2].leaves[i]}));
  }
  // A step may have no leaves, so something else tells the size of the batch.
  const auto play = [&](const Tensors& elements, const Tensor& /*copy*/) { return play_on(step, elements, stand_ins); };
  Tensors firsts;
  for (const Tensor& results : vmap(play, {}, Location{})(stacks, arange(copies.size()))) {
    const size_t k = firsts.size();
    for (size_t copy = 0; copy < copies.size(); ++copy) {
      if (const auto& alone = copies[copy].results) require_match(select(results, 0, copy), (*alone)[k], k, copy);
    }
    firsts.push_back(select(results, 0, 0));
  }
  return firsts;
}

bool has_sizes_from_data(const TraceLine& step) {
  const auto gives_classes = [](const auto& argument) {
    const auto* number = std::get_if<Scalar>(&argument.second);
    return argument.first == "num_classes" && number && number->template as<int64_t>() > 0;
  };
  return std::ranges::any_of(step.ops, [&](const TraceOp& op) {
    if (op.name == "one_hot") return std::ranges::none_of(op.arguments, gives_classes);
    return op.name == "masked_select" || op.name == "nonzero" || op.name == "unique";
  });
}

Tensors forward_gradients(const TraceLine& step, const Tensors& reverse, StandInOps& stand_ins) {
  constexpr int64_t most_columns = 2000;
  // A tangent of 0 times an infinite slope is NaN, and would spoil the entries of all other elements too.
  if (!are_all_finite(reverse)) return reverse;
  // Adding -0 changes no number, not even the sign of a zero.
  Tensors shifts;
  int64_t columns = 0;
  bool has_matrix = true;
  for (const Tensor& gradient : reverse) {
    shifts.push_back(full_like(gradient, -0.0));
    columns += gradient.numel();
    has_matrix &= !is_complex(gradient.dtype()) && gradient.rank() < max_rank;
  }
  Objective objective(step, stand_ins);
  if (columns > most_columns || !has_matrix) {
    check_directions(objective, shifts, reverse);
    return reverse;
  }
  const Tensors forward = jacfwd(std::ref(objective))(shifts);
  return are_all_finite(forward) || objective.are_values_finite() ? forward : reverse;
}

}  // namespace topcell::command
