#include "frontend/c/jitted.hpp"

#include <algorithm>

#include "frontend/text/interpreter.hpp"

namespace hotfuse::c {
namespace {

using detail::JitCall;

/// What a plan keeps of the call that made it, with no arrays.
struct Structure {
  Value arguments;  ///< Its functions are in the key by address, so they must stay.
  Value result;
};

Value hollow(const Value& tree) {
  return with_leaves(tree, std::vector<Array>(leaves_of(tree).size(), 0));
}

enum Tag : std::uint8_t { kLeaf, kNone, kString, kDType, kCompound };

/// Appends all of `value` but its leaves, and returns how many those are.
std::size_t append_structure(std::vector<std::int64_t>& key, const Value& value) {
  if (value.is_leaf() || value.is_none()) {
    key.push_back(value.is_leaf() ? kLeaf : kNone);
    return value.is_leaf() ? 1 : 0;
  }
  if (const auto* string = value.as<std::string_view>()) {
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

std::vector<std::size_t> argnums(const text::Call& call, std::string_view key) {
  std::vector<std::size_t> numbers;
  for (const std::int64_t number : call.has(key) ? call.shape(key) : Shape()) {
    if (number < 0) call.refuse(key, "positions from 0");
    numbers.push_back(static_cast<std::size_t>(number));
  }
  return numbers;
}

}  // namespace

void append_text(std::vector<std::int64_t>& key, std::string_view text) {
  key.push_back(std::ssize(text));
  const std::size_t first = key.size();
  key.resize(first + (text.size() / sizeof(std::int64_t)) + 1);
  text.copy(reinterpret_cast<char*>(&key[first]), text.size());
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
    jit.trace([&](detail::Leaves tracers) {
      const Value traced = with_leaves(like, tracers);
      text::Arguments arguments = given;
      auto next = traced.as_list()->begin();
      for (Value& value : arguments.positional) value = *next++;
      for (auto& keyword : arguments.keywords) keyword.second = *next++;
      for (const std::size_t i : static_argnums) arguments.positional[i] = given.positional[i];
      const Value result = call.interpreter().call(function, std::move(arguments));
      return JitCall::Results{leaves_of(result), std::make_shared<const Structure>(
                                                     Structure{hollow(like), hollow(result)})};
    });
  }
  const std::span<Array> results = jit.run();
  return with_leaves(static_cast<const Structure*>(jit.result_structure())->result, results);
}

Value make_jitted(text::Call& call) {
  const JitOptions options{argnums(call, "donate_argnums"), argnums(call, "static_argnums")};
  const Value& function = call.function("function");
  const Jitted body{function, options.static_argnums, detail::make_jit_cache(options),
                    detail::make_jit_cache({})};
  return Value::function(text::make_function("jit", "...", body), {function});
}

}  // namespace hotfuse::c
