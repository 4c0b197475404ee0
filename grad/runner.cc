#include "grad/runner.h"

#include "grad/passes/memory_plan.h"
#include "runtime/executor.h"
#include "runtime/profiler/span.h"

namespace topcell {

Runner::Runner(const Graph& graph) {
  passes::MemoryPlan plan(graph);
  std::vector<Place> place_of(graph.values.size(), nowhere);
  for (const ValueId parameter : graph.parameters) {
    if (plan.freed_after[parameter] == plan.at_start) unused_parameters_.push_back(register_count_);
    place_of[parameter] = register_count_++;
  }
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!graph.values[value].constant.defined() || plan.freed_after[value] == plan.at_start) continue;
    place_of[value] = ~static_cast<Place>(constants_.size());
    constants_.push_back(graph.values[value].constant);
  }

  instructions_.reserve(graph.nodes.size());
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    const Graph::Node& node = graph.nodes[n];
    Instruction instruction{.definition = node.definition,
                            .first_attribute = static_cast<uint32_t>(attributes_.size()),
                            .first_place = static_cast<uint32_t>(places_.size()),
                            .input_count = static_cast<uint32_t>(node.inputs.size()),
                            .dying_count = 0,
                            .first_result = register_count_,
                            .result_count = static_cast<uint32_t>(node.result_count),
                            .donor = plan.donors[n] == plan.no_donor ? nowhere : place_of[plan.donors[n]],
                            .call = node.call};
    attributes_.insert(attributes_.end(), node.attributes.begin(), node.attributes.end());
    if (node.callee) callees_.push_back(node.callee);
    most_inputs_ = std::max(most_inputs_, node.inputs.size());
    for (const ValueId input : node.inputs) places_.push_back(place_of[input]);
    const auto free_if_dying = [&](ValueId value) {
      if (plan.freed_after[value] != n) return;
      plan.freed_after[value] = plan.never;
      places_.push_back(place_of[value]);
      ++instruction.dying_count;
    };
    std::ranges::for_each(node.inputs, free_if_dying);
    for (ValueId result = node.first_result; result < node.first_result + node.result_count; ++result) {
      place_of[result] = register_count_++;
      free_if_dying(result);
    }
    instructions_.push_back(instruction);
  }
  for (const ValueId output : graph.outputs) outputs_.push_back(place_of[output]);
}

PoolVector<Tensor> Runner::run(PoolVector<Tensor> arguments, const std::function<void()>& after_effect) const {
  PoolVector<Tensor> registers = std::move(arguments);
  registers.resize(register_count_);
  for (const Place parameter : unused_parameters_) registers[parameter] = {};
  const auto at = [&](Place place) { return place < 0 ? &constants_[~place] : &registers[place]; };

  PoolVector<const Tensor*> pointers(most_inputs_);
  for (const Instruction& instruction : instructions_) {
    try {
      const Place* places = places_.data() + instruction.first_place;
      for (uint32_t i = 0; i < instruction.input_count; ++i) pointers[i] = at(places[i]);
      const op::Inputs inputs(std::span(pointers.data(), instruction.input_count));
      const detail::Definition& definition = *instruction.definition;
      const ProfileSpan span(ProfileSpan::Part::forward, definition.name, instruction.call);
      Tensor* donor = instruction.donor == nowhere ? nullptr : &registers[instruction.donor];
      if (definition.elementwise) {
        registers[instruction.first_result] = run_elementwise(definition, inputs, donor);
      } else {
        if (donor && is_sole_holder(*donor)) registers[instruction.first_result] = alias(*donor);
        topcell::run({&definition, attributes_.data() + instruction.first_attribute}, inputs,
                     {registers.data() + instruction.first_result, instruction.result_count});
        if (definition.has_effect && after_effect) after_effect();
      }
      for (uint32_t i = 0; i < instruction.dying_count; ++i) registers[places[instruction.input_count + i]] = {};
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      // What a closure throws passes through as it is.
      const op::Call* outer = op::Call::outermost();
      if (instruction.definition->has_effect || !instruction.call || (outer && outer->name() == instruction.call))
        throw;
      throw Error(std::string(error.what()) + ", in " + instruction.call);
    }
  }

  PoolVector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Place place : outputs_) outputs.push_back(*at(place));
  return outputs;
}

size_t Runner::bytes() const {
  return instructions_.capacity() * sizeof(Instruction) + (attributes_.capacity() + constants_.capacity()) * 8 +
         (places_.capacity() + outputs_.capacity() + unused_parameters_.capacity()) * sizeof(Place);
}

}  // namespace topcell
