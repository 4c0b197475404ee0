#include <gmock/gmock.h>
#include <topcell/topcell.h>

#include <nlohmann/json.hpp>

#include "tests/command/command.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

/// The tests write JSON with single quotes.
std::string json(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return text;
}

std::string array(const std::string& dtype, const std::string& shape, const std::string& data) {
  return json("{'dtype': '" + dtype + "', 'shape': [" + shape + "], 'data': [" + data + "]}");
}

std::string floats(const std::string& data) {
  return array("float32", std::to_string(std::ranges::count(data, ',') + 1), data);
}

std::string op(const std::string& out, const std::string& name, const std::string& arguments) {
  return "{'out': ['" + out + "'], 'op': '" + name + "', 'args': {" + arguments + "}}";
}

std::string step(const std::string& leaves, const std::string& ops, const std::string& rest) {
  return json("{'cell': 'fit', " + leaves + ", 'ops': [" + ops + "], " + rest + "}\n");
}

/// y = x * w, differentiated by w.
std::string product_step(const std::string& x, const std::string& w) {
  return step("'inputs': {'x': " + floats(x) + "}, 'parameters': {'w': " + floats(w) + "}",
              op("y", "mul", "'input': '%x', 'other': '%w'"), "'outputs': ['y'], 'wrt': ['w']");
}

std::string echo_step(const std::string& x) { return step("'inputs': {'x': " + x + "}", "", "'outputs': ['x']"); }

std::string answer(const std::string& outputs, const std::string& grads = "", const std::string& outcome = "") {
  const std::string tail = outcome.empty() ? "" : ", 'outcome': '" + outcome + "'";
  return json("{'outputs': [" + outputs + "], 'grads': [" + grads + "]" + tail + "}");
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(json(from)), from.size(), json(to));
}

TEST_F(Command, InfoFollowsTheSwitches) {
  const Run run = shell("TOPCELL_ISA=baseline TOPCELL_THREADS=1 \"$TOPCELL\" info");
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "version: " + std::string(version()) + "\ninstruction set: baseline\nthreads: 1\n");
}

TEST_F(Command, InfoListsTheOps) {
  const std::string plain = topcell("info --ops").out;
  EXPECT_THAT(plain, HasSubstr("\nsort(input, dim, descending)\n"));
  const auto signatures = nlohmann::json::parse(topcell("info --ops --json").out);
  EXPECT_EQ(std::ssize(signatures), std::ranges::count(plain, '\n'));
  EXPECT_EQ(signatures[0]["doc"], "The magnitude. Its gradient at 0 is 0.");
  EXPECT_THAT(topcell("info --json").err, HasSubstr("--json requires --ops"));
}

TEST_F(Command, WrongArgumentsFailWithTheUsage) {
  for (const char* arguments : {"", "dance", "replay", "replay - --result-s"}) {
    const Run run = topcell(arguments);
    EXPECT_NE(run.status, 0) << arguments;
    EXPECT_THAT(run.err, HasSubstr("Usage")) << arguments;
  }
}

TEST_F(Command, ShowListsRangesOrPrintsEveryElement) {
  write_tensors(folder.path() + "/t.safetensors",
                {{"w", tensor({0.1, -2.0, NAN, -INFINITY})}, {"a\n\"b", scalar(INT64_MAX)}, {"none", zeros({0, 3})}},
                {.metadata = {{"format", "pt"}}});
  EXPECT_EQ(topcell("show t.safetensors").out,
            "w       float32[4]     -2 to 0.1, 1 NaN, 1 infinite\n"
            "a\\n\\\"b  int64[]        9223372036854775807\n"
            "none    float32[0, 3]  empty\n"
            "\ntensors: 3\nelements: 5\nmetadata format: pt\n");
  EXPECT_EQ(topcell("show t.safetensors --json").out,
            json("{'w': " + floats("0.10000000149011612, -2, 'nan', '-inf'") + ",\n 'a\\n\\'b': " +
                 array("int64", "", "9223372036854775807") + ",\n 'none': " + array("float32", "0, 3", "") + "}\n"));
}

