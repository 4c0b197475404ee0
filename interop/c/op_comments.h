#pragma once

// What the public headers say of each op.

#include <string>

namespace topcell {

struct OpComment {
  /// A line for each overload.
  std::string doc;
  /// "tensor", "tensors" or "none"; or "varies" if the arguments decide.
  std::string_view results;
};

/// Both members are empty for a name that no header declares.
OpComment comment_on(std::string_view op);

}  // namespace topcell
