// Operators, attributes and indices. On plain numbers and lists they work as in Python, at once;
// anything that touches an array goes to the API.
#pragma once

#include "frontend/text/value.hpp"

namespace hotfuse::text {

/// What stands between brackets: basic indices, or one array.
struct Subscript {
  std::vector<Index> basic;
  std::optional<Array> rows;
};

Value apply_unary(std::string_view mark, const Value& operand);
Value apply_binary(std::string_view mark, const Value& left, const Value& right);

/// For `if`, `and`, `or` and `not`, which need an answer while the program is traced.
bool truth(const Value& value);

Value attribute(const Value& object, std::string_view key);
Value subscript(const Value& object, const Subscript& indices);

/// What `object` would be after `object[indices] = item`.
Value with_subscript(const Value& object, const Subscript& indices, const Value& item);

}  // namespace hotfuse::text
