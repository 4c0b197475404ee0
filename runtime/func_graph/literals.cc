#include "runtime/func_graph/literals.h"

#include <fmt/format.h>
#include <topcell/creation.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include <topcell/detail/messages.h>
#include "runtime/tensor/storage.h"

namespace topcell::ir {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

// Any NaN but the usual one is written with its bits, as in `nan_ffc00000`.
constexpr std::string_view nan_prefix = "nan_";

uint64_t bits_at(const void* element, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, item_size(dtype));
  return bits;
}

uint64_t bits_of(Scalar number, DType dtype) {
  return bits_at(dense_copy(scalar(number, {number.dtype()}), dtype).body().data, dtype);
}

template <class T>
T number_of(uint64_t bits, DType dtype) {
  return from_memory(&bits, 1, dtype, {}).item<T>();
}

template <class T, class... Base>
T parsed(std::string_view word, std::string_view what, Base... base) {
  T number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number, base...);
  if (error == std::errc::invalid_argument || end != word.data() + word.size()) {
    op::fail("expected {}, but found {}", what, cited(word));
  }
  if (error != std::errc()) op::fail("{} is out of range", detail::excerpt(word));
  return number;
}

uint64_t real_bits(std::string_view word, DType dtype) {
  if (word.starts_with(nan_prefix)) {
    const auto bits = parsed<uint64_t>(word.substr(nan_prefix.size()), "hexadecimal digits", 16);
    if (bits != bits_at(&bits, dtype) || !std::isnan(number_of<double>(bits, dtype))) {
      op::fail("{} is no NaN of {}", word, dtype);
    }
    return bits;
  }
  const double number = dtype == float64 ? parsed<double>(word, "a number") : parsed<float>(word, "a number");
  const uint64_t bits = bits_of(number, dtype);
  if (std::isfinite(number) && std::isinf(number_of<double>(bits, dtype))) op::fail("{} is out of range", word);
  return bits;
}

uint64_t element_bits(std::string_view word, DType dtype) {
  if (is_floating(dtype)) return real_bits(word, dtype);
  if (dtype == boolean) {
    if (word != "true" && word != "false") op::fail("expected true or false, but found {}", cited(word));
    return word == "true";
  }
  const auto number = parsed<int64_t>(word, "an integer");
  const uint64_t bits = bits_of(number, dtype);
  if (number_of<int64_t>(bits, dtype) != number) op::fail("{} is out of range", word);
  return bits;
}

std::string element_text(uint64_t bits, DType dtype) {
  if (dtype == boolean) return bits ? "true" : "false";
  if (!is_floating(dtype)) return fmt::to_string(number_of<int64_t>(bits, dtype));
  const auto number = number_of<double>(bits, dtype);
  if (std::isnan(number)) return bits == real_bits("nan", dtype) ? "nan" : fmt::format("{}{:x}", nan_prefix, bits);
  const std::string text = dtype == float64 ? fmt::to_string(number) : fmt::to_string(static_cast<float>(number));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string tensor_text(const Tensor& tensor) {
  const Body& body = tensor.body();
  if (body.destroy_payload && body.owner == &body && body.dtype == uint8 && body.numel == 0) return "opaque";
  const Tensor elements = dense(tensor);
  const auto* bytes = static_cast<const char*>(elements.body().data);
  std::string text = op::to_text(tensor) + "{";
  const DType part = detail::part_of(body.dtype);
  for (int64_t at = 0; at < body.numel * item_size(body.dtype); at += item_size(part)) {
    text.append(at ? ", " : "").append(element_text(bits_at(bytes + at, part), part));
  }
  return text + "}";
}

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

}  // namespace

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
         c == '-' || c == '+';
}

std::string string_literal(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const size_t length = std::max<size_t>(1, std::ranges::find_if(text, is_ascii) - text.begin());
    const std::string_view run = text.substr(0, length);
    text.remove_prefix(length);
    if (run == "\"" || run == "\\") {
      out.append("\\").append(run);
    } else if (fmt::formatted_size("{:?}", run) == run.size() + 2) {
      out.append(run);
    } else {
      for (const char c : run) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return out + '"';
}

std::string cited(std::string_view text) {
  std::string out = string_literal(detail::excerpt(text));
  out.front() = out.back() = '\'';
  return out;
}

std::string name_text(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, is_word_character) ? std::string(name) : string_literal(name);
}

std::string type_text(const Spec& type) {
  std::string text = op::to_text(type.dtype()) + "[";
  for (const Spec::Dim& dim : type.dims()) {
    text += &dim == type.dims().data() ? "" : ", ";
    if (dim.symbol.empty()) {
      text += dim.size == unknown ? "?" : op::to_text(dim.size);
    } else {
      // A word that starts below 'A', with a digit, a sign or a point, is read as a size.
      text += dim.symbol[0] < 'A' ? string_literal(dim.symbol) : name_text(dim.symbol);
    }
  }
  return text + "]";
}

std::string value_text(const FuncGraph::Value& value) {
  if (const auto* number = std::get_if<Scalar>(&value)) {
    return number->dtype() == float64 ? element_text(std::bit_cast<uint64_t>(number->as<double>()), float64)
                                      : op::to_text(*number);
  }
  if (const auto* list = std::get_if<Ints>(&value)) return op::to_text(*list);
  if (const auto* text = std::get_if<std::string>(&value)) return string_literal(*text);
  return tensor_text(std::get<Tensor>(value));
}

Scalar parse_number(std::string_view word) {
  if (word == "true" || word == "false") return word == "true";
  if (word.find_first_not_of("-0123456789") == std::string_view::npos) return parsed<int64_t>(word, "a number");
  if (word[0] >= 'A' && word != "inf" && !word.starts_with("nan")) {
    op::fail("expected a value, but found {}; a node's name starts with %, and text has quotes", detail::excerpt(word));
  }
  return std::bit_cast<double>(real_bits(word, float64));
}

void parse_element(std::string_view word, DType dtype, std::string& bytes) {
  const DType part = detail::part_of(dtype);
  const uint64_t bits = element_bits(word, part);
  bytes.append(reinterpret_cast<const char*>(&bits), item_size(part));
}

}  // namespace topcell::ir
