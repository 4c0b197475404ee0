#pragma once

#include <fmt/core.h>

#include "command/player.h"

namespace topcell::command {

/// Counts the steps that threw, so that a replay can go on and still fail at its end.
class Failures {
 public:
  void add(const StepResult& result) {
    ++steps_;
    if (result.error && ++failed_ == 1) first_ = *result.error;
  }

  void require_none(const std::string& trace) const {
    if (failed_ == 0) return;
    throw Error(fmt::format("{}: {} of {} steps failed, the first with: {}", trace, failed_, steps_, first_));
  }

 private:
  int64_t steps_ = 0;
  int64_t failed_ = 0;
  std::string first_;
};

}  // namespace topcell::command
