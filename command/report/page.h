#pragma once

#include "command/report/findings.h"

namespace topcell::command {

/// One HTML page, which runs no script and loads nothing.
std::string report_page(const std::string& title, const Findings& findings);

}  // namespace topcell::command
