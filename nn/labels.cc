#include "nn/labels.h"

#include <topcell/op/call.h>
#include <topcell/ops/slices.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <unordered_map>

namespace topcell::optim {

std::vector<std::string> unique_names(const Tensors& parameters) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (const Tensor& parameter : parameters) ++counts[parameter.name()];
  std::vector<std::string> names;
  for (const Tensor& parameter : parameters) names.emplace_back(counts[parameter.name()] == 1 ? parameter.name() : "");
  return names;
}

Labels labels_for(const std::vector<std::string>& names) {
  const bool has_no_name = std::ranges::all_of(names, &std::string::empty);
  Labels labels;
  int64_t unnamed = 0;
  for (const std::string& name : names) {
    if (has_no_name) {
      labels.push_back(op::to_text(unnamed++));
    } else {
      labels.push_back('[' + (name.empty() ? '#' + op::to_text(unnamed++) : name) + ']');
    }
  }
  return labels;
}

void append_pieces(NamedTensors& state, const std::string& name, const Tensor& vector, const Labels& labels,
                   const Ints& sizes) {
  if (labels.size() < 2 || !labels[0].starts_with('[')) {
    state.push_back({name, vector});
    return;
  }
  const Pause pause;
  const detail::Internal internal;
  int64_t start = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    state.push_back({name + '.' + labels[i], narrow(vector, 0, start, sizes[i])});
    start += sizes[i];
  }
}

void append_pieces(NamedTensors& state, const std::string& name, const Tensor& vector, const Labels& labels) {
  append_pieces(state, name, vector, labels, std::vector<int64_t>(labels.size(), 1));
}

}  // namespace topcell::optim
