#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/creation.h>
#include <topcell/files.h>
#include <topcell/graph.h>
#include <topcell/summary.h>
#include <topcell/tape.h>

#include <filesystem>
#include <map>
#include <set>

#include "command/commands.h"
#include "command/onnx_file.h"
#include "interop/formats.h"

namespace topcell::command {
namespace {

/// A result has the name of its node. One of several in a node `%parts` is `parts.0`, and one with no name `output.0`.
NamedTensors named_results(const FuncGraph& graph, const Tensors& results) {
  const FuncGraph::Node& output = graph.node(graph.output());
  const bool is_tuple = output.kind == FuncGraph::Node::Kind::tuple;
  NamedTensors named;
  std::map<std::string, uint64_t> ids;
  for (size_t i = 0; i < results.size(); ++i) {
    std::string name = is_tuple ? graph.node(output.arguments[i].node).name : results.size() == 1 ? output.name : "";
    if (name.empty()) name = fmt::format("{}.{}", output.name.empty() ? "output" : output.name, i);
    const auto [same, is_new] = ids.try_emplace(name, results[i].id());
    if (is_new || same->second != results[i].id()) named.push_back({name, results[i]});
  }
  return named;
}

Runnable load_runnable(const std::string& path) {
  if (is_onnx_file(path)) return load_onnx_runnable(path);
  const FuncGraph graph = read_graphs(path).front();
  Runnable runnable{{}, [graph](const Tensors& arguments) { return named_results(graph, graph(arguments)); }};
  for (const NodeId parameter : graph.parameters()) runnable.inputs.push_back(graph.node(parameter).name);
  return runnable;
}

/// The input files' tensors that have a `known` name. Any other is refused, since it may be a misspelt weight.
NamedTensors read_inputs(const std::set<std::string>& known, const RunOptions& options) {
  NamedTensors tensors;
  std::set<std::string> names;
  for (const std::string& path : options.inputs) {
    if (std::error_code absent; std::filesystem::equivalent(path, options.outputs, absent)) {
      throw Error(fmt::format("--outputs would overwrite the input file {}", path));
    }
    std::vector<std::string> extra;
    for (const formats::StoredTensor& stored : formats::open_tensor_file(path).tensors) {
      if (!known.contains(stored.name)) {
        extra.push_back(stored.name);
      } else if (names.insert(stored.name).second) {
        tensors.push_back({stored.name, stored.read(path)});
      } else {
        throw Error(fmt::format("{}: '{}' is in an earlier input file too", path, stored.name));
      }
    }
    if (!extra.empty() && !options.ignore_extra) {
      throw Error(
          fmt::format("{}: [{}] match nothing in {}; rename them, or skip them with --ignore-extra. It has [{}]", path,
                      fmt::join(extra, ", "), options.graph, fmt::join(known, ", ")));
    }
  }
  return tensors;
}

/// The arguments, in order. The files may also hold tensors that replace the state of their names.
NamedTensors read_arguments(const Runnable& runnable, const RunOptions& options) {
  std::set<std::string> known(runnable.inputs.begin(), runnable.inputs.end());
  for (const NamedTensor& held : runnable.state) known.insert(held.name);
  const NamedTensors tensors = read_inputs(known, options);
  copy_state(runnable.state, tensors, {.strict = false});

  std::map<std::string, Tensor> given;
  for (const auto& [name, tensor] : tensors) given.emplace(name, tensor);
  NamedTensors arguments;
  std::vector<std::string_view> missing;
  for (const std::string& name : runnable.inputs) {
    given.contains(name) ? arguments.push_back({name, given.at(name)}) : missing.push_back(name);
  }
  if (missing.empty()) return arguments;
  throw Error(fmt::format("{}: needs the inputs [{}], which [{}] do not hold", options.graph, fmt::join(missing, ", "),
                          fmt::join(options.inputs, ", ")));
}

/// The outputs of `call`, and the gradient of the sum of the first by each floating or complex one of `sources`.
NamedTensors with_gradients(const std::function<NamedTensors()>& call, NamedTensors sources) {
  std::erase_if(sources, [](const NamedTensor& source) { return !is_differentiable(source.tensor.dtype()); });
  Tensors wrt;
  for (const NamedTensor& source : sources) wrt.push_back(source.tensor);
  Tape tape;
  tape.watch(wrt);
  NamedTensors outputs = call();
  if (outputs.empty() || !is_floating(outputs[0].tensor.dtype())) {
    throw Error("--grad needs a first output that is floating");
  }
  const Tensor first = outputs[0].tensor;
  const Gradients gradients = tape.tracks(first)
                                  ? tape.gradient(first, wrt, {.seeds = ones_like(first), .allow_unreached = true})
                                  : Gradients(wrt, std::vector<Tensor>(wrt.size()));
  for (size_t i = 0; i < sources.size(); ++i) outputs.push_back({"grad." + sources[i].name, gradients[i]});
  return outputs;
}

}  // namespace

void run(const RunOptions& options) {
  const Runnable runnable = load_runnable(options.graph);
  NamedTensors arguments = read_arguments(runnable, options);
  Tensors values;
  for (const NamedTensor& argument : arguments) values.push_back(argument.tensor);
  std::optional<SummaryWriter> writer;
  if (!options.logdir.empty()) writer.emplace(options.logdir);
  for (const NamedTensor& held : runnable.state) {
    if (held.tensor.is_trainable()) arguments.push_back(held);
  }
  const auto call = [&] { return runnable.call(values); };
  write_tensors(options.outputs, options.grad ? with_gradients(call, arguments) : call());
}

}  // namespace topcell::command
