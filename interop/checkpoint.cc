// State in files: a module's own, and a whole run's.

#include <topcell/op/call.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <map>

#include "interop/formats.h"
#include "interop/positional_state.h"
#include "runtime/host/state_match.h"
#include "runtime/host/thread_streams.h"
#include "runtime/host/writes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

constexpr const char* checkpoint_key = "topcell.checkpoint";
constexpr const char* checkpoint_version = "2";
constexpr const char* default_generator_part = "default_generator";
constexpr const char* shared_generator_entry = "default_generator.shared";
constexpr const char* thread_seeds_entry = "default_generator.threads";

/// Throws the refusal of an entry that a target wants. It may be a whole module, whose tensors' names go on from its
/// own.
void require_readable(const NamedTensors& targets, const std::string& prefix,
                      const std::vector<formats::StoredTensor>& stored) {
  std::map<std::string, std::exception_ptr> refusals;
  for (const formats::StoredTensor& entry : stored) {
    if (entry.refusal) refusals.emplace(entry.name, entry.refusal);
  }
  for (const NamedTensor& target : targets) {
    const std::string name = prefix + target.name + '.';
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const auto refused = refusals.find(name.substr(0, dot));
      if (refused != refusals.end()) std::rethrow_exception(refused->second);
    }
  }
}

SkippedNames load_stored(const NamedTensors& targets, std::vector<formats::StoredTensor> stored,
                         const LoadStateOptions& options) {
  formats::fit_positional_state(targets, options.prefix, stored);
  require_readable(targets, options.prefix, stored);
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
  for (const auto& [target, position] : match.copies) {
    if (stored[position].read_into) {
      begin_write(target);
      stored[position].read_into(target);
    } else {
      target.copy_from(stored[position].tensor);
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

Checkpoint::Part::Part(std::string name, Tensor& variable) : name_(std::move(name)) {
  state_ = [name = name_, tensor = variable] {
    const Body& body = tensor.body();
    if (body.references == 1 && (body.owner == &body || body.owner->references == 1)) {
      op::fail(
          "Checkpoint: the variable of part '{}' has let go of its tensor, as after = or +=, so the part is stale; "
          "make the variable const, and change it with copy_from",
          name);
    }
    return NamedTensors{{"", tensor}};
  };
}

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
  state.push_back({shared_generator_entry, shared_generator().state_buffer()});
  state.push_back({thread_seeds_entry, thread_seeds().state_buffer()});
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
  if (found == file.metadata.end())
    op::fail(ErrorKind::file, "the file is no checkpoint; read plain weights with load_state");
  const bool is_first_version = found->second == "1";
  if (!is_first_version && found->second != checkpoint_version) {
    op::fail(ErrorKind::file, "the checkpoint has version {}, but this release reads only versions 1 and {}",
             found->second, checkpoint_version);
  }
  NamedTensors targets = state();
  // Version 1 has neither stream, so they go on from the program's seed.
  std::erase_if(targets, [&](const NamedTensor& target) {
    return is_first_version && (target.name == shared_generator_entry || target.name == thread_seeds_entry);
  });
  load_stored(targets, std::move(file.tensors), {});
}

}  // namespace topcell
