// Walks a program's statements inside a trace, so that each operation on arrays adds to the graph.
//
// Anything may throw a plain Error. `located` adds the place that the walk had reached.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "frontend/text/call.hpp"
#include "frontend/text/operators.hpp"
#include "frontend/text/syntax.hpp"

namespace hotfuse::text {

/// How deep expressions, blocks and calls may be, all together.
constexpr int kMaxEvaluationDepth = 256;
/// Steps of evaluation, beyond two for each of the program's terms.
constexpr std::size_t kMaxWork = 10'000'000;

/// A custom derivative rule may be called after the program has returned, so it shares ownership.
class Interpreter : public std::enable_shared_from_this<Interpreter> {
 public:
  Interpreter(std::shared_ptr<const Syntax> syntax, std::uint64_t seed);

  /// One with no program, for a host that only calls functions. It counts neither work nor depth,
  /// so all threads can use it at once.
  static Interpreter& shared();

  // At the top level.
  void execute(const SyntaxNode& statement) { execute(statement, globals_); }
  Value evaluate(const SyntaxNode& expression) { return evaluate(expression, globals_); }
  void assign(const SyntaxNode& target, const Value& value) { assign(target, value, globals_); }
  void define(std::string_view name, Value value) { globals_->names[name] = std::move(value); }

  Value call(const Value& callee, Arguments arguments);

  /// Says that new nodes and errors come from here.
  void move_to(Offset offset);
  void located(const std::function<void()>& work);
  void charge(std::size_t steps);

  /// Draws from now on belong to the stream `name`, so a draw does not depend on other lines.
  void use_stream(std::string name, bool from_start = false);
  std::uint64_t next_seed();
  /// While this is set, only the types of random arrays matter, and zeros stand for them.
  bool skips_draws = false;

 private:
  struct Scope {
    std::shared_ptr<Scope> outer;
    std::unordered_map<std::string_view, Value> names;
    bool is_kept = false;
  };
  using ScopePtr = std::shared_ptr<Scope>;
  class Level;

  /// Gives what a Return returns.
  Value execute(const SyntaxNode& statement, const ScopePtr& scope);
  void assign(const SyntaxNode& target, const Value& value, const ScopePtr& scope);
  Value evaluate(const SyntaxNode& expression, const ScopePtr& scope);
  Value evaluate_child(const SyntaxNode& node, std::size_t which, const ScopePtr& scope);
  Value look_up(const SyntaxNode& name, const ScopePtr& scope);
  Value evaluate_items(const SyntaxNode& node, const ScopePtr& scope);
  Value evaluate_comprehension(const SyntaxNode& node, const ScopePtr& scope);
  Value evaluate_chain(const SyntaxNode& node, const ScopePtr& scope);
  Value evaluate_call(const SyntaxNode& node, const ScopePtr& scope);
  Value evaluate_access(const SyntaxNode& node, const ScopePtr& scope);
  Value evaluate_list(const SyntaxNode& expression, const ScopePtr& scope);
  Subscript evaluate_indices(const SyntaxNode& node, const ScopePtr& scope);
  std::optional<std::int64_t> as_position(const SyntaxNode& node, const Value& value);
  Value make_closure(const SyntaxNode& node, const ScopePtr& scope);

  std::shared_ptr<const Syntax> syntax_;  ///< Null for the shared one.
  ScopePtr globals_ = std::make_shared<Scope>();
  /// The scopes that functions were made in. A function does not own its scope, which may hold it.
  std::vector<ScopePtr> kept_;
  Offset here_ = 0;
  /// Where the program's own functions were called. An error leaves it for `located` to read.
  std::vector<Offset> callers_;
  int depth_ = 0;
  std::size_t work_left_;
  std::uint64_t seed_;
  std::string stream_;
  std::unordered_map<std::string, std::uint64_t> draws_;
};

}  // namespace hotfuse::text
