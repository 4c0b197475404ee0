#include <topcell/graph.h>

#include "grouped_training.h"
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
  for (auto [name, tensor] : tc::read_tensors(stored("run.checkpoint"))) {
    if (name.starts_with("adam.") && name != "adam.lr.0") {
      name.replace(5, 1, '[' + resumed.net.named_parameters()[name[5] - '0'].name + ']');
    }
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

/// The steps that followed the third in the run that wrote the file.
void expect_to_resume(const std::string& file, bool reversed, const std::vector<double>& losses) {
  GroupedTraining run(reversed);
  run.step();
  run.sgd.set_lr(0.001);  // the file has no such change, and so must undo it
  run.checkpoint.load(stored(file));
  for (const double loss : losses) EXPECT_NEAR(run.step(), loss, 1e-4) << file;
}

TEST(KeptStoredFiles, ACheckpointOfVersion1ResumesByPosition) {
  expect_to_resume("grouped_1.checkpoint", false, {4.47927, 5.071362, 7.798381, 4.342283});
}

TEST(KeptStoredFiles, ACheckpointOfVersion2ResumesByName) {
  for (const bool reversed : {false, true})
    expect_to_resume("grouped_2.checkpoint", reversed, {4.82436, 4.834549, 4.718231, 6.20954});
}

TEST(KeptStoredFiles, APartOfACheckpointOfVersion1LoadsByItsPrefix) {
  const GroupedTraining run;
  const std::string file = stored("grouped_1.checkpoint");
  tc::load_state(run.sgd.state(), file, {.prefix = "sgd."});
  EXPECT_TRUE(tc::equal(tc::tensor_named(run.sgd.state(), "[shift].momentum_buffer"),
                        tc::tensor_named(tc::read_tensors(file), "sgd.1.momentum_buffer")));
  EXPECT_TRUE(run.sgd.lr(0) == 0.01 && run.sgd.lr(1) == 0.05);
}

TEST(KeptStoredFiles, AttentionMeansTheSameInEachVersionOfTheTextAndOncePrinted) {
  for (const char* file : {"attention_1.graph", "attention_2.graph"}) {
    const tc::FuncGraph read = tc::read_graphs(stored(file)).front();
    for (const tc::FuncGraph& graph : {read, tc::parse_graphs(printed(read)).front()}) {
      const tc::Tensors results = graph({tc::tensor({{1.0}, {3.0}}), tc::zeros({2, 2})});
      EXPECT_TRUE(holds(tc::cat(results), {1, 3 - 2 / (1 + std::exp(6)), 2, 2, 0, 0, 1, 2})) << file;
    }
  }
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

TEST(KeptStoredFiles, ATraceNamesAttentionsArguments) {
  EXPECT_THAT(replayed(stored("attention.jsonl")), ElementsAre(answers("recorded", "[1, 2]", "[1.5, 0.5]")));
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
