#include <topcell/creation.h>
#include <topcell/files.h>

#include "tests/fuzz/support/fuzzer.h"

namespace topcell::fuzz {
namespace {

constexpr const char* index_name = "folder/model.safetensors.index.json";

/// Beside the folder lies a file that no index may reach.
const std::string& sharded_folder() {
  static const std::string folder = [] {
    write_tensors(scratch_path("outside.safetensors"), {{"outside", ones(1)}});
    write_tensors(scratch_path("folder/"), {{"a", ones(1)}, {"b", ones(1)}}, {.shard_bytes = 4});
    return scratch_path("folder");
  }();
  return folder;
}

}  // namespace

std::vector<std::string> seeds() {
  sharded_folder();
  return {read_scratch(index_name), R"({"weight_map": {"outside": "./../outside.safetensors"}, "more": [[1], {}]})"};
}

void feed(const std::string& input) {
  const std::string& folder = sharded_folder();
  write_scratch(index_name, input);
  for (const NamedTensor& entry : read_tensors(folder))
    require(entry.name != "outside", "the index stays in its folder");
}

}  // namespace topcell::fuzz
