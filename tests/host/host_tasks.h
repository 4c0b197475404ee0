#pragma once

#include <functional>

namespace topcell::testing {

/// A host's own `tbb::parallel_for`, over [0, count).
void run_host_tasks(int count, const std::function<void(int)>& task);

}  // namespace topcell::testing
