#include "grad/passes/fused_node.h"

#include "kernels/families/fused.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/primitives.h"
#include "runtime/shapes/attributes.h"

namespace topcell::passes {
namespace {

constexpr int32_t no_buffer = -1;

/// A graph of elementwise ops and sums, translated into the program that `kernels::run_fused` takes.
class Fused {
 public:
  explicit Fused(Graph graph) : body(std::move(graph)) {
    std::vector<int32_t> buffer_of(body.values.size(), no_buffer);
    std::vector<int32_t> position_of(body.values.size(), no_buffer);  // among the parameters or the outputs
    for (int32_t i = 0; i < std::ssize(body.parameters); ++i) position_of[body.parameters[i]] = i;
    for (int32_t k = 0; k < std::ssize(body.outputs); ++k) position_of[body.outputs[k]] = k;
    int32_t buffers = 0;
    // Buffers are numbered in this order: operands, outputs, summed values, temporaries. False if the value had one.
    const auto give_buffer = [&](ValueId value) {
      if (buffer_of[value] != no_buffer) return false;
      buffer_of[value] = buffers++;
      return true;
    };
    for (const TypedNode& node : body.nodes) {
      for (const ValueId input : node.inputs) {
        const bool is_operand = node.definition->elementwise && input < std::ssize(body.parameters);
        if (is_operand && give_buffer(input)) operands_.push_back(position_of[input]);
      }
    }
    for (const TypedNode& node : body.nodes) {
      const ValueId result = node.first_result;
      if (!node.definition->elementwise || position_of[result] == no_buffer) continue;
      give_buffer(result);
      outputs_.push_back({position_of[result], body.values[result].dtype});
    }
    for (const TypedNode& node : body.nodes) {
      if (node.definition->elementwise) continue;
      if (give_buffer(node.inputs[0])) ++summed_buffers_;
      const bool has_shape = node.inputs.size() > 1;
      sums_.push_back(
          {node.primitive(), buffer_of[node.inputs[0]], position_of[node.first_result],
           has_shape ? position_of[node.inputs[1]] : no_buffer, body.values[node.first_result].dtype,
           has_shape ? 0 : op::DimSet::of(std::get<Ints>(attribute_of(node.primitive(), "dims")), max_rank).bits});
    }
    add_instructions(buffer_of, buffers);
    kernels::find_chains(instructions_, buffers);
  }

  void run(op::Inputs inputs, std::span<Tensor> results) const {
    PoolVector<kernels::View> views;
    views.reserve(operands_.size() + outputs_.size());
    for (const int32_t position : operands_) views.push_back(view_of(inputs[position]));
    Layout layout = broadcast_layout(views);
    const Extents sizes(layout.sizes, layout.rank);
    for (const auto [position, dtype] : outputs_) {
      results[position] = empty(dtype, sizes);
      views.push_back(view_of(results[position]));
    }
    PoolVector<kernels::FusedSum> sums;
    for (const Sum& sum : sums_) sums.push_back(prepare(sum, sizes, inputs, results[sum.position]));
    const std::span all(views);
    kernels::run_fused({instructions_, isa_, summed_buffers_, temporary_buffers_},
                       {nullptr, uint8, layout.rank, layout.sizes, layout.strides}, all.first(operands_.size()),
                       all.subspan(operands_.size()), sums);
  }

  const Graph body;

 private:
  struct Output {
    int32_t position;
    DType dtype;
  };

  struct Sum {
    detail::Primitive op;
    int32_t buffer;
    int32_t position;
    int32_t shape_position;  // for `sum_to_size`
    DType dtype;
    unsigned dims;  // for `sum`
  };

