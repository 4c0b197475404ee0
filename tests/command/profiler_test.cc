#include <sys/wait.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "tests/command/command.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Calls = std::map<std::string, int64_t>;

Calls calls_in(const Profiler& profiler) {
  Calls calls;
  for (const ProfileRow& row : profiler.rows()) calls[std::string(name_of(row.part)) + " " + row.name] = row.calls;
  return calls;
}

class Profiling : public Command {
 protected:
  Outcome train(int64_t rows) {
    const Tensor x = ones({rows, 2});
    Tape tape(cell, x);
    sgd.step(tape.gradient(sum(matmul(x, weight)), weight));
    return tape.outcome();
  }

  nlohmann::json timeline_of(const Profiler& profiler) {
    profiler.write_timeline(folder.path() + "/timeline");
    return nlohmann::json::parse(folder.read("timeline"));
  }

  const Tensor weight = parameter(ones({2, 3}));
  optim::SGD sgd{weight};
  Cell cell{"a \"cell\"\n"};
};

TEST_F(Profiling, CountsEachPartWithinItsScope) {
  train(4);
  Profiler profiler;
  EXPECT_EQ(train(4), Outcome::reused);
  EXPECT_EQ(train(5), Outcome::rebuilt);
  set_cache_enabled(false);
  train(5);
  set_cache_enabled(true);
  profiler.stop();
  train(6);
  const Calls calls = calls_in(profiler);
  EXPECT_THAT(calls, IsSupersetOf(Calls{{"forward matmul", 3},
                                        {"forward sum", 3},
                                        {"backward matmul", 3},
                                        {"backward gradient", 3},
                                        {"update sgd_update", 3},
                                        {"cache check", 2},
                                        {"cache optimise", 1},
                                        {"cache rebuild", 1}}));
  EXPECT_FALSE(calls.contains("cache build"));
  EXPECT_THAT(text_of(profiler), ContainsRegex("\nbackward +matmul +3 .*\nforward +all +6 "));
}

TEST_F(Profiling, SeesOtherThreadsJittedOpsAndOpsThatThrow) {
  const auto jitted = jit([](const Tensor& x) { return cumsum(x, 0); });
  const Profiler outer;
  std::thread([] { exp(ones(2)); }).join();
  {
    const Profiler inner;
    EXPECT_THROW(index_select(ones(2), 0, full(1, 7)), Error);
    for (int i = 0; i < 2; ++i) jitted(ones(2));
    EXPECT_EQ(calls_in(inner),
              (Calls{{"forward index_select", 1}, {"cache trace", 1}, {"forward jit", 2}, {"forward cumsum", 2}}));
  }
  exp(ones(2));
  EXPECT_EQ(calls_in(outer)["forward exp"], 2);
  const nlohmann::json events = timeline_of(outer)["traceEvents"];
  EXPECT_NE(events.front()["tid"], events.back()["tid"]);
}

TEST_F(Profiling, TheTimelineNestsAndNoTimeIsCountedTwice) {
  const Profiler profiler;
  train(4);
  std::map<std::string, nlohmann::json> events;
  const nlohmann::json timeline = timeline_of(profiler);
  double outermost = 0, own = 0;
  for (const nlohmann::json& event : timeline["traceEvents"]) {
    events[event["name"]] = event;
    if (event["cat"] == "forward" || event["cat"] == "update" || event["name"] == "gradient") {
      outermost += event["dur"].get<double>();
    }
  }
  for (const ProfileRow& row : profiler.rows()) own += row.seconds * 1e6;
  EXPECT_LE(own, outermost + 1e-3);
  for (const auto& [inner, outer] : {std::pair("build", "check"), {"check", "gradient"}, {"matmul", "gradient"}}) {
    const double offset = events[inner]["ts"].get<double>() - events[outer]["ts"].get<double>();
    EXPECT_GE(offset, 0) << inner;
    EXPECT_LE(offset + events[inner]["dur"].get<double>(), events[outer]["dur"].get<double>() + 1e-3) << inner;
  }
  EXPECT_EQ(events["build"]["args"]["for"], cell.name());
  EXPECT_EQ(events["sum"]["args"]["file"], __FILE__);
}

TEST_F(Profiling, AFullTimelineStillTakesTheBuilds) {
  const Profiler profiler({.max_events = 1});
  for (const int64_t rows : {4, 5}) train(rows);
  const nlohmann::json timeline = timeline_of(profiler);
  Lines names;
  for (const nlohmann::json& event : timeline["traceEvents"]) names.push_back(event["name"]);
  EXPECT_EQ(names, (Lines{"matmul", "build", "rebuild"}));
  int64_t calls = 0;
  for (const ProfileRow& row : profiler.rows()) calls += row.calls;
  EXPECT_EQ(timeline["otherData"]["omitted_events"], calls - 3);
  EXPECT_THAT(error_of([&] { profiler.write_timeline("/dev/full"); }), HasSubstr("No space"));
}

TEST_F(Profiling, TheEnvironmentProfilesAWholeRun) {
  start_recording(folder.path() + "/trace");
  train(4);
  stop_recording();
  const Run run = shell("TOPCELL_PROFILE=timeline \"$TOPCELL\" replay trace");
  EXPECT_THAT(run.err, ContainsRegex("\ncache +build +1 "));
  EXPECT_EQ(nlohmann::json::parse(folder.read("timeline"))["traceEvents"].back()["name"], "gradient");
  EXPECT_THAT(shell("TOPCELL_PROFILE=absent/timeline \"$TOPCELL\" replay trace").out,
              HasSubstr("absent/timeline: cannot be written"));
}

TEST(ProfilerDeathTest, AForkedChildLeavesTheVariablesFileToItsParent) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fork_around_an_op = [] {
    bool is_untouched = false;
    {
      const ScratchFolder folder;
      setenv("TOPCELL_PROFILE", (folder.path() + "/timeline").c_str(), 1);
      for (int i = 0; i < 2; ++i) {
        if (fork() == 0) std::exit(tanh(ones(2)).rank());
        wait(nullptr);
        tanh(ones(2));
      }
      is_untouched = folder.read("timeline").empty();
    }
    std::exit(is_untouched ? 0 : 1);
  };
  EXPECT_EXIT(fork_around_an_op(), ::testing::ExitedWithCode(0), "^part [^\n]*\nforward +tanh +2 [^\n]*\n\n[^\n]*\n$");
}

}  // namespace
}  // namespace topcell::testing
