// Making values and taking them apart.
#include <unordered_set>

#include "frontend/c/boundary.hpp"
#include "frontend/record.hpp"
#include "support/spelling.hpp"

namespace hotfuse::c {
namespace {

hotfuse_info info_of(const Value& value) {
  if (value.is_number()) {
    if (value.as<double>() != nullptr) return {.kind = HOTFUSE_KIND_REAL, .real = value.real()};
    return {.kind = value.as<bool>() != nullptr ? HOTFUSE_KIND_BOOL : HOTFUSE_KIND_INTEGER,
            .integer = value.integer(),
            .real = value.real()};
  }
  if (const auto* string = value.as_string()) {
    return {.kind = HOTFUSE_KIND_STRING, .string = string->c_str()};
  }
  if (const auto* dtype = value.as<DType>()) {
    return {.kind = HOTFUSE_KIND_DTYPE, .dtype = code_of(*dtype)};
  }
  if (const auto* array = value.as<Array>()) {
    const frontend::Record& record = *frontend::Record::of(*array);
    return {.kind = HOTFUSE_KIND_ARRAY,
            .dtype = code_of(record.dtype),
            .count = record.rank,
            .shape = record.shape().data(),
            .is_traced = record.kind == frontend::Record::Kind::Traced ? 1 : 0,
            .is_weak = record.weak ? 1 : 0};
  }
  if (const auto* items = value.as_list())
    return {.kind = HOTFUSE_KIND_LIST, .count = items->size()};
  if (const auto* record = value.as_record()) {
    return {.kind = HOTFUSE_KIND_RECORD, .count = record->items.size()};
  }
  return {.kind = value.is_none() ? HOTFUSE_KIND_NONE : HOTFUSE_KIND_FUNCTION};
}

const text::Compound& record_of(const hotfuse_value* handle) {
  const Value& value = value_of(handle, "record");
  if (value.as_record() == nullptr) refuse_kind(value, "record", "a record");
  return *value.as_record();
}

std::size_t checked_index(const Value& value, std::size_t index) {
  if (index >= value.compound()->items.size()) {
    misuse(ErrorKind::Index, "there is no item {} in {}", index, value.describe());
  }
  return index;
}

/// It recurses once for each level, and a value has few.
std::string format(const Value& value) {
  if (value.is_none()) return "None";
  if (const auto* flag = value.as<bool>()) return *flag ? "True" : "False";
  if (value.is_leaf()) return to_string(value.leaf());
  if (const auto* string = value.as_string()) return fmt::format("\"{}\"", *string);
  if (const auto* dtype = value.as<DType>()) return std::string(name(*dtype));
  const text::Compound* record = value.as_record();
  if (record == nullptr && value.as_list() == nullptr) return "<" + value.describe() + ">";
  std::string items;
  for (std::size_t i = 0; i < value.compound()->items.size(); ++i) {
    if (i > 0) items += ", ";
    if (record != nullptr) items += fmt::format("{}: ", record->keys[i]);
    items += format(value.compound()->items[i]);
  }
  return record != nullptr ? "{" + items + "}" : "[" + items + "]";
}

}  // namespace

extern "C" {

HOTFUSE_C_API hotfuse_status hotfuse_make_none(hotfuse_value** result) {
  return give(__func__, result, [] { return Value(); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_bool(int truth, hotfuse_value** result) {
  return give(__func__, result, [&] { return truth != 0; });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_integer(std::int64_t integer, hotfuse_value** result) {
  return give(__func__, result, [&] { return integer; });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_real(double real, hotfuse_value** result) {
  return give(__func__, result, [&] { return real; });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_string(const char* string, hotfuse_value** result) {
  return give(__func__, result,
              [&] { return Value(std::string_view(required(string, "string"))); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_dtype(hotfuse_dtype dtype, hotfuse_value** result) {
  return give(__func__, result, [&] { return dtype_from(dtype); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_list(hotfuse_value* const* items, std::size_t count,
                                               hotfuse_value** result) {
  return give(__func__, result, [&] { return Value::list(values_of(items, count, "items")); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_integers(const std::int64_t* integers, std::size_t count,
                                                   hotfuse_value** result) {
  return give(__func__, result, [&] {
    const std::span all = items_of(integers, count, "integers");
    return Value::list({all.begin(), all.end()});
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_record(const char* const* keys,
                                                 hotfuse_value* const* items, std::size_t count,
                                                 hotfuse_value** result) {
  return give(__func__, result, [&] {
    std::vector<std::string_view> names;
    std::unordered_set<std::string_view> seen;
    for (const char* key : items_of(keys, count, "keys")) {
      if (key == nullptr) {
        misuse(ErrorKind::Value, "item {} of 'keys' is a null pointer", names.size());
      }
      if (!seen.insert(key).second) misuse(ErrorKind::Value, "the key '{}' is given twice", key);
      names.emplace_back(key);
    }
    return Value::record(names, values_of(items, count, "items"));
  });
}

HOTFUSE_C_API hotfuse_value* hotfuse_retain(hotfuse_value* value) {
  if (value != nullptr) value->references.fetch_add(1, std::memory_order_relaxed);
  return value;
}

HOTFUSE_C_API void hotfuse_release(hotfuse_value* value) {
  if (value != nullptr && value->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete value;
  }
}

HOTFUSE_C_API hotfuse_status hotfuse_get_info(const hotfuse_value* value, hotfuse_info* info) {
  return guard(__func__, [&] { write_struct(info, info_of(value_of(value, "value")), "info"); });
}

HOTFUSE_C_API hotfuse_status hotfuse_get_item(const hotfuse_value* value, std::size_t index,
                                              hotfuse_value** result) {
  return give(__func__, result, [&] {
    const Value& whole = value_of(value, "value");
    if (whole.as_list() == nullptr && whole.as_record() == nullptr) {
      refuse_kind(whole, "value", "a list or a record");
    }
    return whole.compound()->items[checked_index(whole, index)];
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_get_key(const hotfuse_value* record, std::size_t index,
                                             const char** key) {
  return guard(__func__, [&] {
    const text::Compound& fields = record_of(record);
    *required(key, "key") = fields.keys[checked_index(record->value, index)].c_str();
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_get_field(const hotfuse_value* record, const char* key,
                                               hotfuse_value** result) {
  return give(__func__, result, [&] {
    const text::Compound& fields = record_of(record);
    if (const Value* field = record->value.field(required(key, "key"))) return *field;
    const std::vector<std::string_view> known(fields.keys.begin(), fields.keys.end());
    misuse(ErrorKind::Index, "there is no '{}' in {}{}", key, record->value.describe(),
           suggest(key, known));
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_to_string(const hotfuse_value* value, const char** text) {
  return give_text(__func__, text, [&] { return format(value_of(value, "value")); });
}

}  // extern "C"
}  // namespace hotfuse::c
