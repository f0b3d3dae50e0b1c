#include "frontend/text/operators.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/text/builtins.hpp"
#include "frontend/text/source.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"
#include "support/spelling.hpp"

namespace hotfuse::text {
namespace {

using ArrayOperator = Array (*)(const Array&, const Array&);

constexpr std::pair<std::string_view, ArrayOperator> kArrayOperators[] = {
    {"+", add},
    {"-", subtract},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", remainder},
    {"**", pow},
    {"@", matmul},
    {"&", bitwise_and},
    {"|", bitwise_or},
    {"^", bitwise_xor},
    {"<<", bitwise_left_shift},
    {">>", bitwise_right_shift},
    {"==", equal},
    {"!=", not_equal},
    {"<", less},
    {"<=", less_equal},
    {">", greater},
    {">=", greater_equal}};

/// Holds the sum or the product of any two int64s.
__extension__ using Wide = __int128;

std::int64_t narrow(Wide value) {
  if (value != static_cast<std::int64_t>(value)) {
    fail(ErrorKind::Value, "this integer does not fit in 64 bits; use a float");
  }
  return static_cast<std::int64_t>(value);
}

template <class T>
std::optional<Value> compare(std::string_view mark, T a, T b) {
  if (mark == "==") return a == b;
  if (mark == "!=") return a != b;
  if (mark == "<") return a < b;
  if (mark == "<=") return a <= b;
  if (mark == ">") return a > b;
  if (mark == ">=") return a >= b;
  return std::nullopt;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) power = narrow(Wide{power} * base);
    if (exponent > 1) base = narrow(Wide{base} * base);
  }
  return power;
}

std::optional<Value> on_integers(std::string_view mark, std::int64_t a, std::int64_t b) {
  if (mark == "+") return narrow(Wide{a} + b);
  if (mark == "-") return narrow(Wide{a} - b);
  if (mark == "*") return narrow(Wide{a} * b);
  if (mark == "**" && b >= 0) return integer_power(a, b);
  if (mark == "&") return a & b;
  if (mark == "|") return a | b;
  if (mark == "^") return a ^ b;
  if (mark == "//" || mark == "%") {
    Wide rest = Wide{a} % b;
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    return narrow(mark == "%" ? rest : (a - rest) / b);
  }
  if (mark == "<<" || mark == ">>") {
    if (b < 0) fail(ErrorKind::Value, "'{}': the count {} is negative", mark, b);
    if (mark == ">>") return a >> std::min<std::int64_t>(b, 63);
    return narrow(a * (Wide{1} << std::min<std::int64_t>(b, 64)));
  }
  return compare(mark, a, b);
}

std::optional<Value> on_reals(std::string_view mark, double a, double b) {
  if (mark == "+") return a + b;
  if (mark == "-") return a - b;
  if (mark == "*") return a * b;
  if (mark == "/") return a / b;
  if (mark == "**") return std::pow(a, b);
  if (mark == "//" || mark == "%") {
    const double rest = std::fmod(a, b);
    const bool wraps = rest != 0 && (rest < 0) != (b < 0);
    if (mark == "%") return std::copysign(wraps ? rest + b : rest, b);
    return std::copysign(std::round((a - rest) / b) - (wraps ? 1 : 0), a / b);
  }
  return compare(mark, a, b);
}

std::optional<Value> on_numbers(std::string_view mark, const Value& left, const Value& right) {
  if ((mark == "/" || mark == "//" || mark == "%") && right.real() == 0) {
    fail(ErrorKind::Value, "'{}': division of a plain number by zero", mark);
  }
  if (left.as<double>() == nullptr && right.as<double>() == nullptr) {
    if (auto result = on_integers(mark, left.integer(), right.integer())) {
      const bool is_logic = left.as<bool>() != nullptr && right.as<bool>() != nullptr &&
                            (mark == "&" || mark == "|" || mark == "^");
      return is_logic ? Value(result->integer() != 0) : *result;
    }
  }
  return on_reals(mark, left.real(), right.real());
}

