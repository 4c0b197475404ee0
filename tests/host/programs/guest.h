#pragma once

#include <filesystem>

/// Trains on two threads, leaves tensors in globals, and gives 0 if each result was right.
extern "C" int guest_train();

inline auto running_threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }
