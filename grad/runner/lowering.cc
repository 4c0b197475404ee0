#include "grad/runner/lowering.h"

#include "kernels/families/moments.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/walk.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/primitives.h"
#include "runtime/shapes/attributes.h"

namespace topcell {
namespace {

constinit const detail::Definition copy_kernel{
    .name = "copy", .compute = [](detail::Attributes /*attributes*/, op::Inputs inputs, std::span<Tensor> results) {
      kernels::copy(view_of(results[0]), view_of(inputs[0]));
    }};

/// Its attribute is the set of summed dimensions.
constinit const detail::Definition sum_kernel{
    .name = "sum",
    .attribute_words = 1,
    .compute = [](detail::Attributes attributes, op::Inputs inputs, std::span<Tensor> results) {
      kernels::careful_sum(results[0].body().data, view_of(inputs[0]), static_cast<unsigned>(attributes[0]));
    }};

/// The primitives that are lowered to something else than their `compute`. It allocates nothing, so it needs no
/// freeing.
struct KnownPrimitives {
  const detail::Definition* cat = find_primitive("cat");
  const detail::Definition* sum_to_size = find_primitive("sum_to_size");
  const detail::Definition* slice = find_primitive("slice");
  const detail::Definition* slice_scatter = find_primitive("slice_scatter");
  /// Where one of these gives no view, it copies the elements in their order.
  std::array<const detail::Definition*, 6> copies{find_primitive("clone"),   find_primitive("contiguous"),
                                                  find_primitive("reshape"), find_primitive("flatten"),
                                                  find_primitive("squeeze"), find_primitive("unsqueeze")};
};

const KnownPrimitives& known_primitives() {
  static const KnownPrimitives known;
  return known;
}

bool is_worth_lowering(const Tensor& result) {
  return result.body().numel != 0 && result.body().numel <= Lowering::most_elements;
}

/// Whether all its elements are one in memory.
bool is_repeated(const Body& body) {
  for (int dim = 0; dim < body.rank; ++dim) {
    if (body.sizes[dim] != 1 && body.strides[dim] != 0) return false;
  }
  return true;
}

/// The copy as one call of `move_grid`, if it is one.
std::optional<Plan::MoveCall> as_move(Plan::Address to, kernels::View out, Plan::Address from, kernels::View in) {
  const kernels::Walk walk(out, {&in, 1});
  const kernels::Axis &rows = walk.rows(), &columns = walk.columns();
  if (walk.rank > 2 || !std::in_range<int32_t>(rows.strides[1]) || !std::in_range<int32_t>(columns.strides[1])) {
    return std::nullopt;
  }
  const auto narrow = [](int64_t number) { return static_cast<int32_t>(number); };
  return Plan::MoveCall{{to, narrow(rows.strides[0]), narrow(columns.strides[0])},
                        {from, narrow(rows.strides[1]), narrow(columns.strides[1])},
                        narrow(rows.size),
                        narrow(columns.size),
                        narrow(item_size(out.dtype))};
}

}  // namespace

Lowering::Lowering(Draft& draft, int32_t first_own) : draft_(draft) {
  while (std::ssize(addresses_) < first_own) new_value();
}

/// Until something else is known of it, a value owns its elements.
int32_t Lowering::new_value() {
  const auto value = static_cast<int32_t>(addresses_.size());
  draft_.values.emplace_back();
  addresses_.push_back({value, 0});
  return value;
}

/// For a view of `whole`. There is none if it lies too far off.
std::optional<Plan::Address> Lowering::address_of(const Tensor& part, const Tensor& whole, int32_t whole_value) const {
  const auto [base, whole_offset] = addresses_[whole_value];
  const int64_t offset = whole_offset + (view_of(part).as<char>() - view_of(whole).as<char>());
  if (!std::in_range<int32_t>(offset)) return std::nullopt;
  return Plan::Address{base, static_cast<int32_t>(offset)};
}

void Lowering::add_operand(const Placed& operand) {
  const auto& [data, dtype, rank, sizes, strides] = operand.view;
  PoolVector<int64_t>& extents = draft_.plan.extents;
  const auto first_extent = static_cast<uint32_t>(extents.size());
  extents.insert(extents.end(), sizes, sizes + rank);
  extents.insert(extents.end(), strides, strides + rank);
  const bool is_contiguous = kernels::element_count(operand.view) == 0 || kernels::is_contiguous(operand.view);
  draft_.plan.operands.push_back({operand.address, first_extent, dtype, static_cast<uint8_t>(rank), is_contiguous});
}

/// `like` is contiguous.
Lowering::Placed Lowering::allocate(int32_t value, const Tensor& like) {
  draft_.values[value].bytes = static_cast<int32_t>(like.numel() * item_size(like.dtype()));
  draft_.plan.calls.emplace_back(
      Plan::Allocation{value, static_cast<uint32_t>(draft_.sizes.size()), like.dtype(), like.body().rank});
  draft_.sizes.insert(draft_.sizes.end(), sizes_of(like).begin(), sizes_of(like).end());
  return placed(like, value);
}

bool Lowering::lower_views(const detail::Definition& definition, const Operands& node) {
  if (!definition.gives_view && &definition != known_primitives().sum_to_size) return false;
  const Tensor& whole = node.inputs[0];
  const auto is_near_view = [&](const Tensor& result) {
    return result.body().owner == whole.body().owner && address_of(result, whole, node.input_values[0]);
  };
  if (node.results.empty() || !std::ranges::all_of(node.results, is_near_view)) return false;
  for (size_t k = 0; k < node.results.size(); ++k) {
    const int32_t value = node.result_values[k];
    addresses_[value] = address_of(node.results[k], whole, node.input_values[0]).value_or(Plan::Address());
    draft_.values[value].is_view = true;
  }
  return true;
}

bool Lowering::lower(detail::Primitive op, const char* call, const Operands& node) {
  if (node.results.empty() || !std::ranges::all_of(node.results, is_worth_lowering)) return false;
  const KnownPrimitives& known = known_primitives();
  const detail::Definition& definition = *op.definition;
  const Tensor& result = node.results[0];
  if (definition.elementwise) {
    add_map(definition, node);
  } else if (&definition == known.cat) {
    add_cat(op, node);
  } else if (&definition == known.slice_scatter) {
    add_scatter({known.slice, op.attributes}, node);
  } else if (&definition == known.sum_to_size) {
    const uint64_t dims = op::broadcast_dims(sizes_of(node.inputs[0]), sizes_of(result)).bits;
    const Placed in = placed(node.inputs[0], node.input_values[0]);
    // With nothing to sum the result is a view, which comes here only if it could not stay one.
    if (dims == 0) return false;
    add_kernel({&sum_kernel, &dims}, call, std::array{in, allocate(node.result_values[0], result)}, 1);
  } else if (std::ranges::count(known.copies, &definition) != 0) {
    if (result.body().owner == node.inputs[0].body().owner) return false;
    const Tensor same_shape = empty(result.dtype(), sizes_of(node.inputs[0]));
    const Plan::Address out = allocate(node.result_values[0], result).address;
    add_copy({out, view_of(same_shape)}, placed(node.inputs[0], node.input_values[0]));
  } else {
    return add_compute(op, call, node);
  }
  return true;
}

bool Lowering::lower_fused(const Graph& body, const Operands& node) {
  // First all its ops run, so that nothing is added for a node that turns out to be too large.
  PoolVector<Tensor> tensors(body.values.size());
  PoolVector<int32_t> values(body.values.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].numel() > most_elements) return false;
    tensors[body.parameters[i]] = node.inputs[i];
    values[body.parameters[i]] = node.input_values[i];
  }
  PoolVector<const Tensor*> inputs;
  const auto inputs_of = [&](const TypedNode& member) {
    inputs.clear();
    for (const ValueId input : member.inputs) inputs.push_back(&tensors[input]);
    return op::Inputs(inputs);
  };
  for (const TypedNode& member : body.nodes) {
    run(member.primitive(), inputs_of(member), {&tensors[member.first_result], 1});
    if (!is_worth_lowering(tensors[member.first_result])) return false;
  }

  for (const TypedNode& member : body.nodes) values[member.first_result] = new_value();
  for (size_t k = 0; k < body.outputs.size(); ++k) values[body.outputs[k]] = node.result_values[k];
  PoolVector<int32_t> input_values;
  for (const TypedNode& member : body.nodes) {
    input_values.clear();
    for (const ValueId input : member.inputs) input_values.push_back(values[input]);
    const Tensor& result = tensors[member.first_result];
    const int32_t value = values[member.first_result];
    if (lower(member.primitive(), nullptr, {inputs_of(member), input_values, {&result, 1}, {&value, 1}})) continue;
    // It is a sum that has nothing to add up. A fused node's results have storage of their own all the same.
    add_copy(allocate(value, result), placed(result, input_values[0]));
  }
  return true;
}

