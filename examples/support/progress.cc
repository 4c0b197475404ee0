#include "support/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace {
constexpr int64_t bar_width = 40;
}

Progress::Progress(int64_t epoch, int64_t epochs, int64_t steps, bool with_bar)
    : label_("epoch " + std::to_string(epoch) + '/' + std::to_string(epochs)),
      steps_(std::max<int64_t>(steps, 1)),
      shows_bar_(with_bar && isatty(STDOUT_FILENO) != 0) {}

void Progress::step(double loss) {
  loss_sum_ += loss;
  const int64_t before = done_ * bar_width / steps_, filled = ++done_ * bar_width / steps_;
  if (!shows_bar_ || filled == before) return;
  std::printf("\r%s [%-*s] loss %.4f", label_.c_str(), int{bar_width}, std::string(filled, '#').c_str(),
              loss_sum_ / done_);
  std::fflush(stdout);
}

Progress::~Progress() {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (shows_bar_) std::printf("\r\033[K");
  if (done_ > 0) std::printf("%s: loss %.4f, %.2f s\n", label_.c_str(), loss_sum_ / done_, elapsed.count());
  std::fflush(stdout);
}
