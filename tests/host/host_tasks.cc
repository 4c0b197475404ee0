#include "tests/host/host_tasks.h"

#include <oneapi/tbb/parallel_for.h>

#include "kernels/machine/handover.h"

namespace topcell::testing {

void run_host_tasks(int count, const std::function<void(int)>& task) {
  kernels::Handover start, end;
  start.release();
  tbb::parallel_for(0, count, [&](int i) {
    start.acquire();
    task(i);
    end.release();
  });
}

}  // namespace topcell::testing
