// Expressions, with Python's operators and precedence.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "frontend/text/parser.hpp"

namespace hotfuse::text {
namespace {

/// From the weakest binding to the strongest.
enum Level : std::uint8_t {
  kNoOperator,
  kOr,
  kAnd,
  kNot,
  kCompare,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
};

constexpr std::pair<std::string_view, Level> kInfix[] = {
    {"+", kSum},      {"-", kSum},      {"*", kProduct},  {"/", kProduct},  {"//", kProduct},
    {"%", kProduct},  {"@", kProduct},  {"<<", kShift},   {">>", kShift},   {"&", kBitAnd},
    {"^", kBitXor},   {"|", kBitOr},    {"<", kCompare},  {"<=", kCompare}, {">", kCompare},
    {">=", kCompare}, {"==", kCompare}, {"!=", kCompare}, {"and", kAnd},    {"or", kOr}};

int level_of(const Token& token) {
  if (token.kind != Token::Kind::Mark) return kNoOperator;
  for (const auto& [mark, level] : kInfix) {
    if (token.text == mark) return level;
  }
  return kNoOperator;
}

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;

}  // namespace

void Parser::Nested::deepen() {
  if (++parser_.depth_ <= kMaxNesting) return;
  parser_.syntax_.source.fail_at(
      parser_.token_.offset, fmt::format("this is nested past the limit of {} levels", kMaxNesting),
      ErrorKind::Limit);
}

Token Parser::advance() { return std::exchange(token_, lexer_.next()); }

bool Parser::accept(std::string_view mark) {
  if (!token_.is(mark)) return false;
  advance();
  return true;
}

void Parser::expect(std::string_view mark) {
  if (!accept(mark)) expected(fmt::format("'{}'", mark));
}

Token Parser::expect_name() {
  if (token_.kind != Token::Kind::Name) expected("a name");
  return advance();
}

void Parser::expected(std::string_view what) const {
  const Source& source = syntax_.source;
  std::string cause = fmt::format("expected {}, found {}", what, token_.describe());
  if (!lexer_.open_brackets().empty()) {
    const Offset bracket = lexer_.open_brackets().back();
    const char opener = source.text()[bracket];
    if (token_.kind == Token::Kind::FileEnd) {
      refuse(bracket, fmt::format("this '{}' is never closed", opener));
    }
    if (source.line_of(bracket) != source.line_of(token_.offset)) {
      cause += fmt::format("; the '{}' on line {} is still open", opener, source.line_of(bracket));
    }
  }
  refuse(token_.offset, cause);
}

void Parser::refuse(Offset offset, std::string_view cause) const {
  syntax_.source.fail_at(offset, cause);
}

SyntaxId Parser::add(Kind kind, const Token& token, std::span<const SyntaxId> children) {
  if (syntax_.nodes.size() == kMaxSyntaxNodes) {
    syntax_.source.fail_at(
        token.offset, fmt::format("the program is past the limit of {} terms", kMaxSyntaxNodes),
        ErrorKind::Limit);
  }
  syntax_.nodes.push_back({kind, token.offset, static_cast<std::uint32_t>(syntax_.child_ids.size()),
                           static_cast<std::uint32_t>(children.size()), token.text});
  syntax_.child_ids.insert(syntax_.child_ids.end(), children.begin(), children.end());
  return static_cast<SyntaxId>(syntax_.nodes.size() - 1);
}

SyntaxId Parser::add(Kind kind, const Token& token, std::initializer_list<SyntaxId> children) {
  return add(kind, token, std::span(children));
}

SyntaxId Parser::add_literal(Kind kind, const Token& token, std::uint64_t bits) {
  const SyntaxId id = add(kind, token);
  syntax_.nodes.back().bits = bits;
  return id;
}

SyntaxId Parser::expressions() {
  const Token first = token_;
  Ids items{expression()};
  if (!token_.is(",")) return items.front();
  while (token_.is(",")) {
    const Token comma = advance();
    const bool splits_digits =
        syntax_[items.back()].kind == Kind::Integer && token_.offset == comma.offset + 1 &&
        (token_.kind == Token::Kind::Integer || token_.kind == Token::Kind::Real);
    if (splits_digits) {
      refuse(comma.offset, "write a number as 0.5 or 1_500, and a pair of numbers as (0, 5)");
    }
    items.push_back(expression());
  }
  return add(Kind::List, first, items);
}

SyntaxId Parser::expression() {
  Nested nested(*this);
  nested.deepen();
  if (token_.is("lambda")) {
    const Token word = advance();
    Ids parts = parameters(":");
    parts.push_back(add(Kind::Block, word, {add(Kind::Return, word, {expression()})}));
    return add(Kind::Function, word, parts);
  }
  const SyntaxId value = operation(kOr);
  if (!token_.is("if")) return value;
  const Token word = advance();
  const SyntaxId condition = operation(kOr);
  expect("else");
  return add(Kind::Conditional, word, {value, condition, expression()});
}

/// Operators that bind at least as strongly as `weakest`.
SyntaxId Parser::operation(int weakest) {
  Nested nested(*this);
  const Token first = token_;
  const SyntaxId left = unary(weakest);
  if (level_of(token_) < weakest) return left;
  nested.deepen();
  Ids parts{left};
  for (int previous = kNoOperator; level_of(token_) >= weakest;) {
    const int level = level_of(token_);
    if (level == kCompare && previous == kCompare) {
      refuse(token_.offset, "comparisons do not chain; write (a < b) & (b < c)");
    }
    const Token mark = advance();
    parts.push_back(add(Kind::Link, mark, {operation(level + 1)}));
    previous = level;
  }
  return add(Kind::Chain, first, parts);
}

SyntaxId Parser::unary(int weakest) {
  Nested nested(*this);
  const Token first = token_;
  const bool is_not = weakest <= kNot && first.is("not");
  if (is_not || first.is("-") || first.is("+") || first.is("~")) {
    nested.deepen();
    advance();
    const SyntaxId operand = is_not ? operation(kNot) : unary(kSign);
    if (first.is("-") && syntax_[operand].kind == Kind::Unsigned) {
      if (syntax_[operand].bits != kSignBit) refuse(first.offset, "this does not fit in 64 bits");
      return add_literal(Kind::Integer, first, kSignBit);
    }
    return add(Kind::Unary, first, {operand});
  }
  const SyntaxId base = postfix();
  if (!token_.is("**")) return base;
  nested.deepen();
  const Token mark = advance();
  return add(Kind::Chain, first, {base, add(Kind::Link, mark, {unary(kSign)})});
}

SyntaxId Parser::postfix() {
  Nested nested(*this);
  const Token first = token_;
  SyntaxId value = atom();
  for (bool is_first = true; token_.is("(") || token_.is("[") || token_.is("."); is_first = false) {
    if (!is_first) nested.deepen();
    const Token mark = advance();
    if (mark.is(".")) {
      value = add(Kind::Attribute, expect_name(), {value});
      continue;
    }
    Ids parts{value};
    if (mark.is("(")) {
      arguments(parts, ")");
      check_keys(std::span(parts).subspan(1), false);
      value = add(Kind::Call, first, parts);
      continue;
    }
    do {
      parts.push_back(index());
    } while (accept(",") && !token_.is("]"));
    if (!accept("]")) expected("',' or ']'");
    value = add(Kind::Index, mark, parts);
  }
  return value;
}

SyntaxId Parser::atom() {
  if (token_.is("(") || token_.is("[")) return list();
  if (token_.is("{")) return record();
  if (token_.is("None")) return add(Kind::None, advance());
  if (token_.is("True")) return add_literal(Kind::Bool, advance(), 1);
  if (token_.is("False")) return add_literal(Kind::Bool, advance(), 0);
  if (token_.kind == Token::Kind::String) return add(Kind::String, advance());
  if (token_.kind == Token::Kind::Name) return add(Kind::Name, advance());
  if (token_.kind != Token::Kind::Real && token_.kind != Token::Kind::Integer) expected("a value");
  const Token number = advance();
  if (number.kind == Token::Kind::Real) {
    return add_literal(Kind::Real, number, std::bit_cast<std::uint64_t>(number.real));
  }
  return add_literal(number.integer < kSignBit ? Kind::Integer : Kind::Unsigned, number,
                     number.integer);
}

SyntaxId Parser::list() {
  const Token opener = advance();
  const std::string_view closer = opener.is("(") ? ")" : "]";
  Ids items;
  while (!token_.is(closer)) {
    items.push_back(expression());
    if (items.size() == 1 && accept("for")) {
      items.push_back(names());
      expect("in");
      items.push_back(operation(kOr));
      items.push_back(accept("if") ? operation(kOr) : absent());
      expect(closer);
      return add(Kind::Comprehension, opener, items);
    }
    if (items.size() == 1 && opener.is("(") && accept(")")) return items.front();
    if (!accept(",")) break;
  }
  if (!accept(closer)) expected(fmt::format("',' or '{}'", closer));
  return add(Kind::List, opener, items);
}

SyntaxId Parser::record() {
  const Token opener = advance();
  Ids fields;
  while (!token_.is("}")) {
    if (token_.kind == Token::Kind::String) expected("a key without quotes");
    const Token key = expect_name();
    expect(":");
    fields.push_back(add(Kind::Keyword, key, {expression()}));
    if (!accept(",")) break;
  }
  if (!accept("}")) expected("',' or '}'");
  check_keys(fields, false);
  return add(Kind::Record, opener, fields);
}

SyntaxId Parser::index() {
  if (token_.is("...")) return add(Kind::Ellipsis, advance());
  const Token first = token_;
  const auto bound = [&] {
    return token_.is(":") || token_.is(",") || token_.is("]") ? absent() : expression();
  };
  const SyntaxId start = token_.is(":") ? absent() : expression();
  if (!accept(":")) return start;
  const SyntaxId stop = bound();
  return add(Kind::Slice, first, {start, stop, accept(":") ? bound() : absent()});
}

void Parser::arguments(Ids& items, std::string_view closer) {
  while (!token_.is(closer)) {
    const Token first = token_;
    SyntaxId item = expression();
    if (syntax_[item].kind == Kind::Name && first.kind == Token::Kind::Name && accept("=")) {
      item = add(Kind::Keyword, first, {expression()});
    }
    items.push_back(item);
    if (!accept(",")) break;
  }
  if (!accept(closer)) expected(fmt::format("',' or '{}'", closer));
}

Parser::Ids Parser::parameters(std::string_view closer) {
  Ids items;
  arguments(items, closer);
  for (const SyntaxId id : items) {
    const SyntaxNode& item = syntax_[id];
    if (item.kind != Kind::Name && item.kind != Kind::Keyword) {
      refuse(item.offset, "a parameter is a name, or name=default");
    }
  }
  check_keys(items, true);
  return items;
}

/// Keywords come last, and no key comes twice.
void Parser::check_keys(std::span<const SyntaxId> items, bool names_too) const {
  std::unordered_set<std::string_view> keys;
  bool after_keyword = false;
  for (const SyntaxId id : items) {
    const SyntaxNode& item = syntax_[id];
    if (after_keyword && item.kind != Kind::Keyword) {
      refuse(item.offset, "this must come before those of the form name=value");
    }
    after_keyword = item.kind == Kind::Keyword;
    if ((after_keyword || names_too) && !keys.insert(item.text).second) {
      refuse(item.offset, fmt::format("'{}' comes twice", item.text));
    }
  }
}

/// A name, or several to unpack into, which may be grouped by parentheses.
SyntaxId Parser::names() {
  Nested nested(*this);
  nested.deepen();
  const Token first = token_;
  Ids items;
  do {
    if (accept("(")) {
      items.push_back(names());
      expect(")");
    } else {
      items.push_back(add(Kind::Name, expect_name()));
    }
  } while (accept(","));
  return items.size() == 1 ? items.front() : add(Kind::List, first, items);
}

}  // namespace hotfuse::text
