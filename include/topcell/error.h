#pragma once

#include <stdexcept>

namespace topcell {

/// A mistake in a call. The message gives the op, its operands and the broken rule.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace topcell
