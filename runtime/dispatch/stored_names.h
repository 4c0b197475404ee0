#pragma once

// Graph text and traces name primitives, so every name that a release has written must stay readable. Whatever reads or
// writes such a file goes through here. So this is the one place that changes when a primitive is renamed, and where an
// old file would be migrated when one is split or merged.

#include <topcell/detail/definition.h>

namespace topcell {

/// In a file, it tells a primitive from a public op.
inline constexpr std::string_view primitive_prefix = "prim.";

/// Whether a file may have this name, such as `prim.sum`.
bool is_stored_name(std::string_view name);
/// The primitive that a file means by `name`. It is null for an unknown name, and for the ops inside a jitted function,
/// which only the program that recorded them can run.
const detail::Definition* primitive_stored_as(std::string_view name);
/// What a file calls the primitive. An op of the user's own keeps its name, which no reader knows.
std::string stored_name_of(const detail::Definition& primitive);

}  // namespace topcell
