#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/op/call.h>
#include <topcell/ops/copies.h>
#include <topcell/scopes.h>
#include <topcell/state.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/host/state_match.h"
#include "runtime/host/writes.h"
#include "runtime/modes/observer.h"
#include "runtime/tensor/host_memory.h"
#include "runtime/tensor/storage.h"

namespace topcell {

Tensor tensor_named(const NamedTensors& tensors, std::string_view name) {
  if (const auto found = std::ranges::find(tensors, name, &NamedTensor::name); found != tensors.end()) {
    return found->tensor;
  }
  std::string names;
  for (const NamedTensor& entry : tensors) names += (names.empty() ? "" : ", ") + entry.name;
  op::fail("no tensor is named '{}' among [{}]", name, names);
}

StateMatch match_state(const NamedTensors& targets, const NamedTensors& sources, bool strict) {
  std::map<std::string_view, size_t> unused;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!unused.emplace(sources[i].name, i).second) op::fail("two sources are named {}", sources[i].name);
  }

  StateMatch match;
  std::vector<std::string> faults;
  std::vector<const NamedTensor*> unmatched;
  std::set<uint64_t> matched;
  for (const NamedTensor& target : targets) {
    const auto entry = unused.extract(target.name);
    if (!entry) {
      unmatched.push_back(&target);
      continue;
    }
    const Tensor& source = sources[entry.mapped()].tensor;
    if (!source.defined() || source.shape() != target.tensor.shape()) {
      faults.push_back(fmt::format("{} is {}, not {}", target.name, op::to_text(source), op::to_text(target.tensor)));
    }
    match.copies.emplace_back(target.tensor, entry.mapped());
    matched.insert(target.tensor.id());
  }
  for (const NamedTensor* target : unmatched) {
    // Many files of weights lack batch norm's counter. As in PyTorch, it then keeps its value.
    const bool is_optional = ('.' + target->name).ends_with(".num_batches_tracked");
    if (!is_optional && !matched.contains(target->tensor.id())) match.skipped.missing.push_back(target->name);
  }
  for (const auto& entry : unused) match.skipped.extra.emplace_back(entry.first);
  if (strict) {
    for (const std::string& name : match.skipped.missing) faults.push_back(name + " is missing");
    for (const std::string& name : match.skipped.extra) faults.push_back(name + " is extra");
  }
  if (!faults.empty()) op::fail("the sources do not fit: {}", fmt::format("{}", fmt::join(faults, "; ")));
  return match;
}

SkippedNames copy_state(const NamedTensors& targets, const NamedTensors& sources, CopyStateOptions options) {
  const op::Call call("copy_state", Location{});
  StateMatch match = match_state(targets, sources, options.strict);
  const Pause pause;
  Tensors written, read;
  for (const auto& [target, position] : match.copies) {
    if (!thread_state.tracer) require_writable(target);
    written.push_back(target);
    read.push_back(sources[position].tensor);
  }
  // As when two states are swapped, an earlier write may reach a source.
  Tensors values;
  for (const bool overlaps : overlapped_by(written, read)) {
    values.push_back(overlaps ? clone(read[values.size()]) : read[values.size()]);
  }
  for (size_t i = 0; i < values.size(); ++i) written[i].copy_from(values[i]);
  return std::move(match.skipped);
}

}  // namespace topcell
