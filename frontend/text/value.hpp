// What a program's names stand for while it is traced. Values are immutable and cheap to copy.
// Their depth and size are bounded as they are made, so walking or freeing one is always safe.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hotfuse/array.hpp"

namespace hotfuse::text {

constexpr int kMaxValueDepth = 64;
constexpr std::size_t kMaxValueSize = 10'000'000;

class Call;
class Value;
using Values = std::vector<Value>;

struct Parameter {
  std::string_view name;
  bool required = true;
};

/// A built-in or a program's own function.
struct Function {
  std::string_view name;
  std::vector<Parameter> parameters;
  bool takes_rest = false;  ///< Whether it takes further arguments, of either kind.
  std::function<Value(Call&)> body;
};

/// From a signature such as "x, axis=, ...": '=' marks what may be left out, and "..." the rest.
/// The views must outlive the function.
Function make_function(std::string_view name, std::string_view signature,
                       std::function<Value(Call&)> body);

struct Compound {
  enum class Kind : std::uint8_t { List, Record, Function };

  Kind kind = Kind::List;
  Values items;  ///< For a function, the values that its body holds.
  std::vector<std::string> keys;
  std::shared_ptr<const Function> function;  ///< A record that has one can be called, as a layer.
  int depth = 1;
  std::size_t size = 1;  ///< Of the whole tree, with a shared part counted each time.
};

class Value {
 public:
  /// None.
  Value() = default;
  Value(std::same_as<bool> auto flag) : held_(flag) {}
  Value(std::int64_t integer) : held_(integer) {}
  Value(std::same_as<double> auto real) : held_(real) {}
  Value(std::string_view string) : held_(std::make_shared<const std::string>(string)) {}
  Value(DType dtype) : held_(dtype) {}
  Value(Array array) : held_(std::move(array)) {}

  static Value list(Values items);
  static Value record(const std::vector<std::string_view>& keys, Values items,
                      std::shared_ptr<const Function> call = {});
  /// `held` lists every Value that the body has captured, so that they count towards the depth.
  static Value function(Function function, Values held = {});

  /// Null unless it holds a T.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&held_);
  }
  [[nodiscard]] const Compound* compound() const;
  [[nodiscard]] const std::string* as_string() const;
  [[nodiscard]] const Values* as_list() const;
  [[nodiscard]] const Compound* as_record() const;
  [[nodiscard]] const Function* as_function() const;
  /// Null unless it is a record with that key.
  [[nodiscard]] const Value* field(std::string_view key) const;

  [[nodiscard]] bool is_none() const { return as<std::monostate>() != nullptr; }
  /// A bool, an integer or a float that is known while the program is traced.
  [[nodiscard]] bool is_number() const;
  /// An array or a number.
  [[nodiscard]] bool is_leaf() const { return is_number() || as<Array>() != nullptr; }
  [[nodiscard]] std::size_t size() const { return compound() != nullptr ? compound()->size : 1; }

  /// Only for a number, and `integer` not for a float.
  [[nodiscard]] double real() const;
  [[nodiscard]] std::int64_t integer() const;
  /// Only for a leaf. A number gives a weak array.
  [[nodiscard]] Array leaf() const;

  /// For messages, such as "a list of 3" or "an array of float32(2,)".
  [[nodiscard]] std::string describe() const;

  /// A list or record like this one, with other items.
  [[nodiscard]] Value with_items(Values items) const;

 private:
  explicit Value(Compound compound);

  std::variant<std::monostate, bool, std::int64_t, double, std::shared_ptr<const std::string>,
               DType, Array, std::shared_ptr<const Compound>>
      held_;
};

/// The arrays and numbers in nested lists and records, in order.
std::vector<Array> leaves_of(const Value& tree);

/// The path of each leaf, such as "ROOT.0.weight".
std::vector<std::string> leaf_names(const Value& tree, std::string_view root);

/// `like` with its leaves replaced by the first of `leaves`.
Value with_leaves(const Value& like, std::span<const Array> leaves);

/// The leaves of `tree`, in the order of those of `like`. Throws, with an error that begins with
/// `what`, unless both have the same lists and keys.
std::vector<Array> leaves_like(std::string_view what, const Value& tree, const Value& like);

/// A leaf, or nested lists of leaves as one array. Errors begin with `what`.
Array to_array(std::string_view what, const Value& value, std::optional<DType> dtype = {});

/// Whether it is the dtype float64, an array of it, or a list with such an array.
bool names_float64(const Value& value);

/// As `to_array`. But `beside_float64`, a list of floats does not pass through float32.
Array to_operand(std::string_view what, const Value& value, bool beside_float64);

}  // namespace hotfuse::text
