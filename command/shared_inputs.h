#pragma once

#include "command/trace_line.h"

namespace topcell::command {

/// What the inputs of some steps have in common.
class SharedInputs {
 public:
  void add(const TraceLine& step);
  /// The narrowest declaration that they all meet; empty if their inputs differ in number or dtype.
  std::vector<Spec> specs() const;

 private:
  std::vector<Abstract> held_;
  bool has_step_ = false;
};

}  // namespace topcell::command