TEST_F(Command, ConvertGoesFromEachFormatToTheNext) {
  const NamedTensors tensors{{"a.w", arange(6.0).reshape({2, 3})}, {"b", scalar(7)}};
  write_tensors(folder.path() + "/in.safetensors", tensors, {.metadata = {{"note", "kept"}}});
  const std::string listing = topcell("show in.safetensors --json").out;
  std::string from = "in.safetensors";
  for (const std::string to : {"copy.safetensors", "a.pt", "a.npz", "whole", "a.bin", "b.safetensors"}) {
    EXPECT_EQ(topcell("convert " + std::exchange(from, to) + ' ' + to).err, "");
    EXPECT_EQ(topcell("show --json " + to).out, listing) << to;
  }
  EXPECT_EQ(read_metadata(folder.path() + "/copy.safetensors"), (Metadata{{"format", "pt"}, {"note", "kept"}}));

  folder.write("whole/config.json", "{}");
  EXPECT_EQ(shell("\"$TOPCELL\" convert whole cut --shard-size 24B && LC_ALL=C ls cut").out,
            "config.json\nmodel-00001-of-00002.safetensors\nmodel-00002-of-00002.safetensors\n"
            "model.safetensors.index.json\n");
  EXPECT_EQ(topcell("show --json cut").out, listing);
  folder.write("blob", "shared");
  EXPECT_EQ(shell("ln -sf ../blob cut/config.json && \"$TOPCELL\" convert whole cut && cat blob cut/config.json").out,
            "shared{}");
  EXPECT_THAT(topcell("convert a.pt a.h5").err, HasSubstr("must end in"));
  EXPECT_THAT(topcell("convert a.pt ./a.pt").err, HasSubstr("would overwrite the input"));
  EXPECT_EQ(shell("\"$TOPCELL\" convert cut cut && LC_ALL=C ls cut").out, "config.json\nmodel.safetensors\n");
  EXPECT_EQ(topcell("show --json cut").out, listing);
}

TEST_F(Command, RunWritesAGraphsSummariesToItsLogdir) {
  folder.write("log.graph", R"(topcell graph 1 func @f() { %s = scalar_summary("a tag", 2) return int64[]{7} })");
  EXPECT_THAT(shell("\"$TOPCELL\" run log.graph --outputs out.npy --logdir log && cat log/*tfevents*").out,
              HasSubstr("a tag"));
}

TEST_F(Command, RunGivesTheOutputsAndGradientsOfTwoFunctions) {
  folder.write("net.graph", R"(topcell graph 1
    func @net(%x: float32[n, 2], %w, %rows, %unused) {
      %hidden = @layer(%x, %w)
      %picked = index_select(%hidden, 0, %rows)
      %y = mul(%picked, %picked)
      return (%y, %hidden, %y, int64[]{7})
    }
    func @layer(%input, %weight) {
      %product = matmul(%input, %weight)
      %output = relu(%product)
      return %output
    })");
  write_tensor(folder.path() + "/x.npy", tensor({{1.0, 2.0}, {3.0, -4.0}}));
  write_tensors(folder.path() + "/rest.npz",
                {{"unused", ones(1)}, {"rows", tensor({0, 0, 1})}, {"w", tensor({{1.0}, {2.0}})}});
  EXPECT_EQ(topcell("run net.graph --inputs x.npy rest.npz --outputs o.safetensors --grad").err, "");
  // hidden = relu([5, -5]), and the sum is 2 (x₀·w)², whose slope in x₀·w is 20.
  EXPECT_EQ(
      topcell("show o.safetensors --json").out,
      json("{'y': " + array("float32", "3, 1", "25, 25, 0") + ",\n 'hidden': " + array("float32", "2, 1", "5, 0") +
           ",\n 'output.3': " + array("int64", "", "7") + ",\n 'grad.x': " + array("float32", "2, 2", "20, 40, 0, 0") +
           ",\n 'grad.w': " + array("float32", "2, 1", "20, 40") + ",\n 'grad.unused': " + floats("0") + "}\n"));
  EXPECT_THAT(topcell("run net.graph --inputs x.npy --outputs o.npz").err, HasSubstr("inputs [w, rows, unused]"));
  EXPECT_THAT(topcell("run net.graph --inputs x.npy x.npy --outputs o.npz").err, HasSubstr("'x' is in an earlier"));
  EXPECT_THAT(topcell("run net.graph --inputs x.npy rest.npz --outputs ./rest.npz").err, HasSubstr("would overwrite"));
  EXPECT_EQ(read_tensors(folder.path() + "/rest.npz").size(), 3);
}

