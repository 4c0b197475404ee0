#pragma once

#include <string>

namespace topcell::kernels {

/// The cores' worth of time that this process's control group allows, rounded up; `INT_MAX` if there is no limit.
/// `root` stands before the paths in /proc and /sys.
int cpu_quota(const std::string& root = "");

}  // namespace topcell::kernels
