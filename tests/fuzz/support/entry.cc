// What libFuzzer calls. A fuzzer that defines these itself does not link this file.

#include <topcell/machine.h>

#include <filesystem>
#include <fstream>

#include "tests/fuzz/support/fuzzer.h"

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  topcell::set_thread_count(1);
  for (int i = 1; i < *count; ++i) {
    const std::filesystem::path corpus = (*arguments)[i];
    if (!is_directory(corpus)) continue;
    for (int number = 0; const std::string& seed : topcell::fuzz::seeds()) {
      std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
    }
    break;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  topcell::fuzz::succeeds([&] { topcell::fuzz::feed(std::string(bytes, bytes + size)); });
  return 0;
}
