#pragma once

#include <topcell/op/definition.h>

namespace topcell::op {

/// What the shapes of a primitive's results depend on, of input number `input`, as its shape rule's parameters say.
Dependence dependence(std::string_view primitive, size_t input);

}  // namespace topcell::op
