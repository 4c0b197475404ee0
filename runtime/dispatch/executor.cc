#include "runtime/dispatch/executor.h"

#include <topcell/switches.h>

#include "runtime/dispatch/audit.h"
#include "runtime/dispatch/dtype_rules.h"
#include "runtime/graph/tracer.h"
#include "runtime/modes/observer.h"
#include "runtime/modes/profile_span.h"
#include "runtime/modes/transform.h"
#include "runtime/tensor/finite_check.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

constexpr size_t most_map_inputs = 3;

void require_real(op::Inputs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (lacks_elements(inputs[i])) fail_without_elements(inputs[i]);
  }
}

/// Whether the result can be written over `dying`, an input that nobody reads afterwards.
inline bool can_take(const Tensor* dying, DType dtype, Extents sizes) {
  return dying && dying->dtype() == dtype && is_sole_holder(*dying) && same_sizes(sizes_of(*dying), sizes);
}

[[gnu::noinline]] Tensor run_broadcasting(const detail::Definition& definition, op::Inputs inputs, Tensor* dying) {
  require_real(inputs);
  op::TensorType type;
  definition.infer(nullptr, op::ShapedList(inputs), {&type, 1});
  const kernels::MapLoop loop = loop_of(definition, inputs[inputs.size() - 1].dtype());
  int64_t sizes[max_rank];
  for (int dim = 0; dim < type.shape.rank(); ++dim) sizes[dim] = type.shape[dim].raw();
  const Extents extents(sizes, type.shape.rank());
  kernels::View views[most_map_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) views[i] = view_of(inputs[i]);
  const bool in_place = can_take(dying, type.dtype, extents);
  Tensor result = in_place ? std::move(*dying) : empty(type.dtype, extents);
  if (in_place) renew_identity(result);
  if (result.body().numel != 0) kernels::map(loop, view_of(result), {views, inputs.size()});
  return result;
}

/// The fast path of an elementwise op. If the inputs are small and contiguous, and each is 0-d or has the result's
/// shape, the loop is called at once, with no shape rule. Of three inputs, the first is a boolean condition, as in
/// `where`.
template <size_t count>
Tensor run_map(const detail::Definition& definition, op::Inputs inputs, Tensor* dying) {
  // `lead` ends as the input that gives the result its shape: the last that is not 0-d, if there is one.
  const Body* lead = &inputs[count - 1].body();
  const DType operands = lead->dtype;
  const void* data[count];
  unsigned repeated = 0;  // bit i is set if input i is 0-d
  bool plain = true;
#pragma GCC unroll 3
  for (size_t back = 1; back <= count; ++back) {
    const size_t i = count - back;
    const Body& input = inputs[i].body();
    const DType expected = back == 3 ? boolean : operands;
    data[i] = input.data;
    plain &= input.contiguous & (input.dtype == expected);
    if (input.rank == 0) {
      repeated |= 1U << i;
    } else if (lead->rank == 0) {
      lead = &input;
    } else if (back > 1) {
      plain &= same_sizes({input.sizes, input.rank}, {lead->sizes, lead->rank});
    }
  }
  if (!plain || lead->numel >= kernels::serial_map_limit) return run_broadcasting(definition, inputs, dying);

  const kernels::MapLoop loop = loop_of(definition, operands);
  const DType dtype = definition.gives_boolean ? boolean : operands;
  const bool in_place = can_take(dying, dtype, {lead->sizes, lead->rank});
  Tensor result = in_place ? std::move(*dying) : empty_like(*lead, dtype);
  if (in_place) renew_identity(result);
  loop(result.body().data, data, lead->rank == 0 ? 0 : repeated, lead->numel);
  return result;
}

void compute_on_dense_inputs(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  PoolVector<Tensor> copies(inputs.size());
  PoolVector<const Tensor*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    copies[i] = dense(inputs[i]);
    pointers[i] = &copies[i];
  }
  op.definition->compute(op.attributes, op::Inputs(pointers), results);
}

void run_general(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, std::span<op::TensorType> types) {
  const detail::Definition& definition = *op.definition;
  require_real(inputs);
  definition.infer(op.attributes, op::ShapedList(inputs), types);
  if (definition.produce) return definition.produce(op.attributes, types, inputs, results);

  bool takes_layouts = true;
  for (size_t i = 0; i < inputs.size(); ++i) takes_layouts &= inputs[i].body().contiguous || definition.takes_strided;
  bool has_work = definition.has_effect;
  for (size_t k = 0; k < results.size(); ++k) {
    if (!results[k].defined()) results[k] = empty(types[k]);
    has_work |= results[k].body().numel != 0;
  }
  if (!has_work) return;
  if (!takes_layouts) return compute_on_dense_inputs(op, inputs, results);
  definition.compute(op.attributes, inputs, results);
}

