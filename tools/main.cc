#include <CLI/CLI.hpp>

#include "tools/commands.h"
#include "tools/output.h"

namespace tools = topcell::tools;

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  CLI::App app("An eager tensor runtime with an autograd tape.", "topcell");
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);

  app.add_subcommand("info", "Print the version, the instruction set in use and the thread count")
      ->callback(tools::info);

  tools::ReplayOptions replay_options;
  CLI::App* replay = app.add_subcommand("replay", "Run the steps of a trace, and print each one's outcome and time");
  replay
      ->add_option("TRACE", replay_options.trace,
                   "One JSON line a step: a file, gzipped or not, or - for standard input")
      ->required();
  replay->add_flag("--results", replay_options.results, "Print each step's outputs and gradients as a JSON line");
  replay->add_flag("--compare", replay_options.compare, "Print the trace's time and outcomes under each caching policy")
      ->excludes("--results");
  replay->add_flag("--jit", replay_options.jit, "Run each step's ops as a jitted function")->excludes("--compare");
  replay->add_option("--dump-graphs", replay_options.dump_graphs, "Write each cell's forward and gradient graphs here")
      ->type_name("DIR")
      ->excludes("--compare");
  replay->callback([&] { tools::replay(replay_options); });

  tools::GraphOptions graph_options;
  CLI::App* graph = app.add_subcommand("graph", "Check a text graph, and print it with its inferred shapes");
  graph->add_option("FILE", graph_options.file, "Functions in the text form")->required();
  graph->add_flag("--grad", graph_options.grad, "Print the gradient graph of the first function that no other calls");
  graph->add_flag("--dot", graph_options.dot, "Print for Graphviz");
  graph->callback([&] { tools::graph(graph_options); });

  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "topcell: " << tools::printable(error.what()) << '\n';
  return 1;
}
