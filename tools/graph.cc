#include <topcell/graph.h>

#include <algorithm>

#include "tools/commands.h"
#include "tools/onnx_file.h"
#include "tools/output.h"

namespace topcell::tools {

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

}  // namespace topcell::tools
