// jit, which traces a function once and replays it, and fused, which traces at every call.
#pragma once

#include <functional>

#include "hotfuse/tree.hpp"

namespace hotfuse {

struct JitOptions {
  /// Arguments whose memory the results may reuse. Their arrays, and all copies of those arrays,
  /// cannot be used after the call.
  std::vector<std::size_t> donate_argnums = {};
  /// Numbers that the function needs while it is traced. Each new value traces it again.
  std::vector<std::size_t> static_argnums = {};
  /// For profiles and warnings. The default is the file and line of the call of `jit`.
  std::string name = {};
};

namespace detail {

/// Whether this thread is tracing a function.
HOTFUSE_API bool is_tracing();

/// While one lives, operations are gathered into a graph instead of being run.
class HOTFUSE_API Fusion {
 public:
  /// With `fix_numbers`, numbers that become Arrays from now on are constants of the graph.
  explicit Fusion(bool fix_numbers);
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;
  ~Fusion();

  /// Computes the leaves of `tree`, unless they belong to a trace that goes on.
  template <class T>
  void finish(T& tree) {
    if (!outermost_) return;
    std::vector<Array*> leaves;
    for_each_leaf(tree, [&](Array& leaf) { leaves.push_back(&leaf); });
    evaluate(leaves);
  }

 private:
  static void evaluate(std::span<Array* const> leaves);

  bool outermost_ = false;
  bool was_fixing_ = false;
};

/// A line of the user's source. `std::source_location` is missing from some C++20 compilers.
struct Site {
  /// As a default argument, it is the caller's line.
  static Site here(const char* file = __builtin_FILE(), std::uint32_t line = __builtin_LINE()) {
    return {file, line};
  }

  std::string_view file;
  std::uint32_t line = 0;
};

/// The operations that this thread traces from now on come from there, or with line 0, from
/// wherever its stack says. Outside a trace it does nothing.
HOTFUSE_API void set_source(Site site);

/// The plans of one jitted function.
class JitCache;
HOTFUSE_API std::shared_ptr<JitCache> make_jit_cache(JitOptions options, Site site = {});

/// One argument of a call that is traced, so that the next such call can say how it differs.
struct HOTFUSE_API ArgumentNote {
  void add_value(double value);
  void add_value(std::int64_t value);
  void add_value(std::string_view text);

  std::string name;                     ///< Empty for one that is known by its position alone.
  std::size_t leaves = 0;               ///< How many of the call's are its own.
  std::vector<std::int64_t> structure;  ///< Its static values included.
  std::vector<std::string> values;      ///< The first few of those, as text.
  bool is_static = false;               ///< Whether it is one static value as a whole.
};

struct CallNote {
  std::vector<ArgumentNote> arguments;
  /// The way to a leaf of an argument, such as "['w'][0]". It may be empty.
  std::function<std::string(std::size_t argument, std::size_t leaf)> path = {};
};

/// Fills in a note as a tree is walked.
struct NoteTaker {
  void operator()(std::int64_t word) const { argument.structure.push_back(word); }

  template <class T>
  void note(const T& value) const {
    if constexpr (Text<T>) {
      argument.add_value(std::string_view(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      argument.add_value(static_cast<double>(value));
    } else if constexpr (std::is_pointer_v<T>) {
      argument.add_value(static_cast<std::int64_t>(reinterpret_cast<std::intptr_t>(value)));
    } else {
      argument.add_value(static_cast<std::int64_t>(value));
    }
  }

  ArgumentNote& argument;
};

template <class T>
ArgumentNote note_of(const T& tree) {
  ArgumentNote note;
  walk(tree, [&](const Array& /*leaf*/) { ++note.leaves; }, NoteTaker{note});
  return note;
}

/// One call of a jitted function. Its buffers are borrowed from the thread, so that a call which
/// finds its plan allocates nothing.
class HOTFUSE_API JitCall {
 public:
  struct Arguments {
    std::vector<const Array*> leaves;
    std::vector<std::int64_t> structure;
    std::vector<std::size_t> ends;  ///< For each argument, how many leaves there are up to its end.
  };

  struct Results {
    Arrays leaves;
    std::shared_ptr<const void> structure;  ///< Whatever the caller needs to rebuild the tree.
  };

  explicit JitCall(JitCache& cache);
  JitCall(const JitCall&) = delete;
  JitCall& operator=(const JitCall&) = delete;
  ~JitCall();

  /// For the caller to fill first.
  Arguments& arguments();
  /// Before `find`, for a call with no donation: the first `count` leaves are memory that the
  /// results, which are as many, are written to. Other leaves may overlap them.
  void set_destinations(std::size_t count);
  /// Looks for a plan that fits the arguments.
  bool find();
  /// Makes the plan that `find` missed, by calling `function` on stand-ins for the leaves.
  void trace(const std::function<Results(Leaves)>& function, CallNote note = {});
  /// The leaves of the result, for the caller to move from.
  std::span<Array> run();
  [[nodiscard]] const void* result_structure() const;

  struct Frame;

 private:
  JitCache& cache_;
  Frame* frame_;
};

/// The value of a number for a parameter that is not an Array. Throws unless it is static.
HOTFUSE_API const Array& static_number(const Array& number);

/// A number on its way to a parameter that may be an Array or a C++ number.
template <class Value>
struct NumberArgument : Array {
  explicit NumberArgument(Array number) : Array(std::move(number)) {}
  operator Value() const { return static_number(*this).template item<Value>(); }
};

/// Calls `function` on the trees that arguments of the types `Args` have become.
template <class... Args, class F>
auto call_on_trees(const F& function, Tree<Args>... trees) {
  if constexpr (std::is_invocable_v<const F&, Tree<Args>...>) {
    return function(std::move(trees)...);
  } else {
    return function(
        std::conditional_t<Number<Args>, NumberArgument<Args>, Args>(std::move(trees))...);
  }
}

/// Moves into each part of `result` the first unused spare of its type, for the capacity of its
/// vectors.
template <class T, class... Spares>
void recycle(T& result, Spares*&... spares) {
  [[maybe_unused]] const auto take = [&]<class Spare>(Spare*& spare) {
    if constexpr (std::same_as<Spare, T> && !std::same_as<T, Array>) {
      if (spare != nullptr) {
        result = std::move(*std::exchange(spare, nullptr));
        return true;
      }
    }
    return false;
  };
  if ((take(spares) || ...)) return;
  if constexpr (Product<T>) for_each_child(result, [&](auto& child) { recycle(child, spares...); });
}

/// An argument as something to recycle: only an rvalue is.
template <class Arg>
auto* spare([[maybe_unused]] Arg& argument) {
  if constexpr (std::is_reference_v<Arg>) {
    return static_cast<void*>(nullptr);
  } else {
    return &argument;
  }
}

/// A copy of `structure` that reuses the memory of those `arguments` that are rvalues.
template <class Result, class... Args>
Result copy_recycling(const Result& structure, Args&&... arguments) {
  if constexpr (std::is_default_constructible_v<Result> && std::is_copy_assignable_v<Result>) {
    Result result{};
    [&](auto... spares) { recycle(result, spares...); }(spare<Args>(arguments)...);
    result = structure;
    return result;
  } else {
    return structure;
  }
}

/// Its address stands for the types of a call's result and arguments.
template <class... Trees>
inline char type_tag = 0;

}  // namespace detail

/// What `jit` returns. Copies share their plans, and any thread may call it.
template <class F>
class Jitted {
 public:
  Jitted(F function, JitOptions options, detail::Site site = detail::Site::here())
      : function_(std::move(function)), cache_(detail::make_jit_cache(std::move(options), site)) {}

