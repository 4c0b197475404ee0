#include "grad/runner.h"

#include "runtime/executor.h"

namespace topcell {
namespace {

constexpr int32_t never = -1;

/// For each value, the last node that reads it or else makes it; past the last node for an output.
std::vector<int32_t> last_uses(const FuncGraph& graph) {
  std::vector<int32_t> last(graph.values.size(), never);
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    for (const ValueId input : graph.nodes[n].inputs) last[input] = n;
    std::fill_n(last.begin() + graph.nodes[n].first_result, graph.nodes[n].result_count, n);
  }
  for (const ValueId output : graph.outputs) last[output] = INT32_MAX;
  return last;
}

}  // namespace

Runner::Runner(const FuncGraph& graph) {
  std::vector<int32_t> last = last_uses(graph);
  std::vector<Place> place_of(graph.values.size(), nowhere);
  for (const ValueId parameter : graph.parameters) {
    if (last[parameter] == never) unused_parameters_.push_back(register_count_);
    place_of[parameter] = register_count_++;
  }
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!graph.values[value].constant.defined() || last[value] == never) continue;
    place_of[value] = ~static_cast<Place>(constants_.size());
    constants_.push_back(graph.values[value].constant);
  }

  instructions_.reserve(graph.nodes.size());
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    const FuncGraph::Node& node = graph.nodes[n];
    Instruction instruction{node.definition,
                            static_cast<uint32_t>(attributes_.size()),
                            static_cast<uint32_t>(places_.size()),
                            static_cast<uint32_t>(node.inputs.size()),
                            0,
                            register_count_,
                            static_cast<uint32_t>(node.result_count),
                            nowhere};
    attributes_.insert(attributes_.end(), node.attributes.begin(), node.attributes.end());
    most_inputs_ = std::max(most_inputs_, node.inputs.size());
    for (const ValueId input : node.inputs) places_.push_back(place_of[input]);
    const auto free_if_dying = [&](ValueId value) {
      if (last[value] != n || place_of[value] < 0) return false;
      last[value] = never;
      places_.push_back(place_of[value]);
      ++instruction.dying_count;
      return true;
    };
    for (const ValueId input : node.inputs) {
      if (!free_if_dying(input) || !node.definition->elementwise) continue;
      const bool same_shape = graph.values[input].shape == graph.values[node.first_result].shape;
      const bool is_temporary = place_of[input] >= std::ssize(graph.parameters);
      if (instruction.donor == nowhere || (same_shape && is_temporary)) instruction.donor = place_of[input];
    }
    for (ValueId result = node.first_result; result < node.first_result + node.result_count; ++result) {
      place_of[result] = register_count_++;
      free_if_dying(result);
    }
    instructions_.push_back(instruction);
  }
  for (const ValueId output : graph.outputs) outputs_.push_back(place_of[output]);
}

PoolVector<Tensor> Runner::run(PoolVector<Tensor> arguments, Listener* listener) const {
  PoolVector<Tensor> registers = std::move(arguments);
  registers.resize(register_count_);
  for (const Place parameter : unused_parameters_) registers[parameter] = {};
  const auto at = [&](Place place) { return place < 0 ? &constants_[~place] : &registers[place]; };

  PoolVector<const Tensor*> pointers(most_inputs_);
  for (const Instruction& instruction : instructions_) {
    const Place* places = places_.data() + instruction.first_place;
    for (uint32_t i = 0; i < instruction.input_count; ++i) pointers[i] = at(places[i]);
    const op::Inputs inputs(std::span(pointers.data(), instruction.input_count));
    const op::Definition& definition = *instruction.definition;
    if (definition.elementwise) {
      Tensor* donor = instruction.donor == nowhere ? nullptr : &registers[instruction.donor];
      registers[instruction.first_result] = run_elementwise(definition, inputs, donor);
    } else {
      topcell::run({&definition, attributes_.data() + instruction.first_attribute}, inputs,
                   {registers.data() + instruction.first_result, instruction.result_count});
      if (definition.has_effect && listener) listener->after_effect();
    }
    for (uint32_t i = 0; i < instruction.dying_count; ++i) registers[places[instruction.input_count + i]] = {};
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
