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
  const bool is_read = succeeds([&] { read_and_write_back(input, ".npy"); });
  if (!input.starts_with(std::string(2, '\0')) || input.size() < 3 || input[2] == 0) return;
  write_scratch("packed.gz", input);
  const bool is_read_packed = succeeds([] { read_and_write_back(read_scratch("packed.gz"), ".npy"); });
  require(is_read == is_read_packed, "a file reads the same gzipped");
}

}  // namespace topcell::fuzz
