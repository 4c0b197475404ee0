#include "grad/runner/plan.h"

namespace topcell {
namespace {

/// One run of a plan.
class PlanRun {
 public:
  PlanRun(const Plan& plan, const NodeList& nodes, NodeList::Registers& registers)
      : plan_(plan),
        nodes_(nodes),
        registers_(registers),
        arena_(empty(uint8, {&plan.arena_bytes, 1})),
        bases_(Plan::arena_base(nodes) + 1) {
    for (NodeList::Register parameter = 0; parameter < nodes.parameter_count; ++parameter) {
      if (registers[parameter].defined()) note_base(parameter);
    }
    for (size_t i = 0; i < nodes.constants.size(); ++i) note_base(NodeList::register_of_constant(i));
    bases_.back() = static_cast<char*>(arena_.body().data);

    frames_.reserve(plan.most_operands);
    frame_pointers_.reserve(plan.most_operands);
    while (frames_.size() < plan.most_operands) frame_pointers_.push_back(&frames_.emplace_back(sizes_tensor({})));
  }

  void operator()(const Plan::MapCall& call) const { call.run(bases_.data()); }
  void operator()(const Plan::MoveCall& call) const { call.run(bases_.data()); }

  void operator()(const Plan::KernelCall& call) {
    for (uint32_t i = 0; i < call.input_count + call.result_count; ++i) {
      point_at(frames_[i].body(), plan_.operands[call.first_operand + i]);
    }
    try {
      call.definition->compute(plan_.attributes.data() + call.first_attribute,
                               op::Inputs(std::span(frame_pointers_.data(), call.input_count)),
                               {frames_.data() + call.input_count, call.result_count});
    } catch (const Error&) {
      rethrow_in_call(call.call);
    }
  }

  void operator()(const Plan::NodeCall& call) {
    const NodeList::Instruction& instruction = nodes_.instructions[call.instruction];
    registers_.execute(instruction, call.may_donate);
    for (uint32_t k = 0; k < instruction.result_count; ++k) note_base(instruction.first_result + k);
  }

  void operator()(const Plan::Allocation& allocation) {
    const Extents sizes(plan_.extents.data() + allocation.first_extent, allocation.rank);
    registers_[allocation.target] = empty(allocation.dtype, sizes);
    note_base(allocation.target);
  }

  void operator()(const Plan::Release& release) { registers_[release.target] = {}; }

 private:
  void note_base(NodeList::Register operand) {
    bases_[Plan::base_of(nodes_, operand)] = static_cast<char*>(registers_.read(operand).body().data);
  }

  void point_at(Body& frame, const Plan::Operand& operand) const {
    const int64_t* extents = plan_.extents.data() + operand.first_extent;
    frame.data = operand.address.in(bases_.data());
    frame.dtype = operand.dtype;
    frame.rank = operand.rank;
    frame.contiguous = operand.is_contiguous;
    frame.numel = 1;
    for (int dim = 0; dim < operand.rank; ++dim) {
      frame.sizes[dim] = extents[dim];
      frame.strides[dim] = extents[operand.rank + dim];
      frame.numel *= extents[dim];
    }
  }

  const Plan& plan_;
  const NodeList& nodes_;
  NodeList::Registers& registers_;
  const Tensor arena_;
  PoolVector<char*> bases_;
  // `compute` takes tensors. These own no elements, and are pointed at the operands of each call in turn.
  PoolVector<Tensor> frames_;
  PoolVector<const Tensor*> frame_pointers_;
};

}  // namespace

void Plan::run(const NodeList& nodes, NodeList::Registers& registers) const {
  PlanRun run(*this, nodes, registers);
  for (const Call& call : calls) std::visit(run, call);
}

size_t Plan::bytes() const {
  return sizeof(*this) + calls.capacity() * sizeof(Call) + operands.capacity() * sizeof(Operand) +
         (extents.capacity() + attributes.capacity()) * sizeof(int64_t);
}

}  // namespace topcell
