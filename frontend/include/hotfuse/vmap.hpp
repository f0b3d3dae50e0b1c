// vmap, and the Jacobians that are built on it. They compose with every other transform.
#pragma once

#include "hotfuse/autodiff.hpp"

namespace hotfuse {

/// An axis to map over, or `unmapped`.
using MappedAxis = std::optional<std::int64_t>;
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// The mapped axis of each argument, as in `{0, unmapped}`, or one for all. It holds for every
/// array in the argument's tree.
class InAxes {
 public:
  template <detail::Integer T>
  InAxes(T axis) : axes_{MappedAxis(axis)}, is_for_all_(true) {}
  InAxes(std::initializer_list<MappedAxis> axes) : axes_(axes) {}
  InAxes(std::vector<MappedAxis> axes) : axes_(std::move(axes)) {}

  /// An axis for each array, from the number of arrays in each argument.
  [[nodiscard]] HOTFUSE_API std::vector<MappedAxis> spread(
      std::span<const std::size_t> leaf_counts) const;

 private:
  std::vector<MappedAxis> axes_;
  bool is_for_all_ = false;
};

namespace detail {

/// `in_axes` has an axis for each argument. `out_axes` is asked about each result, by its position,
/// once `function` has returned.
HOTFUSE_API Arrays flat_vmap(const FlatFunction& function, Leaves arguments,
                             std::span<const MappedAxis> in_axes,
                             const std::function<MappedAxis(std::size_t)>& out_axes);

/// For each result of `function` in turn, its derivative by each of `primals`.
HOTFUSE_API Arrays flat_jacfwd(const FlatFunction& function, Leaves primals);

template <std::size_t Argnum, class F, std::size_t... I, class... Args>
auto jacobian(const F& function, std::index_sequence<I...> /*positions*/,
              const Args&... arguments) {
  static_assert(Argnum < sizeof...(Args), "the call has no such argument");
  using Primal = Tree<std::tuple_element_t<Argnum, std::tuple<Args...>>>;
  const std::tuple<Primal> primals(std::get<Argnum>(std::tie(arguments...)));
  const auto partial = [&](Primal tree) {
    std::tuple<Primal> chosen(std::move(tree));
    return function(choose<I, Argnum>(arguments, chosen)...);
  };
  using Output = Applied<decltype(partial), std::tuple<Primal>>;
  std::optional<Output> output;
  const Arrays blocks = flat_jacfwd(flat_function(partial, primals, output), tree_leaves(primals));
  if constexpr (std::same_as<Primal, Array>) {
    return unflatten(std::move(*output), blocks);
  } else if constexpr (std::same_as<Output, Array>) {
    return unflatten(std::get<0>(primals), blocks);
  } else {
    return unflatten(std::vector<Primal>(tree_leaves(*output).size(), std::get<0>(primals)),
                     blocks);
  }
}

}  // namespace detail

/// `function` applied to each slice of its arguments along `in_axes`, with the results stacked
/// along `out_axes`. It is traced once. A loop inside takes its own number of rounds for each
/// slice.
template <class F>
auto vmap(F function, InAxes in_axes = 0, std::int64_t out_axes = 0) {
  return [function = std::move(function), in_axes = std::move(in_axes),
          out_axes]<class... Args>(const Args&... arguments) {
    using Trees = std::tuple<detail::Tree<Args>...>;
    const Trees trees(arguments...);
    const std::vector<std::size_t> counts = std::apply(
        [](const auto&... tree) { return std::vector<std::size_t>{tree_leaves(tree).size()...}; },
        trees);
    std::optional<detail::Applied<F, Trees>> output;
    const detail::Arrays results =
        detail::flat_vmap(detail::flat_function(function, trees, output), tree_leaves(trees),
                          in_axes.spread(counts), [&](std::size_t) { return out_axes; });
    return detail::unflatten(std::move(*output), results);
  };
}

/// The Jacobian by argument `Argnum`, in forward mode. A block has the result's axes and then the
/// argument's. If the argument or the result is a tree, so is the Jacobian; if both are, it is a
/// vector with the argument's tree for each array of the result.
template <std::size_t Argnum = 0, class F>
auto jacfwd(F function) {
  return [function = std::move(function)]<class... Args>(const Args&... arguments) {
    return detail::jacobian<Argnum>(function, std::index_sequence_for<Args...>(), arguments...);
  };
}

/// The second derivatives of a function that returns a 0-d float: `jacfwd` of `grad`.
template <std::size_t Argnum = 0, class F>
auto hessian(F function) {
  return jacfwd<Argnum>(grad<Argnum>(std::move(function)));
}

}  // namespace hotfuse
