#include "runtime/func_graph/lexer.h"

#include <charconv>

#include "runtime/func_graph/literals.h"

namespace topcell::ir {

std::string Token::shown() const {
  switch (kind) {
    case Kind::end: return "the end of the text";
    case Kind::local: return "%" + name_text(text);
    case Kind::function: return "@" + name_text(text);
    default: return cited(text);
  }
}

Lexer::Lexer(std::string_view text) : rest_(text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (rest_.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
}

char Lexer::take() {
  const char c = rest_.front();
  rest_.remove_prefix(1);
  if (c == '\n' || (c == '\r' && !rest_.starts_with('\n'))) {
    ++line_;
    column_ = 1;
  } else if ((c & 0xc0) != 0x80) {
    ++column_;
  }
  return c;
}

char Lexer::peek() {
  for (bool in_comment = false; !rest_.empty(); take()) {
    const char c = rest_.front();
    const bool ends_line = c == '\n' || c == '\r';
    in_comment = (in_comment || c == '#') && !ends_line;
    if (!in_comment && !ends_line && c != ' ' && c != '\t') return c;
  }
  return 0;
}

std::string Lexer::word() {
  std::string word;
  while (!rest_.empty() && is_word_character(rest_.front())) word += take();
  return word;
}

std::string Lexer::quoted_text() {
  std::string text;
  for (take(); !rest_.starts_with('"');) {
    if (rest_.empty() || rest_.front() == '\n' || rest_.front() == '\r') op::fail("these quotes are not closed");
    const char c = take();
    uint8_t byte = 0;
    if (c != '\\') {
      text += c;
    } else if (rest_.starts_with('"') || rest_.starts_with('\\')) {
      text += take();
    } else if (rest_.size() > 3 && rest_[0] == 'x' &&
               std::from_chars(&rest_[1], &rest_[3], byte, 16).ptr == &rest_[3]) {
      text += static_cast<char>(byte);
      for (int i = 0; i < 3; ++i) take();
    } else {
      op::fail(R"(the only escapes are \", \\ and \x with two hexadecimal digits)");
    }
  }
  take();
  return text;
}

void Lexer::read(Token& token) {
  using Kind = Token::Kind;
  const char first = peek();
  token = {Kind::end, {}, line_, column_};
  if (rest_.empty()) return;
  if (first == '%' || first == '@') {
    token.kind = take() == '%' ? Kind::local : Kind::function;
    token.text = rest_.starts_with('"') ? quoted_text() : word();
    if (token.text.empty()) op::fail("a name must follow {}", std::string(1, first));
  } else if (first == '"' || is_word_character(first)) {
    token.kind = first == '"' ? Kind::text : Kind::word;
    token.text = first == '"' ? quoted_text() : word();
  } else {
    token.kind = Kind::mark;
    token.text += take();
    while (!rest_.empty() && (rest_.front() & 0xc0) == 0x80) token.text += take();
  }
}

}  // namespace topcell::ir
