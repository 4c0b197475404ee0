#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class ModelFolders : public ::testing::Test {
 protected:
  ModelFolders() { std::filesystem::create_directory(model); }

  void expect_weights(const std::string& path) const {
    const NamedTensors found = read_tensors(path);
    ASSERT_EQ(found.size(), weights.size());
    for (const auto& [name, tensor] : weights) EXPECT_TRUE(same_bits(tensor_named(found, name), tensor)) << name;
  }
  int64_t file_count() const { return std::distance(std::filesystem::directory_iterator(model), {}); }
  /// The index is written with single quotes.
  std::string refusal(std::string index) const {
    std::ranges::replace(index, '\'', '"');
    folder.write("model/model.safetensors.index.json", index);
    return error_of([&] { read_tensors(model); });
  }

  ScratchFolder folder;
  const std::string model = folder.path() + "/model/";
  const NamedTensors weights{{"a", arange(4.0)}, {"b", arange(2)}, {"c", ones(20)}};
};

TEST_F(ModelFolders, TheLatestModelIsReadShardedOrNot) {
  for (const int64_t shard_bytes : {1000, 32, 1, 1000}) {
    write_tensors(model, {{"stale", ones(9)}, {"too", ones(9)}}, {.shard_bytes = shard_bytes == 1000 ? 1 : 1000});
    write_tensors(model, weights, {.metadata = {{"note", "kept"}}, .shard_bytes = shard_bytes});
    expect_weights(folder.path() + "/model");
    EXPECT_EQ(std::filesystem::exists(model + "model.safetensors.index.json"), shard_bytes < 1000);
  }
  EXPECT_EQ(read_metadata(model + "model.safetensors"), (Metadata{{"format", "pt"}, {"note", "kept"}}));
  EXPECT_EQ(file_count(), 1) << "no earlier shard is left";
}

TEST_F(ModelFolders, AFailureAtALaterShardLeavesTheEarlierModel) {
  write_tensors(model, weights, {.shard_bytes = 1});
  const NamedTensors others{{"a", zeros(4)}, {"b", zeros(2)}, {"\xFF", zeros(20)}};
  EXPECT_THAT(error_of([&] { write_tensors(model, others, {.shard_bytes = 1}); }), HasSubstr("not UTF-8"));
  expect_weights(model);
  EXPECT_EQ(file_count(), 4);
}

TEST_F(ModelFolders, WritingLeavesTheFilesOfACache) {
  const std::string blob = folder.path() + "/blob.safetensors";
  std::filesystem::create_symlink("../blob.safetensors", model + "model.safetensors");
  EXPECT_THAT(error_of([&] { read_tensors(model); }), HasSubstr("a link to ../blob.safetensors, which is missing"));
  write_tensors(blob, weights);
  write_tensors(model, {{"tuned", ones(1)}});
  EXPECT_EQ(read_tensors(model)[0].name, "tuned");
  expect_weights(blob);
}

TEST_F(ModelFolders, ShardsMayBePicklesAndLinks) {
  write_tensors(model + "one.bin", {weights[0], weights[2]});
  write_tensors(folder.path() + "/blob.bin", {weights[1]});
  std::filesystem::create_symlink("../blob.bin", model + "two.bin");
  const std::string index = folder.write(
      "model/pytorch_model.bin.index.json",
      R"({"metadata": {"sizes": [1, {}]}, "weight_map": {"a": "one.bin", "b": "two.bin", "c": "./one.bin"}, "more": 1})");
  expect_weights(model);
  expect_weights(index);
  const Tensor b = zeros(2);
  EXPECT_EQ(load_state({{"b", b}}, model, {.strict = false}).extra.size(), 2U);
  EXPECT_TRUE(same_bits(b, arange(2.0)));
}

TEST_F(ModelFolders, NamesWhatIsWrong) {
  EXPECT_THAT(error_of([&] { read_tensors(model); }), AllOf(StartsWith(model), HasSubstr("no model.safetensors")));
  for (const std::string& path : {folder.path() + "/out.pt", model + "in.pt", model + "twin.pt"})
    write_tensors(path, weights);
  for (const std::string& shard :
       {std::string("../out.pt"), std::string("x/../../out.pt"), folder.path() + "/out.pt"}) {
    EXPECT_THAT(refusal("{'weight_map': {'a': '" + shard + "'}}"),
                AllOf(StartsWith(model), HasSubstr("outside its folder")));
  }
  folder.write("model/pointer.bin", "version https://git-lfs.github.com/spec/v1\n");
  const std::pair<std::string, const char*> faults[] = {
      {"{'weight_map': {'a': 'pointer.bin'}}", "pointer.bin: is a Git LFS pointer"},
      {"{'weight_map': {'a': 'gone.pt'}}", "the shard 'gone.pt', which is missing"},
      {"{'weight_map': {'a': ''}}", "the shard '', which is missing"},
      {"{'weight_map': {'z': 'in.pt'}}", "in.pt: lacks the tensor 'z'"},
      {"{'weight_map': {'a': 'in.pt', 'b': 'twin.pt'}}", "twin.pt: has the tensor 'a', and so has"},
      {"{'weight_map': {'a': 'model.safetensors.index.json'}}", "is no safetensors"},
      {"{'weight_map': {'a': 1}}", "no object from names to files"},
      {"{'weight_map': ['in.pt']}", "no object from names to files"},
      {"{'weight_map': 'in.pt'}", "has no weight_map"},
      {"[]", "has no weight_map"},
      {"{'weight_map': {'a'", "is cut off or no JSON"},
      {"{'a': " + std::string(100'000, '['), "nests more than 32 deep"}};
  for (const auto& [index, cause] : faults) EXPECT_THAT(refusal(index), AllOf(StartsWith(model), HasSubstr(cause)));
}

}  // namespace
}  // namespace topcell::testing
