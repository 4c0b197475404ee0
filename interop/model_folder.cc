// A Hugging Face folder has its weights in one file, or in shards. Then an index, NAME.index.json, has a `weight_map`
// from each tensor's name to its shard.

#include <fmt/format.h>
#include <topcell/detail/messages.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "interop/formats.h"
#include "interop/whole_file.h"
#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

/// Those of transformers, in its order of preference; then those of diffusers and of PEFT.
constexpr const char* weight_file_names[] = {
    "model.safetensors",           "pytorch_model.bin",         "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"};

/// The index's `weight_map`. Nothing else is kept as it is parsed.
nlohmann::json weight_map(const InputFile& index) try {
  using enum nlohmann::json::parse_event_t;
  const std::string& path = index.path();
  if (index.size() > limits::shard_index_bytes) {
    refuse(path, "has {} bytes, but the limit for an index is {}", index.size(), limits::shard_index_bytes);
  }
  const std::string text = index.bytes(0, index.size()).take(index.size(), "the index");
  bool is_in_map = false;
  const auto keeps = [&](int depth, nlohmann::json::parse_event_t event, const nlohmann::json& parsed) {
    if (depth > limits::json_depth) refuse(path, "nests more than {} deep, which is the limit", limits::json_depth);
    if (depth == 1 && event == key) is_in_map = parsed == "weight_map";
    if (is_in_map && (event == array_start || (depth > 1 && !parsed.is_string()))) {
      refuse(path, "has a weight_map that is no object from names to files");
    }
    return depth == 0 || is_in_map;
  };
  nlohmann::json whole = nlohmann::json::parse(text, keeps);
  if (!whole.contains("weight_map") || !whole["weight_map"].is_object()) refuse(path, "has no weight_map");
  return std::move(whole["weight_map"]);
} catch (const nlohmann::json::exception& error) {
  const std::string_view cause = error.what();
  refuse(index.path(), "is cut off or no JSON:{}", detail::excerpt(cause.substr(cause.find(']') + 1)));
}

/// Only the name is judged. A link may lead anywhere, as each file in Hugging Face's cache does.
std::filesystem::path shard_path(const std::string& index, const std::string& name) {
  const std::filesystem::path shard = name;
  if (shard.is_absolute() || std::ranges::count(shard, "..") > 0 || name.find('\0') != std::string::npos) {
    refuse(index, "names the shard '{}', which is outside its folder", detail::excerpt(name));
  }
  std::filesystem::path path = std::filesystem::path(index).parent_path() / shard.lexically_normal();
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) refuse(index, "names the shard '{}', which is missing", detail::excerpt(name));
  return path;
}

/// In order. A tensor that is larger than `shard_bytes` has a shard to itself.
std::vector<NamedTensors> cut_into_shards(const NamedTensors& tensors, int64_t shard_bytes) {
  std::vector<NamedTensors> shards(1);
  int64_t filled = 0;
  for (const NamedTensor& entry : tensors) {
    const int64_t bytes = entry.tensor.numel() * item_size(entry.tensor.dtype());
    if (filled > 0 && filled + bytes > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().push_back(entry);
    filled += bytes;
  }
  return shards;
}

}  // namespace

std::string weights_in_folder(const std::string& folder) {
  for (const char* name : weight_file_names) {
    for (const std::string_view suffix : {std::string_view(), shard_index_suffix}) {
      const std::filesystem::path path = std::filesystem::path(folder) / (name + std::string(suffix));
      if (std::error_code ignored; is_regular_file(path, ignored)) return path;
    }
  }
  refuse(folder, "is a folder without a model: it has no {} or {}, and no {} of either", weight_file_names[0],
         weight_file_names[1], shard_index_suffix);
}

TensorFile open_shards(const InputFile& index) {
  const nlohmann::json map = weight_map(index);
  std::map<std::string_view, std::vector<std::string_view>> listed;  // the tensors of each shard
  for (auto entry = map.begin(); entry != map.end(); ++entry) {
    listed[entry->get_ref<const std::string&>()].push_back(entry.key());
  }
  std::map<std::string, std::vector<std::string_view>> shards;
  for (const auto& [shard, names] : listed) {
    std::ranges::copy(names, std::back_inserter(shards[shard_path(index.path(), std::string(shard))]));
  }

  TensorFile contents;
  std::map<std::string, std::string_view, std::less<>> homes;
  for (const auto& [path, names] : shards) {
    for (StoredTensor& stored : open_single_file(InputFile(path)).tensors) {
      const auto [home, is_new] = homes.emplace(stored.name, path);
      if (!is_new) refuse(path, "has the tensor '{}', and so has {}", detail::excerpt(stored.name), home->second);
      contents.tensors.push_back(std::move(stored));
    }
    for (const std::string_view name : names) {
      const auto home = homes.find(name);
      if (home != homes.end() && home->second == path) continue;
      refuse(path, "lacks the tensor '{}', which {} puts there", detail::excerpt(name), index.path());
    }
  }
  return contents;
}

void write_model_folder(const std::string& path, const NamedTensors& tensors, const WriteOptions& options) {
  const std::filesystem::path folder = path, single = folder / weight_file_names[0];
  std::error_code error;
  create_directories(folder, error);
  if (error) refuse(path, "cannot be made: {}", error.message());
  Metadata metadata = options.metadata;
  metadata.merge(pytorch_metadata());
  const std::vector<NamedTensors> shards = cut_into_shards(tensors, options.shard_bytes);
  const std::string index_path = single.string() + std::string(shard_index_suffix);

  if (shards.size() == 1) {
    write_safetensors(single, tensors, metadata);
  } else {
    nlohmann::json index;
    int64_t total = 0;
    for (size_t i = 0; i < shards.size(); ++i) {
      const std::string shard = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
      write_safetensors(folder / shard, shards[i], metadata);
      for (const auto& [name, tensor] : shards[i]) {
        index["weight_map"][name] = shard;
        total += tensor.numel() * item_size(tensor.dtype());
      }
    }
    index["metadata"]["total_size"] = total;
    write_file(index_path, [&](const ByteSink& sink) { sink(index.dump(2) + '\n'); });
  }
  // An earlier model of the other kind would be read in place of this one, or mistaken for it.
  const std::filesystem::path stale = shards.size() == 1 ? index_path : single.string();
  remove(stale, error);
  if (error) refuse(stale.string(), "cannot be removed: {}", error.message());
}

}  // namespace topcell::formats
