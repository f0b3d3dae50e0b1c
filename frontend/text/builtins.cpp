#include "frontend/text/builtins.hpp"

#include "frontend/text/interpreter.hpp"
#include "support/process.hpp"

namespace hotfuse::text {
namespace {

Builtins make_table() {
  Builtins table;
  add_array_builtins(table);
  add_list_builtins(table);
  add_derivative_builtins(table);
  add_control_builtins(table);
  add_nn_builtins(table);
  add_optim_builtins(table);
  add_init_builtins(table);
  add_random_builtins(table);
  add_solver_builtins(table);

  std::map<std::string_view, std::pair<std::vector<std::string_view>, Values>> records;
  for (const auto& [name, value] : table.rows()) {
    const std::size_t dot = name.find('.');
    if (dot == std::string_view::npos) continue;
    auto& [keys, items] = records[name.substr(0, dot)];
    keys.push_back(name.substr(dot + 1));
    items.push_back(value);
  }
  for (const auto& [name, record] : records) {
    table.add_value(name, Value::record(record.first, record.second));
  }
  return table;
}

const std::map<std::string_view, Value>& rows() {
  struct Holder {
    Builtins table = make_table();
  };
  return process_wide<Holder>().table.rows();
}

}  // namespace

void Builtins::add(std::string_view name, std::string_view signature,
                   std::function<Value(Call&)> body) {
  // A built-in may walk all that it is given and all that it returns.
  const auto charged = [body = std::move(body)](Call& call) {
    Interpreter& interpreter = call.interpreter();
    for (const std::optional<Value>& slot : call.slots())
      interpreter.charge(slot ? slot->size() : 0);
    for (const Value& argument : call.rest().positional) interpreter.charge(argument.size());
    Value result = body(call);
    interpreter.charge(result.size());
    return result;
  };
  add_value(name, Value::function(make_function(name, signature, charged)));
}

void Builtins::add(std::string_view name, Array (*function)(const Array&)) {
  add(name, "x", [function](Call& call) { return function(call.array("x")); });
}

void Builtins::add(std::string_view name, Array (*function)(const Array&, const Array&)) {
  add(name, "x1, x2", [function](Call& call) {
    const Array first = call.array("x1");
    return function(first, call.array("x2"));
  });
}

void Builtins::add_value(std::string_view name, Value value) { rows_[name] = std::move(value); }

const Value* find_builtin(std::string_view name) {
  const auto found = rows().find(name);
  return found == rows().end() ? nullptr : &found->second;
}

std::vector<std::string_view> builtin_names() {
  std::vector<std::string_view> names;
  for (const auto& row : rows()) names.push_back(row.first);
  return names;
}

}  // namespace hotfuse::text