TEST_F(Command, RunRefusesATensorThatMatchesNothing) {
  folder.write("f.graph", "topcell graph 1 func @f(%x) { %y = neg(%x) return %y }");
  write_tensors(folder.path() + "/in.npz", {{"x", ones(1)}, {"stray", ones(1)}});
  const Run refusal = topcell("run f.graph --inputs in.npz --outputs y.npy");
  EXPECT_EQ(refusal.status, 1);
  EXPECT_THAT(refusal.err, AllOf(HasSubstr("in.npz: [stray] match nothing"), HasSubstr("--ignore-extra")));
  EXPECT_NE(shell("test -e y.npy").status, 0);
  EXPECT_EQ(topcell("run f.graph --inputs in.npz --outputs y.npy --ignore-extra").status, 0);
  EXPECT_EQ(read_tensor(folder.path() + "/y.npy").item<int>(), -1);
}

TEST_F(Command, StepsShareTheirCellAndSetTheirParameters) {
  EXPECT_THAT(answers(product_step("1, 2", "3, 4") + product_step("5, 6", "7, 8") + product_step("2", "9") +
                      replaced(product_step("2", "9"), "fit", "other")),
              ElementsAre(answer(floats("3, 8"), floats("1, 2"), "recorded"),
                          answer(floats("35, 48"), floats("5, 6"), "reused"),
                          answer(floats("18"), floats("2"), "rebuilt"), answer(floats("18"), floats("2"), "recorded")));
}

TEST_F(Command, AParameterIsTrainableOnlyWhileItIsDifferentiatedBy) {
  const std::string by_x = replaced(product_step("2", "3"), "'wrt': ['w']", "'wrt': ['x']");
  const std::string w_by_x = replaced(by_x, "'outputs': ['y']", "'outputs': ['w']");
  EXPECT_THAT(answers(product_step("2", "3") + by_x + w_by_x),
              ElementsAre(answer(floats("6"), floats("2"), "recorded"), answer(floats("6"), floats("3"), "recorded"),
                          answer(floats("3"), floats("0"))));
}

TEST_F(Command, InputsKeepTheirOrderAndMayRepeatATensor) {
  const std::string first = step("'inputs': {'z': " + floats("3") + ", 'a': '%z'}",
                                 op("y", "mul", "'input': '%z', 'other': '%a'"), "'outputs': ['y'], 'wrt': ['a']");
  EXPECT_THAT(answers(first), ElementsAre(answer(floats("9"), floats("6"), "recorded")));
  const std::string two = replaced(first, "'%z'", floats("4"));
  folder.write("trace", two + replaced(two, floats("4"), floats("4, 5")));
  EXPECT_THAT(topcell("replay trace").out, HasSubstr("Argument 1 was float32[1], is float32[2]"));
}

TEST_F(Command, SeedsWeighTheFloatingOutputs) {
  const std::string leaves = "'inputs': {'x': " + floats("2") + "}, 'constants': {'n': " + array("int64", "", "1") +
                             ", 'c': " + floats("5") + "}";
  const std::string rest =
      "'outputs': ['n', 'c', 'y'], 'wrt': ['x'], 'seeds': [" + floats("100") + ", " + floats("10") + "]";
  const std::string seeded = step(leaves, op("y", "mul", "'input': '%x', 'other': '%c'"), rest);
  EXPECT_THAT(answers(seeded + replaced(seeded, "'c', 'y'", "'y'")),
              ElementsAre(HasSubstr(json("'grads': [") + floats("50")), HasSubstr("1 floating outputs, but 2 seeds")));
}

TEST_F(Command, GradCanBeDifferentiated) {
  const std::string ops = op("y", "mul", "'input': '%x', 'other': '%x'") + ", " +
                          op("y", "mul", "'input': '%y', 'other': '%x'") + ", " +
                          op("slope", "grad", "'output': '%y', 'inputs': ['%x']");
  const std::string leaves = "'parameters': {'x': " + floats("3") + "}";
  EXPECT_THAT(
      answers(step(leaves, ops, "'outputs': ['slope']") + step(leaves, ops, "'outputs': ['slope'], 'wrt': ['x']")),
      ElementsAre(answer(floats("27")), answer(floats("27"), floats("18"), "recorded")));
}

