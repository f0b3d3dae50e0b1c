#include "frontend/text/call.hpp"

#include <algorithm>

#include "frontend/text/source.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/spelling.hpp"

namespace hotfuse::text {

Call::Call(Interpreter& interpreter, const Value& callee, Arguments arguments)
    : interpreter_(interpreter),
      callee_(callee),
      function_(*callee.as_function()),
      slots_(function_.parameters.size()) {
  const std::vector<Parameter>& parameters = function_.parameters;
  if (arguments.positional.size() > slots_.size() && !function_.takes_rest) {
    fail(ErrorKind::Type, "{}: {} arguments are too many for {}", name(),
         arguments.positional.size(), signature());
  }
  for (std::size_t i = 0; i < arguments.positional.size(); ++i) {
    Value& argument = arguments.positional[i];
    if (i < slots_.size()) {
      slots_[i] = std::move(argument);
    } else {
      rest_.positional.push_back(std::move(argument));
    }
  }
  for (auto& [key, argument] : arguments.keywords) {
    const auto found = std::ranges::find(parameters, key, &Parameter::name);
    if (found != parameters.end()) {
      std::optional<Value>& slot = slots_[static_cast<std::size_t>(found - parameters.begin())];
      if (slot) fail(ErrorKind::Type, "{}: '{}' is given twice", name(), key);
      slot = std::move(argument);
    } else if (function_.takes_rest) {
      rest_.keywords.emplace_back(key, std::move(argument));
    } else {
      std::vector<std::string_view> known;
      for (const Parameter& parameter : parameters) known.push_back(parameter.name);
      fail(ErrorKind::Type, "{}: '{}' is not a parameter of {}{}", name(), key, signature(),
           suggest(key, known));
    }
  }
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i] || !parameters[i].required) continue;
    fail(ErrorKind::Type, "{}: '{}' is missing from this call of {}", name(), parameters[i].name,
         signature());
  }
}

std::string Call::signature() const {
  std::string text;
  for (const Parameter& parameter : function_.parameters) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ", parameter.name,
                        parameter.required ? "" : "=...");
  }
  return fmt::format("{}({})", name(), text);
}

void Call::refuse(std::string_view key, std::string_view wanted) const {
  fail(ErrorKind::Type, "{}: '{}' must be {}, not {}", name(), key, wanted, value(key).describe());
}

const Values& Call::positional_rest() const {
  if (!rest_.keywords.empty()) {
    fail(ErrorKind::Type, "{}: '{}' must be given by position", name(), rest_.keywords[0].first);
  }
  return rest_.positional;
}

Value Call::choose(const Shape& argnums) const {
  Values chosen;
  for (const std::int64_t argnum : argnums) {
    if (argnum < 0 || argnum >= std::ssize(rest_.positional)) {
      fail(ErrorKind::Value, "{}: argument {} is to be differentiated, but {} came by position",
           name(), argnum, rest_.positional.size());
    }
    if (std::ranges::count(argnums, argnum) > 1) {
      fail(ErrorKind::Value, "{}: 'argnums' lists {} twice", name(), argnum);
    }
    chosen.push_back(rest_.positional[static_cast<std::size_t>(argnum)]);
  }
  return Value::list(std::move(chosen));
}

Arguments Call::rest_with(const Shape& argnums, const Value& chosen) const {
  Arguments arguments = rest_;
  for (std::size_t i = 0; i < argnums.size(); ++i) {
    arguments.positional[static_cast<std::size_t>(argnums[i])] = (*chosen.as_list())[i];
  }
  return arguments;
}

const Value& Call::value(std::string_view key) const {
  const auto found = std::ranges::find(function_.parameters, key, &Parameter::name);
  ensure(found != function_.parameters.end(), "a built-in reads only its own parameters");
  const auto& slot = slots_[static_cast<std::size_t>(found - function_.parameters.begin())];
  return slot ? *slot : process_wide<Value>();
}

Array Call::operand(const Value& given) const {
  const auto is_wide = [](const std::optional<Value>& slot) {
    return slot && names_float64(*slot);
  };
  return to_operand(name(), given,
                    given.as_list() != nullptr && std::ranges::any_of(slots_, is_wide));
}

Array Call::array(std::string_view key) const {
  const Value& given = value(key);
  if (!given.is_leaf() && given.as_list() == nullptr) refuse(key, "an array or a number");
  return operand(given);
}

Array Call::array(std::string_view key, const Array& fallback) const {
  return has(key) ? array(key) : fallback;
}

std::optional<Array> Call::optional_array(std::string_view key) const {
  return has(key) ? std::optional(array(key)) : std::nullopt;
}

std::vector<Array> Call::arrays(std::string_view key) const {
  std::vector<Array> items;
  for (const Value& item : list(key)) items.push_back(operand(item));
  return items;
}

bool Call::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  if (value(key).as<bool>() == nullptr) refuse(key, "True or False");
  return *value(key).as<bool>();
}

std::int64_t Call::integer(std::string_view key) const {
  if (value(key).as<std::int64_t>() == nullptr) refuse(key, "an integer");
  return value(key).integer();
}

std::optional<std::int64_t> Call::optional_integer(std::string_view key) const {
  return has(key) ? std::optional(integer(key)) : std::nullopt;
}

double Call::real(std::string_view key, std::optional<double> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!value(key).is_number()) refuse(key, "a plain number");
  return value(key).real();
}

std::optional<DType> Call::dtype(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  if (value(key).as<DType>() == nullptr) refuse(key, "a dtype such as float32");
  return *value(key).as<DType>();
}

Shape Call::shape(std::string_view key) const { return shape_in(key, value(key)); }

Shape Call::shape_in(std::string_view key, const Value& given) const {
  if (given.as<std::int64_t>() != nullptr) return given.integer();
  if (given.as_list() == nullptr) refuse(key, "an integer or a list of integers");
  std::vector<std::int64_t> integers;
  for (const Value& item : *given.as_list()) {
    if (item.as<std::int64_t>() == nullptr) {
      fail(ErrorKind::Type, "{}: '{}' must hold integers, not {}", name(), key, item.describe());
    }
    integers.push_back(item.integer());
  }
  return integers;
}

Axes Call::axes(std::string_view key, const Axes& fallback) const {
  return has(key) ? Axes(shape(key)) : fallback;
}

const Values& Call::list(std::string_view key) const {
  if (value(key).as_list() == nullptr) refuse(key, "a list");
  return *value(key).as_list();
}

const Value& Call::function(std::string_view key) const {
  if (value(key).as_function() == nullptr) refuse(key, "a function");
  return value(key);
}

std::size_t Call::choice(std::string_view key,
                         std::initializer_list<std::string_view> words) const {
  if (!has(key)) return 0;
  const auto* word = value(key).as_string();
  const auto* found = word != nullptr ? std::ranges::find(words, *word) : words.end();
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  std::string wanted;
  for (const std::string_view known : words) {
    wanted += fmt::format("{}\"{}\"", wanted.empty() ? "" : " or ", known);
  }
  refuse(key, wanted);
}

}  // namespace hotfuse::text
