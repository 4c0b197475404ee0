#include "interop/data/cell_numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "interop/data/letter_case.h"

namespace topcell::formats {
namespace {

constexpr std::string_view words_for_no_value[] = {"", "na", "n/a", "#n/a", "null", "none", "?"};
constexpr std::string_view minus_signs[] = {"-", "−"};
// In each of these lists, the single bytes at the end are the same signs as Excel saves them, in Windows-1252.
constexpr std::string_view currency_signs[] = {"$", "€", "£", "¥", "\x80", "\xa3", "\xa5"};
/// The plain, the no-break and the narrow no-break one.
constexpr std::string_view number_spaces[] = {" ", "\u00a0", "\u202f", "\xa0"};
constexpr std::string_view apostrophes[] = {"'", "’", "\x92"};

std::optional<double> plain_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// Removes one of `signs` from the start of the text, and says whether there was one.
bool take_first(std::string_view& text, std::span<const std::string_view> signs) {
  const auto sign = std::ranges::find_if(signs, [&](std::string_view one) { return text.starts_with(one); });
  if (sign != signs.end()) text.remove_prefix(sign->size());
  return sign != signs.end();
}

/// The same at its end.
bool take_last(std::string_view& text, std::span<const std::string_view> signs) {
  const auto sign = std::ranges::find_if(signs, [&](std::string_view one) { return text.ends_with(one); });
  if (sign != signs.end()) text.remove_suffix(sign->size());
  return sign != signs.end();
}

/// Removes the sign of -5, 5-, (5) or +5, and says whether the number is negative.
bool take_sign(std::string_view& text) {
  if (text.starts_with('(') && text.ends_with(')')) {
    text = text.substr(1, text.size() - 2);
    return true;
  }
  if (text.starts_with('+')) {
    text.remove_prefix(1);
    return false;
  }
  return take_first(text, minus_signs) || take_last(text, minus_signs);
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

/// Digits in groups of three, and then the decimal mark and the rest.
std::optional<double> grouped_number(std::string_view text, char decimal) {
  const std::string_view other_mark[] = {decimal == '.' ? "," : "."};
  std::string plain(take_digits(text));
  const bool may_have_groups = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  while (take_first(text, other_mark) || take_first(text, number_spaces) || take_first(text, apostrophes)) {
    const std::string_view group = take_digits(text);
    if (!may_have_groups || group.size() != 3) return std::nullopt;
    plain += group;
  }
  if (text.starts_with(decimal)) {
    plain += '.';
    text.remove_prefix(1);
  }
  if (plain.empty()) return std::nullopt;
  return plain_number(plain.append(text));
}

std::optional<double> formatted_number(std::string_view text, char decimal) {
  const bool is_percentage = text.ends_with('%');
  if (is_percentage) text.remove_suffix(1);
  bool is_negative = take_sign(text);
  if (take_first(text, currency_signs) || take_last(text, currency_signs) || is_percentage) {
    take_first(text, number_spaces);
    take_last(text, number_spaces);
    is_negative = is_negative || take_sign(text);
  }
  const std::optional<double> size = grouped_number(text, decimal);
  if (!size) return std::nullopt;
  return (is_negative ? -*size : *size) / (is_percentage ? 100 : 1);
}

}  // namespace

std::optional<double> number_in(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const std::optional<double> number = plain_number(cell)) return number;
  }
  if (const std::optional<double> number = formatted_number(cell, decimal)) return number;
  if (std::ranges::count(words_for_no_value, in_lower_case(cell)) != 0) return NAN;
  return std::nullopt;
}

bool holds_number(std::string_view cell) {
  return !std::isnan(number_in(cell, '.').value_or(NAN)) || !std::isnan(number_in(cell, ',').value_or(NAN));
}

}  // namespace topcell::formats