TEST_F(Command, BatchNormLeavesItsStatistics) {
  const std::string leaves =
      "'inputs': {'x': " + array("float32", "2, 1", "4, 8") + ", 'm': " + floats("0") + ", 'v': " + floats("1") + "}";
  const std::string norm =
      op("y", "batch_norm", "'input': '%x', 'running_mean': '%m', 'running_var': '%v', 'training': true");
  EXPECT_THAT(answers(step(leaves, norm, "'outputs': ['m', 'v']")),
              ElementsAre(answer(floats("0") + ", " + floats("1"))));
}

TEST_F(Command, NumbersReadBackTheSame) {
  for (const std::string& x :
       {array("int64", "2", "9223372036854775807, -9007199254740993"),
        array("float64", "5", "0.1, 5e-324, 'inf', '-inf', 'nan'"), floats("0.10000000149011612"),
        array("bool", "1, 2", "true, false"), array("uint8", "", "255"), array("int32", "0, 3", "")}) {
    EXPECT_THAT(answers(echo_step(x)), ElementsAre(answer(x)));
  }
}

TEST_F(Command, ALiteralIsAnIntegerOrAReal) {
  const std::string twice = step("'inputs': {'x': " + array("int32", "1", "3") + "}",
                                 op("y", "mul", "'input': '%x', 'other': 2"), "'outputs': ['y']");
  EXPECT_THAT(answers(twice + replaced(twice, "'other': 2", "'other': 2.0")),
              ElementsAre(answer(array("int32", "1", "6")), answer(floats("6"))));
}

TEST_F(Command, AStepThatThrowsAnswersAndTheReplayGoesOn) {
  const std::string good = product_step("1, 2", "3, 4");
  EXPECT_THAT(answers(good + product_step("1, 2, 3", "3, 4") + replaced(good, "mul", "mull") +
                      replaced(good, "other", "alpha") + replaced(good, "'out': ['y']", "'out': ['y', 'z']") + good),
              ElementsAre(HasSubstr("recorded"), StartsWith(json("{'error': 'mul(float32[3], float32[2])")),
                          HasSubstr("unknown op 'mull'"), HasSubstr("no parameter 'alpha'"),
                          HasSubstr("mul gave 1 results, but 'out' names 2"), HasSubstr("reused")));
}

TEST_F(Command, WithoutResultsAStepThatThrowsFailsTheReplayAtItsEnd) {
  const std::string good = product_step("1, 2", "3, 4");
  folder.write("good", good + good);
  folder.write("bad", good + replaced(good, "mul", "mull") + good);
  for (const std::string flag : {"", "--jit", "--compare", "--dump-graphs graphs"}) {
    EXPECT_EQ(topcell("replay good " + flag).status, 0) << flag;
    const Run run = topcell("replay bad " + flag);
    EXPECT_EQ(run.status, 1) << flag;
    EXPECT_THAT(run.out, HasSubstr("reused")) << flag;
    EXPECT_THAT(run.err, AllOf(HasSubstr("bad: 1 of 3 steps failed"), HasSubstr("unknown op 'mull'"))) << flag;
  }
}

TEST_F(Command, ADashSendsTheReportToStandardOutput) {
  folder.write("trace", product_step("1", "2"));
  const Run run = topcell("report - -o - <trace");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr("</html>"));
  EXPECT_NE(shell("test -e ./-").status, 0);
  EXPECT_EQ(topcell("report trace --output - >/dev/full").status, 1);
}

TEST_F(Command, AMalformedLineIsNamedWithItsCause) {
  const std::string good = product_step("1, 2", "3, 4");
  const std::pair<std::string, std::string> cases[] = {
      {good.substr(0, 40), "bad JSON: column 41"},
      {"[1]", "expected an object, but found a list"},
      {std::string(100000, '['), "nested too deeply"},
      {replaced(good, "wrt", "wtr"), "unknown key 'wtr'"},
      {replaced(good, "'wrt'", "'outputs'"), "the key 'outputs' is given twice"},
      {replaced(good, "'cell': 'fit', ", ""), "the key 'cell' is missing"},
      {replaced(good, "%w", "%v"), "op 0: args: other: the name 'v' is not defined"},
      {replaced(good, "'w': ", "'x': "), "the name 'x' is defined twice"},
      {echo_step(array("float32", "2, 2", "1")), "inputs: x: shape [2, 2] holds 4 elements, but the data has 1"},
      {echo_step(array("float32", "4294967296, 4294967296", "")), "but the data has 0"},
      {echo_step(array("float32", "-1", "1")), "expected a size, but found -1"},
      {echo_step(array("complex", "", "1")), "complex"},
      {echo_step(array("uint8", "", "256")), "fits uint8, but found 256"},
      {echo_step(array("int64", "", "9223372036854775808")), "fits int64"},
      {echo_step(array("int64", "", "1.5")), "found 1.5"},
      {echo_step(floats("null")), "expected a number"},
      {echo_step(floats("1e999")), "overflow"},
  };
  const std::string first_lines = good + "\n";
  for (const auto& [line, cause] : cases) {
    folder.write("bad.jsonl", first_lines + line);
    const Run run = topcell("replay bad.jsonl --results");
    EXPECT_EQ(run.status, 1) << cause;
    EXPECT_THAT(run.out, HasSubstr("recorded"));
    EXPECT_THAT(run.err, AllOf(HasSubstr("bad.jsonl, line 3: "), HasSubstr(cause)));
  }
}