void Lowering::add_map(const detail::Definition& definition, const Operands& node) {
  const Tensor& result = node.results[0];
  const Plan::Address out = addresses_[node.result_values[0]];
  Plan::MapCall call{loop_of(definition, node.inputs[node.inputs.size() - 1].dtype()),
                     out,
                     {out, out, out},
                     static_cast<int32_t>(result.numel()),
                     0};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Body& input = node.inputs[i].body();
    const Placed in = placed(node.inputs[i], node.input_values[i]);
    call.inputs[i] = in.address;
    if (input.contiguous && input.numel == call.count) continue;
    if (is_repeated(input)) {
      call.repeated |= 1U << i;
    } else {
      call.inputs[i] = gathered(in, empty(input.dtype, sizes_of(result)));
    }
  }
  allocate(node.result_values[0], result);
  draft_.plan.calls.emplace_back(call);
}

void Lowering::add_cat(detail::Primitive op, const Operands& node) {
  const auto dim = std::get<Scalar>(attribute_of(op, "dim")).as<int>();
  Placed window = allocate(node.result_values[0], node.results[0]);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Body& piece = node.inputs[i].body();
    if (piece.numel == 0) continue;
    window.view.sizes = piece.sizes;
    add_copy(window, placed(node.inputs[i], node.input_values[i]));
    window.address.offset += static_cast<int32_t>(piece.sizes[dim] * window.view.strides[dim] * item_size(piece.dtype));
  }
}

