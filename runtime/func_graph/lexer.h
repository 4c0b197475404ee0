#pragma once

#include <string>
#include <string_view>

namespace topcell::ir {

struct Token {
  enum class Kind : uint8_t { word, text, local, function, mark, end };

  Kind kind = Kind::end;
  std::string text;  // without its quotes, `%` or `@`
  int64_t line = 1;
  int64_t column = 1;  // in characters

  bool is(char mark) const { return kind == Kind::mark && text[0] == mark; }
  bool is_word(std::string_view word) const { return kind == Kind::word && text == word; }
  /// As a message shows it.
  std::string shown() const;
};

/// Cuts the text form into tokens. Line ends count only as spaces that end a comment.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  /// Fills in the token's position before anything can fail.
  void read(Token& token);
  /// The first character of the next token, or 0 at the end.
  char peek();

 private:
  char take();
  std::string word();
  std::string quoted_text();

  std::string_view rest_;
  int64_t line_ = 1;
  int64_t column_ = 1;
};

}  // namespace topcell::ir
