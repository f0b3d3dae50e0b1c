#include "frontend/text/value.hpp"

#include <algorithm>

#include "frontend/elements.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

/// The items of a list or record, and none for anything else.
std::span<const Value> branches(const Value& tree) {
  const Compound* compound = tree.compound();
  if (compound == nullptr || compound->kind == Compound::Kind::Function) return {};
  return compound->items;
}

std::string path_to(std::string_view path, const Value& tree, std::size_t branch) {
  if (const Compound* record = tree.as_record()) {
    return fmt::format("{}.{}", path, record->keys[branch]);
  }
  return fmt::format("{}.{}", path, branch);
}

void append_leaves(const Value& tree, std::vector<Array>& leaves) {
  if (tree.is_leaf()) leaves.push_back(tree.leaf());
  for (const Value& branch : branches(tree)) append_leaves(branch, leaves);
}

void append_names(const Value& tree, const std::string& path, std::vector<std::string>& names) {
  if (tree.is_leaf()) names.push_back(path);
  const std::span<const Value> items = branches(tree);
  for (std::size_t i = 0; i < items.size(); ++i)
    append_names(items[i], path_to(path, tree, i), names);
}

Value replace_leaves(const Value& like, const Array*& next) {
  if (like.is_leaf()) return *next++;
  if (branches(like).empty()) return like;
  Values items;
  for (const Value& branch : branches(like)) items.push_back(replace_leaves(branch, next));
  return like.with_items(std::move(items));
}

void append_matching(std::string_view what, const Value& tree, const Value& like,
                     const std::string& path, std::vector<Array>& leaves) {
  const std::span<const Value> items = branches(like);
  const Compound* record = like.as_record();
  const auto refuse = [&] {
    fail(ErrorKind::Type, "{}: expected {}{}{}, found {}", what, like.describe(),
         path.empty() ? "" : " at ", path, tree.describe());
  };
  if (tree.is_leaf() != like.is_leaf() || branches(tree).size() != items.size() ||
      (tree.as_record() == nullptr) != (record == nullptr)) {
    refuse();
  }
  if (tree.is_leaf()) leaves.push_back(tree.leaf());
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Value* branch = &branches(tree)[i];
    if (record != nullptr && tree.as_record()->keys[i] != record->keys[i]) {
      branch = tree.field(record->keys[i]);
    }
    if (branch == nullptr) refuse();
    append_matching(what, *branch, items[i], path_to(path, like, i), leaves);
  }
}

/// Adds the leaves of nested lists that have this `shape`.
void append_elements(std::string_view what, const Value& value, ir::Ints shape,
                     std::vector<const Value*>& elements) {
  const Values* items = value.as_list();
  if (!value.is_leaf() && items == nullptr) {
    fail(ErrorKind::Type, "{}: expected an array or a number, found {}", what, value.describe());
  }
  if (shape.empty() ? items != nullptr : items == nullptr || std::ssize(*items) != shape[0]) {
    fail(ErrorKind::Value, "{}: the rows of an array must have one length", what);
  }
  if (shape.empty()) return elements.push_back(&value);
  for (const Value& item : *items) append_elements(what, item, shape.subspan(1), elements);
}

Bits number_bits(std::string_view what, const Value& number, DType dtype) {
  if (const auto* real = number.as<double>()) return bits_from_double(dtype, *real);
  const std::int64_t integer = number.integer();
  const Bits bits = bits_from_int(dtype, integer);
  if (is_integer(dtype) &&
      (bits_to_int(dtype, bits) != integer || (integer < 0 && is_unsigned(dtype)))) {
    fail(ErrorKind::Value, "{}: {} does not fit in {}", what, integer, name(dtype));
  }
  return bits;
}

