#include <CLI/CLI.hpp>
#include <iostream>

#include "command/commands.h"
#include "command/output.h"

namespace command = topcell::command;

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  CLI::App app("An eager tensor runtime with an autograd tape.", "topcell");
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);

  command::InfoOptions info_options;
  CLI::App* info = app.add_subcommand("info", "Print the version, the instruction set in use and the thread count");
  CLI::Option* ops = info->add_flag("--ops", info_options.ops, "List the ops instead, each with its parameters");
  info->add_flag("--json", info_options.json, "Give their types, defaults and documentation, as JSON")->needs(ops);
  info->callback([&] { command::info(info_options); });

  command::ShowOptions show_options;
  CLI::App* show = app.add_subcommand("show", "List the tensors of a file, with their shapes and ranges");
  show->add_option("FILE", show_options.file,
                   "A safetensors, PyTorch, .npz, .npy or IDX file, or a Hugging Face folder")
      ->required();
  show->add_flag("--json", show_options.json, "Print every element, as one JSON object from name to tensor");
  show->callback([&] { command::show(show_options); });

  command::ConvertOptions convert_options;
  CLI::App* convert = app.add_subcommand("convert", "Write the tensors of a file or a folder in another format");
  convert->add_option("IN", convert_options.input, "As for show")->required();
  convert
      ->add_option("OUT", convert_options.output,
                   "A .safetensors, .pt, .pth, .bin, .ckpt, .npz or .npy file, or a folder")
      ->required();
  convert
      ->add_option("--shard-size", convert_options.shard_bytes,
                   "The most that one shard of a folder holds, such as 2GB")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->type_name("SIZE");
  convert->callback([&] { command::convert(convert_options); });

  command::RunOptions run_options;
  CLI::App* run = app.add_subcommand("run", "Run a graph on named tensors");
  run->add_option("GRAPH", run_options.graph, "Functions in the text form, or an .onnx model")->required();
  run->add_option("--inputs", run_options.inputs, "Files with a tensor for each parameter")->type_name("FILE");
  run->add_option("--outputs", run_options.outputs, "The .safetensors, .npz or .npy file to write")
      ->type_name("FILE")
      ->required();
  run->add_flag("--grad", run_options.grad, "Add grad.PARAMETER, the gradient of the sum of the first output");
  run->add_flag("--ignore-extra", run_options.ignore_extra, "Skip input tensors that the graph has no name for");
  run->add_option("--logdir", run_options.logdir, "Write the graph's summaries here, for TensorBoard")
      ->type_name("DIR");
  run->callback([&] { command::run(run_options); });

  command::ReplayOptions replay_options;
  CLI::App* replay = app.add_subcommand("replay", "Run the steps of a trace, and print each one's outcome and time");
  replay
      ->add_option("TRACE", replay_options.trace,
                   "One JSON line a step: a file, gzipped or not, or - for standard input")
      ->required();
  replay->add_flag("--results", replay_options.results, "Print each step's outputs and gradients as a JSON line");
  replay->add_flag("--compare", replay_options.compare, "Print the trace's time and outcomes under each caching policy")
      ->excludes("--results");
  replay->add_flag("--jit", replay_options.jit, "Run each step's ops as a jitted function")->excludes("--compare");
  replay->add_flag("--vmap", replay_options.vmap, "Map each step over three copies of its inputs, and check the others")
      ->excludes("--compare", "--jit");
  replay->add_flag("--forward", replay_options.forward, "Build each step's gradients in forward mode")
      ->excludes("--compare", "--jit", "--vmap");
  replay->add_option("--dump-graphs", replay_options.dump_graphs, "Write each cell's forward and gradient graphs here")
      ->type_name("DIR")
      ->excludes("--compare");
  replay->callback([&] { command::replay(replay_options); });

  command::ReportOptions report_options;
  CLI::App* report = app.add_subcommand("report", "Run the steps of a trace, and write a web page about them");
  report->add_option("TRACE", report_options.trace, "As for replay")->required();
  report->add_option("-o,--output", report_options.output, "The page to write, or - for standard output")
      ->type_name("FILE")
      ->required();
  report->callback([&] { command::report(report_options); });

  command::GraphOptions graph_options;
  CLI::App* graph = app.add_subcommand("graph", "Check a graph, and print it with its inferred shapes");
  graph->add_option("FILE", graph_options.file, "Functions in the text form, or an .onnx model")->required();
  graph->add_flag("--grad", graph_options.grad, "Print the gradient graph of the first function that no other calls");
  graph->add_flag("--dot", graph_options.dot, "Print for Graphviz");
  graph->callback([&] { command::graph(graph_options); });

  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::bad_alloc&) {
  std::cerr << "topcell: out of memory\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << "topcell: " << command::printable(error.what()) << '\n';
  return 1;
}
