// Whole Jacobians, by mapping a product over unit vectors.

#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "dynamic/cell/tape_state.h"
#include "dynamic/functional/derivatives.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/func_graph/evaluation.h"
#include "runtime/graph/tracer.h"
#include "runtime/modes/transform.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/finite_check.h"

namespace topcell {
namespace {

/// Entry [k][i] is for output k and input i.
using Blocks = std::vector<Tensors>;

void require_no_complex(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    if (is_complex(tensor.dtype())) op::fail("is not defined for {}; pass its parts, by view_as_real", tensor.dtype());
  }
}

int64_t floating_elements(const Tensors& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += is_floating(tensor.dtype()) ? tensor.numel() : 0;
  return count;
}

Ints joined_shapes(Ints first, const Ints& second) {
  for (const int64_t size : second) first.push_back(size);
  return first;
}

/// A matrix whose row r is the unit vector number `first + r` for the elements of `like`, or zeros if there is none.
Tensor unit_rows(const Tensor& like, int64_t first, int64_t count) {
  const int64_t length = like.numel();
  const Tensor flags = empty(boolean, std::array{count, length});
  clear(flags);
  for (int64_t row = std::max<int64_t>(-first, 0); row < std::min(count, length - first); ++row) {
    view_of(flags).as<bool>()[row * length + first + row] = true;
  }
  return dense_copy(flags, like.dtype());
}

/// The block of an output and an input, from all its elements with those of the input first.
Tensor from_columns(const Tensor& columns, const Tensor& output, const Tensor& input) {
  const Tensor rows = contiguous(transpose(reshape(columns, {input.numel(), output.numel()})));
  return to(reshape(rows, joined_shapes(output.shape(), input.shape())), input.dtype());
}

/// Measures the results of the ops inside it, to tell how many rows of a Jacobian can be computed at once.
class Meter final : public Transform {
 public:
  /// No stack should outgrow the processor's cache, nor all of them together 2²⁴ elements.
  int64_t rows_that_fit() const { return std::max<int64_t>(std::min((1 << 20) / largest_, (1 << 24) / total_), 1); }

 private:
  void apply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) override {
    detail::execute(op, inputs, results);
    for (const Tensor& result : results) {
      if (maps() && !is_mapped(result)) continue;
      const op::Shape shape = ir::type_of(result).shape;
      int64_t count = 1;
      for (int dim = 0; dim < shape.rank(); ++dim) count *= shape[dim].emitter() ? 1 : shape[dim].raw();
      largest_ = std::max(largest_, count);
      total_ += count;
    }
  }

  int64_t largest_ = 1;
  int64_t total_ = 1;
};

/// A call of a function, from which the rows of its Jacobian are taken.
class JacobianRows {
 public:
  /// Unless it `maps`, each backward pass gives one row.
  JacobianRows(const ListFunction& function, const Tensors& inputs, bool maps)
      : at_(
            [&](const Tensors& variables) {
              return maps ? measured(function, variables) : call_users(function, variables);
            },
            inputs) {
    // A backward pass may need far more than the function did, so the first tries only a few rows.
    chunk_ = std::min<int64_t>(chunk_, 8);
    require_no_complex(join(inputs, at_.outputs()));
  }

  Linearisation& at() { return at_; }
  void stop_mapping() { chunk_ = 0; }

  /// Each block as one list of its elements.
  Blocks flat_blocks() {
    Blocks blocks;
    for (const Tensor& output : at_.outputs()) {
      std::vector<Tensors> pieces(at_.inputs().size());
      for (int64_t first = 0, count = 0; first < output.numel() && at_.tape().tracks(output); first += count) {
        count = std::clamp<int64_t>(chunk_, 1, output.numel() - first);
        const Tensors rows = gradients(output, unit_rows(output, first, count));
        for (size_t i = 0; i < rows.size(); ++i) pieces[i].push_back(flatten(rows[i]));
      }
      Tensors& of_output = blocks.emplace_back();
      for (const Tensor& input : at_.inputs()) {
        const Tensors& own = pieces[of_output.size()];
        of_output.push_back(own.empty() ? zeros({output.numel() * input.numel()}, {input.dtype()}) : cat(own));
      }
    }
    return blocks;
  }

  Blocks blocks() {
    Blocks blocks;
    for (const Tensors& lists : flat_blocks()) {
      const Ints leading = at_.outputs()[blocks.size()].shape();
      Tensors& of_output = blocks.emplace_back();
      for (const Tensor& input : at_.inputs()) {
        of_output.push_back(reshape(lists[of_output.size()], joined_shapes(leading, input.shape())));
      }
    }
    return blocks;
  }

 private:
  /// Under the meter, a jitted function also shows its ops one by one.
  Tensors measured(const ListFunction& function, const Tensors& inputs) {
    Meter meter;
    Tensors outputs = call_users(function, inputs);
    chunk_ = meter.rows_that_fit();
    return outputs;
  }