Array array_of_numbers(std::string_view what, std::span<const Value* const> numbers, ir::Ints shape,
                       std::optional<DType> stated) {
  DType dtype = numbers.empty() ? float32 : bool_;
  for (const Value* number : numbers) {
    if (number->as<double>() != nullptr) dtype = float32;
    if (number->as<std::int64_t>() != nullptr && dtype == bool_) dtype = int64;
  }
  dtype = stated.value_or(dtype);
  if (shape.empty()) return frontend::constant(dtype, number_bits(what, *numbers[0], dtype));
  const frontend::Blank blank = frontend::allocate(what, dtype, shape);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    frontend::store_element(blank.elements, dtype, i, number_bits(what, *numbers[i], dtype));
  }
  return blank.array;
}

}  // namespace

Function make_function(std::string_view name, std::string_view signature,
                       std::function<Value(Call&)> body) {
  Function function{name, {}, signature.ends_with("..."), std::move(body)};
  while (!signature.empty() && signature != "...") {
    const std::string_view item = signature.substr(0, signature.find(", "));
    function.parameters.push_back({item.substr(0, item.find('=')), !item.ends_with('=')});
    signature.remove_prefix(std::min(item.size() + 2, signature.size()));
  }
  return function;
}

Value::Value(Compound compound) {
  for (const Value& item : compound.items) {
    if (const Compound* inner = item.compound()) {
      compound.depth = std::max(compound.depth, inner->depth + 1);
    }
    compound.size += item.size();
  }
  // Nothing walks into a function.
  if (compound.kind == Compound::Kind::Function) compound.size = 1;
  if (compound.depth > kMaxValueDepth) {
    fail(ErrorKind::Limit, "this value is nested past the limit of {} levels", kMaxValueDepth);
  }
  if (compound.size > kMaxValueSize) {
    fail(ErrorKind::Limit, "this value is past the limit of {} items", kMaxValueSize);
  }
  held_ = std::make_shared<const Compound>(std::move(compound));
}

Value Value::list(Values items) { return Value(Compound{Compound::Kind::List, std::move(items)}); }

Value Value::record(const std::vector<std::string_view>& keys, Values items,
                    std::shared_ptr<const Function> call) {
  return Value(Compound{
      Compound::Kind::Record, std::move(items), {keys.begin(), keys.end()}, std::move(call)});
}

Value Value::function(Function function, Values held) {
  return Value(Compound{Compound::Kind::Function,
                        std::move(held),
                        {},
                        std::make_shared<const Function>(std::move(function))});
}

const Compound* Value::compound() const {
  const auto* shared = as<std::shared_ptr<const Compound>>();
  return shared != nullptr ? shared->get() : nullptr;
}

const std::string* Value::as_string() const {
  const auto* shared = as<std::shared_ptr<const std::string>>();
  return shared != nullptr ? shared->get() : nullptr;
}

const Values* Value::as_list() const {
  const Compound* held = compound();
  return held != nullptr && held->kind == Compound::Kind::List ? &held->items : nullptr;
}

const Compound* Value::as_record() const {
  const Compound* held = compound();
  return held != nullptr && held->kind == Compound::Kind::Record ? held : nullptr;
}

const Function* Value::as_function() const {
  return compound() != nullptr ? compound()->function.get() : nullptr;
}

const Value* Value::field(std::string_view key) const {
  const Compound* record = as_record();
  if (record == nullptr) return nullptr;
  const auto found = std::ranges::find(record->keys, key);
  return found == record->keys.end() ? nullptr
                                     : record->items.data() + (found - record->keys.begin());
}

bool Value::is_number() const {
  return as<bool>() != nullptr || as<std::int64_t>() != nullptr || as<double>() != nullptr;
}

double Value::real() const {
  return as<double>() != nullptr ? *as<double>() : static_cast<double>(integer());
}

std::int64_t Value::integer() const {
  return as<bool>() != nullptr ? static_cast<std::int64_t>(*as<bool>())
                               : std::get<std::int64_t>(held_);
}

Array Value::leaf() const {
  if (const auto* array = as<Array>()) return *array;
  if (const auto* flag = as<bool>()) return *flag;
  return as<double>() != nullptr ? Array(real()) : Array(integer());
}