Value repeat(const Values& items, std::int64_t times) {
  if (Wide{std::ssize(items)} * times > Wide{kMaxValueSize}) {
    fail(ErrorKind::Limit, "this value is past the limit of {} items", kMaxValueSize);
  }
  Values repeated;
  for (std::int64_t i = 0; i < times && !items.empty(); ++i) {
    repeated.insert(repeated.end(), items.begin(), items.end());
  }
  return Value::list(std::move(repeated));
}

/// Equality of what is known while tracing, or nothing if an array or a function would decide it.
std::optional<bool> same(const Value& a, const Value& b) {
  if (a.is_none() || b.is_none()) return a.is_none() == b.is_none();
  if (a.is_number() && b.is_number()) return *on_numbers("==", a, b)->as<bool>();
  if (a.as<DType>() != nullptr && b.as<DType>() != nullptr) return *a.as<DType>() == *b.as<DType>();
  if (a.as_string() != nullptr && b.as_string() != nullptr) {
    return *a.as_string() == *b.as_string();
  }
  if (a.as_list() == nullptr || b.as_list() == nullptr) return std::nullopt;
  std::optional<bool> so_far = a.as_list()->size() == b.as_list()->size();
  for (std::size_t i = 0; so_far == true && i < a.as_list()->size(); ++i) {
    so_far = same((*a.as_list())[i], (*b.as_list())[i]);
  }
  return so_far;
}

std::optional<Value> on_others(std::string_view mark, const Value& left, const Value& right) {
  const Values* first = left.as_list();
  const Values* second = right.as_list();
  if (mark == "+" && first != nullptr && second != nullptr) {
    Values joined = *first;
    joined.insert(joined.end(), second->begin(), second->end());
    return Value::list(std::move(joined));
  }
  if (mark == "*" && first != nullptr && right.as<std::int64_t>() != nullptr) {
    return repeat(*first, right.integer());
  }
  if (mark == "*" && second != nullptr && left.as<std::int64_t>() != nullptr) {
    return repeat(*second, left.integer());
  }
  if (mark == "==" || mark == "!=") {
    if (const std::optional<bool> equal = same(left, right)) return *equal == (mark == "==");
  }
  return std::nullopt;
}

const Index& list_index(const Value& object, const Subscript& indices) {
  if (object.as_list() == nullptr) {
    fail(ErrorKind::Type, "only an array or a list has an index, and this is {}",
         object.describe());
  }
  const Index::Kind kind = indices.basic.size() == 1 ? indices.basic[0].kind : newaxis;
  if (kind != Index::Kind::Position && kind != Index::Kind::Range) {
    fail(ErrorKind::Index, "a list takes one integer or one slice as its index");
  }
  return indices.basic[0];
}

std::size_t position_in(const Values& items, std::int64_t position) {
  const std::int64_t count = std::ssize(items);
  if (position < -count || position >= count) {
    fail(ErrorKind::Index, "the index {} is out of range for a list of {}", position, count);
  }
  return static_cast<std::size_t>(position < 0 ? position + count : position);
}

Value slice_of(const Values& items, const Slice& slice) {
  if (slice.step == 0) fail(ErrorKind::Value, "the step of a slice cannot be 0");
  const std::int64_t count = std::ssize(items);
  const bool forward = slice.step > 0;
  const std::int64_t low = forward ? 0 : -1;
  const std::int64_t high = low + count;
  const auto bound = [&](std::optional<std::int64_t> given, std::int64_t fallback) {
    return given ? std::clamp(*given < 0 ? *given + count : *given, low, high) : fallback;
  };
  const std::int64_t stop = bound(slice.stop, forward ? high : low);
  Values taken;
  for (Wide i = bound(slice.start, forward ? low : high); forward ? i < stop : i > stop;
       i += slice.step) {
    taken.push_back(items[static_cast<std::size_t>(i)]);
  }
  return Value::list(std::move(taken));
}

std::optional<Value> array_attribute(const Array& array, std::string_view key) {
  if (key == "T") return array.T();
  if (key == "mT") return array.mT();
  if (key == "dtype") return array.dtype();
  if (key == "ndim") return array.ndim();
  if (key == "size") return array.size();
  if (key != "shape") return std::nullopt;
  const Shape shape = array.shape();
  return Value::list(Values(shape.begin(), shape.end()));
}

}  // namespace

