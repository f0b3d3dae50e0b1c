// Calling functions, and making them from callbacks.
#include "frontend/c/boundary.hpp"
#include "frontend/text/interpreter.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/text.hpp"
#include "support/spelling.hpp"

namespace hotfuse::c {
namespace {

using text::Call;
using text::Interpreter;
using Handle = std::unique_ptr<hotfuse_value, void (*)(hotfuse_value*)>;

const Value& builtin(const char* name) {
  if (const Value* found = find_builtin(required(name, "name"))) return *found;
  misuse(ErrorKind::Value, "there is no built-in '{}'{}", name, suggest(name, builtin_names()));
}

Value call(const Value& function, hotfuse_value* const* handles, const char* const* keywords,
           std::size_t count) {
  text::Values values = values_of(handles, count, "arguments");
  if (keywords == nullptr) return Interpreter::shared().call(function, {std::move(values)});
  text::Arguments arguments;
  for (std::size_t i = 0; i < count; ++i) {
    if (keywords[i] != nullptr) {
      arguments.keywords.emplace_back(keywords[i], std::move(values[i]));
    } else {
      arguments.positional.push_back(std::move(values[i]));
    }
  }
  return Interpreter::shared().call(function, std::move(arguments));
}

Value run_callback(hotfuse_callback callback, void* context, const text::Arguments& given) {
  std::vector<Handle> owned;
  std::vector<std::string> names;
  names.reserve(given.keywords.size());
  std::vector<hotfuse_value*> arguments;
  std::vector<const char*> keywords;
  const auto add = [&](const Value& value, const char* keyword) {
    Handle handle(new hotfuse_value{value}, hotfuse_release);
    arguments.push_back(owned.emplace_back(std::move(handle)).get());
    keywords.push_back(keyword);
  };
  for (const Value& value : given.positional) add(value, nullptr);
  for (const auto& [key, value] : given.keywords) add(value, names.emplace_back(key).c_str());
  keywords.push_back(nullptr);

  hotfuse_value* result = nullptr;
  check_callback(
      [&] { return callback(context, arguments.data(), keywords.data(), owned.size(), &result); });
  if (result == nullptr) fail(ErrorKind::Value, "callback: it succeeded, but gave no result");
  return Handle(result, hotfuse_release)->value;
}

}  // namespace

extern "C" {

HOTFUSE_C_API hotfuse_status hotfuse_call(const hotfuse_value* function,
                                          hotfuse_value* const* arguments,
                                          const char* const* keywords, std::size_t count,
                                          hotfuse_value** result) {
  return give(__func__, result,
              [&] { return call(value_of(function, "function"), arguments, keywords, count); });
}

HOTFUSE_C_API hotfuse_status hotfuse_builtin(const char* name, hotfuse_value** result) {
  return give(__func__, result, [&] { return builtin(name); });
}

HOTFUSE_C_API hotfuse_status hotfuse_apply(const char* name, hotfuse_value* const* arguments,
                                           const char* const* keywords, std::size_t count,
                                           hotfuse_value** result) {
  return give(__func__, result, [&] { return call(builtin(name), arguments, keywords, count); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_function(hotfuse_callback callback,
                                                   hotfuse_release_callback release, void* context,
                                                   hotfuse_value** result) {
  return guard(__func__, [&] {
    required(callback, "callback");
    required(result, "result");
    const auto owner = std::make_shared<Context>(release, context);
    const auto body = [callback, owner](Call& call) {
      return run_callback(callback, owner->pointer(), call.rest());
    };
    *result = new hotfuse_value{Value::function(text::make_function("callback", "...", body))};
    owner->accept();
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_to_fuse(const hotfuse_value* function,
                                             hotfuse_value* const* arguments, std::size_t count,
                                             const char** text) {
  return give_text(__func__, text, [&] {
    const Value& callee = value_of(function, "function");
    const Value like = Value::list(values_of(arguments, count, "arguments"));
    const auto flat = [&](detail::Leaves leaves) {
      return leaves_of(Interpreter::shared().call(callee, {*with_leaves(like, leaves).as_list()}));
    };
    return detail::flat_to_fuse(flat, leaves_of(like));
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_set_location(const char* file, std::uint32_t line) {
  return guard(__func__, [&] { frontend::set_location(required(file, "file"), line); });
}

}  // extern "C"
}  // namespace hotfuse::c
