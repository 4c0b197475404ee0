#include "tests/fuzz/support/programs.h"

namespace topcell::fuzz {

/// The gradient graphs bring the primitives.
std::vector<std::string> seeds() {
  std::vector<std::string> texts;
  for (const std::string& text : graph_texts()) {
    texts.insert(texts.end(), {text, graph_text({gradient_graph(parse_graphs(text).front())})});
  }
  return texts;
}

void feed(const std::string& input) {
  std::vector<FuncGraph> graphs = parse_graphs(input);
  require_round_trip(graphs);
  graph_dot(graphs);
  FuncGraph& entry = graphs.front();
  succeeds_in_small([&] { differentiate(entry, arguments_for(entry)); });
  succeeds_in_small([&] {
    entry.annotate();
    require_round_trip(graphs);
    require_round_trip({gradient_graph(entry)});
  });
}

}  // namespace topcell::fuzz
