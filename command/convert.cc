#include <topcell/files.h>

#include <filesystem>

#include "command/commands.h"

namespace topcell::command {
namespace {

/// Copies the settings and the tokenizer, without which transformers cannot use a folder's weights.
void copy_model_settings(const std::filesystem::path& from, const std::filesystem::path& to) {
  for (const auto& entry : std::filesystem::directory_iterator(from)) {
    const std::filesystem::path& file = entry.path();
    const std::string extension = file.extension();
    const bool is_setting =
        extension == ".json" || extension == ".txt" || extension == ".model" || extension == ".jinja";
    if (is_setting && is_regular_file(file) && !file.string().ends_with(".index.json")) {
      const std::filesystem::path copy = to / file.filename();
      if (exists(copy) && equivalent(file, copy)) continue;
      // In Hugging Face's cache, other revisions share the file at a link's end.
      if (is_symlink(copy)) remove(copy);
      copy_file(file, copy, std::filesystem::copy_options::overwrite_existing);
    }
  }
}

}  // namespace

void convert(const ConvertOptions& options) {
  const std::filesystem::path input = options.input, output = options.output;
  const bool makes_folder = !output.empty() && (is_directory(output) || !output.has_extension());
  // The output has the tensors alone, so whatever else the input holds would be lost.
  if (is_regular_file(output) && is_regular_file(input) && equivalent(input, output)) {
    throw Error(options.output + ": would overwrite the input file; choose another name");
  }
  WriteOptions written{.shard_bytes = options.shard_bytes};
  const NamedTensors tensors = read_tensors(input);
  if (makes_folder || output.extension() == ".safetensors") {
    written.metadata = read_metadata(input);
    written.metadata.emplace("format", "pt");
  }
  write_tensors(makes_folder ? output / "" : output, tensors, written);
  if (makes_folder && is_directory(input) && !equivalent(input, output)) copy_model_settings(input, output);
}

}  // namespace topcell::command
