// Derivatives, in reverse and forward mode. The transforms nest to any order, inside or outside
// jit. Outside, the function is traced all the same, and the result is computed at once.
#pragma once

#include "hotfuse/jit.hpp"

namespace hotfuse {
namespace detail {

using FlatFunction = std::function<Arrays(Leaves)>;

struct Differentiated {
  Arrays values;
  Arrays derivatives;
};

/// The gradient of the function's first result. Without `with_value`, that result is not returned.
HOTFUSE_API Differentiated flat_grad(const FlatFunction& function, Leaves primals, bool with_value);
HOTFUSE_API Differentiated flat_jvp(const FlatFunction& function, Leaves primals, Leaves tangents);

struct Linearized {
  Arrays values;
  FlatFunction pullback;
};

HOTFUSE_API Linearized flat_vjp(const FlatFunction& function, Leaves primals);

/// From the arguments and their tangents to the results' tangents, or in reverse, from the
/// arguments and the results' cotangents to the arguments' cotangents.
struct FlatRule {
  bool reverse = false;
  std::function<Arrays(Leaves arguments, Leaves derivatives)> apply;
};

HOTFUSE_API Arrays flat_custom(const FlatFunction& function, FlatRule rule, Leaves arguments);

/// Calls `function` with the members of the tuple `like`, given other leaves. `output` receives the
/// structure of its result.
template <class F, class Tuple, class Output>
FlatFunction flat_function(const F& function, const Tuple& like, std::optional<Output>& output) {
  return [&](Leaves leaves) {
    Output result = std::apply(function, unflatten(like, leaves));
    Arrays results = tree_leaves(result);
    output.emplace(hollow(std::move(result)));
    return results;
  };
}

template <class F, class Tuple>
using Applied = Tree<decltype(std::apply(std::declval<const F&>(), std::declval<Tuple>()))>;

template <class T>
std::tuple<Tree<T>> as_arguments(const T& only) {
  return std::tuple<Tree<T>>(only);
}
template <class... T>
std::tuple<Tree<T>...> as_arguments(const std::tuple<T...>& several) {
  return several;
}

/// Argument `I` of a call: taken from `chosen` if it is among `Argnums`, and else `given`.
template <std::size_t I, std::size_t... Argnums, class Given, class Chosen>
decltype(auto) choose(Given&& given, Chosen& chosen) {
  static_assert(((I == Argnums ? 1 : 0) + ...) <= 1, "an argument is listed twice");
  if constexpr (((I == Argnums) || ...)) {
    constexpr std::size_t kPlace = [] {
      std::size_t place = 0;
      static_cast<void>(((I != Argnums && ++place > 0) && ...));
      return place;
    }();
    return std::move(std::get<kPlace>(chosen));
  } else {
    return std::forward<Given>(given);
  }
}

/// What `grad` and `value_and_grad` return.
template <class F, bool WithValue, std::size_t... Argnums>
class Gradient {
 public:
  explicit Gradient(F function) : function_(std::move(function)) {}

  template <class... Args>
  auto operator()(Args&&... arguments) const {
    return call(std::index_sequence_for<Args...>(), std::forward<Args>(arguments)...);
  }

 private:
  template <std::size_t... I, class... Args>
  auto call(std::index_sequence<I...> /*positions*/, Args&&... arguments) const {
    static_assert(((Argnums < sizeof...(Args)) && ...), "the call has no such argument");
    using Primals = std::tuple<Tree<std::tuple_element_t<Argnums, std::tuple<Args...>>>...>;
    const Primals primals(std::get<Argnums>(std::tie(arguments...))...);
    const auto partial = [&](auto... trees) {
      Primals chosen(std::move(trees)...);
      return function_(choose<I, Argnums...>(std::forward<Args>(arguments), chosen)...);
    };
    using Output = Applied<decltype(partial), Primals>;
    std::optional<Output> output;
    Differentiated flat =
        flat_grad(flat_function(partial, primals, output), tree_leaves(primals), WithValue);

    auto gradients = unwrap(unflatten(primals, flat.derivatives));
    if constexpr (std::same_as<Output, Array>) {
      if constexpr (WithValue) {
        return std::pair(std::move(flat.values[0]), std::move(gradients));
      } else {
        return gradients;
      }
    } else {
      static_assert(
          std::tuple_size_v<Output> == 2 && std::same_as<std::tuple_element_t<0, Output>, Array>,
          "the function must return an Array, or a pair of an Array and any tree");
      if constexpr (WithValue) {
        return std::pair(unflatten(std::move(*output), flat.values), std::move(gradients));
      } else {
        return std::pair(std::move(gradients), unflatten(std::get<1>(*output), flat.values));
      }
    }
  }

  template <class Tuple>
  static auto unwrap(Tuple gradients) {
    if constexpr (sizeof...(Argnums) == 1) {
      return std::get<0>(std::move(gradients));
    } else {
      return gradients;
    }
  }

