#include <topcell/recording.h>

#include "command/answer.h"
#include "command/report/page.h"
#include "command/table.h"
#include "tests/fuzz/support/programs.h"

namespace topcell::fuzz {
namespace {

std::string on_one_line(std::string json) {
  std::erase(json, '\n');
  return json + '\n';
}

std::string step_with_data(const std::string& shape, const std::string& data) {
  return on_one_line(R"({"cell":"c","inputs":{"x":{"dtype":"float32","shape":)" + shape + R"(,"data":)" + data + R"(},
"z":"%x"},"parameters":{"w":{"dtype":"float64","shape":[],"data":[0.5]}},
"constants":{"i":{"dtype":"int64","shape":[1],"data":[0]},"b":{"dtype":"bool","shape":[],"data":[true]}},
"ops":[{"out":["a"],"op":"mul","args":{"input":"%x","other":"%w"}},
{"out":["g"],"op":"grad","args":{"output":"%a","inputs":["%w"]}},
{"out":["c"],"op":"cat","args":{"tensors":["%a","%z"],"dim":0}},
{"out":["y"],"op":"sum","args":{"input":"%c","dim":[0],"keepdim":false}}],
"outputs":["y"],"wrt":["w","x"],"seeds":[{"dtype":"float32","shape":[],"data":["inf"]}]})");
}

std::string step_with_stand_in(const std::string& size, const std::string& settings) {
  const std::string type = R"({"dtype":"float32","shape":[)" + size + "]}";
  return on_one_line(R"({"version":2,"cell":"c",)" + settings + R"("inputs":{"x":)" + type + R"(},
"parameters":{"w":{"dtype":"float32","shape":[],"frozen":false}},"ops":[{"op":"watch","in":["x"],"out":{}},
{"op":"declare","specs":[{"dtype":"float32","shape":[-1]}],"in":["x"],"out":{}},
{"op":"prim.mul","args":{},"in":["x","w"],"out":{"a":)" +
                     type + R"(},"file":"f.cc","line":3},
{"op":"own","stand_in":{"differentiable":true,"from_data":[[0]]},"in":["a"],"out":{"y":)" +
                     type + R"(}}],
"outputs":["y"],"seeded":[true],"wrt":["w","x"]})");
}

/// A step's error may be that of any exception, and the standard library's name what threw them.
void require_own_error(const command::StepResult& result, const std::string& input) {
  const std::string error = result.error.value_or("");
  const size_t scope = error.find("::");
  const bool may_be_quoted = input.find("::") != std::string::npos || input.find(R"(\u)") != std::string::npos;
  require(scope == std::string::npos || error[scope + 2] == ' ' || may_be_quoted, "this is an Error: " + error);
}

void replay(const std::string& path, const std::string& input, command::Player::Way way) {
  command::TraceReader trace(path);
  command::Player player(way);
  while (const std::optional<command::TraceLine> step = trace.next()) {
    const command::StepResult result = player.play(*step);
    require_own_error(result, input);
    command::answer_line(result);
  }
  for (const Cell& cell : player.cells()) {
    command::cell_summary(cell);
    for (const auto& [forward, gradient] : graphs_of(cell, {.optimize = true})) graph_text({forward, gradient});
  }
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> traces{
      step_with_data("[2]", "[1,2]") + step_with_data("[3]", R"([1,"nan",3])"),
      step_with_stand_in("2", R"("tape":1,"options":{"cache":true,"unknown_shapes":true,"budget":99999},)") +
          step_with_stand_in("3", R"("switches":{"cache":true,"auto_dynamic":"rank"},)") +
          step_with_stand_in("4", R"("before":[{"call":"seal","throw_on_miss":false}],)"),
      step_with_stand_in("2", R"("before":[{"call":"clear"},{"call":"set_inputs","specs":[{"dtype":"float32",
"shape":[{"symbol":"n","min":0,"max":9,"divisor":2,"remainder":0}]}]}],)")};
  for (const std::string& text : graph_texts()) {
    const FuncGraph graph = parse_graphs(text).front();
    start_recording(scratch_path("seed"), {.steps = 2});
    differentiate(graph, arguments_for(graph));
    traces.push_back(read_scratch("seed"));
  }
  return traces;
}

void feed(const std::string& input) {
  const std::string path = write_scratch("input", input);
  succeeds_in_small([&] {
    using enum command::Player::Way;
    replay(path, input, plain);
    if (input.find(R"("version":2)") == std::string::npos) {
      for (const command::Player::Way way : {jit, vmap, forward}) replay(path, input, way);
    }
    command::TraceReader trace(path);
    const std::string page = command::report_page("", command::examine(trace));
    require(page.find("<script") == std::string::npos, "the page has no script");
  });
}

}  // namespace topcell::fuzz
