#include "interop/positional_state.h"

#include <topcell/creation.h>
#include <topcell/ops/slices.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <set>

namespace topcell::formats {
namespace {

using StoredByName = std::map<std::string, StoredTensor>;

/// The text before and after a label, such as `optimizer.` and `.exp_avg` around `[head.weight]`.
using AroundLabel = std::pair<std::string, std::string>;

/// The targets that differ in their label alone, in their order, under the names that the file would have.
std::map<AroundLabel, NamedTensors> labelled_families(const NamedTensors& targets, const std::string& prefix) {
  std::map<AroundLabel, NamedTensors> families;
  for (const auto& [name, tensor] : targets) {
    const size_t open = ('.' + name).find(".[");
    const size_t close = name.rfind(']');
    if (open == std::string::npos || close == std::string::npos || close < open) continue;
    families[{prefix + name.substr(0, open), name.substr(close + 1)}].push_back({prefix + name, tensor});
  }
  return families;
}

/// A schedule of version 1 has no factors, and so follows its curve.
void add_factors(const NamedTensors& targets, const std::string& prefix, StoredByName& file) {
  constexpr std::string_view step = "step";
  for (const NamedTensor& counter : targets) {
    const std::string& name = counter.name;
    if (!name.ends_with(step)) continue;
    const std::string schedule = name.substr(0, name.size() - step.size());
    const auto initial = file.find(prefix + schedule + "initial_lr");
    const auto is_factor = [&](const NamedTensor& target) { return target.name.starts_with(schedule + "factor"); };
    if (initial == file.end() || std::ranges::none_of(targets, is_factor)) continue;
    file.try_emplace(prefix + schedule + "factor", StoredTensor{"", ones(initial->second.tensor.shape(), {float64})});
  }
}

/// `NAME` becomes `NAME.[a]`, `NAME.[b]` and so on, which lie end to end in it.
void cut_into_pieces(const std::string& name, const NamedTensors& family, StoredByName& file) {
  const StoredTensor& whole = file.at(name);
  int64_t total = 0;
  for (const NamedTensor& piece : family) total += piece.tensor.numel();
  if (whole.tensor.shape() != Ints(total)) return;
  const Tensor elements = whole.read_into ? zeros(total, {whole.tensor.dtype()}) : whole.tensor;
  if (whole.read_into) whole.read_into(elements);
  file.erase(name);
  int64_t start = 0;
  for (const NamedTensor& piece : family) {
    file[piece.name] = {"", narrow(elements, 0, start, piece.tensor.numel())};
    start += piece.tensor.numel();
  }
}

/// `BEFORE0AFTER`, `BEFORE1AFTER` and so on take the family's names. The numbers may have gaps, since not every group
/// has a momentum.
void name_in_order(const AroundLabel& around, const NamedTensors& family, StoredByName& file) {
  const auto& [before, after] = around;
  std::set<std::pair<size_t, std::string>> numbered;  // the shorter of two numbers is the less
  for (auto entry = file.lower_bound(before); entry != file.end() && entry->first.starts_with(before); ++entry) {
    const std::string& name = entry->first;
    const size_t end = std::min(name.find_first_not_of("0123456789", before.size()), name.size());
    if (end > before.size() && name.substr(end) == after) numbered.emplace(name.size(), name);
  }
  if (numbered.size() != family.size()) return;
  auto target = family.begin();
  for (const auto& [size, name] : numbered) file[target++->name] = std::move(file.extract(name).mapped());
}

}  // namespace

void fit_positional_state(const NamedTensors& targets, const std::string& prefix, std::vector<StoredTensor>& stored) {
  const Pause pause;
  StoredByName file;
  for (const StoredTensor& entry : stored) {
    if (!file.emplace(entry.name, entry).second) return;
  }
  add_factors(targets, prefix, file);
  for (const auto& [around, family] : labelled_families(targets, prefix)) {
    if (std::ranges::any_of(family, [&](const NamedTensor& target) { return file.contains(target.name); })) continue;
    const std::string whole = around.first.substr(0, around.first.size() - 1);
    if (around.second.empty() && file.contains(whole)) {
      cut_into_pieces(whole, family, file);
    } else {
      name_in_order(around, family, file);
    }
  }
  stored.clear();
  for (auto& [name, entry] : file) stored.emplace_back(std::move(entry)).name = name;
}

}  // namespace topcell::formats
