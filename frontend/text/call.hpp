// One call of a function: its arguments matched to the parameters, and read by name and type.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "frontend/text/value.hpp"

namespace hotfuse::text {

class Interpreter;

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string_view, Value>> keywords;
};

/// Each reader throws the user's error if the argument is of another kind. Those with a fallback
/// or an optional result take None as an argument left out.
class Call {
 public:
  Call(Interpreter& interpreter, const Value& callee, Arguments arguments);

  [[nodiscard]] Interpreter& interpreter() const { return interpreter_; }
  [[nodiscard]] const Value& callee() const { return callee_; }
  [[nodiscard]] std::string_view name() const { return function_.name; }
  /// For each parameter, its argument if there was one.
  [[nodiscard]] std::span<const std::optional<Value>> slots() const { return slots_; }
  /// The arguments that matched no parameter.
  [[nodiscard]] const Arguments& rest() const { return rest_; }
  /// The same, for a function that takes no further keywords.
  [[nodiscard]] const Values& positional_rest() const;
  /// The list of those that are to be differentiated, and all of them with that list put back.
  [[nodiscard]] Value choose(const Shape& argnums) const;
  [[nodiscard]] Arguments rest_with(const Shape& argnums, const Value& chosen) const;

  [[nodiscard]] bool has(std::string_view key) const { return !value(key).is_none(); }
  [[nodiscard]] const Value& value(std::string_view key) const;

  [[nodiscard]] Array array(std::string_view key) const;
  [[nodiscard]] Array array(std::string_view key, const Array& fallback) const;
  [[nodiscard]] std::optional<Array> optional_array(std::string_view key) const;
  [[nodiscard]] std::vector<Array> arrays(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback = false) const;
  [[nodiscard]] std::int64_t integer(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> optional_integer(std::string_view key) const;
  [[nodiscard]] double real(std::string_view key, std::optional<double> fallback = {}) const;
  [[nodiscard]] std::optional<DType> dtype(std::string_view key = "dtype") const;
  /// An integer or a list of them.
  [[nodiscard]] Shape shape(std::string_view key = "shape") const;
  /// The same, from a part of that argument.
  [[nodiscard]] Shape shape_in(std::string_view key, const Value& given) const;
  [[nodiscard]] Axes axes(std::string_view key = "axis", const Axes& fallback = {}) const;
  [[nodiscard]] const Values& list(std::string_view key) const;
  [[nodiscard]] const Value& function(std::string_view key) const;
  /// Which of `words` the string is; the first if it was left out.
  [[nodiscard]] std::size_t choice(std::string_view key,
                                   std::initializer_list<std::string_view> words) const;

  /// Throws "NAME: 'KEY' must be WANTED, not ...".
  [[noreturn]] void refuse(std::string_view key, std::string_view wanted) const;

 private:
  [[nodiscard]] std::string signature() const;
  [[nodiscard]] Array operand(const Value& given) const;

  Interpreter& interpreter_;
  const Value& callee_;
  const Function& function_;
  std::vector<std::optional<Value>> slots_;
  Arguments rest_;
};

}  // namespace hotfuse::text
