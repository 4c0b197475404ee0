#include <topcell/nn/module.h>
#include <topcell/op/call.h>
#include <topcell/ops/slices.h>

#include <algorithm>

namespace topcell::nn {
namespace {

void require_same_layout(const Module& first, const Module& other, size_t position) {
  const NamedTensors wanted = first.state(), given = other.state();
  if (wanted.size() != given.size() || first.parameters().size() != other.parameters().size()) {
    op::fail("module {} must have the parameters and the buffers of the first, but has another number", position);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto& [name, tensor] = wanted[i];
    const auto& [its_name, its] = given[i];
    if (its_name == name && its.dtype() == tensor.dtype() && its.shape() == tensor.shape()) continue;
    op::fail("module {} has '{}', {}, where the first has '{}', {}", position, its_name, its, name, tensor);
  }
}

}  // namespace

StackedState stack_state(const std::vector<const Module*>& modules) {
  const op::Call call("stack_state", Location{});
  if (modules.empty()) op::fail("needs at least one module");
  if (std::ranges::count(modules, nullptr) != 0) op::fail("a module is null");
  const Tensors originals = join(modules[0]->parameters(), modules[0]->buffers());
  std::vector<Tensors> members(originals.size());
  for (size_t position = 0; position < modules.size(); ++position) {
    require_same_layout(*modules[0], *modules[position], position);
    const Tensors its = join(modules[position]->parameters(), modules[position]->buffers());
    for (size_t i = 0; i < its.size(); ++i) members[i].push_back(its[i]);
  }
  const Pause pause;
  StackedState state;
  for (size_t i = 0; i < originals.size(); ++i) {
    if (originals[i].is_parameter()) {
      const Tensor stacked = parameter(stack(members[i]), originals[i].name());
      stacked.set_trainable(originals[i].is_trainable());
      state.parameters.push_back(stacked);
    } else {
      state.buffers.push_back(buffer(stack(members[i]), originals[i].name()));
    }
  }
  return state;
}

}  // namespace topcell::nn