  Tensors gradients(const Tensor& output, const Tensor& seeds) {
    const auto pull_back = [&](const Tensors& seed) {
      const detail::Internal internal;
      return at_.pull_back(output, reshape(seed[0], output.shape()));
    };
    if (seeds.size(0) == 1) return pull_back(seeds);
    const auto for_one = [&](const Tensors& seed) { return measured(pull_back, seed); };
    return call_mapped({MapLevel::Kind::derivative, {}}, for_one, seeds);
  }

  int64_t chunk_ = 0;  // how many rows the next pass may give
  Linearisation at_;
};

/// A backward pass is linear in its seeds, and the rows of its own Jacobian are the columns of the function's.
Blocks by_columns(Linearisation& at) {
  Tensors probes;
  for (const Tensor& output : at.outputs()) probes.push_back(zeros_like(output));
  const auto backward = [&](const Tensors& seeds) { return at.pull_back(at.outputs(), seeds); };
  const Blocks columns = JacobianRows(backward, probes, true).flat_blocks();
  Blocks blocks(at.outputs().size());
  for (size_t k = 0; k < blocks.size(); ++k) {
    for (size_t i = 0; i < columns.size(); ++i) {
      blocks[k].push_back(from_columns(columns[i][k], at.outputs()[k], at.inputs()[i]));
    }
  }
  return blocks;
}

/// Columns have the dtypes of the outputs, which must not round what the inputs' would hold.
bool prefers_columns(const Linearisation& at) {
  for (const Tensor& output : at.outputs()) {
    for (const Tensor& input : at.inputs()) {
      if (is_floating(output.dtype()) && promote_types(input.dtype(), output.dtype()) != output.dtype()) return false;
    }
  }
  return 2 * floating_elements(at.inputs()) < floating_elements(at.outputs());
}

bool are_finite(const Blocks& blocks) {
  const auto is_finite = [](const Tensor& block) { return first_non_finite(block).empty(); };
  return std::ranges::all_of(blocks, [&](const Tensors& some) { return std::ranges::all_of(some, is_finite); });
}

/// Whose code the backward pass runs.
enum class Rules : uint8_t { built_in, users, closures };

Rules rules_of(const Linearisation& at) {
  const Journal& journal = at.tape().state();
  Rules rules = Rules::built_in;
  for (int32_t node = 0; node < std::ssize(journal.entries()); ++node) {
    const detail::Definition& definition = journal.info(node).definition();
    if (!definition.gradient) continue;
    if (definition.has_effect) return Rules::closures;
    if (!is_built_in(definition)) rules = Rules::users;
  }
  return rules;
}

/// Whatever way is taken, the result is that of one backward pass for each row. So a closure is called for each row,
/// and a user's rule, which need not be linear, is never transposed.
Blocks batched_jacobian(const ListFunction& function, const Tensors& inputs, bool may_take_columns) {
  JacobianRows rows(function, inputs, true);
  const Rules rules = rules_of(rows.at());
  if (rules == Rules::built_in || (rules == Rules::users && !thread_state.tracer)) {
    try {
      // Where 0 meets an infinite slope, the two directions put their NaNs in different places. A trace cannot look.
      if (may_take_columns && rules == Rules::built_in && !thread_state.tracer && prefers_columns(rows.at())) {
        if (Blocks blocks = by_columns(rows.at()); are_finite(blocks)) return blocks;
      }
      return rows.blocks();
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): any error that is not of the mapping comes again below
      // A rule reads its seed on the host, or a value has no room for another dimension.
    }
  }
  rows.stop_mapping();
  return rows.blocks();
}

}  // namespace

Blocks jacobian_row_by_row(const ListFunction& function, const Tensors& inputs) {
  return JacobianRows(function, inputs, false).blocks();
}

Blocks jacobian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("jacobian", Location{}, inputs);
  return batched_jacobian(function, inputs, true);
}

Blocks hessian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("hessian", Location{}, inputs);
  return jacobian(gradient_of(function), inputs);
}

Blocks detail::reverse_jacobian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("jacrev", Location{}, inputs);
  return batched_jacobian(function, inputs, false);
}

Blocks detail::forward_jacobian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("jacfwd", Location{}, inputs);
  if (inputs.empty()) op::fail("needs at least one input");
  require_no_complex(inputs);
  Ints firsts = 0;  // the first column of each input, and then the number of all
  for (const Tensor& input : inputs) firsts.push_back(firsts[firsts.size() - 1] + input.numel());
  Tensors units;
  for (const Tensor& input : inputs) units.push_back(unit_rows(input, -firsts[units.size()], firsts[inputs.size()]));

  Tensors outputs;
  const auto push_forward = [&](const Tensors& rows) {
    const detail::Internal internal;
    Tensors tangents;
    for (const Tensor& input : inputs) tangents.push_back(reshape(rows[tangents.size()], input.shape()));
    const auto [value, product] = jvp(function, inputs, tangents);
    outputs = value;
    return product;
  };
  const Tensors columns = call_mapped({MapLevel::Kind::derivative, {}}, push_forward, units);
  require_no_complex(outputs);
  Blocks blocks(outputs.size());
  for (size_t k = 0; k < blocks.size(); ++k) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      blocks[k].push_back(from_columns(slice(columns[k], 0, firsts[i], firsts[i + 1]), outputs[k], inputs[i]));
    }
  }
  return blocks;
}

}  // namespace topcell
