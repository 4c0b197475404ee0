#pragma once

#include <topcell/abstract.h>

#include <memory>

#include "runtime/tensor/storage.h"

namespace topcell {

using Specs = std::shared_ptr<const std::vector<Spec>>;

/// Null for an empty list, which declares nothing.
Specs share(std::vector<Spec> specs);

/// Fails, naming the argument and the rule, unless the arguments meet the specs.
void check_arguments(const std::vector<Spec>& specs, const Tensors& arguments, const std::string& cell);

}  // namespace topcell
