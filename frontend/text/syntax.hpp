// A parsed program. The tree lies in one flat list, so freeing it needs no stack, and a run of
// operators such as a + b + c is one node, so only brackets and blocks make it deep.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/text/source.hpp"

namespace hotfuse::text {

constexpr std::uint64_t kFormatVersion = 1;
constexpr int kMaxNesting = 64;
constexpr std::size_t kMaxSyntaxNodes = 10'000'000;

enum class SyntaxId : std::uint32_t {};

/// After each kind: its children, and what its text is.
enum class Kind : std::uint8_t {
  Absent,  ///< Stands for a part that was left out.

  // Expressions.
  None,
  Bool,
  Integer,
  Unsigned,  ///< An integer that only uint64 holds.
  Real,
  String,
  Ellipsis,
  Name,
  List,           ///< The items, whether in [] or in ().
  Record,         ///< Keywords.
  Keyword,        ///< The value. Its text is the key.
  Comprehension,  ///< The item, the target, what it runs over, the condition or Absent.
  Unary,          ///< The operand. Its text is the operator.
  Chain,          ///< The first operand, then Links, to be applied from the left.
  Link,           ///< The right operand. Its text is the operator.
  Conditional,    ///< The value if true, the condition, the value if false.
  Function,       ///< The parameters (Names or Keywords), then a Block. Its text is the name.
  Call,           ///< The function, then the arguments (expressions, then Keywords).
  Index,          ///< What is indexed, then the indices.
  Slice,          ///< The start, the stop and the step.
  Attribute,      ///< The object. Its text is the name.

  // Statements.
  Block,   ///< The statements.
  Assign,  ///< The target (a Name, an Index of a Name, or a List of targets), the value.
  For,     ///< The target, what it runs over, a Block.
  Return,  ///< The value.

  // Declarations, which stand only at the top level.
  Dim,     ///< The default size or Absent. Its text is the name.
  Input,   ///< A Type or Absent, the value or Absent. Its text is the name.
  Data,    ///< As Input.
  State,   ///< As Input.
  Type,    ///< The extents. Its text is the dtype.
  Next,    ///< The target, the value.
  Output,  ///< The target, the value or Absent.
};

struct SyntaxNode {
  Kind kind = Kind::Absent;
  Offset offset = 0;
  std::uint32_t first_child = 0;
  std::uint32_t child_count = 0;
  std::string_view text;
  std::uint64_t bits = 0;  ///< Of a Bool, an Integer, an Unsigned or a Real.
};

/// Its nodes view its source, so it stays where it was made.
class Syntax {
 public:
  /// Throws at the first mistake.
  Syntax(std::string name, std::string_view bytes);
  Syntax(const Syntax&) = delete;
  Syntax& operator=(const Syntax&) = delete;

  [[nodiscard]] const SyntaxNode& operator[](SyntaxId id) const {
    return nodes[static_cast<std::size_t>(id)];
  }
  [[nodiscard]] std::span<const SyntaxId> children(const SyntaxNode& node) const {
    return std::span(child_ids).subspan(node.first_child, node.child_count);
  }
  [[nodiscard]] const SyntaxNode& child(const SyntaxNode& node, std::size_t which) const {
    return (*this)[child_ids[node.first_child + which]];
  }

  Source source;
  std::vector<SyntaxNode> nodes;
  std::vector<SyntaxId> child_ids;
  std::vector<SyntaxId> statements;
  /// From `default batch = N` and `default epochs = N`.
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> epochs;
};

constexpr bool declares_array(Kind kind) {
  return kind == Kind::Input || kind == Kind::Data || kind == Kind::State;
}

}  // namespace hotfuse::text
