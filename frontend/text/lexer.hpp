// Cuts a program into tokens, one at a time. Indentation means nothing, and a line end inside
// brackets is a space.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/text/source.hpp"

namespace hotfuse::text {

constexpr std::size_t kMaxNameLength = 200;

struct Token {
  /// A mark is an operator, a bracket or a reserved word.
  enum class Kind : std::uint8_t { Name, Integer, Real, String, Mark, LineEnd, FileEnd };

  Kind kind = Kind::FileEnd;
  Offset offset = 0;
  std::string_view text;
  std::uint64_t integer = 0;
  double real = 0;

  [[nodiscard]] bool is(std::string_view mark) const { return kind == Kind::Mark && text == mark; }
  /// As a message names it.
  [[nodiscard]] std::string describe() const;
};

bool is_reserved(std::string_view word);

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), rest_(source.text()) {}

  Token next();

  /// The places of the brackets that are open, innermost last.
  [[nodiscard]] const std::vector<Offset>& open_brackets() const { return open_brackets_; }

 private:
  [[nodiscard]] Offset offset() const;
  Token take(Token::Kind kind, std::size_t length);
  void skip_space();
  Token word();
  Token number();
  Token string();
  Token mark();
  [[noreturn]] void refuse_character() const;

  const Source& source_;
  std::string_view rest_;
  std::vector<Offset> open_brackets_;
};

}  // namespace hotfuse::text
