// The built-ins on lists and trees.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

Value range(Call& call) {
  const std::int64_t start = call.has("stop") ? call.integer("start") : 0;
  const std::int64_t stop = call.integer(call.has("stop") ? "stop" : "start");
  const std::int64_t step = call.optional_integer("step").value_or(1);
  if (step == 0) call.refuse("step", "an integer other than 0");
  if ((static_cast<double>(stop) - static_cast<double>(start)) / static_cast<double>(step) >=
      kMaxValueSize) {
    fail(ErrorKind::Limit, "range: the list is past the limit of {} items", kMaxValueSize);
  }
  Values items;
  for (std::int64_t i = start; step > 0 ? i < stop : i > stop;) {
    items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::list(std::move(items));
}

Value length(Call& call) {
  const Value& x = call.value("x");
  if (const auto* array = x.as<Array>(); array != nullptr && array->ndim() > 0)
    return array->shape(0);
  if (x.as_list() == nullptr) call.refuse("x", "a list, or an array with an axis");
  return static_cast<std::int64_t>(x.as_list()->size());
}

Value zip(Call& call) {
  std::vector<Values> rows;
  for (const Value& item : call.list("first")) rows.push_back({item});
  for (const Value& other : call.positional_rest()) {
    if (other.as_list() == nullptr || other.as_list()->size() != rows.size()) {
      fail(ErrorKind::Value, "zip: expected a list of {} like the first, found {}", rows.size(),
           other.describe());
    }
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back((*other.as_list())[i]);
  }
  Values items;
  for (Values& row : rows) items.push_back(Value::list(std::move(row)));
  return Value::list(std::move(items));
}

Value enumerate(Call& call) {
  Values items;
  for (const Value& item : call.list("items")) {
    items.push_back(Value::list({static_cast<std::int64_t>(items.size()), item}));
  }
  return Value::list(std::move(items));
}

Value map_leaves(Call& call) {
  const Value& function = call.function("function");
  const Value& tree = call.value("tree");
  std::vector<std::vector<Array>> columns{leaves_of(tree)};
  for (const Value& other : call.positional_rest()) {
    columns.push_back(leaves_like(call.name(), other, tree));
  }
  std::vector<Array> results;
  for (std::size_t i = 0; i < columns.front().size(); ++i) {
    Arguments arguments;
    for (const std::vector<Array>& column : columns) arguments.positional.emplace_back(column[i]);
    const Value result = call.interpreter().call(function, std::move(arguments));
    if (!result.is_leaf()) {
      fail(ErrorKind::Type, "tree_map: the function must return an array, not {}",
           result.describe());
    }
    results.push_back(result.leaf());
  }
  return with_leaves(tree, results);
}

}  // namespace

void add_list_builtins(Builtins& table) {
  table.add("range", "start, stop=, step=", range);
  table.add("len", "x", length);
  table.add("zip", "first, ...", zip);
  table.add("enumerate", "items", enumerate);
  table.add("tree_map", "function, tree, ...", map_leaves);
  table.add("tree_leaves", "tree", [](Call& call) {
    const std::vector<Array> leaves = leaves_of(call.value("tree"));
    return Value::list(Values(leaves.begin(), leaves.end()));
  });
}

}  // namespace hotfuse::text
