#pragma once

// What the examples share as programs: flags, and an exit status for errors.

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

/// A `--name VALUE` flag, or without the dashes a required argument. Whole numbers are never negative.
struct Flag {
  const char* name;
  std::variant<int64_t*, double*, std::string*> value;
  const char* help;
  std::vector<std::string> choices = {};
};

/// Parses the flags, then calls `body`. Gives `main`'s status, after printing any error.
int run_program(int argc, char** argv, const char* about, const std::vector<Flag>& flags,
                const std::function<void()>& body);
