// A Hugging Face folder has its weights in one file, or in shards. Then an index, NAME.index.json, has a `weight_map`
// from each tensor's name to its shard.

#include <fmt/format.h>
#include <fnmatch.h>
#include <topcell/detail/messages.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "interop/formats.h"
#include "interop/whole_file.h"
#include "runtime/io/limits.h"
#include "runtime/io/output_file.h"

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

/// A folder that was copied out of Hugging Face's cache, or mounted without the rest of it, has such links.
void refuse_broken_link(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_symlink(path, ignored) || exists(path, ignored)) return;
  refuse(path.string(), "is a link to {}, which is missing", read_symlink(path, ignored).string());
}

/// Only the name is judged. A link may lead anywhere, as each file in Hugging Face's cache does.
std::filesystem::path shard_path(const std::string& index, const std::string& name) {
  const std::filesystem::path shard = name;
  if (shard.is_absolute() || std::ranges::count(shard, "..") > 0 || name.find('\0') != std::string::npos) {
    refuse(index, "names the shard '{}', which is outside its folder", detail::excerpt(name));
  }
  std::filesystem::path path = std::filesystem::path(index).parent_path() / shard.lexically_normal();
  refuse_broken_link(path);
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

std::string written_index_name() { return weight_file_names[0] + std::string(shard_index_suffix); }

/// Gives the names of the files, of which the last is the one that a reader opens.
std::vector<std::string> write_model_files(const std::filesystem::path& folder, const NamedTensors& tensors,
                                           const WriteOptions& options) {
  Metadata metadata = options.metadata;
  metadata.merge(pytorch_metadata());
  const std::vector<NamedTensors> shards = cut_into_shards(tensors, options.shard_bytes);
  if (shards.size() == 1) {
    write_safetensors(folder / weight_file_names[0], tensors, metadata);
    return {weight_file_names[0]};
  }
  std::vector<std::string> files;
  nlohmann::json index;
  int64_t total = 0;
  for (const NamedTensors& shard : shards) {
    files.push_back(fmt::format("model-{:05}-of-{:05}.safetensors", files.size() + 1, shards.size()));
    write_safetensors(folder / files.back(), shard, metadata);
    for (const auto& [name, tensor] : shard) {
      index["weight_map"][name] = files.back();
      total += tensor.numel() * item_size(tensor.dtype());
    }
  }
  index["metadata"]["total_size"] = total;
  files.push_back(written_index_name());
  write_file(folder / files.back(), [&](const ByteSink& sink) { sink(index.dump(2) + '\n'); });
  return files;
}

/// The names of the files that an earlier model left, and that a new one replaces.
std::set<std::string> earlier_model_files(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool is_shard = fnmatch("model-????[0-9]-of-????[0-9].safetensors", name.c_str(), 0) == 0;
    if (!is_shard && name != weight_file_names[0] && name != written_index_name()) continue;
    if (entry.is_directory()) refuse(entry.path().string(), "is a folder, not a regular file");
    refuse_read_only(entry.path());
    names.insert(name);
  }
  return names;
}

/// A folder inside another, where files wait until all are whole.
struct StagingFolder {
  explicit StagingFolder(const std::filesystem::path& parent) {
    std::string name = parent / "topcell-XXXXXX";
    if (!mkdtemp(name.data())) refuse_with_errno(parent.string(), "written");
    path = name;
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  std::filesystem::path path;
};

struct FileMove {
  std::filesystem::path from, to;
};

/// Makes all the moves in their order, or after a failure none.
void move_files(const std::vector<FileMove>& moves) {
  size_t done = 0;
  try {
    for (; done < moves.size(); ++done) std::filesystem::rename(moves[done].from, moves[done].to);
  } catch (...) {
    for (std::error_code ignored; done-- > 0;) std::filesystem::rename(moves[done].to, moves[done].from, ignored);
    throw;
  }
}

}  // namespace

std::string weights_in_folder(const std::string& folder) {
  std::vector<std::filesystem::path> paths;
  for (const char* name : weight_file_names) {
    paths.push_back(std::filesystem::path(folder) / name);
    paths.emplace_back(paths.back().string() + std::string(shard_index_suffix));
  }
  for (const std::filesystem::path& path : paths) {
    if (std::error_code ignored; is_regular_file(path, ignored)) return path;
  }
  for (const std::filesystem::path& path : paths) refuse_broken_link(path);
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

// Shards that replaced the old ones as they were written would, after a failure, load as a mix of two models.
void write_model_folder(const std::string& path, const NamedTensors& tensors, const WriteOptions& options) try {
  const std::filesystem::path folder = path;
  create_directories(folder);
  const std::set<std::string> earlier = earlier_model_files(folder);
  const StagingFolder staging(folder);
  const std::vector<std::string> names = write_model_files(staging.path, tensors, options);
  // The old index goes first and the new one comes last, so that a kill between them leaves no model that loads. A lone
  // file takes the place of its namesake in one step.
  std::vector<FileMove> moves;
  for (const std::string& name : earlier | std::views::reverse) {
    if (names != std::vector{name}) moves.push_back({folder / name, staging.path / ("earlier-" + name)});
  }
  for (const std::string& name : names) {
    if (exists(folder / name)) permissions(staging.path / name, status(folder / name).permissions());
    // A link is replaced, since in Hugging Face's cache other revisions share the file at its end.
    moves.push_back({staging.path / name, folder / name});
  }
  move_files(moves);
} catch (const std::filesystem::filesystem_error& error) {
  refuse(path, "cannot be written: {}", error.code().message());
}

}  // namespace topcell::formats
