#include "dynamic/recording/recording_file.h"

#include <topcell/switches.h>

#include "runtime/io/json_string.h"
#include "runtime/shapes/attributes.h"

namespace topcell::recording {
namespace {

constexpr int trace_version = 2;

/// `name`, or else `name#2` and so on. Names are compared as they are written, when bytes that are no UTF-8 are lost.
std::string unused_name(const std::string& name, std::map<std::string, int>& used) {
  int& uses = used[json_string(name)];
  if (++uses == 1) return name;
  for (;; ++uses) {
    std::string numbered = name + '#' + std::to_string(uses);
    if (used.try_emplace(json_string(numbered), 1).second) return numbered;
  }
}

/// Adds the members that say what is not as by default.
void add_settings(Json& line, const CellOptions& options) {
  if (!options.cache || !options.unknown_shapes || options.budget != CellOptions().budget) {
    line["options"] = {
        {"cache", options.cache}, {"unknown_shapes", options.unknown_shapes}, {"budget", options.budget}};
  }
  const bool caches = cache_enabled() && !checks_finite();
  if (!caches || auto_dynamic() != AutoDynamic::off) {
    const char* mode = std::array{"off", "shape", "rank"}.at(static_cast<size_t>(auto_dynamic()));
    line["switches"] = {{"cache", caches}, {"auto_dynamic", mode}};
  }
}

}  // namespace

Json set_inputs_json(const std::vector<Spec>& specs) { return {{"call", "set_inputs"}, {"specs", specs_json(specs)}}; }

RecordingFile::CellEntry& RecordingFile::entry_of(const CellPointer& cell) {
  const auto [found, is_new] = cells_.try_emplace(cell);
  if (is_new) {
    found->second.name = unused_name(cell->name(), cell_names_);
    if (const Specs specs = cell->specs()) found->second.calls.push_back(set_inputs_json(*specs));
  }
  return found->second;
}

const std::string& RecordingFile::stand_in_name(const DynamicDetectNodeInfo& node) {
  const detail::Primitive op = node.primitive();
  std::vector<uint64_t> key(op.attributes, op.attributes + op.definition->attribute_words);
  key.push_back(reinterpret_cast<uintptr_t>(op.definition));
  for (int i = 0; i < node.input_count(); ++i) {
    if (op.definition->signature.of(i) == op::Dependence::value) key.push_back(node.input(i).length);
  }
  std::string& name = stand_ins_[key];
  if (!name.empty()) return name;
  const std::string attributes = attribute_text(op);
  return name = unused_name(op.definition->name + (attributes.empty() ? "" : "(" + attributes + ")"), stand_in_names_);
}

void RecordingFile::write_step(const CellPointer& cell, size_t earlier_calls, Json tape) {
  auto& [name, calls] = entry_of(cell);
  Json line = {{"version", trace_version}, {"cell", name}};
  add_settings(line, cell->options());
  const auto later_calls = calls.begin() + static_cast<ptrdiff_t>(std::min(earlier_calls, calls.size()));
  if (later_calls != calls.begin()) line["before"] = Json::array_t(calls.begin(), later_calls);
  calls.erase(calls.begin(), later_calls);
  for (auto& [key, value] : tape.get_ref<Json::object_t&>()) line[key] = std::move(value);
  try {
    file_.write(line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
    file_.flush();
  } catch (const Error&) {
    stop();
    throw;
  }
  if (--steps_left_ == 0) stop();
}

}  // namespace topcell::recording
