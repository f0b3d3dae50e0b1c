// Recursive descent over the grammar in docs/fuse-format.md. Every cycle of calls passes through a
// `Nested`, which bounds the stack.
#pragma once

#include <initializer_list>
#include <unordered_map>

#include "frontend/text/lexer.hpp"
#include "frontend/text/syntax.hpp"

namespace hotfuse::text {

class Parser {
 public:
  explicit Parser(Syntax& syntax) : syntax_(syntax), lexer_(syntax.source) {}

  void program();

 private:
  using Ids = std::vector<SyntaxId>;

  /// Counts levels of nesting for as long as it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser) : parser_(parser), outer_depth_(parser.depth_) {}
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { parser_.depth_ = outer_depth_; }
    void deepen();

   private:
    Parser& parser_;
    int outer_depth_;
  };

  // Tokens and nodes: parse_expression.cpp.
  Token advance();
  bool accept(std::string_view mark);
  void expect(std::string_view mark);
  Token expect_name();
  [[noreturn]] void expected(std::string_view what) const;
  [[noreturn]] void refuse(Offset offset, std::string_view cause) const;
  SyntaxId add(Kind kind, const Token& token, std::span<const SyntaxId> children);
  SyntaxId add(Kind kind, const Token& token, std::initializer_list<SyntaxId> children = {});
  SyntaxId add_literal(Kind kind, const Token& token, std::uint64_t bits);
  SyntaxId absent() { return add(Kind::Absent, token_); }

  // Expressions: parse_expression.cpp.
  SyntaxId expressions();
  SyntaxId expression();
  SyntaxId operation(int weakest);
  SyntaxId unary(int weakest);
  SyntaxId postfix();
  SyntaxId atom();
  SyntaxId list();
  SyntaxId record();
  SyntaxId index();
  void arguments(Ids& items, std::string_view closer);
  Ids parameters(std::string_view closer);
  void check_keys(std::span<const SyntaxId> items, bool names_too) const;
  SyntaxId names();

  // Statements: parse_statement.cpp.
  void version();
  void end_line();
  SyntaxId statement(bool in_function);
  SyntaxId assignment();
  SyntaxId block(const Token& opener, bool in_function);
  void check_target(SyntaxId target) const;
  void declaration();
  void run_default();
  SyntaxId array_declaration(Kind kind);
  SyntaxId type(Kind kind);
  void declare(const Token& name, Kind kind);
  void export_names(Kind kind, SyntaxId target);

  struct Declared {
    Kind kind;
    Offset offset;
  };

  Syntax& syntax_;
  Lexer lexer_;
  Token token_;
  int depth_ = 0;
  std::unordered_map<std::string_view, Declared> declared_;
  /// The names of `next` and `output` statements.
  std::unordered_map<std::string_view, Offset> exported_;
};

}  // namespace hotfuse::text
