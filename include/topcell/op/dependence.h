#pragma once

/// \file
/// What the shapes of an op's results depend on.

#include <cstdint>
#include <string_view>

namespace topcell::op {

/// What an op's result shape depends on, of one input.
enum class Dependence : uint8_t { none, shape, value };

/// What the shapes of a primitive's results depend on, of input number `input`, as its shape rule's parameters say.
Dependence dependence(std::string_view primitive, size_t input);
/// The most that they depend on, of a public op's parameter: `shape` if it takes tensors of elements, else `value`.
Dependence dependence(std::string_view op, std::string_view parameter);

}  // namespace topcell::op
