#include "dynamic/functional/mapper.h"

#include <topcell/control_flow.h>

#include "runtime/graph/tracer.h"
#include "runtime/modes/profile_span.h"
#include "runtime/ops/batching.h"

namespace topcell {
namespace {

/// Whether a shape rule would have to read elements that differ within some batch.
bool maps_sizes(const detail::Definition& definition, op::Inputs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (definition.signature.of(i) == op::Dependence::value && is_mapped(inputs[i])) return true;
  }
  return false;
}

bool has_size_from_data(const op::TensorType& type) {
  for (int dim = 0; dim < type.shape.rank(); ++dim) {
    if (!type.shape[dim].emitter() && type.shape[dim].raw() < 0) return true;
  }
  return false;
}

/// Under a tracer the sizes are left to the ops that use the stack.
bool is_stack_of(const Tensor& stack, const op::TensorType& type, const Tensor& count) {
  if (stack.dtype() != type.dtype || stack.rank() != type.shape.rank() + 1) return false;
  if (thread_state.tracer) return true;
  for (int dim = 0; dim < type.shape.rank(); ++dim) {
    if (stack.body().sizes[dim + 1] != type.shape[dim].raw()) return false;
  }
  return stack.body().sizes[0] == *count.data<int64_t>();
}

}  // namespace

Tensors execute_on(detail::Primitive op, const Tensors& inputs, size_t result_count) {
  PoolVector<const Tensor*> pointers;
  pointers.reserve(inputs.size());
  for (const Tensor& input : inputs) pointers.push_back(&input);
  PoolVector<Tensor> results(result_count);
  detail::execute(op, op::Inputs(pointers), results);
  return Tensors(std::move(results));
}

void Mapper::apply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  if (!concerns(*op.definition, inputs)) return detail::execute(op, inputs, results);
  op::Batched given = by_rule(op, inputs, results.size());
  if (given.results.empty()) given = by_loop(op, inputs, results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    results[k] = given.is_shared ? given.results[k] : mapped(given.results[k], level_);
  }
}

bool Mapper::concerns(const detail::Definition& definition, op::Inputs inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_mapped_at(inputs[i], level_)) return true;
  }
  return definition.varies && level_.kind != MapLevel::Kind::derivative;
}

op::Batched Mapper::by_rule(detail::Primitive op, op::Inputs inputs, size_t result_count) const {
  const detail::Definition& definition = *op.definition;
  if (!definition.infer || result_count == 0 || maps_sizes(definition, inputs)) return {};
  // The shape rule sees one element, so that a mistake is reported as it would be outside `vmap`.
  PoolVector<op::TensorType> types(result_count);
  if (thread_state.tracer) {
    thread_state.tracer->infer(op, inputs, types);
  } else {
    definition.infer(op.attributes, op::ShapedList(inputs), types);
  }
  if (std::ranges::any_of(types, has_size_from_data)) fail_for_sizes();

  const op::Batch batch(level_, inputs, count_, types[0].shape.rank());
  if (definition.elementwise) return execute_on(op, op::aligned_inputs(batch), 1);
  if (!definition.batch) return {};
  op::Batched given = definition.batch(op.attributes, batch);
  for (size_t k = 0; k < result_count && !given.is_shared && !given.results.empty(); ++k) {
    if (given.results.size() == result_count && is_stack_of(given.results[k], types[k], count_)) continue;
    op::fail("the batching rule of {} gave {}, but result {} of each element is {}", definition.name, given.results, k,
             types[k]);
  }
  return given;
}

Tensors Mapper::by_loop(detail::Primitive op, op::Inputs inputs, size_t result_count) const {
  const ProfileSpan span(ProfileSpan::Part::forward, "vmap_loop", op.definition->name);
  Tensors stacks;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_mapped_at(inputs[i], level_)) stacks.push_back(mapping_of(inputs[i]).stack);
  }
  const op::Call* users_call = op::Call::outermost();
  Tensors earlier;
  const auto turn = [&](const Tensors& /*carry*/, const Tensors& entries) {
    // To `scan` this is the user's code, but it is still the op that the user called.
    const ScopedValue<const op::Call*> named(thread_state.call, users_call);
    const detail::Internal internal;
    Tensors operands;
    const Tensor* next = entries.begin();
    for (size_t i = 0; i < inputs.size(); ++i)
      operands.push_back(is_mapped_at(inputs[i], level_) ? *next++ : inputs[i]);
    const Tensors results = execute_on(op, operands, result_count);
    for (size_t k = 0; k < earlier.size(); ++k) {
      if (!same_sizes(sizes_of(results[k]), sizes_of(earlier[k]))) fail_for_sizes();
    }
    earlier = results;
    return Scanned{{}, results};
  };
  const Tensors outputs = scan(turn, {}, stacks).outputs;
  if (op.definition->gives_view && !thread_state.tracer) {
    // These are copies, through which a write would be lost.
    for (const Tensor& output : outputs) output.body().owner->role = Role::index_copy;
  }
  return outputs;
}

void Mapper::fail_for_sizes() const {
  op::fail(
      ErrorKind::shape,
      "the size of its result depends on elements that vmap{} maps, so the results cannot be stacked; keep the size "
      "fixed, as where does with a mask, or call it outside",
      level_.at);
}

void Mapper::write(const Tensor& target, const Tensor& source) {
  const std::array operands{&target, &source};
  const op::Batch batch(level_, op::Inputs(operands), count_, 0);
  if (batch.is_mapped(1) && !batch.is_mapped(0)) {
    op::fail(
        "vmap{} maps the source, but all its elements would write to this one target; map the target too, as "
        "zeros_like of a mapped tensor and the buffers from nn::stack_state are. A batch norm may also run in eval "
        "mode, or without running statistics",
        level_.at);
  }
  if (!is_placeholder(target) && !is_placeholder(source)) {
    op::require_broadcasts(shaped(source), shaped(target), "the source");
  }
  batch[0].copy_from(op::aligned(batch, 1, target.rank()));
}

}  // namespace topcell