  template <class... Args>
  auto operator()(Args&&... arguments) const {
    const auto invoke = [this](detail::Tree<Args>... trees) {
      return detail::call_on_trees<std::decay_t<Args>...>(function_, std::move(trees)...);
    };
    using Result = detail::Tree<std::invoke_result_t<decltype(invoke), detail::Tree<Args>...>>;
    if (detail::is_tracing()) return Result(invoke(std::forward<Args>(arguments)...));

    detail::JitCall call(*cache_);
    const std::span<Array> leaves = run<Result, detail::Tree<Args>...>(call, invoke, arguments...);
    Result result = detail::copy_recycling(*static_cast<const Result*>(call.result_structure()),
                                           std::forward<Args>(arguments)...);
    std::size_t next = 0;
    detail::for_each_leaf(result, [&](Array& leaf) { leaf = std::move(leaves[next++]); });
    return result;
  }

  /// For the library's own use.
  [[nodiscard]] detail::JitCache& cache() const { return *cache_; }

 private:
  template <class Result, class... Trees, class Invoke>
  static std::span<Array> run(detail::JitCall& call, const Invoke& invoke,
                              const std::type_identity_t<Trees>&... trees) {
    detail::JitCall::Arguments& flat = call.arguments();
    flat.structure.push_back(reinterpret_cast<std::intptr_t>(&detail::type_tag<Result, Trees...>));
    [[maybe_unused]] const auto add = [&](const auto& tree) {
      detail::walk(
          tree, [&](const Array& leaf) { flat.leaves.push_back(&leaf); },
          [&](std::int64_t word) { flat.structure.push_back(word); });
      flat.ends.push_back(flat.leaves.size());
    };
    (add(trees), ...);
    if (!call.find()) {
      const auto function = [&](detail::Leaves leaves) {
        Result result =
            std::apply(invoke, detail::unflatten(std::tuple<Trees...>(trees...), leaves));
        return detail::JitCall::Results{
            tree_leaves(result), std::make_shared<const Result>(detail::hollow(std::move(result)))};
      };
      detail::CallNote note;
      (note.arguments.push_back(detail::note_of(trees)), ...);
      call.trace(function, std::move(note));
    }
    return call.run();
  }

  F function_;
  std::shared_ptr<detail::JitCache> cache_;
};

/// Compiles a function from trees to a tree. It is traced once for each structure, dtype, shape and
/// layout of its arguments, and must depend on nothing else that changes. A number among the
/// arguments arrives as an Array, and is a run-time value.
template <class F>
Jitted<F> jit(F function, JitOptions options = {}, detail::Site site = detail::Site::here()) {
  return {std::move(function), std::move(options), site};
}

/// Runs `function()` at once, as one fused graph, and returns its tree. Inside a trace it is a
/// plain call. Numbers written in the function are constants; the Arrays that it captures, numbers
/// among them, are run-time values.
template <class F>
auto fused(const F& function) {
  detail::Fusion fusion(true);
  detail::Tree<decltype(function())> result = function();
  fusion.finish(result);
  return result;
}

}  // namespace hotfuse
