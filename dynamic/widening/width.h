#pragma once

// The one policy by which cells and jitted functions widen. A first graph is fixed to its sizes. When sizes change, the
// next one leaves those unknown that were seen to differ. If that is outgrown too, the third assumes nothing.

#include <topcell/switches.h>

#include <algorithm>
#include <optional>

namespace topcell {

/// How many of a graph's sizes may change. Each width serves all that the one before it does.
enum class Width : uint8_t {
  fixed,    // none
  unknown,  // those that were seen to differ, with the equalities that were seen to hold
  general,  // all; only what the ops' rules prove and what was declared is assumed
};

/// The width of a new graph, which is at least `least`. If a saved graph would have served but for its sizes,
/// `outgrown` is the width of that one.
inline Width next_width(Width least, std::optional<Width> outgrown, bool is_declared) {
  if (is_declared) return Width::general;
  if (outgrown && *outgrown != Width::fixed) return Width::general;
  if (outgrown || auto_dynamic() != AutoDynamic::off) return std::max(least, Width::unknown);
  return least;
}

}  // namespace topcell