std::string Value::describe() const {
  if (is_none()) return "None";
  if (const auto* flag = as<bool>()) return *flag ? "True" : "False";
  if (as<std::int64_t>() != nullptr) return fmt::format("the integer {}", integer());
  if (as<double>() != nullptr) return fmt::format("the float {}", real());
  if (const auto* string = as_string()) return fmt::format("the string \"{}\"", *string);
  if (const auto* dtype = as<DType>()) return fmt::format("the dtype {}", name(*dtype));
  if (const auto* array = as<Array>()) {
    return "an array of " + ir::format_type(array->dtype(), array->shape());
  }
  if (const Values* items = as_list()) return fmt::format("a list of {}", items->size());
  const Compound* record = as_record();
  if (record == nullptr) return fmt::format("the function {}", as_function()->name);
  constexpr std::size_t kShownKeys = 6;
  std::string keys;
  for (std::size_t i = 0; i < std::min(record->keys.size(), kShownKeys); ++i) {
    keys += fmt::format("{}{}", i > 0 ? ", " : "", record->keys[i]);
  }
  return fmt::format("a record {{{}{}}}", keys, record->keys.size() > kShownKeys ? ", ..." : "");
}

Value Value::with_items(Values items) const {
  const Compound& like = *compound();
  return Value(Compound{like.kind, std::move(items), like.keys, like.function});
}

std::vector<Array> leaves_of(const Value& tree) {
  std::vector<Array> leaves;
  append_leaves(tree, leaves);
  return leaves;
}

std::vector<std::string> leaf_names(const Value& tree, std::string_view root) {
  std::vector<std::string> names;
  append_names(tree, std::string(root), names);
  return names;
}

Value with_leaves(const Value& like, std::span<const Array> leaves) {
  const Array* next = leaves.data();
  return replace_leaves(like, next);
}

std::vector<Array> leaves_like(std::string_view what, const Value& tree, const Value& like) {
  std::vector<Array> leaves;
  append_matching(what, tree, like, "", leaves);
  return leaves;
}

Array to_array(std::string_view what, const Value& value, std::optional<DType> dtype) {
  if (value.is_leaf() && !dtype) return value.leaf();
  if (const auto* array = value.as<Array>()) return asarray(*array, dtype);
  ir::IntVector shape;
  for (const Values* items = value.as_list(); items != nullptr;) {
    shape.push_back(std::ssize(*items));
    items = items->empty() ? nullptr : items->front().as_list();
  }
  ir::check_shape(what, shape);
  std::vector<const Value*> elements;
  append_elements(what, value, shape, elements);
  if (std::ranges::all_of(elements, &Value::is_number)) {
    return array_of_numbers(what, elements, shape, dtype);
  }
  std::vector<Array> parts;
  for (const Value* element : elements) parts.push_back(to_array(what, *element, dtype));
  const Array stacked = stack(parts);
  for (std::int64_t axis = 1; axis < stacked.ndim(); ++axis) shape.push_back(stacked.shape(axis));
  return reshape(stacked, shape);
}

bool names_float64(const Value& value) {
  const auto is_wide_array = [](const Value& item) {
    const auto* array = item.as<Array>();
    return array != nullptr && array->dtype() == float64 && !array->is_weak();
  };
  if (const auto* dtype = value.as<DType>()) return *dtype == float64;
  const Values* items = value.as_list();
  return items != nullptr ? std::ranges::any_of(*items, is_wide_array) : is_wide_array(value);
}

Array to_operand(std::string_view what, const Value& value, bool beside_float64) {
  const Array x = to_array(what, value);
  const bool widens = beside_float64 && value.as_list() != nullptr && x.dtype() == float32 &&
                      std::ranges::all_of(leaves_of(value), &Array::is_weak);
  return widens ? to_array(what, value, float64) : x;
}

}  // namespace hotfuse::text
