// Trains through a rebuild, and crosses the library's edge in each way that hidden symbols could break.

#include <topcell/op/call.h>
#include <topcell/topcell.h>

#include <iostream>

#if defined(EIGEN_WORLD_VERSION) || defined(TBB_VERSION_MAJOR) || defined(FMT_VERSION)
#error "the public headers include a private dependency"
#endif
static_assert(TOPCELL_AT_LEAST(0, 1, 0) && !TOPCELL_AT_LEAST(TOPCELL_VERSION_MAJOR, TOPCELL_VERSION_MINOR + 1, 0));

namespace tc = topcell;

namespace {

bool fits_a_line() {
  tc::nn::Linear line(1, 1);
  tc::optim::Adam adam(line.parameters(), {.lr = 0.1});
  tc::Cell train("train");
  for (int step = 0; step < 300; ++step) {
    const tc::Tensor x = tc::randn({8 + step % 3, 1});
    tc::Tape tape(train, x);
    adam.step(tape.gradient(tc::mse_loss(line(x), 3 * x + 1), line.parameters()));
  }
  std::cout << train.stats();
  return train.stats().rebuilt == 1 && tc::abs(line(tc::ones({1, 1})) - 4).item<float>() < 0.01;
}

bool an_error_names_the_hosts_op() try {
  const tc::op::Call scope("mine", tc::Location::here());
  tc::matmul(tc::ones({2, 3}), tc::ones({2, 3}));
  return false;
} catch (const tc::Error& error) {
  return std::string_view(error.what()).starts_with("mine: ");
}

/// In a static link, these bring in libraries that nothing else needs.
bool the_readers_are_linked() {
  int refusals = 0;
  const std::function<void()> readings[] = {[] { tc::read_csv("absent"); }, [] { tc::read_image("absent"); }};
  for (const auto& read : readings) {
    try {
      read();
    } catch (const tc::Error& error) {
      refusals += std::string_view(error.what()).starts_with("absent: ");
    }
  }
  return refusals == 2;
}

}  // namespace

int main() {
  const bool works = fits_a_line() && an_error_names_the_hosts_op() && the_readers_are_linked();
  return works && tc::version() == TOPCELL_VERSION ? 0 : 1;
}
