// Loops and branches that stay inside a graph. A body is traced, never unrolled, so its cost to
// compile does not depend on the trip count. It may use any array around it. They nest 8 deep at
// most, and outside jit they run at once.
#pragma once

#include "hotfuse/autodiff.hpp"

namespace hotfuse {
namespace detail {

/// `body` takes the carries and then a row of each of `xs`, and returns the carries and then rows.
/// The result is the carries and then a stack of each row.
HOTFUSE_API Arrays flat_scan(const FlatFunction& body, Leaves init, Leaves xs,
                             std::optional<std::int64_t> length, bool reverse);
HOTFUSE_API Arrays flat_while(const std::function<Array(Leaves)>& condition,
                              const FlatFunction& body, Leaves init,
                              std::optional<std::int64_t> max_steps);
HOTFUSE_API Arrays flat_cond(const Array& predicate, const std::function<Arrays()>& if_true,
                             const std::function<Arrays()>& if_false);

}  // namespace detail

/// The tree with no arrays, for a scan that has no `xs` or no `ys`.
using Nothing = std::tuple<>;

/// For each row `x` of `xs`, `{carry, y} = function(carry, x)`. Returns {the last carry, the stack
/// of all `y`}. `length` is needed if `xs` has no arrays. With `reverse` the rows are visited from
/// the last to the first, and each `y` stays in the place of its `x`.
///
/// The carry keeps its dtypes and shapes, except that a number takes the dtype that it meets.
template <class F, class Init, class Xs>
  requires(!detail::Number<Xs>)
auto scan(const F& function, const Init& init, const Xs& xs,
          std::optional<std::int64_t> length = {}, bool reverse = false) {
  using Carry = detail::Tree<Init>;
  using Step = std::invoke_result_t<const F&, Carry, Xs>;
  using Ys = detail::Tree<std::tuple_element_t<1, Step>>;
  const Carry& start = init;
  const detail::Flat like = detail::flatten(start);
  const std::size_t count = like.leaves.size();
  std::optional<Ys> ys;
  const auto body = [&](detail::Leaves leaves) {
    auto [carry, y] =
        function(detail::unflatten(start, leaves), detail::unflatten(xs, leaves.subspan(count)));
    detail::Arrays results =
        detail::matching_leaves("scan", detail::flatten(Carry(std::move(carry))), like);
    detail::for_each_leaf(ys.emplace(std::move(y)),
                          [&](Array& leaf) { results.push_back(std::move(leaf)); });
    return results;
  };
  const detail::Arrays results =
      detail::flat_scan(body, like.leaves, tree_leaves(xs), length, reverse);
  return std::pair(detail::unflatten(start, results),
                   detail::unflatten(std::move(*ys), detail::Leaves(results).subspan(count)));
}

/// `length` rounds of `{carry, y} = function(carry)`.
template <class F, class Init>
auto scan(const F& function, const Init& init, std::int64_t length) {
  return scan([&](detail::Tree<Init> carry, Nothing) { return function(std::move(carry)); }, init,
              Nothing(), length);
}

/// `while (condition(carry)) carry = body(carry)`, for at most `max_steps` rounds if that is given.
/// Only a loop with `max_steps` has a reverse derivative, whose memory grows with that bound.
template <class Condition, class Body, class Init>
auto while_loop(const Condition& condition, const Body& body, const Init& init,
                std::optional<std::int64_t> max_steps = {}) {
  using Carry = detail::Tree<Init>;
  const Carry& start = init;
  const detail::Flat like = detail::flatten(start);
  const detail::Arrays results = detail::flat_while(
      [&](detail::Leaves leaves) { return Array(condition(detail::unflatten(start, leaves))); },
      [&](detail::Leaves leaves) {
        const Carry next = body(detail::unflatten(start, leaves));
        return detail::matching_leaves("while_loop", detail::flatten(next), like);
      },
      like.leaves, max_steps);
  return detail::unflatten(start, results);
}

/// `predicate ? if_true(operands...) : if_false(operands...)`, for a 0-d predicate. Both sides are
/// traced, and only the one that is taken runs.
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Array& predicate, const IfTrue& if_true, const IfFalse& if_false,
          const Operands&... operands) {
  using Output = detail::Tree<std::invoke_result_t<const IfTrue&, detail::Tree<Operands>...>>;
  std::optional<Output> output;
  const detail::Arrays results = detail::flat_cond(
      predicate,
      [&] { return tree_leaves(output.emplace(if_true(detail::Tree<Operands>(operands)...))); },
      [&] {
        const Output other = if_false(detail::Tree<Operands>(operands)...);
        return detail::matching_leaves("cond", detail::flatten(other), detail::flatten(*output));
      });
  return detail::unflatten(std::move(*output), results);
}

}  // namespace hotfuse
