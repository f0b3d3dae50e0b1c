// Statements and declarations. A declaration's first word is not reserved: it is known by the name
// that follows it, so `state` and `data` remain free as variables, and a new kind breaks nothing.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "frontend/text/parser.hpp"
#include "runtime/fp_mode.hpp"
#include "support/dtype.hpp"
#include "support/spelling.hpp"

namespace hotfuse::text {
namespace {

constexpr std::string_view kDeclarations[] = {"dim",  "input",  "data",   "state",
                                              "next", "output", "default"};

/// Whether two names in a row begin at `token`, or a word that exports and a bracket.
bool begins_declaration(const Token& token, Lexer ahead) {
  if (token.kind != Token::Kind::Name) return false;
  const Token second = ahead.next();
  return second.kind == Token::Kind::Name ||
         (second.is("(") && (token.text == "next" || token.text == "output"));
}

}  // namespace

Syntax::Syntax(std::string name, std::string_view bytes) : source(std::move(name), bytes) {
  const runtime::FpMode mode(false);
  Parser(*this).program();
}

void Parser::program() {
  do {
    advance();
  } while (token_.kind == Token::Kind::LineEnd);
  version();
  while (token_.kind != Token::Kind::FileEnd) {
    if (begins_declaration(token_, lexer_)) {
      declaration();
    } else {
      syntax_.statements.push_back(statement(false));
    }
    end_line();
  }
  for (const SyntaxId id : syntax_.statements) {
    const SyntaxNode& node = syntax_[id];
    if (node.kind == Kind::State && !exported_.contains(node.text)) {
      refuse(node.offset, fmt::format("the state '{0}' has no line 'next {0} = ...'; if it never "
                                      "changes, declare it with 'input'",
                                      node.text));
    }
  }
}

void Parser::version() {
  if (token_.kind != Token::Kind::Name || token_.text != "fuse") {
    expected(fmt::format("'fuse {}', which begins every program", kFormatVersion));
  }
  advance();
  if (token_.kind != Token::Kind::Integer || token_.integer == 0) {
    expected(fmt::format("the format's version, as in 'fuse {}'", kFormatVersion));
  }
  if (token_.integer > kFormatVersion) {
    refuse(token_.offset,
           fmt::format("version {} of the format needs a newer Hotfuse; this one reads version {}",
                       token_.integer, kFormatVersion));
  }
  advance();
  end_line();
}

void Parser::end_line() {
  if (token_.kind != Token::Kind::LineEnd && token_.kind != Token::Kind::FileEnd) {
    expected("the end of the line");
  }
  while (token_.kind == Token::Kind::LineEnd) advance();
}

SyntaxId Parser::statement(bool in_function) {
  const Token first = token_;
  if (accept("def")) {
    const Token name = expect_name();
    expect("(");
    Ids parts = parameters(")");
    parts.push_back(block(first, true));
    return add(Kind::Assign, name, {add(Kind::Name, name), add(Kind::Function, name, parts)});
  }
  if (accept("for")) {
    const SyntaxId target = names();
    expect("in");
    const SyntaxId items = expressions();
    return add(Kind::For, first, {target, items, block(first, false)});
  }
  if (accept("return")) {
    if (!in_function) refuse(first.offset, "'return' can only be the last line of a function");
    return add(Kind::Return, first, {expressions()});
  }
  if (first.is("end")) refuse(first.offset, "this 'end' closes no 'def' or 'for'");
  if (first.is("if")) {
    refuse(first.offset, "'if' is not a statement; write where(c, a, b), or 'a if c else b'");
  }
  if (first.kind == Token::Kind::Mark && !first.is("(") && !first.is("[")) expected("a statement");
  return assignment();
}

SyntaxId Parser::assignment() {
  const Token first = token_;
  const SyntaxId target = expressions();
  const bool updates = token_.is("+=") || token_.is("-=") || token_.is("*=") || token_.is("/=");
  if (!updates && !token_.is("=")) expected("'='");
  check_target(target);
  Token mark = advance();
  SyntaxId value = expressions();
  if (updates) {
    if (syntax_[target].kind == Kind::List) refuse(mark.offset, "this updates one name at a time");
    mark.text.remove_suffix(1);
    value = add(Kind::Chain, first, {target, add(Kind::Link, mark, {value})});
  }
  return add(Kind::Assign, first, {target, value});
}

SyntaxId Parser::block(const Token& opener, bool in_function) {
  Nested nested(*this);
  nested.deepen();
  expect(":");
  end_line();
  Ids statements;
  const auto has_returned = [&] {
    return !statements.empty() && syntax_[statements.back()].kind == Kind::Return;
  };
  while (!token_.is("end")) {
    if (token_.kind == Token::Kind::FileEnd) {
      refuse(opener.offset, fmt::format("this '{}' has no 'end'", opener.text));
    }
    if (has_returned() || begins_declaration(token_, lexer_) ||
        (!in_function && token_.is("return"))) {
      expected(fmt::format("'end' to close the '{}' on line {}", opener.text,
                           syntax_.source.line_of(opener.offset)));
    }
    statements.push_back(statement(in_function));
    end_line();
  }
  if (in_function && !has_returned()) expected("'return', which ends every function");
  advance();
  return add(Kind::Block, opener, statements);
}

void Parser::check_target(SyntaxId target) const {
  const SyntaxNode& node = syntax_[target];
  if (node.kind == Kind::List) {
    for (const SyntaxId item : syntax_.children(node)) check_target(item);
    return;
  }
  const SyntaxNode& base = node.kind == Kind::Index ? syntax_.child(node, 0) : node;
  if (base.kind != Kind::Name) {
    refuse(node.offset, "only a name, name[...] or a list of those can be given a value");
  }
}

void Parser::declaration() {
  const Token word = advance();
  const auto add_statement = [&](SyntaxId id) { syntax_.statements.push_back(id); };
  if (word.text == "default") return run_default();
  if (word.text == "input") return add_statement(array_declaration(Kind::Input));
  if (word.text == "data") return add_statement(array_declaration(Kind::Data));
  if (word.text == "state") return add_statement(array_declaration(Kind::State));
  if (word.text == "dim") {
    const Token name = expect_name();
    declare(name, Kind::Dim);
    return add_statement(add(Kind::Dim, name, {accept("=") ? expression() : absent()}));
  }
  if (word.text != "next" && word.text != "output") {
    refuse(word.offset, fmt::format("'{}' is not a declaration{}", word.text,
                                    suggest(word.text, kDeclarations)));
  }
  const Kind kind = word.text == "next" ? Kind::Next : Kind::Output;
  const SyntaxId target = names();
  export_names(kind, target);
  if (kind == Kind::Next && !token_.is("=")) expected("'='");
  add_statement(add(kind, word, {target, accept("=") ? expressions() : absent()}));
}

void Parser::run_default() {
  if (token_.text != "batch" && token_.text != "epochs") expected("'batch' or 'epochs'");
  const Token name = advance();
  std::optional<std::int64_t>& setting = name.text == "batch" ? syntax_.batch : syntax_.epochs;
  if (setting) refuse(name.offset, fmt::format("'{}' has a default already", name.text));
  expect("=");
  if (token_.kind != Token::Kind::Integer || token_.integer == 0 ||
      token_.integer > std::numeric_limits<std::int64_t>::max()) {
    expected("a positive integer");
  }
  setting = static_cast<std::int64_t>(advance().integer);
}

SyntaxId Parser::array_declaration(Kind kind) {
  const Token name = expect_name();
  declare(name, kind);
  const bool is_typed = accept(":");
  if (kind == Kind::Data && !is_typed) expected("':' and a type, as in 'data x: float32[N, 2]'");
  const SyntaxId annotation = is_typed ? type(kind) : absent();
  if (accept("=")) return add(kind, name, {annotation, expressions()});
  if (kind == Kind::State) expected("'=' and the initial value");
  if (!is_typed) expected("':' and a type, as in 'input x: float32[3]'");
  return add(kind, name, {annotation, absent()});
}

SyntaxId Parser::type(Kind kind) {
  if (token_.kind != Token::Kind::Name || !parse_dtype(token_.text)) {
    std::vector<std::string_view> dtypes;
    for (int i = kDTypeCount - 1; i >= 0; --i) dtypes.push_back(name(static_cast<DType>(i)));
    refuse(token_.offset, fmt::format("expected a dtype such as float32, found {}{}",
                                      token_.describe(), suggest(token_.text, dtypes)));
  }
  const Token dtype = advance();
  Ids extents;
  if (token_.is("(")) expected("'[', as in float32[3, 4]");
  if (accept("[")) {
    while (!token_.is("]")) {
      extents.push_back(expression());
      if (!accept(",")) break;
    }
    if (!accept("]")) expected("',' or ']'");
  }
  if (kind == Kind::Data) {
    const auto is_dim = [&](const SyntaxNode& extent) {
      const auto found = declared_.find(extent.text);
      return extent.kind == Kind::Name && found != declared_.end() &&
             found->second.kind == Kind::Dim;
    };
    if (extents.empty() || !is_dim(syntax_[extents.front()])) {
      refuse(extents.empty() ? dtype.offset : syntax_[extents.front()].offset,
             "data is cut into batches along its first axis, so that must be a name declared "
             "above, as by 'dim N = 1000'");
    }
  }
  return add(Kind::Type, dtype, extents);
}

void Parser::declare(const Token& name, Kind kind) {
  const auto [earlier, is_new] = declared_.try_emplace(name.text, Declared{kind, name.offset});
  const auto output = exported_.find(name.text);
  if (is_new && (kind != Kind::State || output == exported_.end())) return;
  refuse(name.offset,
         fmt::format("'{}' is declared already, on line {}", name.text,
                     syntax_.source.line_of(is_new ? output->second : earlier->second.offset)));
}

void Parser::export_names(Kind kind, SyntaxId target) {
  const SyntaxNode& node = syntax_[target];
  for (const SyntaxId item : syntax_.children(node)) export_names(kind, item);
  if (node.kind != Kind::Name) return;
  const auto found = declared_.find(node.text);
  const bool is_state = found != declared_.end() && found->second.kind == Kind::State;
  if (kind == Kind::Next && !is_state) {
    std::vector<std::string_view> states;
    for (const auto& [name, declared] : declared_) {
      if (declared.kind == Kind::State) states.push_back(name);
    }
    std::ranges::sort(states);
    refuse(node.offset, fmt::format("no state named '{}' is declared above{}", node.text,
                                    suggest(node.text, states)));
  }
  if (kind == Kind::Output && is_state) {
    refuse(node.offset,
           fmt::format("'{}' is state, so it is among the results already", node.text));
  }
  if (const auto [earlier, is_new] = exported_.try_emplace(node.text, node.offset); !is_new) {
    refuse(node.offset, fmt::format("'{}' has {} already, on line {}", node.text,
                                    is_state ? "its next value" : "been output",
                                    syntax_.source.line_of(earlier->second)));
  }
}

}  // namespace hotfuse::text
