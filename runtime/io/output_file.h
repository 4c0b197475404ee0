#pragma once

// What every writer of files shares.

#include <filesystem>
#include <fstream>

namespace topcell {

/// Throws for a file that the process may not write, or that its owner has made read-only.
void refuse_read_only(const std::string& path);

/// Where a chain of symbolic links ends, whether or not anything is there yet.
std::filesystem::path link_target(std::filesystem::path path);

/// The programs that a process starts, and the ranks of a job, have its environment. So the first to ask for a file
/// that a variable names locks it for as long as it lives, and each other adds its process id to the name.
std::string path_of_this_process(const std::string& path);

/// A text file that is written in place, as it goes. Each failure throws, with the path and the cause.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  void write(std::string_view text);
  void flush();

 private:
  void check() const;

  std::string path_;
  std::ofstream stream_;
};

}  // namespace topcell
