#pragma once

// The smallest parts of the text form, written and read without regard to the locale.

#include <topcell/graph.h>
#include <topcell/op/call.h>

namespace topcell::ir {

/// Whether it may be part of a name or a number that has no quotes.
bool is_word_character(char c);

/// Escapes quotes, backslashes, and each byte that is not part of a printable UTF-8 character.
std::string string_literal(std::string_view text);
/// An excerpt of that in single quotes, for a message.
std::string cited(std::string_view text);
/// In quotes, unless it is a word.
std::string name_text(std::string_view name);
std::string type_text(const Spec& type);
/// Reads back to the same bits.
std::string value_text(const FuncGraph::Value& value);

/// A flag, an integer, or a real, which has a point or an exponent or is not finite.
Scalar parse_number(std::string_view word);
/// Appends the bytes of one element, or of one of a complex element's two parts. Fails if the dtype cannot hold it.
void parse_element(std::string_view word, DType dtype, std::string& bytes);

}  // namespace topcell::ir
