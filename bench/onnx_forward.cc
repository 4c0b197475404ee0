// Times the forward pass of an ONNX model, called directly and through `jit`, for bench/onnx_speed.py.

#include <fmt/format.h>
#include <topcell/files.h>
#include <topcell/onnx.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>

namespace tc = topcell;

namespace {

/// Of the calls in a second and a half, after two that warm it up.
double median_milliseconds(const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  call();
  call();
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(1500); times.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    fmt::print(stderr, "usage: topcell_onnx_forward MODEL INPUTS OUTPUT\n");
    return 2;
  }
  const tc::onnx::Model model(argv[1]);
  const tc::NamedTensors given = tc::read_tensors(argv[2]);
  tc::Tensors inputs;
  for (const tc::onnx::NamedSpec& input : model.inputs()) inputs.push_back(tc::tensor_named(given, input.name));
  const auto jitted = tc::jit([&](const tc::Tensors& x) { return model(x); });
  const double eager = median_milliseconds([&] { model(inputs); });
  const double traced = median_milliseconds([&] { jitted(inputs); });
  tc::write_tensor(argv[3], jitted(inputs)[0]);
  fmt::print("{{\"eager\": {:.3f}, \"jit\": {:.3f}}}\n", eager, traced);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "topcell_onnx_forward: %s\n", error.what());
  return 1;
}
