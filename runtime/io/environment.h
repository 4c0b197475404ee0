#pragma once

#include <topcell/error.h>

#include <cstdlib>
#include <string>

namespace topcell {

/// Whether an environment variable is `on`; throws unless it is that, `off`, empty or unset.
inline bool read_switch(const char* variable, const std::string& on, bool unset) {
  const char* value = std::getenv(variable);
  if (!value || !*value) return unset;
  if (value != on && value != std::string("off")) {
    throw Error(std::string(variable) + " must be " + on + " or off, not '" + value + "'");
  }
  return value == on;
}

}  // namespace topcell