  F function_;
};

template <bool WithValue, std::size_t... Argnums, class F>
auto make_gradient(F function) {
  if constexpr (sizeof...(Argnums) == 0) {
    return Gradient<F, WithValue, 0>(std::move(function));
  } else {
    return Gradient<F, WithValue, Argnums...>(std::move(function));
  }
}

/// `function`, with the derivative `rule(tuple of arguments, structure of the result, leaves)`.
template <class F, class Rule>
auto with_rule(F function, bool reverse, Rule rule) {
  return [function = std::move(function), reverse,
          rule =
              std::make_shared<const Rule>(std::move(rule))]<class... Args>(Args&&... arguments) {
    using Primals = std::tuple<Tree<Args>...>;
    const Primals primals(std::forward<Args>(arguments)...);
    const auto output = std::make_shared<std::optional<Applied<F, Primals>>>();
    const auto apply = [rule, output, like = hollow(primals)](Leaves values, Leaves derivatives) {
      return (*rule)(unflatten(like, values), **output, derivatives);
    };
    const Arrays results = flat_custom(flat_function(function, primals, *output), {reverse, apply},
                                       tree_leaves(primals));
    return unflatten(**output, results);
  };
}

}  // namespace detail

/// The gradient of a function that returns a 0-d float, by its first argument or by those listed:
/// `grad<0, 2>(f)` gives a tuple. If the function returns a pair {value, aux}, the result is
/// {gradient, aux}.
template <std::size_t... Argnums, class F>
auto grad(F function) {
  return detail::make_gradient<false, Argnums...>(std::move(function));
}

/// As `grad`, but the result is {what the function returns, gradient}.
template <std::size_t... Argnums, class F>
auto value_and_grad(F function) {
  return detail::make_gradient<true, Argnums...>(std::move(function));
}

/// Forward mode: {function(primals...), its tangent}. `primals` and `tangents` are each a
/// std::tuple of the arguments, or the only argument.
template <class F, class Primals, class Tangents>
auto jvp(const F& function, const Primals& primals, const Tangents& tangents) {
  using Arguments = decltype(detail::as_arguments(primals));
  const Arguments arguments = detail::as_arguments(primals);
  const detail::Flat like = detail::flatten(arguments);
  const Arguments directions = detail::as_arguments(tangents);
  std::optional<detail::Applied<F, Arguments>> output;
  const detail::Differentiated flat =
      detail::flat_jvp(detail::flat_function(function, arguments, output), like.leaves,
                       detail::matching_leaves("jvp", detail::flatten(directions), like));
  return std::pair(detail::unflatten(*output, flat.values),
                   detail::unflatten(*output, flat.derivatives));
}

/// Reverse mode: {function(primals...), pullback}. The pullback takes a cotangent of the result,
/// and returns a tuple with the cotangent of each argument.
template <class F, class... Primals>
auto vjp(const F& function, const Primals&... primals) {
  using Arguments = std::tuple<detail::Tree<const Primals&>...>;
  using Output = detail::Applied<F, Arguments>;
  const Arguments arguments(primals...);
  std::optional<Output> output;
  detail::Linearized flat =
      detail::flat_vjp(detail::flat_function(function, arguments, output), tree_leaves(arguments));
  auto pullback = [pull = std::move(flat.pullback), like = detail::flatten(*output),
                   inputs = detail::hollow(arguments)](const Output& cotangent) {
    return detail::unflatten(
        inputs, pull(detail::matching_leaves("vjp", detail::flatten(cotangent), like)));
  };
  return std::pair(detail::unflatten(*output, flat.values), std::move(pullback));
}

/// `function`, whose tangent is `rule(arguments..., their tangents...)`. The rule is linear in the
/// tangents, serves both modes, and may call the function that it belongs to.
///
/// A rule runs when the derivative is taken, after the call has returned, so it must capture locals
/// by value. `function` may not capture a value that is being differentiated.
template <class F, class Rule>
auto custom_jvp(F function, Rule rule) {
  return detail::with_rule(
      std::move(function), false,
      [rule = std::move(rule)]<class Output>(const auto& primals, const Output& output,
                                             detail::Leaves tangents) {
        const Output tangent =
            std::apply(rule, std::tuple_cat(primals, detail::unflatten(primals, tangents)));
        return detail::matching_leaves("custom_jvp", detail::flatten(tangent),
                                       detail::flatten(output));
      });
}

/// `function`, with a rule for reverse mode alone. `forward(arguments...)` returns {the function's
/// result, residuals}, and `backward(residuals, cotangent)` the cotangent of the only argument, or
/// a tuple with one for each. What `custom_jvp` says of captures holds here too.
template <class F, class Forward, class Backward>
auto custom_vjp(F function, Forward forward, Backward backward) {
  return detail::with_rule(
      std::move(function), true,
      [forward = std::move(forward), backward = std::move(backward)](
          const auto& primals, const auto& output, detail::Leaves cotangents) {
        auto cotangent = backward(std::get<1>(std::apply(forward, primals)),
                                  detail::unflatten(output, cotangents));
        return tree_leaves(detail::Tree<decltype(cotangent)>(std::move(cotangent)));
      });
}

/// The same value, with no derivative.
HOTFUSE_API Array stop_gradient(const Array& x);

template <class T>
  requires(!std::convertible_to<T, Array>)
T stop_gradient(const T& tree) {
  return tree_map([](const Array& leaf) { return stop_gradient(leaf); }, tree);
}

}  // namespace hotfuse