/// The inputs are the whole, the part and the bounds. `window` is the op that takes such a part from a whole.
void Lowering::add_scatter(detail::Primitive window, const Operands& node) {
  const Tensor& result = node.results[0];
  add_copy(allocate(node.result_values[0], result), placed(node.inputs[0], node.input_values[0]));
  const Tensor* whole_and_bounds[] = {&result, &node.inputs[2]};
  Tensor part;
  run(window, op::Inputs(whole_and_bounds), {&part, 1});
  const std::optional<Plan::Address> address = address_of(part, result, node.result_values[0]);
  if (address && part.numel() != 0) add_copy({*address, view_of(part)}, placed(node.inputs[1], node.input_values[1]));
}

bool Lowering::add_compute(detail::Primitive op, const char* call, const Operands& node) {
  if (!op.definition->compute) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].body().contiguous && !op.definition->takes_strided) return false;
  }
  PoolVector<Placed> operands;
  for (size_t i = 0; i < node.inputs.size(); ++i) operands.push_back(placed(node.inputs[i], node.input_values[i]));
  for (size_t k = 0; k < node.results.size(); ++k) operands.push_back(allocate(node.result_values[k], node.results[k]));
  add_kernel(op, call, operands, node.results.size());
  return true;
}

void Lowering::add_kernel(detail::Primitive op, const char* call, std::span<const Placed> operands,
                          size_t result_count) {
  Plan& plan = draft_.plan;
  plan.calls.emplace_back(Plan::KernelCall{
      op.definition, call, static_cast<uint32_t>(plan.attributes.size()), static_cast<uint32_t>(plan.operands.size()),
      static_cast<uint32_t>(operands.size() - result_count), static_cast<uint32_t>(result_count)});
  plan.attributes.insert(plan.attributes.end(), op.attributes, op.attributes + op.definition->attribute_words);
  for (const Placed& operand : operands) add_operand(operand);
  plan.most_operands = std::max(plan.most_operands, static_cast<uint32_t>(operands.size()));
}

/// `in` has the dtype of `out`, and broadcasts to it.
void Lowering::add_copy(const Placed& out, const Placed& in) {
  if (const std::optional<Plan::MoveCall> move = as_move(out.address, out.view, in.address, in.view)) {
    draft_.plan.calls.emplace_back(*move);
  } else {
    add_kernel({&copy_kernel, nullptr}, nullptr, std::array{in, out}, 1);
  }
}

/// A contiguous copy of `in` with the sizes of `like`. A value never changes, so a recent copy may serve again.
Plan::Address Lowering::gathered(const Placed& in, const Tensor& like) {
  const std::optional<Plan::MoveCall> move = as_move({}, view_of(like), in.address, in.view);
  Plan::MoveCall& recent = gathers_[(uint32_t(in.address.base) + uint32_t(in.address.offset)) % gathers_.size()];
  if (move && recent.in == move->in && recent.rows == move->rows && recent.columns == move->columns) {
    return recent.out.address;
  }
  const Placed out = allocate(new_value(), like);
  add_copy(out, in);
  if (move) recent = std::get<Plan::MoveCall>(draft_.plan.calls.back());
  return out.address;
}

}  // namespace topcell