  /// Temporaries take turns in as few buffers as their lifetimes allow.
  void add_instructions(std::vector<int32_t>& buffer_of, int32_t first_temporary) {
    std::vector<int32_t> uses = body.use_counts();
    std::vector<int32_t> idle;
    for (const TypedNode& node : body.nodes) {
      if (!node.definition->elementwise) continue;
      const DType operands = body.values[node.inputs.back()].dtype;
      const kernels::MapLoop loop = loop_of(*node.definition, operands);
      int32_t& out = buffer_of[node.first_result];
      if (out == no_buffer) {
        if (idle.empty()) idle.push_back(first_temporary + temporary_buffers_++);
        out = idle.back();
        idle.pop_back();
      }
      kernels::FusedProgram::Instruction instruction{loop, node.definition->map, operands, out, {out, out, out}};
      int32_t* operand = instruction.inputs;
      for (const ValueId input : node.inputs) {
        *operand++ = buffer_of[input];
        if (--uses[input] == 0 && buffer_of[input] >= first_temporary) idle.push_back(buffer_of[input]);
      }
      instructions_.push_back(instruction);
    }
  }

  static Layout broadcast_layout(std::span<const kernels::View> views) {
    int64_t from_back[max_rank];
    std::ranges::fill(from_back, 1);
    Layout layout;
    for (const kernels::View& view : views) {
      layout.rank = std::max(layout.rank, view.rank);
      for (int back = 0; back < view.rank; ++back) {
        from_back[back] = op::broadcast(from_back[back], view.sizes[view.rank - 1 - back]).raw();
      }
    }
    op::Size stride = 1;
    for (int back = 0; back < layout.rank; ++back) {
      layout.sizes[layout.rank - 1 - back] = from_back[back];
      layout.strides[layout.rank - 1 - back] = stride.raw();
      stride = stride * from_back[back];
    }
    return layout;
  }

  /// Whether the elements of `shape` are `sizes`. Most `sum_to_size` ops turn out so, and then need no shape rule.
  static bool holds(const Tensor& shape, Extents sizes) {
    const auto& body = shape.body();
    return body.dtype == int64 && body.rank == 1 && body.contiguous &&
           same_sizes({static_cast<const int64_t*>(body.data), size_t(body.numel)}, sizes);
  }

  static kernels::FusedSum prepare(const Sum& sum, Extents sizes, op::Inputs inputs, Tensor& result) {
    if (sum.shape_position != no_buffer && holds(inputs[sum.shape_position], sizes)) {
      result = empty(sum.dtype, sizes);
      return {sum.buffer, sum.dtype, 0, result.body().data};
    }
    detail::SymbolicInput known[2] = {{{{sizes.data(), std::ssize(sizes)}, sum.dtype}, {}}};
    if (sum.shape_position != no_buffer) known[1].values = values_of(inputs[sum.shape_position]);
    op::TensorType type;
    sum.op.definition->infer(sum.op.attributes,
                             op::ShapedList(std::span(known, sum.shape_position == no_buffer ? 1 : 2)), {&type, 1});
    result = empty(type);
    const unsigned dims = sum.shape_position == no_buffer ? sum.dims : op::broadcast_dims(sizes, sizes_of(result)).bits;
    return {sum.buffer, sum.dtype, dims, result.body().data};
  }

  std::vector<kernels::FusedProgram::Instruction> instructions_;
  std::vector<int32_t> operands_;
  std::vector<Output> outputs_;
  std::vector<Sum> sums_;
  Isa isa_ = isa();
  int32_t summed_buffers_ = 0;
  int32_t temporary_buffers_ = 0;
};

/// Its attribute is the address of a `Fused`, which the node's callee keeps alive.
constinit const detail::Definition fused_definition{
    .name = "fused",
    .attribute_words = 1,
    .run = [](detail::Attributes attributes, op::Inputs inputs, std::span<Tensor> results) {
      std::bit_cast<const Fused*>(static_cast<uintptr_t>(attributes[0]))->run(inputs, results);
    }};

}  // namespace

TypedNode fused_node(Graph body) {
  const auto fused = std::make_shared<const Fused>(std::move(body));
  TypedNode node{&fused_definition, {reinterpret_cast<uintptr_t>(fused.get())}, {}, 0, 0};
  node.callee = {fused, &fused->body};
  return node;
}

bool is_fusable_sum(const Graph& graph, const TypedNode& node) {
  static const detail::Definition* const sum = find_primitive("sum");
  static const detail::Definition* const sum_to = find_primitive("sum_to_size");
  return (node.definition == sum || node.definition == sum_to) && is_floating(graph.values[node.first_result].dtype);
}

}  // namespace topcell::passes
