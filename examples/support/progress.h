#pragma once

#include <chrono>
#include <cstdint>
#include <string>

/// Reports one epoch: a bar while it runs, if the output is a terminal, and then a line with its mean loss and time.
class Progress {
 public:
  Progress(int64_t epoch, int64_t epochs, int64_t steps, bool with_bar = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void step(double loss);

 private:
  std::string label_;
  int64_t steps_;
  int64_t done_ = 0;
  double loss_sum_ = 0;
  bool shows_bar_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};
