#pragma once

#include "tools/report/findings.h"

namespace topcell::tools {

/// One HTML page, which runs no script and loads nothing.
std::string report_page(const std::string& title, const Findings& findings);

}  // namespace topcell::tools