Value apply_unary(std::string_view mark, const Value& operand) {
  if (mark == "not") return !truth(operand);
  if (const auto* array = operand.as<Array>()) {
    if (mark == "~") return bitwise_invert(*array);
    return mark == "-" ? negative(*array) : positive(*array);
  }
  const auto* real = operand.as<double>();
  if (!operand.is_number() || (real != nullptr && mark == "~")) {
    fail(ErrorKind::Type, "'{}' does not take {}", mark, operand.describe());
  }
  if (mark == "+") return operand;
  if (mark == "-") return real != nullptr ? Value(-*real) : Value(narrow(-Wide{operand.integer()}));
  return operand.as<bool>() != nullptr ? Value(!truth(operand)) : Value(~operand.integer());
}

Value apply_binary(std::string_view mark, const Value& left, const Value& right) {
  const auto is_array_like = [](const Value& value) {
    return value.is_leaf() || value.as_list() != nullptr;
  };
  if ((left.as<Array>() != nullptr && is_array_like(right)) ||
      (right.as<Array>() != nullptr && is_array_like(left))) {
    const auto* row =
        std::ranges::find(kArrayOperators, mark, [](const auto& r) { return r.first; });
    const Array first = to_operand(mark, left, names_float64(right));
    return row->second(first, to_operand(mark, right, names_float64(left)));
  }
  const std::optional<Value> result = left.is_number() && right.is_number()
                                          ? on_numbers(mark, left, right)
                                          : on_others(mark, left, right);
  if (result) return *result;
  const bool has_tree = left.as_function() == nullptr && right.as_function() == nullptr &&
                        (left.compound() != nullptr || right.compound() != nullptr);
  fail(ErrorKind::Type, "'{}' does not take {} and {}{}", mark, left.describe(), right.describe(),
       has_tree ? "; use tree_map to work on each leaf, or asarray to make an array" : "");
}

bool truth(const Value& value) {
  if (value.is_number()) return value.real() != 0;
  if (value.as<Array>() != nullptr) {
    fail(ErrorKind::Type,
         "the value of an array is not known until the program runs; use where(c, a, b), or &, | "
         "and ~");
  }
  return value.as_list() != nullptr ? !value.as_list()->empty() : !value.is_none();
}

Value attribute(const Value& object, std::string_view key) {
  if (const Value* field = object.field(key)) return *field;
  std::vector<std::string_view> known;
  if (const auto* array = object.as<Array>()) {
    if (const std::optional<Value> found = array_attribute(*array, key)) return *found;
    if (find_builtin(key) != nullptr) {
      fail(ErrorKind::Type, "an array has no methods; write {}(x, ...)", key);
    }
    known = {"T", "mT", "dtype", "ndim", "size", "shape"};
  } else if (const Compound* record = object.as_record()) {
    known.assign(record->keys.begin(), record->keys.end());
  }
  fail(ErrorKind::Type, "there is no '{}' in {}{}", key, object.describe(), suggest(key, known));
}

Value subscript(const Value& object, const Subscript& indices) {
  if (const auto* array = object.as<Array>()) {
    return indices.rows ? (*array)[*indices.rows] : (*array)[indices.basic];
  }
  const Index& index = list_index(object, indices);
  const Values& items = *object.as_list();
  if (index.kind == Index::Kind::Range) return slice_of(items, index.range);
  return items[position_in(items, index.position)];
}

Value with_subscript(const Value& object, const Subscript& indices, const Value& item) {
  if (const auto* array = object.as<Array>()) {
    const Array value =
        to_array(indices.rows ? "scatter_set" : "slice_update", item,
                 item.as_list() != nullptr ? std::optional(array->dtype()) : std::nullopt);
    return indices.rows ? scatter_set(*array, *indices.rows, value)
                        : slice_update(*array, indices.basic, value);
  }
  const Index& index = list_index(object, indices);
  if (index.kind == Index::Kind::Range) {
    fail(ErrorKind::Index, "a list is changed one item at a time");
  }
  Values items = *object.as_list();
  items[position_in(items, index.position)] = item;
  return Value::list(std::move(items));
}

}  // namespace hotfuse::text