TEST_F(Command, ATraceReadsTheSameHoweverItWasSaved) {
  const std::string line = product_step("1", "2"), windows = replaced(line, "\n", "\r\n");
  folder.write("clean", line + line);
  folder.write("windows.gz", "\xEF\xBB\xBF\r\n" + windows + " \t\r\n" + replaced(line, "\n", ""));
  const Run run = topcell("replay windows.gz --results");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, AllOf(HasSubstr("reused"), topcell("replay clean --results").out));
}

TEST_F(Command, AMissingOrCutOffTraceIsNamed) {
  EXPECT_THAT(topcell("replay absent").err, HasSubstr("absent: cannot be opened"));
  folder.write("whole.gz", product_step("1", "2"));
  folder.write("cut", folder.read("whole.gz").substr(0, 50));
  const Run run = topcell("replay cut");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, HasSubstr("cut: is cut off"));
}

TEST_F(Command, EachAnswerComesBeforeTheInputEnds) {
  folder.write("trace", product_step("1", "2"));
  const Run run = shell(
      "mkfifo answers && { cat trace; timeout 20 head -n 1 answers >first; true; } |"
      " \"$TOPCELL\" replay - --results >answers");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(folder.read("first"), HasSubstr("recorded"));
}

/// A row of `--compare` with these counts: recorded, rebuilt, reused, interpreted, errors and top cells.
auto policy_row(const std::string& policy, std::initializer_list<int> counts) {
  std::string pattern = policy + " +[0-9.]+ +[0-9.]+x +[0-9.]+";
  for (const int count : counts) pattern += " +" + std::to_string(count);
  return ContainsRegex(pattern + " +[0-9]+\n");
}

TEST_F(Command, CompareCountsTheOutcomesUnderEachPolicy) {
  const std::string two = product_step("1, 2", "5"), three = product_step("1, 2, 3", "5");
  const std::string broken = replaced(replaced(two, "mul", "mull"), "float32", "float64");
  folder.write("trace", two + two + three + broken + product_step("1, 2, 3, 4", "5") + two);
  EXPECT_THAT(topcell("replay - --compare <trace").out,
              AllOf(policy_row("off", {0, 0, 0, 5, 1, 0}), policy_row("static", {3, 0, 2, 0, 1, 3}),
                    policy_row("widening", {1, 1, 3, 0, 1, 1}), policy_row("declared", {1, 0, 4, 0, 1, 1}),
                    HasSubstr("fit declares float32[-1]\n")));
}

TEST_F(Command, CompareDeclaresWhatAllOfACellsStepsShare) {
  const auto declared = [&](const std::string& first, const std::string& second) {
    folder.write("trace", echo_step(first) + echo_step(second) + echo_step(first));
    const std::string out = topcell("replay trace --compare").out;
    EXPECT_THAT(out, policy_row("declared", {0, 0, 0, 0, 0, 0}));
    return out;
  };
  const std::string row = array("float32", "1, 2", "1, 2");
  EXPECT_THAT(declared(row, array("float32", "2, 2", "1, 2, 3, 4")), HasSubstr("declares float32[-1, 2]"));
  EXPECT_THAT(declared(floats("1"), row), HasSubstr("declares float32[-2]"));
  EXPECT_THAT(declared(row, array("int64", "1, 2", "1, 2")), HasSubstr("declares nothing"));
}

TEST_F(Command, CompareNeedsAStepAndExcludesResults) {
  folder.write("trace", "");
  EXPECT_THAT(topcell("replay trace --compare").err, HasSubstr("nothing to compare"));
  EXPECT_THAT(topcell("replay trace --compare --results").err, HasSubstr("excludes"));
}

