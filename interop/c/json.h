#pragma once

#include <topcell/detail/c_boundary.h>

#include <nlohmann/json.hpp>

namespace topcell::detail::c {

/// A name from a file or a host may have bytes that are no UTF-8, and those are replaced.
inline void give_json(const nlohmann::json& record, char** result) {
  give_text(record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), result);
}

}  // namespace topcell::detail::c
