#pragma once

#include <topcell/abstract.h>

#include <memory>

#include "runtime/storage.h"

namespace topcell {

using Specs = std::shared_ptr<const std::vector<Spec>>;

/// Declared inputs as one step met them: `specs` hold for the inputs of its marker node.
struct Declaration {
  Specs specs;
  int32_t node;
};

/// Fails, naming the argument and the rule, unless the arguments meet the specs.
void check_arguments(const std::vector<Spec>& specs, const Tensors& arguments, const std::string& cell);

}  // namespace topcell
