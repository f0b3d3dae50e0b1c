#include "frontend/c/jitted.hpp"

#include <algorithm>

#include "frontend/c/shortcut.hpp"
#include "frontend/text/interpreter.hpp"

namespace hotfuse::c {
namespace {

using detail::append_text;
using detail::JitCall;

/// What a plan keeps of the call that made it, with no arrays.
struct Structure {
  Value arguments;  ///< Its functions are in the key by address, so they must stay.
  Value result;
};

enum Tag : std::uint8_t { kLeaf, kNone, kString, kDType, kCompound };

/// Appends all of `value` but its leaves, and returns how many those are.
std::size_t append_structure(std::vector<std::int64_t>& key, const Value& value) {
  if (value.is_leaf() || value.is_none()) {
    key.push_back(value.is_leaf() ? kLeaf : kNone);
    return value.is_leaf() ? 1 : 0;
  }
  if (const auto* string = value.as_string()) {
    key.push_back(kString);
    append_text(key, *string);
    return 0;
  }
  if (const auto* dtype = value.as<DType>()) {
    key.insert(key.end(), {kDType, static_cast<std::int64_t>(*dtype)});
    return 0;
  }
  const text::Compound& compound = *value.compound();
  key.insert(key.end(), {kCompound, static_cast<std::int64_t>(compound.kind),
                         reinterpret_cast<std::intptr_t>(compound.function.get()),
                         std::ssize(compound.items)});
  if (compound.kind == text::Compound::Kind::Function) return 0;
  for (const std::string_view name : compound.keys) append_text(key, name);
  std::size_t leaves = 0;
  for (const Value& item : compound.items) leaves += append_structure(key, item);
  return leaves;
}

void note_strings(const Value& value, detail::ArgumentNote& note) {
  if (const auto* string = value.as_string()) note.add_value(*string);
  if (const auto* dtype = value.as<DType>()) note.add_value(name(*dtype));
  if (value.compound() == nullptr || value.as_function() != nullptr) return;
  for (const Value& item : value.compound()->items) note_strings(item, note);
}

/// `all` holds the positional arguments, and then the others.
detail::CallNote note_of(const text::Arguments& given, const text::Values& all,
                         std::span<const std::string> argnames) {
  detail::CallNote note{.path = [&all](std::size_t argument, std::size_t leaf) {
    return leaf_names(all[argument], "").at(leaf);
  }};
  for (std::size_t i = 0; i < all.size(); ++i) {
    detail::ArgumentNote& argument = note.arguments.emplace_back();
    if (i >= given.positional.size()) {
      argument.name = given.keywords[i - given.positional.size()].first;
    } else if (i < argnames.size()) {
      argument.name = argnames[i];
    }
    argument.leaves = append_structure(argument.structure, all[i]);
    argument.is_static = all[i].compound() == nullptr;
    note_strings(all[i], argument);
  }
  return note;
}

std::string string_of(const text::Call& call, std::string_view key, const Value& value) {
  const auto* string = value.as_string();
  if (string == nullptr && !value.is_none()) call.refuse(key, "text");
  return string != nullptr ? *string : "";
}

std::vector<detail::ArgumentNote> notes_of_constants(const text::Call& call) {
  const Value& given = call.value("constants");
  if (given.as_record() == nullptr) call.refuse("constants", "a record of texts");
  std::vector<detail::ArgumentNote> notes;
  for (const Value& item : given.compound()->items) {
    const std::string text = string_of(call, "constants", item);
    detail::ArgumentNote note{.name = given.compound()->keys[notes.size()]};
    note.is_static = true;
    append_text(note.structure, text);
    note.add_value(text);
    notes.push_back(std::move(note));
  }
  return notes;
}

std::vector<std::size_t> argnums(const text::Call& call, std::string_view key) {
  std::vector<std::size_t> numbers;
  for (const std::int64_t number : call.has(key) ? call.shape(key) : Shape()) {
    if (number < 0) call.refuse(key, "positions from 0");
    numbers.push_back(static_cast<std::size_t>(number));
  }
  return numbers;
}

}  // namespace

Value hollow(const Value& tree) {
  return with_leaves(tree, std::vector<Array>(leaves_of(tree).size(), 0));
}

Value Jitted::operator()(text::Call& call) const {
  const text::Arguments& given = call.rest();
  if (detail::is_tracing()) return call.interpreter().call(function, given);

  JitCall jit(*calls);
  JitCall::Arguments& flat = jit.arguments();
  text::Values all = given.positional;
  std::size_t count = 0;
  for (const Value& value : all)
    flat.ends.push_back(count += append_structure(flat.structure, value));
  for (const auto& [key, value] : given.keywords) {
    append_text(flat.structure, key);
    append_structure(flat.structure, all.emplace_back(value));
  }
  const Value like = Value::list(std::move(all));
  const detail::Arrays leaves = leaves_of(like);
  for (const Array& leaf : leaves) flat.leaves.push_back(&leaf);

  if (!jit.find()) {
    const auto on_tracers = [&](detail::Leaves tracers) {
      const Value traced = with_leaves(like, tracers);
      text::Arguments arguments = given;
      auto next = traced.as_list()->begin();
      for (Value& value : arguments.positional) value = *next++;
      for (auto& keyword : arguments.keywords) keyword.second = *next++;
      for (const std::size_t i : static_argnums) arguments.positional[i] = given.positional[i];
      const Value result = call.interpreter().call(function, std::move(arguments));
      return JitCall::Results{leaves_of(result), std::make_shared<const Structure>(
                                                     Structure{hollow(like), hollow(result)})};
    };
    jit.trace(on_tracers, note_of(given, *like.as_list(), argnames));
  }
  const std::span<Array> results = jit.run();
  return with_leaves(static_cast<const Structure*>(jit.result_structure())->result, results);
}

const Jitted* as_jitted(const Value& value) {
  const text::Function* function = value.as_function();
  return function != nullptr ? function->body.target<Jitted>() : nullptr;
}

Value make_jitted(text::Call& call) {
  const JitOptions options{argnums(call, "donate_argnums"), argnums(call, "static_argnums"),
                           string_of(call, "name", call.value("name"))};
  const Value& function = call.function("function");
  const std::int64_t line = call.optional_integer("line").value_or(0);
  if (!std::in_range<std::uint32_t>(line)) call.refuse("line", "a line's number");
  const std::string file = string_of(call, "file", call.value("file"));
  const detail::Site site{file, static_cast<std::uint32_t>(line)};
  Jitted body{function,
              options.static_argnums,
              {},
              detail::make_jit_cache(options, site),
              detail::make_jit_cache({.name = options.name}, site),
              std::make_shared<Shortcuts>()};
  for (const Value& name : call.has("argnames") ? call.list("argnames") : text::Values()) {
    body.argnames.push_back(string_of(call, "argnames", name));
  }
  if (call.has("constants")) body.constants = notes_of_constants(call);
  if (call.has("variant_of")) {
    const Jitted* other = as_jitted(call.value("variant_of"));
    if (other == nullptr) call.refuse("variant_of", "a function that 'jit' made");
    static constinit std::atomic<std::int64_t> variants{0};
    body.runs = other->runs;
    body.variant = ++variants;
  }
  return Value::function(text::make_function("jit", "...", body), {function});
}

}  // namespace hotfuse::c
