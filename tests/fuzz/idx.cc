#include <topcell/files.h>

#include "tests/fuzz/support/tensor_files.h"

namespace topcell::fuzz {

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  std::vector<std::string> files;
  for (const auto& [type, width] : {std::pair('\x08', 1), {9, 1}, {11, 2}, {12, 4}, {13, 4}, {14, 8}}) {
    const std::string file = "\0\0"s + type + "\2\0\0\0\2\0\0\0\3"s + std::string(6 * width, '\x3f');
    write_scratch("seed.gz", file);
    files.insert(files.end(), {file, read_scratch("seed.gz")});
  }
  return files;
}

/// A change to a gzipped file seldom leaves it whole, so each input is read gzipped too.
void feed(const std::string& input) {
  succeeds([&] { read_and_write_back(input, ".npy"); });
  if (input.starts_with("\x1f\x8b")) return;
  const auto is_read = [&](const std::string& name) { return succeeds([&] { read_idx(write_scratch(name, input)); }); };
  require(is_read("plain") == is_read("packed.gz"), "a file reads the same gzipped");
}

}  // namespace topcell::fuzz
