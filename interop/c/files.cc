#include <topcell/c/files.h>
#include <topcell/files.h>

#include "interop/c/json.h"

using namespace topcell;
using namespace topcell::detail::c;

namespace {

NamedTensors state_from(const char* const* names, topcell_tensor* const* tensors, size_t count) {
  const Tensors values = tensors_from(tensors, count, "the array of tensors");
  NamedTensors state;
  for (const std::string& name : texts_from(names, count, "names")) state.push_back({name, values[state.size()]});
  return state;
}

Metadata metadata_from(const std::vector<std::string>& texts) {
  if (texts.size() % 2 != 0) reject("the metadata's key '" + texts.back() + "' has no value");
  Metadata metadata;
  for (size_t i = 0; i < texts.size(); i += 2) metadata[texts[i]] = texts[i + 1];
  return metadata;
}

/// Calls `act` on the checkpoint whose parts the names begin with.
void with_checkpoint(const NamedTensors& state, void (Checkpoint::*act)(const std::string&) const, const char* path) {
  struct Entries {
    NamedTensors state() const { return tensors; }
    NamedTensors tensors;
  };
  std::map<std::string, Entries> by_part;
  for (const auto& [name, tensor] : state) {
    const size_t dot = name.find('.');
    by_part[name.substr(0, dot)].tensors.push_back({dot == std::string::npos ? "" : name.substr(dot + 1), tensor});
  }
  std::vector<Checkpoint::Part> parts;
  parts.reserve(by_part.size());
  for (auto& [name, entries] : by_part) parts.emplace_back(name, entries);
  (Checkpoint(std::move(parts)).*act)(checked(path, "path"));
}

}  // namespace

topcell_status topcell_read_tensors(const char* path, topcell_list** result) {
  return listing(result, [&] { return named_list_of(read_tensors(checked(path, "path"))); });
}

topcell_status topcell_read_metadata(const char* path, char** result) {
  return guarded([&] { give_json(read_metadata(checked(path, "path")), result); });
}

topcell_status topcell_write_tensors(const char* path, const char* const* names, topcell_tensor* const* tensors,
                                     size_t count, const topcell_argument* options, size_t option_count) {
  return guarded([&] {
    WriteOptions chosen;
    std::vector<std::string> metadata;
    read_options("write_tensors", "metadata, compress, shard_bytes", options, option_count,
                 {&metadata, &chosen.compress, &chosen.shard_bytes});
    chosen.metadata = metadata_from(metadata);
    write_tensors(checked(path, "path"), state_from(names, tensors, count), chosen);
  });
}

topcell_status topcell_load_state(const char* path, const char* const* names, topcell_tensor* const* targets,
                                  size_t count, const topcell_argument* options, size_t option_count, char** skipped) {
  return guarded([&] {
    LoadStateOptions chosen;
    read_options("load_state", "strict, prefix", options, option_count, {&chosen.strict, &chosen.prefix});
    const auto [missing, extra] = load_state(state_from(names, targets, count), checked(path, "path"), chosen);
    if (skipped) give_json({{"missing", missing}, {"extra", extra}}, skipped);
  });
}

topcell_status topcell_save_checkpoint(const char* path, const char* const* names, topcell_tensor* const* tensors,
                                       size_t count) {
  return guarded([&] { with_checkpoint(state_from(names, tensors, count), &Checkpoint::save, path); });
}

topcell_status topcell_load_checkpoint(const char* path, const char* const* names, topcell_tensor* const* targets,
                                       size_t count) {
  return guarded([&] { with_checkpoint(state_from(names, targets, count), &Checkpoint::load, path); });
}
