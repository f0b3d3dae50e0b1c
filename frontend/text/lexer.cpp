#include "frontend/text/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "support/characters.hpp"

namespace hotfuse::text {
namespace {

/// Some of these have no meaning yet. They are kept so that giving them one breaks no program.
constexpr std::string_view kReservedWords[] = {
    "False", "None", "True",   "and", "as",  "assert", "break", "continue",
    "def",   "elif", "else",   "end", "for", "from",   "if",    "import",
    "in",    "is",   "lambda", "not", "or",  "return", "while", "with"};

/// Longest first.
constexpr std::string_view kMarks[] = {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=",
                                       "+=",  "-=", "*=", "/=", "(",  ")",  "[",  "]",  "{",
                                       "}",   ",",  ":",  ".",  "=",  "+",  "-",  "*",  "/",
                                       "%",   "@",  "&",  "|",  "^",  "~",  "<",  ">"};

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

// <cctype> would follow the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word(char c) { return is_letter(c) || is_digit(c); }

/// Takes in any letters that touch the number, so that "2x" is one mistake and not two tokens.
std::size_t number_length(std::string_view text, bool is_hex) {
  std::size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool after_exponent = !is_hex && (text[length - 1] == 'e' || text[length - 1] == 'E');
    if (!is_word(c) && c != '.' && !(after_exponent && (c == '+' || c == '-'))) break;
  }
  return length;
}

}  // namespace

std::string Token::describe() const {
  if (kind == Kind::LineEnd) return "the end of the line";
  if (kind == Kind::FileEnd) return "the end of the file";
  if (kind == Kind::String) return fmt::format("the string \"{}\"", text);
  return fmt::format("'{}'", text.substr(0, kMaxNameLength));
}

bool is_reserved(std::string_view word) {
  return std::ranges::find(kReservedWords, word) != std::end(kReservedWords);
}

Token Lexer::next() {
  skip_space();
  if (rest_.empty()) return take(Token::Kind::FileEnd, 0);
  const char first = rest_.front();
  if (first == '\n') return take(Token::Kind::LineEnd, 1);
  if (is_letter(first)) return word();
  if (is_digit(first) || (first == '.' && rest_.size() > 1 && is_digit(rest_[1]))) return number();
  return first == '"' || first == '\'' ? string() : mark();
}

Offset Lexer::offset() const { return static_cast<Offset>(source_.text().size() - rest_.size()); }

Token Lexer::take(Token::Kind kind, std::size_t length) {
  const Token token{kind, offset(), rest_.substr(0, length)};
  rest_.remove_prefix(length);
  return token;
}

void Lexer::skip_space() {
  while (!rest_.empty()) {
    const char c = rest_.front();
    if (c == ' ' || c == '\t' || c == '\f' || (c == '\n' && !open_brackets_.empty())) {
      rest_.remove_prefix(1);
    } else if (c == '#') {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (rest_.starts_with(kNoBreakSpace)) {
      rest_.remove_prefix(kNoBreakSpace.size());
    } else {
      return;
    }
  }
}

Token Lexer::word() {
  const std::string_view text(rest_.begin(), std::ranges::find_if_not(rest_, is_word));
  if (text.size() > kMaxNameLength) {
    source_.fail_at(offset(),
                    fmt::format("this name is past the limit of {} characters", kMaxNameLength),
                    ErrorKind::Limit);
  }
  return take(is_reserved(text) ? Token::Kind::Mark : Token::Kind::Name, text.size());
}

Token Lexer::number() {
  const bool is_hex = rest_.starts_with("0x") || rest_.starts_with("0X");
  Token token = take(Token::Kind::Integer, number_length(rest_, is_hex));
  std::string digits(token.text.substr(is_hex ? 2 : 0));
  std::erase(digits, '_');
  const char* last = digits.data() + digits.size();
  std::from_chars_result read{};
  if (is_hex || std::ranges::all_of(digits, is_digit)) {
    read = std::from_chars(digits.data(), last, token.integer, is_hex ? 16 : 10);
    // "1,000" would otherwise be the pair (1, 0), and "0,05" the pair (0, 5).
    if (!is_hex && digits.size() > 1 && digits.front() == '0') {
      source_.fail_at(token.offset,
                      "an integer cannot begin with 0; numbers are written as 0.05 and 1_000");
    }
  } else {
    token.kind = Token::Kind::Real;
    read = std::from_chars(digits.data(), last, token.real);
  }
  if (read.ptr != last || read.ec == std::errc::invalid_argument) {
    source_.fail_at(token.offset, token.describe() + " is not a number");
  }
  if (read.ec == std::errc::result_out_of_range) {
    source_.fail_at(token.offset, token.describe() + " does not fit in 64 bits");
  }
  return token;
}

Token Lexer::string() {
  const std::string_view inside = rest_.substr(1, kMaxNameLength);
  const std::string_view text(inside.begin(), std::ranges::find_if_not(inside, is_word));
  if (!rest_.substr(1 + text.size()).starts_with(rest_.front())) {
    source_.fail_at(offset(), "a string is one word in quotes, such as \"mean\"");
  }
  Token token = take(Token::Kind::String, text.size() + 2);
  token.text = text;
  return token;
}

Token Lexer::mark() {
  const auto* found = std::ranges::find_if(kMarks, [&](std::string_view mark) {
    return mark[0] == rest_[0] && rest_.starts_with(mark);
  });
  if (found == std::end(kMarks)) refuse_character();
  const Token token = take(Token::Kind::Mark, found->size());
  if (token.is("(") || token.is("[") || token.is("{")) open_brackets_.push_back(token.offset);
  if ((token.is(")") || token.is("]") || token.is("}")) && !open_brackets_.empty()) {
    open_brackets_.pop_back();
  }
  return token;
}

void Lexer::refuse_character() const {
  const auto [code, bytes] = first_character(rest_);
  const auto number = static_cast<std::uint32_t>(code);
  std::string cause;
  if (bytes == 0) {
    cause = fmt::format("unexpected byte 0x{:02x}; only a comment may hold other text than ASCII",
                        static_cast<unsigned char>(rest_.front()));
  } else if (code >= 0x7f || code < 0x20) {
    cause = fmt::format("unexpected character U+{:04X}; only a comment may hold it", number);
  } else if (code == ';') {
    cause = "unexpected ';'; write each statement on a line of its own";
  } else if (code == '\\') {
    cause = "unexpected '\\'; to go on to the next line, put the expression in parentheses";
  } else {
    cause = fmt::format("unexpected character '{}'", rest_.front());
  }
  source_.fail_at(offset(), cause);
}

}  // namespace hotfuse::text