inline OpRunner* runner_of_open_tapes() {
  for (const Observer* tape = thread_state.observers; tape; tape = tape->outer()) {
    if (tape->runner()) return tape->runner();
  }
  return nullptr;
}

/// Steps 5 and 6 of Note [Modes], on inputs that any substitution has already replaced.
[[gnu::always_inline]] inline void execute_resolved(detail::Primitive op, op::Inputs inputs,
                                                    std::span<Tensor> results) {
  if (thread_state.tracer) [[unlikely]] {
    thread_state.tracer->emit(op, inputs, results);
  } else if (OpRunner* runner = runner_of_open_tapes()) {
    runner->run(op, inputs, results);
  } else if (op.definition->elementwise) {
    results[0] = run_elementwise(*op.definition, inputs, nullptr);
  } else {
    run(op, inputs, results);
  }
  for_recording_observers([&](Observer& observer) { observer.record(op, inputs, results); });
}

/// Fails if a result has a NaN, or has an infinity although every input is finite. The ops of a gradient are skipped:
/// the backward pass checks each rule as a whole, since it can name the op that the rule belongs to.
void check_finite(op::Inputs inputs, std::span<const Tensor> results) {
  if (op::Call::outermost()->name() == std::string_view("gradient")) return;
  bool inputs_are_finite = true;
  for (size_t i = 0; i < inputs.size(); ++i) inputs_are_finite &= first_non_finite(inputs[i]).empty();
  for (const Tensor& result : results) {
    const std::string_view found = first_non_finite(result);
    if (found == "NaN" || (!found.empty() && inputs_are_finite)) op::fail("gives {}", found);
  }
}

/// Steps 2 to 7 of Note [Modes]. An op comes here if no `op::Call` is open, if its count of inputs is wrong, under a
/// substitution, a transform or an audit, and while ops may be timed or checked for NaNs.
[[gnu::noinline]] void execute_slowly(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  const op::Call call(op.definition->name, Location{}, inputs);
  if (!op.definition->signature.takes(inputs.size())) op::fail("cannot take {} inputs", inputs.size());
  PoolVector<const Tensor*> read(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) read[i] = &resolved(inputs[i]);
  Audit* audit = thread_state.audit;
  // The audit is told of the op as a whole, below. It must not take the kernel's reads for the user's.
  const Unsubstituted already_resolved;
  const Unaudited unaudited;
  if (thread_state.transform) {
    thread_state.transform->handle(op, op::Inputs(read), results);
  } else {
    const ProfileSpan span(ProfileSpan::Part::forward, op.definition->name);
    execute_resolved(op, op::Inputs(read), results);
    if (checks_finite()) check_finite(op::Inputs(read), results);
  }
  if (audit) audit->record(*op.definition, op::Inputs(read), results);
}

}  // namespace

[[gnu::noinline]] kernels::MapLoop find_loop(const detail::Definition& definition, DType operands) {
  if (definition.map < 0) definition.map = kernels::find_map(definition.name);
  const kernels::MapLoop loop = kernels::map_loop(definition.map, operands);
  if (!loop) op::fail("is not defined for {}", operands);
  return loop;
}

Tensor run_elementwise(const detail::Definition& definition, op::Inputs inputs, Tensor* dying) {
  if (inputs.size() == 2) return run_map<2>(definition, inputs, dying);
  if (inputs.size() == 1) return run_map<1>(definition, inputs, dying);
  return run_map<3>(definition, inputs, dying);
}

void run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  if (op.definition->elementwise) {
    results[0] = run_elementwise(*op.definition, inputs, nullptr);
  } else if (op.definition->run) {
    require_real(inputs);
    op.definition->run(op.attributes, inputs, results);
  } else if (results.size() == 1) {
    op::TensorType type;
    run_general(op, inputs, results, {&type, 1});
  } else {
    PoolVector<op::TensorType> types(results.size());
    run_general(op, inputs, results, types);
  }
}

void detail::execute(Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  if (const DTypeSet given = dtypes_in(inputs); given & (narrow_dtypes | complex_dtypes)) [[unlikely]] {
    const op::Call call(op.definition->name, Location{}, inputs);
    if (must_widen(*op.definition, given)) return execute_widened(op, inputs, results);
  }
  if (!op::Call::outermost() || thread_state.substitution || thread_state.transform || thread_state.audit ||
      may_check_finite.load(std::memory_order_relaxed) || may_profile.load(std::memory_order_relaxed) ||
      !op.definition->signature.takes(inputs.size())) [[unlikely]] {
    return execute_slowly(op, inputs, results);
  }
  execute_resolved(op, inputs, results);
}

std::string op::to_text(const Inputs& inputs) {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) text += (i ? ", " : "") + to_text(inputs[i]);
  return text;
}

}  // namespace topcell
