#include "frontend/text/interpreter.hpp"

#include <algorithm>
#include <bit>

#include "frontend/text/builtins.hpp"
#include "frontend/text/operators.hpp"
#include "frontend/trace.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"
#include "support/process.hpp"
#include "support/spelling.hpp"

namespace hotfuse::text {
namespace {

constexpr std::size_t kShownCallers = 4;

/// What other languages call some of the built-ins.
constexpr std::pair<std::string_view, std::string_view> kForeignNames[] = {
    {"np", "functions need no prefix, as in exp(x)"},
    {"jnp", "functions need no prefix, as in exp(x)"},
    {"hotfuse", "functions need no prefix, as in exp(x)"},
    {"array", "did you mean 'asarray'?"},
    {"concatenate", "did you mean 'concat'?"},
    {"dot", "did you mean 'matmul'?"},
    {"slice_update", "write x[indices] = value"}};

}  // namespace

class Interpreter::Level {
 public:
  explicit Level(Interpreter& interpreter) : depth_(interpreter.depth_) {
    interpreter.charge(1);
    if (depth_ == kMaxEvaluationDepth) {
      fail(ErrorKind::Limit, "calls and expressions are nested past the limit of {} levels",
           kMaxEvaluationDepth);
    }
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

Interpreter::Interpreter(std::shared_ptr<const Syntax> syntax, std::uint64_t seed)
    : syntax_(std::move(syntax)),
      work_left_(kMaxWork + (syntax_ ? 2 * syntax_->nodes.size() : 0)),
      seed_(seed) {}

Interpreter& Interpreter::shared() {
  struct Holder {
    std::shared_ptr<Interpreter> only = std::make_shared<Interpreter>(nullptr, 0);
  };
  return *process_wide<Holder>().only;
}

void Interpreter::move_to(Offset offset) {
  here_ = offset;
  frontend::set_location(syntax_->source.name(), syntax_->source.line_of(offset));
}

void Interpreter::located(const std::function<void()>& work) {
  if (!syntax_) return work();
  try {
    work();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    std::string message = syntax_->source.describe(here_, error.what());
    for (std::size_t i = 1; i <= std::min(callers_.size(), kShownCallers); ++i) {
      message += "\n  called from " + syntax_->source.place(callers_[callers_.size() - i]);
    }
    callers_.clear();
    throw LocatedError(error.kind(), message);
  }
}

void Interpreter::charge(std::size_t steps) {
  if (!syntax_) return;
  if (steps > work_left_) {
    fail(ErrorKind::Limit, "tracing the program is past the limit of {} steps", kMaxWork);
  }
  work_left_ -= steps;
}

void Interpreter::use_stream(std::string name, bool from_start) {
  stream_ = std::move(name);
  if (from_start) draws_.erase(stream_);
}

std::uint64_t Interpreter::next_seed() {
  static constinit std::atomic<std::uint64_t> shared_draws = 0;
  if (!syntax_) return shared_draws++;
  const std::string key = fmt::format("{} {}", stream_, draws_[stream_]++);
  return hash_bytes(std::as_bytes(std::span(key)), seed_);
}

Value Interpreter::execute(const SyntaxNode& statement, const ScopePtr& scope) {
  const Level level(*this);
  here_ = statement.offset;
  Value result;
  switch (statement.kind) {
    case Kind::Block:
      for (const SyntaxId id : syntax_->children(statement))
        result = execute((*syntax_)[id], scope);
      return result;
    case Kind::Assign:
      assign(syntax_->child(statement, 0), evaluate_child(statement, 1, scope), scope);
      return result;
    case Kind::For: {
      const Value items = evaluate_list(syntax_->child(statement, 1), scope);
      for (const Value& item : *items.as_list()) {
        assign(syntax_->child(statement, 0), item, scope);
        execute(syntax_->child(statement, 2), scope);
      }
      return result;
    }
    case Kind::Return:
      return evaluate_child(statement, 0, scope);
    default:
      fail_internal("declarations stand only at the top level");
  }
}

void Interpreter::assign(const SyntaxNode& target, const Value& value, const ScopePtr& scope) {
  const Level level(*this);
  if (target.kind == Kind::Name) {
    scope->names[target.text] = value;
  } else if (target.kind == Kind::Index) {
    const SyntaxNode& name = syntax_->child(target, 0);
    const Value object = look_up(name, scope);
    const Subscript indices = evaluate_indices(target, scope);
    charge(object.size());
    scope->names[name.text] = with_subscript(object, indices, value);
  } else {
    const Values* items = value.as_list();
    if (items == nullptr || items->size() != target.child_count) {
      here_ = target.offset;
      fail(ErrorKind::Value, "{} names cannot share out {}", target.child_count, value.describe());
    }
    for (std::size_t i = 0; i < items->size(); ++i) {
      assign(syntax_->child(target, i), (*items)[i], scope);
    }
  }
}

Value Interpreter::evaluate(const SyntaxNode& expression, const ScopePtr& scope) {
  here_ = expression.offset;
  const Level level(*this);
  switch (expression.kind) {
    case Kind::Absent:
    case Kind::None:
      return {};
    case Kind::Bool:
      return expression.bits != 0;
    case Kind::Integer:
      return static_cast<std::int64_t>(expression.bits);
    case Kind::Unsigned:
      return Array(expression.bits);
    case Kind::Real:
      return std::bit_cast<double>(expression.bits);
    case Kind::String:
      return expression.text;
    case Kind::Name:
      return look_up(expression, scope);
    case Kind::Keyword:
      return evaluate_child(expression, 0, scope);
    case Kind::List:
    case Kind::Record:
      return evaluate_items(expression, scope);
    case Kind::Comprehension:
      return evaluate_comprehension(expression, scope);
    case Kind::Chain:
      return evaluate_chain(expression, scope);
    case Kind::Conditional:
      return evaluate_child(expression, truth(evaluate_child(expression, 1, scope)) ? 0 : 2, scope);
    case Kind::Function:
      return make_closure(expression, scope);
    case Kind::Call:
      return evaluate_call(expression, scope);
    default:
      return evaluate_access(expression, scope);
  }
}

Value Interpreter::evaluate_child(const SyntaxNode& node, std::size_t which,
                                  const ScopePtr& scope) {
  Value value = evaluate(syntax_->child(node, which), scope);
  here_ = node.offset;
  return value;
}

Value Interpreter::look_up(const SyntaxNode& name, const ScopePtr& scope) {
  for (const Scope* inner = scope.get(); inner != nullptr; inner = inner->outer.get()) {
    const auto found = inner->names.find(name.text);
    if (found != inner->names.end()) return found->second;
  }
  if (const Value* builtin = find_builtin(name.text)) return *builtin;

  here_ = name.offset;
  std::vector<std::string_view> known;
  for (const Scope* inner = scope.get(); inner != nullptr; inner = inner->outer.get()) {
    for (const auto& entry : inner->names) known.push_back(entry.first);
  }
  std::ranges::sort(known);
  for (const std::string_view builtin : builtin_names()) known.push_back(builtin);
  known.insert(known.end(), {"True", "False", "None"});
  std::string advice = suggest(name.text, known);
  for (const auto& [foreign, remedy] : kForeignNames) {
    if (name.text == foreign) advice = fmt::format("; {}", remedy);
  }
  fail(ErrorKind::Value, "unknown name '{}'{}", name.text, advice);
}

Value Interpreter::evaluate_items(const SyntaxNode& node, const ScopePtr& scope) {
  Values items;
  for (std::size_t i = 0; i < node.child_count; ++i)
    items.push_back(evaluate_child(node, i, scope));
  if (node.kind == Kind::List) return Value::list(std::move(items));
  std::vector<std::string_view> keys;
  for (const SyntaxId id : syntax_->children(node)) keys.push_back((*syntax_)[id].text);
  return Value::record(keys, std::move(items));
}

Value Interpreter::evaluate_comprehension(const SyntaxNode& node, const ScopePtr& scope) {
  const Value sources = evaluate_list(syntax_->child(node, 2), scope);
  const bool filters = syntax_->child(node, 3).kind != Kind::Absent;
  const auto inner = std::make_shared<Scope>(Scope{scope});
  Values items;
  for (const Value& source : *sources.as_list()) {
    assign(syntax_->child(node, 1), source, inner);
    if (filters && !truth(evaluate_child(node, 3, inner))) continue;
    items.push_back(evaluate_child(node, 0, inner));
  }
  return Value::list(std::move(items));
}

Value Interpreter::evaluate_chain(const SyntaxNode& node, const ScopePtr& scope) {
  Value left = evaluate_child(node, 0, scope);
  for (const SyntaxId id : syntax_->children(node).subspan(1)) {
    const SyntaxNode& link = (*syntax_)[id];
    here_ = link.offset;
    if (link.text == "and" || link.text == "or") {
      if (truth(left) == (link.text == "and")) left = evaluate_child(link, 0, scope);
      continue;
    }
    const Value right = evaluate_child(link, 0, scope);
    move_to(link.offset);
    charge(left.size() + right.size() - 2);
    left = apply_binary(link.text, left, right);
    charge(left.size() - 1);
  }
  return left;
}

Value Interpreter::evaluate_call(const SyntaxNode& node, const ScopePtr& scope) {
  const Value callee = evaluate_child(node, 0, scope);
  Arguments arguments;
  for (std::size_t i = 1; i < node.child_count; ++i) {
    const SyntaxNode& argument = syntax_->child(node, i);
    if (argument.kind == Kind::Keyword) {
      arguments.keywords.emplace_back(argument.text, evaluate_child(node, i, scope));
    } else {
      arguments.positional.push_back(evaluate_child(node, i, scope));
    }
  }
  move_to(node.offset);
  return call(callee, std::move(arguments));
}

Value Interpreter::call(const Value& callee, Arguments arguments) {
  std::optional<Level> level;
  if (syntax_) level.emplace(*this);
  if (const auto* dtype = callee.as<DType>()) {
    if (arguments.positional.size() != 1 || !arguments.keywords.empty()) {
      fail(ErrorKind::Type, "{0}: a dtype converts one value, as in {0}(x)", name(*dtype));
    }
    charge(arguments.positional[0].size());
    return to_array(name(*dtype), arguments.positional[0], *dtype);
  }
  const Function* function = callee.as_function();
  if (function == nullptr) fail(ErrorKind::Type, "{} cannot be called", callee.describe());
  charge(function->parameters.size() * (1 + arguments.keywords.size()));
  Call matched(*this, callee, std::move(arguments));
  return function->body(matched);
}

/// A Unary, an Attribute or an Index.
Value Interpreter::evaluate_access(const SyntaxNode& node, const ScopePtr& scope) {
  const Value object = evaluate_child(node, 0, scope);
  move_to(node.offset);
  if (node.kind == Kind::Unary) return apply_unary(node.text, object);
  if (node.kind == Kind::Attribute) {
    if (const Compound* record = object.as_record()) charge(record->keys.size() / 32);
    return attribute(object, node.text);
  }
  const Subscript indices = evaluate_indices(node, scope);
  Value part = subscript(object, indices);
  if (!indices.rows && indices.basic.front().kind == Index::Kind::Range) charge(part.size());
  return part;
}

Value Interpreter::evaluate_list(const SyntaxNode& expression, const ScopePtr& scope) {
  Value items = evaluate(expression, scope);
  if (items.as_list() != nullptr) return items;
  here_ = expression.offset;
  fail(ErrorKind::Type, "'for' runs over a list, such as range(n), and this is {}",
       items.describe());
}

Subscript Interpreter::evaluate_indices(const SyntaxNode& node, const ScopePtr& scope) {
  std::vector<Index> indices;
  for (const SyntaxId id : syntax_->children(node).subspan(1)) {
    const SyntaxNode& index = (*syntax_)[id];
    if (index.kind == Kind::Ellipsis) {
      indices.emplace_back(ellipsis);
    } else if (index.kind == Kind::Slice) {
      const auto part = [&](std::size_t i) {
        return as_position(syntax_->child(index, i), evaluate_child(index, i, scope));
      };
      indices.emplace_back(Slice{part(0), part(1), part(2).value_or(1)});
    } else if (const Value value = evaluate(index, scope);
               value.as<Array>() != nullptr && node.child_count == 2) {
      move_to(node.offset);
      return {{}, *value.as<Array>()};
    } else if (const std::optional<std::int64_t> position = as_position(index, value)) {
      indices.emplace_back(*position);
    } else {
      indices.emplace_back(newaxis);
    }
  }
  move_to(node.offset);
  return {std::move(indices), {}};
}

std::optional<std::int64_t> Interpreter::as_position(const SyntaxNode& node, const Value& value) {
  if (value.is_none()) return std::nullopt;
  if (value.as<std::int64_t>() != nullptr) return value.integer();
  here_ = node.offset;
  fail(ErrorKind::Type, "an index must be a plain integer, a slice, None or '...', not {}{}",
       value.describe(),
       value.as<Array>() != nullptr ? "; an array must be the only index, or else use take" : "");
}

Value Interpreter::make_closure(const SyntaxNode& node, const ScopePtr& scope) {
  if (!std::exchange(scope->is_kept, true)) kept_.push_back(scope);
  Function function{node.text};
  Values defaults;
  for (std::size_t i = 0; i + 1 < node.child_count; ++i) {
    const SyntaxNode& parameter = syntax_->child(node, i);
    const bool has_default = parameter.kind == Kind::Keyword;
    function.parameters.push_back({parameter.text, !has_default});
    defaults.push_back(has_default ? evaluate_child(node, i, scope) : Value());
  }
  charge(node.child_count + 16);
  function.body = [this, &node, outer = std::weak_ptr(scope)](Call& call) {
    const auto inner = std::make_shared<Scope>(Scope{outer.lock()});
    for (std::size_t i = 0; i < call.slots().size(); ++i) {
      inner->names[syntax_->child(node, i).text] =
          call.slots()[i].value_or(call.callee().compound()->items[i]);
    }
    callers_.push_back(here_);
    Value result = execute(syntax_->child(node, node.child_count - 1), inner);
    move_to(callers_.back());
    callers_.pop_back();
    return result;
  };
  return Value::function(std::move(function), std::move(defaults));
}

}  // namespace hotfuse::text
