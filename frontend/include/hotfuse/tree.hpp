// Trees: Arrays nested in tuples, pairs, arrays, vectors, maps, optionals and structs.
//
// A plain aggregate of up to 16 members is a tree as it stands. Any other class needs a member
// `auto fields() { return std::tie(a, b); }`. Numbers, enums, strings and function pointers inside
// a tree are static: they are part of its structure, like the length of a vector.
//
// The templates only take trees apart and put them together. All else is done in the library, on
// flat lists of leaves.
#pragma once

#include <cstring>
#include <string_view>
#include <tuple>

#include "hotfuse/array.hpp"

namespace hotfuse {
namespace detail {

template <class T>
concept Text = std::is_convertible_v<const T&, std::string_view>;

template <class T>
concept Word = Number<T> || std::is_enum_v<T> ||
               (std::is_pointer_v<T> && std::is_function_v<std::remove_pointer_t<T>>);

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept Sequence =
    std::same_as<T, std::vector<typename T::value_type, typename T::allocator_type>> ||
    std::same_as<T, Shape>;

template <class T>
concept OrderedMap = requires {
  typename T::mapped_type;
  typename T::key_compare;
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
concept HasFields = requires(T& tree) { tree.fields(); };

/// A tree whose type alone says what its children are.
template <class T>
concept Product = TupleLike<T> || HasFields<T> || (std::is_aggregate_v<T> && std::is_class_v<T>);

/// Initialises a member of any type, for counting the members of an aggregate.
struct AnyMember {
  template <class T>
  operator T() const&;
};

inline constexpr std::size_t kMaxMembers = 16;

template <class T, std::size_t Count = kMaxMembers + 1>
consteval std::size_t member_count() {
  constexpr bool fits = []<std::size_t... I>(std::index_sequence<I...>) {
    return requires { T{std::conditional_t<I == 0, AnyMember, AnyMember>{}...}; };
  }(std::make_index_sequence<Count>());
  if constexpr (fits || Count == 0) {
    return Count;
  } else {
    return member_count<T, Count - 1>();
  }
}

template <class T, class Visit>
void for_each_member(T& tree, const Visit& visit) {
  constexpr std::size_t kCount = member_count<std::remove_const_t<T>>();
  static_assert(kCount <= kMaxMembers, "a struct of more than 16 members needs a fields() member");
  [[maybe_unused]] const auto all = [&](auto&... members) { (visit(members), ...); };
  // Only a structured binding can name the members, and only a macro can write one.
#define HOTFUSE_MEMBERS(count, ...)  \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = tree;      \
    all(__VA_ARGS__);                \
  }
  HOTFUSE_MEMBERS(1, a)
  HOTFUSE_MEMBERS(2, a, b)
  HOTFUSE_MEMBERS(3, a, b, c)
  HOTFUSE_MEMBERS(4, a, b, c, d)
  HOTFUSE_MEMBERS(5, a, b, c, d, e)
  HOTFUSE_MEMBERS(6, a, b, c, d, e, f)
  HOTFUSE_MEMBERS(7, a, b, c, d, e, f, g)
  HOTFUSE_MEMBERS(8, a, b, c, d, e, f, g, h)
  HOTFUSE_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  HOTFUSE_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  HOTFUSE_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  HOTFUSE_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  HOTFUSE_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  HOTFUSE_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  HOTFUSE_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  HOTFUSE_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef HOTFUSE_MEMBERS
}

template <class T, class Visit>
void for_each_child(T& tree, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (HasFields<Plain>) {
    // One fields() serves const and mutable trees: a const tree is only read.
    std::apply([&](auto&... fields) { (visit(fields), ...); }, const_cast<Plain&>(tree).fields());
  } else if constexpr (TupleLike<Plain>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      static_assert((!std::is_reference_v<std::tuple_element_t<I, Plain>> && ...),
                    "a tree holds values, not references");
      (visit(std::get<I>(tree)), ...);
    }(std::make_index_sequence<std::tuple_size_v<Plain>>());
  } else {
    for_each_member(tree, visit);
  }
}

/// Gives each Array in `tree` to `leaf`, and the structure around them to `word`. Two trees of one
/// type have the same structure if they give the same words. If `word` has a member `note`, that is
/// given each static value too.
template <class T, class OnLeaf, class OnWord>
void walk(T& tree, const OnLeaf& leaf, const OnWord& word) {
  using Plain = std::remove_const_t<T>;
  if constexpr ((Word<Plain> || Text<Plain>) && requires { word.note(0); }) word.note(tree);
  if constexpr (std::same_as<Plain, Array>) {
    leaf(tree);
  } else if constexpr (Word<Plain>) {
    std::int64_t bits = 0;
    std::memcpy(&bits, &tree, sizeof(Plain));
    word(bits);
  } else if constexpr (Text<Plain>) {
    const std::string_view text = tree;
    word(static_cast<std::int64_t>(text.size()));
    for (const char letter : text) word(letter);
  } else if constexpr (Optional<Plain>) {
    word(tree.has_value());
    if (tree) walk(*tree, leaf, word);
  } else if constexpr (Sequence<Plain>) {
    word(static_cast<std::int64_t>(tree.size()));
    if constexpr (Word<typename Plain::value_type>) {
      for (const typename Plain::value_type value : tree) walk(value, leaf, word);
    } else {
      for (auto& child : tree) walk(child, leaf, word);
    }
  } else if constexpr (OrderedMap<Plain>) {
    word(static_cast<std::int64_t>(tree.size()));
    for (auto& entry : tree) walk(entry, leaf, word);
  } else {
    static_assert(Product<Plain>,
                  "not a tree: give the class `auto fields() { return std::tie(...); }`");
    for_each_child(tree, [&](auto& child) { walk(child, leaf, word); });
  }
}

template <class T, class OnLeaf>
void for_each_leaf(T& tree, const OnLeaf& leaf) {
  walk(tree, leaf, [](std::int64_t) {});
}

/// The tree that an argument or a result becomes: a number on its own is an Array.
template <class T>
using Tree = std::conditional_t<Number<std::decay_t<T>>, Array, std::decay_t<T>>;

using Arrays = std::vector<Array>;
using Leaves = std::span<const Array>;

/// A tree taken apart.
struct Flat {
  Arrays leaves;
  std::vector<std::int64_t> structure;
};

template <class T>
Flat flatten(const T& tree) {
  Flat flat;
  walk(
      tree, [&](const Array& leaf) { flat.leaves.push_back(leaf); },
      [&](std::int64_t word) { flat.structure.push_back(word); });
  return flat;
}

/// `tree` with other leaves, of which there are enough.
template <class T>
T unflatten(T tree, Leaves leaves) {
  std::size_t next = 0;
  for_each_leaf(tree, [&](Array& leaf) { leaf = leaves[next++]; });
  return tree;
}

/// The structure of `tree` alone, which keeps no array alive.
template <class T>
T hollow(T tree) {
  for_each_leaf(tree, [](Array& leaf) { leaf = Array(); });
  return tree;
}

/// The leaves of `tree`. Throws unless its structure is that of `like`.
HOTFUSE_API Arrays matching_leaves(std::string_view operation, Flat tree, const Flat& like);

}  // namespace detail

template <class T>
std::vector<Array> tree_leaves(const T& tree) {
  return detail::flatten(tree).leaves;
}

/// The tree of `function(leaf, the same leaf of each other tree...)`.
template <class F, class T, std::same_as<T>... Others>
T tree_map(const F& function, T tree, const Others&... others) {
  [[maybe_unused]] const detail::Flat like = detail::flatten(tree);
  [&](const auto&... leaves) {
    std::size_t next = 0;
    detail::for_each_leaf(tree, [&](Array& leaf) {
      leaf = function(leaf, leaves[next]...);
      ++next;
    });
  }(detail::matching_leaves("tree_map", detail::flatten(others), like)...);
  return tree;
}

}  // namespace hotfuse
