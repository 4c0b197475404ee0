// A .npy file is a magic string, a version, the length of a header, the header and the elements. The header is a Python
// literal, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <optional>

#include <topcell/detail/messages.h>
#include "interop/formats.h"
#include "interop/stored_array.h"
#include "interop/whole_file.h"
#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

class NpyHeaderParser {
 public:
  NpyHeaderParser(std::string_view subject, std::string_view text) : subject_(subject), rest_(text) {}

  StoredArray parse() && {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    expect("{");
    list_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse(subject_, "has a structured dtype, which is unsupported; save each field as an array");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = flag();
      } else if (key == "shape") {
        shape = sizes();
      } else {
        refuse(subject_, "has a header with the unknown key '{}'", detail::excerpt(key));
      }
    });
    if (!descr || !fortran_order || !shape) refuse(subject_, "has a header that lacks descr, fortran_order or shape");
    return {type_named(*descr), *shape, descr->starts_with('>'), *fortran_order};
  }

 private:
  const StoredType* type_named(std::string_view descr) const {
    // With a byte order, V2 is how ml_dtypes and JAX save bfloat16. Without one it is two bytes of no meaning.
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const StoredType* type = stored_type(&StoredType::npy, descr.substr(has_order ? 1 : 0));
    if (!type || descr == "|V2") {
      refuse(subject_, "has the unsupported dtype '{}'; {}", detail::excerpt(descr), unsupported_dtype_remedy);
    }
    return type;
  }

  [[noreturn]] void fail(std::string_view wanted) const {
    refuse(subject_, "has a malformed header: expected {} before '{}'", wanted, rest_.substr(0, 20));
  }
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  bool accept(std::string_view token) {
    skip_spaces();
    const bool is_next = rest_.starts_with(token);
    if (is_next) rest_.remove_prefix(token.size());
    return is_next;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail(token);
  }
  void list_until(std::string_view end, const std::function<void()>& item) {
    while (!accept(end)) {
      item();
      if (!accept(",")) return expect(end);
    }
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t end = quote ? rest_.find(quote) : std::string_view::npos;
    if (end == std::string_view::npos) fail("text in quotes");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }
  bool flag() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }
  Ints sizes() {
    Ints sizes;
    expect("(");
    list_until(")", [&] {
      skip_spaces();
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) fail("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // from Python 2
      sizes.push_back(size);
    });
    return sizes;
  }

  std::string_view subject_;
  std::string_view rest_;
};

}  // namespace

Tensor read_npy(const ByteSource& source, uint64_t size) {
  const std::string start = source.take(8, "the start of a .npy file");
  if (!start.starts_with(npy_magic)) refuse(source.name, "is no .npy file");
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3) refuse(source.name, "has .npy version {}, but only 1 to 3 are known", version);
  const std::string length_bytes = source.take(version == 1 ? 2 : 4, "the header's length");
  const uint64_t length = little_endian(length_bytes);
  if (length > limits::npy_header_bytes) {
    refuse(source.name, "has a header of {} bytes, but the limit is {}", length, limits::npy_header_bytes);
  }
  const std::string header = source.take(length, "the header");
  const StoredArray array = NpyHeaderParser(source.name, header).parse();
  array.require_byte_count(source.name, size - start.size() - length_bytes.size() - length);
  return array.read(source);
}

std::string npy_header(const Tensor& tensor) {
  const StoredType& type = stored_type(npy_dtype(tensor));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.width == 1 ? '|' : '<',
                  type.npy, fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  const std::string start = std::string(npy_magic) + '\1' + '\0';
  header.append(63 - (start.size() + 2 + header.size()) % 64, ' ') += '\n';  // the elements start at a multiple of 64
  return start + little_endian_bytes(header.size(), 2) + header;
}

void write_npy(const std::string& path, const Tensor& tensor) {
  write_file(path, [&](const ByteSink& sink) {
    sink(npy_header(tensor));
    write_elements(sink, tensor, npy_dtype(tensor));
  });
}

}  // namespace topcell::formats
