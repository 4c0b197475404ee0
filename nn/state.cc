#include <fmt/format.h>
#include <topcell/op/call.h>
#include <topcell/scopes.h>
#include <topcell/state.h>

#include <map>
#include <set>

namespace topcell {

void copy_state(const NamedTensors& targets, const NamedTensors& sources, CopyStateOptions options) {
  const op::Call call("copy_state", Location{});
  std::map<std::string_view, Tensor> unused;
  for (const auto& [name, source] : sources) {
    if (!unused.emplace(name, source).second) op::fail("two sources are named {}", name);
  }

  std::vector<std::string> faults;
  std::vector<std::pair<Tensor, Tensor>> copies;
  std::vector<const NamedTensor*> unmatched;
  std::set<uint64_t> matched;
  for (const NamedTensor& target : targets) {
    const auto entry = unused.extract(target.name);
    if (!entry) {
      unmatched.push_back(&target);
      continue;
    }
    const Tensor& source = entry.mapped();
    if (!source.defined() || source.shape() != target.tensor.shape()) {
      faults.push_back(fmt::format("{} is {}, not {}", target.name, op::to_text(source), op::to_text(target.tensor)));
    }
    copies.emplace_back(target.tensor, source);
    matched.insert(target.tensor.id());
  }
  if (options.strict) {
    for (const NamedTensor* target : unmatched) {
      if (!matched.contains(target->tensor.id())) faults.push_back(target->name + " is missing");
    }
    for (const auto& entry : unused) faults.push_back(fmt::format("{} is extra", entry.first));
  }
  if (!faults.empty()) op::fail("the sources do not fit: {}", fmt::format("{}", fmt::join(faults, "; ")));

  const Pause pause;
  for (const auto& [target, source] : copies) target.copy_from(source);
}

}  // namespace topcell
