#include "kernels/families/update.h"

#include "kernels/families/update_table.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

constexpr int64_t grain = 16384;

template <class Loop, class... Arguments>
void update(Loop UpdateLoops::* member, double nanoseconds_each, Weights weights, const Arguments&... arguments) {
  const Loop loop = (weights.dtype == float32 ? update_table().floats : update_table().doubles).*member;
  for_ranges(weights.count, grain, nanoseconds_each * weights.count,
             [&](int64_t begin, int64_t end) { loop(weights, arguments..., begin, end); });
}

}  // namespace

void adam_update(Weights weights, void* mean, void* mean_square, const AdamStep& step) {
  update(&UpdateLoops::adam, 0.3, weights, mean, mean_square, step);
}

void sgd_update(Weights weights, void* velocity, const SgdStep& step) {
  update(&UpdateLoops::sgd, 0.2, weights, velocity, step);
}

void rmsprop_update(Weights weights, void* mean_square, void* mean, void* velocity, const RmspropStep& step) {
  update(&UpdateLoops::rmsprop, 0.4, weights, mean_square, mean, velocity, step);
}

}  // namespace topcell::kernels
