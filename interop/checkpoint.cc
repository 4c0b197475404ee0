// State in files: a module's own, and a whole run's.

#include <topcell/op/call.h>
#include <topcell/scopes.h>

#include <algorithm>

#include "interop/formats.h"
#include "runtime/state_match.h"
#include "runtime/storage.h"

namespace topcell {
namespace {

constexpr const char* checkpoint_key = "topcell.checkpoint";
constexpr const char* checkpoint_version = "1";
constexpr const char* default_generator_part = "default_generator";

SkippedNames load_stored(const NamedTensors& targets, std::vector<formats::StoredTensor> stored,
                         const LoadStateOptions& options) {
  std::erase_if(stored, [&](const formats::StoredTensor& entry) { return !entry.name.starts_with(options.prefix); });
  NamedTensors sources;
  for (const formats::StoredTensor& entry : stored) {
    sources.push_back({entry.name.substr(options.prefix.size()), entry.tensor});
  }
  const StateMatch match = match_state(targets, sources, options.strict);
  if (match.copies.empty() && !targets.empty()) {
    op::fail("the file has none of the names, such as {}{}", options.prefix, targets[0].name);
  }
  for (const auto& copy : match.copies) require_writable(copy.first);

  const Pause pause;
  for (const auto& [target, place] : match.copies) {
    if (stored[place].read_into) {
      begin_write(target);
      stored[place].read_into(target);
    } else {
      target.copy_from(stored[place].tensor);
    }
  }
  return match.skipped;
}

}  // namespace

SkippedNames load_state(const NamedTensors& targets, const std::string& path, const LoadStateOptions& options) {
  const op::Call call("load_state", Location{}, path);
  return load_stored(targets, formats::open_tensor_file(path).tensors, options);
}

Checkpoint::Part::Part(std::string name, const Generator& generator)
    : Part(std::move(name), generator.state_buffer()) {}

Checkpoint::Part::Part(std::string name, const Tensor& tensor)
    : name_(std::move(name)), state_([tensor] { return NamedTensors{{"", tensor}}; }) {}

Checkpoint::Checkpoint(std::vector<Part> parts) : parts_(std::move(parts)) {
  const op::Call call("Checkpoint", Location{});
  for (const Part& part : parts_) {
    const std::string& name = part.name_;
    if (name.empty() || name.find('.') != std::string::npos) op::fail("the name '{}' is empty or has a dot", name);
    if (name == default_generator_part || std::ranges::count(parts_, name, &Part::name_) > 1) {
      op::fail("the name '{}' is taken", name);
    }
  }
}

NamedTensors Checkpoint::state() const {
  NamedTensors state;
  for (const Part& part : parts_) {
    for (const auto& [name, tensor] : part.state_()) {
      state.push_back({name.empty() ? part.name_ : part.name_ + '.' + name, tensor});
    }
  }
  state.push_back({default_generator_part, default_generator().state_buffer()});
  return state;
}

void Checkpoint::save(const std::string& path) const {
  const NamedTensors tensors = state();
  formats::require_storable(path, tensors);
  formats::write_safetensors(path, tensors, {{checkpoint_key, checkpoint_version}});
}

void Checkpoint::load(const std::string& path) const {
  const op::Call call("Checkpoint::load", Location{}, path);
  formats::TensorFile file = formats::open_tensor_file(path);
  const auto found = file.metadata.find(checkpoint_key);
  if (found == file.metadata.end()) op::fail("the file is no checkpoint; read plain weights with load_state");
  if (found->second != checkpoint_version) {
    op::fail("the checkpoint has version {}, but this release reads only version {}", found->second,
             checkpoint_version);
  }
  load_stored(state(), std::move(file.tensors), {});
}

}  // namespace topcell
