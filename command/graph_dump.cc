#include "command/graph_dump.h"

#include <fmt/format.h>
#include <topcell/graph.h>

#include <filesystem>
#include "runtime/io/output_file.h"

namespace topcell::command {
namespace {

std::string safe_name(const std::string& name) {
  constexpr size_t longest = 100;
  std::string safe = name.substr(0, longest);
  for (char& c : safe) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9')) c = '_';
  }
  return safe;
}

void write(const std::string& path, const FuncGraph& graph) {
  OutputFile file(path);
  file.write(graph_text({graph}));
  file.flush();
}

}  // namespace

void dump_graphs(const std::vector<Cell>& cells, const std::string& folder) {
  std::filesystem::create_directories(link_target(folder));
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::vector<CellGraphs> graphs = graphs_of(cells[i]);
    for (size_t k = 0; k < graphs.size(); ++k) {
      // The cell's number keeps apart the names that differ only in what was replaced, or in case.
      const std::string stem = fmt::format("{}/{}-{}.{}", folder, i + 1, safe_name(cells[i].name()), k + 1);
      write(stem + ".forward.graph", graphs[k].forward);
      write(stem + ".gradient.graph", graphs[k].gradient);
    }
  }
}

}  // namespace topcell::command
