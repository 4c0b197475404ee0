#include "tests/fuzz/support/tensor_files.h"

namespace topcell::fuzz {

std::vector<std::string> seeds() { return written_files(".safetensors"); }

void feed(const std::string& input) { read_and_write_back(input, ".safetensors"); }

}  // namespace topcell::fuzz
