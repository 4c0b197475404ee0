#pragma once

#include <gmock/gmock.h>
#include <topcell/topcell.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tc = topcell;

using testing::ElementsAre;
using testing::HasSubstr;

/// Whether the elements, in row-major order, are these to about five digits.
inline testing::AssertionResult holds(const tc::Tensor& tensor, const std::vector<double>& expected) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 2e-5 * (1 + std::abs(b)); };
  if (std::ranges::equal(tensor.to_vector<double>(), expected, close)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it holds " << testing::PrintToString(tensor.to_vector<double>());
}

inline tc::Tensor reals(const std::vector<double>& elements) { return tc::tensor(elements, {.dtype = tc::float32}); }
/// 0, 1, 2 and so on, as `float32`.
inline tc::Tensor counting(const tc::Ints& shape) {
  return tc::arange(tc::zeros(shape).numel(), {.dtype = tc::float32}).reshape(shape);
}

template <class T>
std::string printed(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

/// The message of the `Error` that `call` throws.
inline std::string refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const tc::Error& error) {
    return error.what();
  }
  return "no error";
}

inline std::vector<std::string> names_in(const tc::NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const tc::NamedTensor& entry : tensors) names.push_back(entry.name);
  return names;
}

inline std::string stored(const std::string& name) { return TOPCELL_STORED_FILES "/" + name; }

inline std::string contents(const std::string& path) { return printed(std::ifstream(path, std::ios::binary).rdbuf()); }

/// A new folder, which goes with all that it holds.
class Folder {
 public:
  Folder() {
    if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + '/' + name; }
  /// Gives the file's path.
  std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
  }

 private:
  std::string path_ = testing::TempDir() + "topcell_XXXXXX";
};
