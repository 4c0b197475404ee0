// Whole Jacobians, by mapping a product over unit vectors.

#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "dynamic/cell/tape_state.h"
#include "dynamic/functional/derivatives.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/dispatch/op_table.h"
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

/// The gradients of `count` elements of an output from `first` on: for each input, a list of all their elements.
Tensors some_rows(Linearisation& at, const Tensor& output, int64_t first, int64_t count) {
  const auto pull_back = [&](const Tensors& seed) { return at.pull_back(output, reshape(seed[0], output.shape())); };
  const Tensor seeds = unit_rows(output, first, count);
  Tensors lists;
  for (const Tensor& rows :
       count == 1 ? pull_back(seeds) : call_mapped({MapLevel::Kind::derivative, {}}, pull_back, seeds)) {
    lists.push_back(flatten(rows));
  }
  return lists;
}

/// Each block as one list of its elements. Each backward pass gives up to `chunk` rows.
Blocks flat_blocks(Linearisation& at, int64_t chunk) {
  Blocks blocks;
  for (const Tensor& output : at.outputs()) {
    std::vector<Tensors> pieces(at.inputs().size());
    for (int64_t first = 0; first < output.numel(); first += chunk) {
      const Tensors rows = some_rows(at, output, first, std::min(chunk, output.numel() - first));
      for (size_t i = 0; i < rows.size(); ++i) pieces[i].push_back(rows[i]);
    }
    Tensors& of_output = blocks.emplace_back();
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].empty()) pieces[i].push_back(zeros({0}, {at.inputs()[i].dtype()}));
      of_output.push_back(cat(pieces[i]));
    }
  }
  return blocks;
}

Blocks by_rows(Linearisation& at, int64_t chunk) {
  Blocks blocks;
  for (const Tensors& lists : flat_blocks(at, chunk)) {
    const Ints leading = at.outputs()[blocks.size()].shape();
    Tensors& of_output = blocks.emplace_back();
    for (const Tensor& input : at.inputs()) {
      of_output.push_back(reshape(lists[of_output.size()], joined_shapes(leading, input.shape())));
    }
  }
  return blocks;
}

/// How many rows one backward pass gives. No gradient should outgrow the processor's cache, nor all of them 2²⁴
/// elements.
int64_t chunk_for(const Linearisation& at) {
  const Journal& journal = at.tape().state();
  int64_t largest = 1, total = 1;
  for (const Journal::Slot& slot : journal.slots()) {
    if (!slot.info.needs_gradient || slot.info.kind != NodeInfo::Kind::result) continue;
    const Extents sizes = journal.sizes(slot.info.slot);
    const bool is_traced = slot.saved.defined() && is_placeholder(slot.saved);
    const int64_t count =
        is_traced ? slot.saved.numel() : op::SizeList(sizes.data(), std::ssize(sizes)).product().raw();
    largest = std::max(largest, count);
    total += count;
  }
  return std::max<int64_t>(std::min((1 << 20) / largest, (1 << 24) / total), 1);
}

/// A backward pass is linear in its seeds, and the rows of its own Jacobian are the columns of the function's.
Blocks by_columns(Linearisation& at) {
  Tensors probes;
  for (const Tensor& output : at.outputs()) probes.push_back(zeros_like(output));
  Linearisation backward([&](const Tensors& seeds) { return at.pull_back(at.outputs(), seeds); }, probes);
  const Blocks columns = flat_blocks(backward, chunk_for(backward));
  Blocks blocks(at.outputs().size());
  for (size_t k = 0; k < blocks.size(); ++k) {
    for (size_t i = 0; i < columns.size(); ++i) {
      blocks[k].push_back(from_columns(columns[i][k], at.outputs()[k], at.inputs()[i]));
    }
  }
  return blocks;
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
  const auto op_by_op = [&](const Tensors& variables) {
    const Transform shows_jitted_ops;
    return call_users(function, variables);
  };
  Linearisation at(op_by_op, inputs);
  require_no_complex(join(inputs, at.outputs()));
  const Rules rules = rules_of(at);
  if (rules == Rules::closures || (rules == Rules::users && thread_state.tracer)) return by_rows(at, 1);
  try {
    if (may_take_columns && rules == Rules::built_in &&
        2 * floating_elements(inputs) < floating_elements(at.outputs())) {
      // Where 0 meets an infinite slope, the two directions put their NaNs in different places.
      if (Blocks blocks = by_columns(at); are_finite(blocks)) return blocks;
    }
    return by_rows(at, chunk_for(at));
  } catch (const Error&) {
    // A rule reads its seed on the host, or a value has no room for another dimension. Any other error comes again.
    return by_rows(at, 1);
  }
}

}  // namespace

Blocks jacobian_row_by_row(const ListFunction& function, const Tensors& inputs) {
  Linearisation at(function, inputs);
  require_no_complex(join(inputs, at.outputs()));
  return by_rows(at, 1);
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
