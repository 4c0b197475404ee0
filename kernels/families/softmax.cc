#include "kernels/families/softmax.h"

#include "kernels/families/softmax_table.h"

namespace topcell::kernels {
namespace {

void run(SoftmaxLoop SoftmaxLoops::* member, SoftmaxOperands operands, Lines lines) {
  const bool single = lines.dtype == float32;
  const SoftmaxLoop loop = (single ? softmax_table().floats : softmax_table().doubles).*member;
  for_line_blocks(lines, single ? 0.4 : 1, [&](LineBlock block) { loop(operands, lines, block); });
}

}  // namespace

void softmax(void* out, const void* x, Lines lines, bool zero_if_masked) {
  run(&SoftmaxLoops::softmax, {out, x, nullptr, zero_if_masked}, lines);
}

void log_softmax(void* out, const void* x, Lines lines) {
  run(&SoftmaxLoops::log_softmax, {out, x, nullptr, false}, lines);
}

void softmax_backward(void* out, const void* dy, const void* y, Lines lines) {
  run(&SoftmaxLoops::softmax_backward, {out, y, dy, false}, lines);
}

void log_softmax_backward(void* out, const void* dy, const void* y, Lines lines) {
  run(&SoftmaxLoops::log_softmax_backward, {out, y, dy, false}, lines);
}

}  // namespace topcell::kernels
