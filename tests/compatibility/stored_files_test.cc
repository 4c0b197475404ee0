#include <topcell/graph.h>

#include "training.h"

namespace {

/// The text with the first `from` replaced.
std::string changed(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(KeptStoredFiles, ACheckpointHoldsTheStateOfThreeSteps) {
  Training unbroken;
  for (int step = 0; step < 3; ++step) unbroken.step(tc::Cell());
  Training resumed;
  resumed.checkpoint.load(stored("run.checkpoint"));
  for (const auto& [name, tensor] : tc::read_tensors(stored("run.checkpoint"))) {
    EXPECT_TRUE(tc::equal(tc::tensor_named(resumed.checkpoint.state(), name), tensor)) << name;
    EXPECT_TRUE(tc::allclose(tc::tensor_named(unbroken.checkpoint.state(), name), tensor, {.rtol = 1e-3, .atol = 1e-4}))
        << name;
  }
  EXPECT_NEAR(resumed.step(tc::Cell()), 0.1256, 1e-4);
  EXPECT_NEAR(resumed.step(tc::Cell()), 1.0068, 1e-4);

  const Folder folder;
  resumed.checkpoint.save(folder / "again");
  unbroken.checkpoint.load(folder / "again");
  EXPECT_TRUE(tc::equal(unbroken.last_loss, resumed.last_loss));
}

TEST(KeptStoredFiles, GraphsGiveTheirValues) {
  const tc::Tensors arguments{tc::tensor({{1.0, 2.0}}), tc::tensor({{1.0, -1.0}, {1.0, 2.0}})};
  const tc::Tensors results = tc::read_graphs(stored("layer.graph")).front()(arguments);
  EXPECT_TRUE(holds(results[0], {3.5 * 3.5 + 2.5 * 2.5}));
  EXPECT_TRUE(holds(results[1], {3, 3}));
  const tc::Tensors gradients = tc::read_graphs(stored("layer_gradient.graph")).front()(arguments);
  EXPECT_TRUE(holds(gradients[0], {2, 17}));
  EXPECT_TRUE(holds(gradients[1], {7, 5, 14, 10}));
}

TEST(KeptStoredFiles, NewerOnesAreRefused) {
  const Folder folder;
  tc::write_tensors(folder / "newer.safetensors", tc::read_tensors(stored("run.checkpoint")),
                    {.metadata = {{"topcell.checkpoint", "9999"}}});
  EXPECT_THAT(refusal([&] { Training().checkpoint.load(folder / "newer.safetensors"); }), HasSubstr("version 9999"));
  const std::string graph = changed(contents(stored("layer.graph")), "graph 1", "graph 9999 $ `");
  EXPECT_THAT(refusal([&] { tc::parse_graphs(graph); }), HasSubstr("version 9999"));
}

#ifdef TOPCELL_COMMAND

/// The lines of `topcell replay --results`, and of its errors.
std::vector<std::string> replayed(const std::string& trace, bool succeeds = true) {
  const Folder folder;
  const std::string line = "'" TOPCELL_COMMAND "' replay --results '" + trace + "' >'" + folder / "out" + "' 2>&1";
  EXPECT_EQ(std::system(line.c_str()) == 0, succeeds);
  std::vector<std::string> lines;
  std::ifstream out(folder / "out");
  for (std::string answer; std::getline(out, answer);) lines.push_back(answer);
  return lines;
}

auto answers(const std::string& outcome, const std::string& value = "", const std::string& gradient = "") {
  return testing::AllOf(HasSubstr('"' + outcome + '"'), HasSubstr(value), HasSubstr(gradient));
}

TEST(KeptStoredFiles, ATraceOfCallsGivesItsValues) {
  EXPECT_THAT(replayed(stored("calls.jsonl")),
              ElementsAre(answers("recorded", "[6]", "[12]"), answers("reused", "[10.5]", "[30]"),
                          answers("rebuilt", "[3]", "[4]")));
}

TEST(KeptStoredFiles, RecordingsGiveTheirOutcomes) {
  EXPECT_THAT(replayed(stored("recording.jsonl")),
              ElementsAre(answers("recorded"), answers("recorded"), answers("rebuilt"), answers("reused"),
                          answers("reused"), answers("reused")));
  EXPECT_THAT(replayed(stored("primitives.jsonl.gz")),
              testing::AllOf(testing::SizeIs(16), testing::Each(answers("recorded"))));
}

TEST(KeptStoredFiles, ANewerTraceIsRefused) {
  const Folder folder;
  const std::string trace = changed(contents(stored("recording.jsonl")), R"("version":2)", R"("new":0,"version":9999)");
  EXPECT_THAT(replayed(folder.write("trace", trace), false), ElementsAre(HasSubstr("version 9999")));
}

#endif

}  // namespace
