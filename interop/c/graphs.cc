#include <topcell/graph.h>

#include <algorithm>

#include "interop/c/cells.h"
#include "interop/c/json.h"

using namespace topcell;
using namespace topcell::detail::c;

namespace {

const FuncGraph& graph_of(topcell_function* graph) {
  return function_as<FuncGraph>(graph, "graph", "topcell_graph_parse");
}

/// A null name means the first.
FuncGraph graph_named(const std::vector<FuncGraph>& graphs, const char* name) {
  const auto found = name ? std::ranges::find(graphs, name, &FuncGraph::name) : graphs.begin();
  if (found == graphs.end()) op::fail("the text has no function{}", name ? std::string(" @") + name : "");
  return *found;
}

}  // namespace

topcell_status topcell_graph_parse(const char* text, const char* name, topcell_function** result) {
  return making(result, [&] { return graph_named(parse_graphs(checked(text, "text")), name); });
}

topcell_status topcell_graph_read(const char* path, const char* name, topcell_function** result) {
  return making(result, [&] { return graph_named(read_graphs(checked(path, "path")), name); });
}

topcell_status topcell_graph_text(topcell_function* graph, char** result) {
  return guarded([&] { give_text(graph_text({graph_of(graph)}), result); });
}

topcell_status topcell_graph_dot(topcell_function* graph, char** result) {
  return guarded([&] { give_text(graph_dot({graph_of(graph)}), result); });
}

topcell_status topcell_graph_infer(topcell_function* graph, const topcell_spec* arguments, size_t count,
                                   char** result) {
  return guarded([&] {
    auto types = nlohmann::json::array();
    for (const auto& [dtype, shape] : graph_of(graph).infer(specs_from(arguments, count, "arguments"))) {
      types.push_back({{"dtype", name_of(dtype)}, {"shape", std::vector(shape.begin(), shape.end())}});
    }
    give_json(types, result);
  });
}

topcell_status topcell_graph_gradient(topcell_function* graph, bool optimize, topcell_function** result) {
  return making(result, [&] { return gradient_graph(graph_of(graph), {optimize}); });
}

topcell_status topcell_cell_graphs(topcell_cell* cell, bool optimize, char** result) {
  return guarded([&] {
    auto texts = nlohmann::json::array();
    for (const auto& [forward, gradient] : graphs_of(*checked(cell, "cell"), {optimize})) {
      texts.push_back({{"forward", graph_text({forward})}, {"gradient", graph_text({gradient})}});
    }
    give_json(texts, result);
  });
}
