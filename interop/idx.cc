// An IDX file is two zero bytes, an element type, a rank, a 32-bit size for each dimension, and the row-major
// elements. All numbers are big-endian.

#include <fmt/format.h>
#include <topcell/creation.h>
#include <topcell/files.h>

#include <algorithm>
#include <bit>

#include "interop/gzip_file.h"

namespace topcell {
namespace {

class IdxReader {
 public:
  explicit IdxReader(const std::string& path) : path_(path), file_(path) {}

  Tensor read() && {
    const std::vector<uint8_t> magic = numbers<uint8_t>(4, "the header");
    if (magic[0] != 0 || magic[1] != 0) fail("is no IDX file: it does not start with two zero bytes");
    if (magic[3] > max_rank) fail(fmt::format("has rank {}, but the limit is {}", magic[3], max_rank));
    const Ints shape = numbers<uint32_t>(magic[3], "the header's sizes");
    switch (magic[2]) {
      case 0x08: return tensor(elements<uint8_t>(shape), shape);
      case 0x09: return tensor(widened(elements<int8_t>(shape)), shape);
      case 0x0B: return tensor(widened(elements<int16_t>(shape)), shape);
      case 0x0C: return tensor(elements<int32_t>(shape), shape);
      case 0x0D: return tensor(elements<float>(shape), shape);
      case 0x0E: return tensor(elements<double>(shape), shape);
      default: fail(fmt::format("has the unknown element type {:#04x}", magic[2]));
    }
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { throw Error(fmt::format("{}: {}", path_, cause)); }

  static std::vector<int32_t> widened(const auto& narrow) { return {narrow.begin(), narrow.end()}; }

  /// Memory grows with what the file really holds, whatever its header claims.
  template <class T>
  std::vector<T> numbers(size_t count, std::string_view part) {
    constexpr size_t chunk = 1 << 16;
    std::vector<T> numbers;
    for (size_t done = 0; done < count; done += chunk) {
      numbers.resize(std::min(count, done + chunk));
      const std::span bytes = std::as_writable_bytes(std::span(numbers).subspan(done));
      if (const size_t found = file_.read(bytes); found < bytes.size()) {
        fail(fmt::format("is cut off: {} should take {} bytes, but only {} are there", part, count * sizeof(T),
                         done * sizeof(T) + found));
      }
    }
    if constexpr (sizeof(T) > 1 && std::endian::native == std::endian::little) {
      for (T& number : numbers) std::ranges::reverse(std::as_writable_bytes(std::span(&number, 1)));
    }
    return numbers;
  }

  template <class T>
  std::vector<T> elements(const Ints& shape) {
    const std::string part = fmt::format("shape [{}]", fmt::join(shape, ", "));
    double span = 1;  // as strides need it, where a size of 0 counts as 1
    size_t count = 1;
    for (const int64_t size : shape) {
      span *= std::max(static_cast<double>(size), 1.0);
      count *= size;
    }
    if (span > 0x1p48) fail(fmt::format("the header's {} is too large for any tensor", part));
    std::vector<T> elements = numbers<T>(count, part);
    // Reading to the end also makes zlib verify its checksum.
    if (std::byte extra{}; file_.read({&extra, 1}) != 0) fail(fmt::format("holds more bytes than {} takes", part));
    return elements;
  }

  const std::string& path_;
  GzipFile file_;
};

}  // namespace

Tensor read_idx(const std::string& path) { return IdxReader(path).read(); }

}  // namespace topcell
