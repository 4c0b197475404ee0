#include "tests/support/scratch_folder.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace topcell::testing {

ScratchFolder::ScratchFolder() : path_(std::filesystem::temp_directory_path() / "topcell-XXXXXX") {
  if (!mkdtemp(path_.data())) throw std::system_error(errno, std::generic_category(), path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& bytes) const {
  std::string path = path_ + '/' + name;
  gzFile file = gzopen(path.c_str(), name.ends_with(".gz") ? "wb" : "wbT");
  EXPECT_EQ(gzfwrite(bytes.data(), 1, bytes.size(), file), bytes.size());
  EXPECT_EQ(gzclose(file), Z_OK);
  return path;
}

std::string ScratchFolder::read(const std::string& name) const {
  std::ifstream file(path_ + '/' + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace topcell::testing