TEST_F(Command, TheTableGivesStepsThenCellsAndEscapesNames) {
  const std::string line = replaced(product_step("1", "2"), "fit", R"(é\u001b[2J\n{})");
  folder.write("trace", line + line + replaced(line, "mul", "mull"));
  EXPECT_THAT(topcell("replay trace").out,
              AllOf(ContainsRegex(R"(2  reused +[0-9.]+  é\\x1b)"), ContainsRegex("3  error .*unknown op"),
                    HasSubstr(R"(é\x1b[2J\n{}: 2 steps, 1 recorded, 0 rebuilt, 1 reused, 0 interpreted)"),
                    HasSubstr("step 1"), Not(HasSubstr("\x1b"))));
}

TEST_F(Command, JitKeepsAFunctionForEachListOfOpsWithItsLiterals) {
  const auto scaled = [](const std::string& x, const std::string& factor) {
    return replaced(product_step(x, "1"), "'%x'", factor);
  };
  const std::string trace = product_step("1, 2", "3, 4") + product_step("5, 6", "7, 8") + product_step("2", "9") +
                            scaled("1", "2") + scaled("1", "3") + scaled("5", "2");
  folder.write("trace", trace);
  const std::string values_only = " | sed 's/, .outcome.*//'";
  EXPECT_EQ(topcell("replay trace --results --jit --dump-graphs graphs" + values_only).out,
            topcell("replay trace --results" + values_only).out);
  EXPECT_THAT(topcell("replay trace --jit").out, HasSubstr("6 steps, 4 recorded, 0 rebuilt, 2 reused"));
  EXPECT_THAT(folder.read("graphs/1-fit.1.forward.graph"), HasSubstr("prim.jit("));
}

TEST_F(Command, MappedAndForwardReplaysGiveThePlainAnswers) {
  const std::string good = product_step("1, 2", "3, 4");
  folder.write("trace", good + replaced(good, "mul", "mull") + replaced(good, "mul", "sub"));
  const std::string values_only = " | sed 's/, .outcome.*/}/'";
  const std::string plain = topcell("replay trace --results" + values_only).out;
  EXPECT_THAT(plain, HasSubstr("grads"));
  for (const std::string flag : {"--vmap", "--forward"}) {
    const std::string replay = "replay trace --results " + flag;
    EXPECT_EQ(topcell(replay + values_only).out, plain) << flag;
    EXPECT_NE(topcell("replay trace --jit " + flag).status, 0);
  }
}

TEST_F(Command, DumpedGraphsHaveSafeNamesAndPrintBack) {
  const std::string line = product_step("1, 2", "3, 4");
  folder.write("trace", replaced(line, "fit", "../a") + replaced(line, "fit", "/..a"));
  ASSERT_EQ(topcell("replay trace --dump-graphs new/graphs").status, 0);
  EXPECT_EQ(shell("LC_ALL=C ls new/graphs").out,
            "1-___a.1.forward.graph\n1-___a.1.gradient.graph\n2-___a.1.forward.graph\n2-___a.1.gradient.graph\n");
  const std::string path = "new/graphs/1-___a.1.gradient.graph";
  EXPECT_THAT(folder.read(path), HasSubstr("prim.mul("));
  EXPECT_EQ(topcell("graph " + path).out, folder.read(path));
  EXPECT_EQ(topcell("replay trace --dump-graphs trace").status, 1);
}

TEST_F(Command, GraphInfersDifferentiatesDrawsAndLocatesErrors) {
  const std::string text = "topcell graph 1\nfunc @f(%x: float32[n, 3]) {\n  %y = sum(%x, 1)\n  return %y\n}\n";
  folder.write("f.graph", text);
  EXPECT_THAT(topcell("graph f.graph").out, HasSubstr("%y: float32[n] = sum(%x, 1)"));
  EXPECT_THAT(topcell("graph f.graph --grad").out, HasSubstr("func @f.grad(%x: float32[n, 3])"));
  EXPECT_THAT(topcell("graph f.graph --grad --dot").out, AllOf(StartsWith("digraph"), HasSubstr("@f.grad")));
  folder.write("f.graph", replaced(text, "%x, 1", "%x, 2"));
  const Run run = topcell("graph f.graph");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, HasSubstr("f.graph:3:8: sum("));
}

}  // namespace
}  // namespace topcell::testing
