#pragma once

// Arguments and results that the table of ops has in another form than C++ callers do.

#include <topcell/ops/order.h>

#include <algorithm>
#include <optional>
#include <span>

#include "runtime/dispatch/op_table.h"

namespace topcell::op {

inline std::optional<int64_t> optional_dim_in(const Arguments& arguments, size_t i) {
  return arguments.has(i) ? std::optional(arguments.integer(i)) : std::nullopt;
}

inline Tensors both(const ValuesAndIndices& picked) { return {picked.values, picked.indices}; }

inline constexpr std::string_view pad_modes[] = {"constant", "reflect", "replicate", "circular"};

/// The table has an enumeration as text. `names` lists its values in their order.
template <class Mode>
Mode mode_named(std::string_view name, std::span<const std::string_view> names, std::string_view what = "mode") {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("there is no {} {}", what, name);
  return static_cast<Mode>(found - names.begin());
}

template <class Mode>
std::string_view mode_name(Mode mode, std::span<const std::string_view> names) {
  return static_cast<size_t>(mode) < names.size() ? names[static_cast<size_t>(mode)] : "unknown";
}

}  // namespace topcell::op
