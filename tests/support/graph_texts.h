#pragma once

#include <gmock/gmock.h>
#include <topcell/graph.h>

#include "tests/support/tensors.h"

namespace topcell::testing {

inline const std::string version_line = "topcell graph 2\n";

/// The first function of a text that lacks its version line. What follows that line is line 2.
inline FuncGraph parsed(const std::string& functions) { return parse_graphs(version_line + functions, "f")[0]; }

/// The text without its version line, so that it starts with a line feed.
inline std::string printed(const FuncGraph& graph) { return graph_text({graph}).substr(version_line.size()); }

}  // namespace topcell::testing
