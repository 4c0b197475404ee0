#include <topcell/graph.h>

#include <algorithm>

#include "command/commands.h"
#include "command/onnx_file.h"
#include "command/output.h"

namespace topcell::command {

void graph(const GraphOptions& options) {
  std::vector<FuncGraph> graphs =
      is_onnx_file(options.file) ? std::vector{load_onnx_graph(options.file)} : read_graphs(options.file);
  for (FuncGraph& graph : graphs) {
    const auto is_typed = [&](NodeId parameter) { return graph.node(parameter).type.has_value(); };
    if (std::ranges::all_of(graph.parameters(), is_typed)) graph.annotate();
  }
  if (options.grad) graphs = {gradient_graph(graphs.front())};
  print(options.dot ? graph_dot(graphs) : graph_text(graphs));
}

}  // namespace topcell::command
