#pragma once

#include <topcell/error.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace topcell {

/// A text file that is written as it goes. Each failure throws, with the path and the cause.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)), stream_(path_, std::ios::binary) { check(); }

  void write(std::string_view text) {
    stream_ << text;
    check();
  }
  void flush() {
    stream_.flush();
    check();
  }

 private:
  void check() const {
    if (!stream_) throw Error(path_ + ": cannot be written: " + std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream stream_;
};

}  // namespace topcell
